"""One sitting of the council: from the traders' answers, or their plain rules, to a weighted stance in each symbol."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Annotated

from pydantic import AliasChoices, Field

from steadyhand.council import model_selector as selector
from steadyhand.council.gates import weights as gates
from steadyhand.council.gates.learned import GateState, LearnedGate
from steadyhand.council.model_selector import Scorecard, TraderReply
from steadyhand.council.stances import LEAST_SIGMA, SymbolState, update_stances
from steadyhand.council.styles import Pitch, Style, plain_rule
from steadyhand.council.vote import vote
from steadyhand.model.timeframe import epoch
from steadyhand.settings.council import CouncilSettings, ModelSettings, voters
from steadyhand.strategies.regime import trend_of
from steadyhand.strategies.strategy import View


@dataclass(frozen=True, slots=True)
class ModelRanking:
    """The model selector's state."""

    cards: Mapping[str, Scorecard] = field(default_factory=dict)
    scores: Mapping[str, float] = field(default_factory=dict)
    leader: str | None = None
    """In `best` mode, the model that decides."""

    def __str__(self) -> str:
        return ", ".join(
            f"{name} {score:.2f}{' (decides)' * (name == self.leader)}" for name, score in self.scores.items()
        )


CouncilProblem = tuple[str, str]
"""The kind of an alert, and its message."""


@dataclass(frozen=True, slots=True)
class CouncilState:
    symbols: Annotated[Mapping[str, SymbolState], Field(validation_alias=AliasChoices("symbols", "benches"))] = field(
        default_factory=dict
    )
    gate: GateState = field(default_factory=GateState)
    problems: Annotated[tuple[CouncilProblem, ...], Field(validation_alias=AliasChoices("problems", "troubles"))] = ()

    def fits(self, styles: int) -> bool:
        return all(
            symbol_state.close > 0 and len(symbol_state.traders) == len(symbol_state.weights) == styles
            for symbol_state in self.symbols.values()
        )


Pitches = Mapping[str, Sequence[Pitch | None]]
"""For each symbol, what each style proposes. None is an abstention."""


@dataclass(frozen=True, slots=True)
class CouncilRules:
    """The rules of the sitting."""

    styles: tuple[Style, ...]
    settings: CouncilSettings
    models: Sequence[ModelSettings]
    bar_seconds: int
    cost: float
    """Of trading, as a fraction a side."""
    shorts: bool

    def pitches_by_rule(self, views: Mapping[str, View]) -> Pitches:
        pitches = {}
        for symbol, view in views.items():
            technical, trend = view.others["technical"], trend_of(view.others.get("regime"))
            pitches[symbol] = [plain_rule(style, view.close, technical, trend) for style in self.styles]
        return pitches

    def rank(
        self,
        before: ModelRanking,
        now: datetime,
        answers: Sequence[TraderReply],
        closes: Mapping[str, float],
        limit: float,
    ) -> ModelRanking:
        """Scores every model, the shadows too. `limit` is the position limit in money."""
        given = {(answer.model, answer.style): answer for answer in answers}
        cards = {}
        for name in (model.label for model in self.models):
            own = [(style, given.get((name, style.name)) or TraderReply(name, style.name, {})) for style in self.styles]
            cards[name] = selector.mark(before.cards.get(name) or Scorecard(), epoch(now), own, closes, self.cost)
        scores = {name: selector.score(card, self.bar_seconds, limit) for name, card in cards.items()}
        if self.settings.selection == "vote":
            return ModelRanking(cards, scores)
        eligible = {model.label: scores[model.label] for model in voters(self.models)}
        return ModelRanking(cards, scores, selector.leader(before.leader, eligible, cards))

    def pitches_by_vote(
        self, symbols: Sequence[str], answers: Sequence[TraderReply], ranking: ModelRanking | None
    ) -> Pitches:
        """Without standings, the models weigh the same and the first one leads."""
        names = [model.label for model in voters(self.models)]
        if self.settings.selection == "best":
            names = [ranking.leader if ranking and ranking.leader in names else names[0]]
        weights = {name: ranking.scores.get(name, 0.0) if ranking else 1.0 for name in names}

        def ballots(style: Style, symbol: str) -> dict[str, Pitch]:
            own = (answer for answer in answers if answer.style == style.name and symbol in answer.pitches)
            return {answer.model: answer.pitches[symbol] for answer in own}

        return {symbol: [vote(ballots(style, symbol), weights) for style in self.styles] for symbol in symbols}

    def next_state(
        self,
        state: CouncilState,
        now: datetime,
        views: Mapping[str, View],
        pitches: Pitches,
        policies: Sequence[gates.GatePolicy] = (),
    ) -> tuple[CouncilState, list[str]]:
        """The next state, whose benches hold this bar's stances and weights, and what the operator should hear of."""
        settings, count = self.settings, len(self.styles)
        before, traders = {}, {}
        for symbol, view in views.items():
            before[symbol] = state.symbols.get(symbol) or SymbolState.empty(view.close, count)
            traders[symbol] = update_stances(before[symbol], self.styles, pitches[symbol], view.close, self.cost)
        service, notices = state.gate, list[str]()
        if settings.gate == "equal" or count == 1:
            weights = dict.fromkeys(views, gates.equal(count))
        elif settings.gate == "counterfactual":
            weights = {
                symbol: gates.counterfactual(
                    [trader.memory for trader in traders[symbol]],
                    settings.gate_temperature * max(view.sigma, LEAST_SIGMA),
                    settings.gate_floor,
                )
                for symbol, view in views.items()
            }
        else:
            gate = LearnedGate(policies, settings.shadow_bars, self.cost, self.shorts)
            weights, service, notices = gate.weigh(service, now, views, before, traders)
        symbols = {symbol: SymbolState(view.close, traders[symbol], weights[symbol]) for symbol, view in views.items()}
        return CouncilState({**state.symbols, **symbols}, service), notices
