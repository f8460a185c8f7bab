"""Turns the market's readings, and the models' replies if there are any, into the panel's signals."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from steadyhand.council.deliberation import CouncilProblem, CouncilRules, CouncilState, ModelRanking, Pitches
from steadyhand.council.gates.policy_files import load_policies
from steadyhand.council.gates.weights import GatePolicy
from steadyhand.council.instructions_trial import InstructionsTrial
from steadyhand.council.model_selector import TraderReply
from steadyhand.council.panel import Panel, panel_of, styles_of
from steadyhand.council.recorded_pitches import BarPitches
from steadyhand.council.spending import dollar_price
from steadyhand.model.signal import Signal
from steadyhand.model.timeframe import epoch
from steadyhand.portfolio.ledger import Ledger
from steadyhand.portfolio.strategy_view import position_limit, view_of
from steadyhand.settings.desk import Settings
from steadyhand.strategies.agent import Reading
from steadyhand.strategies.strategy import View


@dataclass(frozen=True, slots=True)
class CouncilResult:
    state: CouncilState
    pitches: Pitches
    signals: dict[str, Signal]
    alerts: list[CouncilProblem]
    replies: Sequence[TraderReply]
    ranking: ModelRanking | None
    """The ranking that weighed the votes."""


@dataclass(frozen=True, slots=True)
class CouncilCoordinator:
    settings: Settings
    panel: Panel
    rules: CouncilRules
    recorded: Mapping[datetime, BarPitches] | None = None
    """The pitches that a desk's models made on each bar, if these stand in for their replies."""

    @classmethod
    def of(cls, settings: Settings, recorded: Mapping[datetime, BarPitches] | None = None) -> "CouncilCoordinator":
        kind = panel_of(settings.strategies)
        if kind is None:
            raise LookupError("this desk has neither the council nor the trader")
        cost, shorts = side_cost(settings), settings.perpetual
        panel = kind(settings.timeframe)
        panel.styles = styles_of(settings)
        rules = CouncilRules(panel.styles, settings.council, settings.models, settings.bar_seconds, cost, shorts)
        return cls(settings, panel, rules, recorded)

    def views(self, time: datetime, readings: Mapping[str, Mapping[str, Reading]], ledger: Ledger) -> dict[str, View]:
        """Returns a view of each symbol that has indicators. `readings` are by symbol, then by agent."""
        limit, views = position_limit(ledger, self.settings), {}
        for symbol, own in readings.items():
            view = view_of(self.panel, symbol, time, {**own, self.panel.name: {}}, ledger, limit)
            if view and "technical" in view.others:
                views[symbol] = view
        return views

    def policies(self) -> tuple[list[GatePolicy], list[CouncilProblem]]:
        council = self.settings.council
        if council.gate != "ppo" or council.policies is None or len(self.panel.styles) == 1:
            return [], []
        policies, problems = load_policies(council.policies, self.settings.timeframe, self.panel.styles)
        return policies, [("gate", problem) for problem in problems]

    def rank(
        self,
        before: ModelRanking,
        time: datetime,
        views: Mapping[str, View],
        replies: Sequence[TraderReply],
        ledger: Ledger,
        resting: Collection[str],
    ) -> ModelRanking:
        return self.rules.rank(before, time, replies, _closes(views), position_limit(ledger, self.settings), resting)

    def compare_instructions(
        self,
        trial: InstructionsTrial,
        time: datetime,
        views: Mapping[str, View],
        sides: tuple[Sequence[TraderReply], Sequence[TraderReply]],
        ranking: ModelRanking,
        ledger: Ledger,
    ) -> InstructionsTrial:
        """Scores A and B on one more bar. Each side is what the models that decided said with its instructions."""
        a, b = (self.rules.side_of(list(views), replies, ranking) for replies in sides)
        limit, dollar = position_limit(ledger, self.settings), dollar_price(ledger)
        return trial.after_bar(
            epoch(time), a, b, _closes(views), self.rules.cost, limit, float(dollar) if dollar else None
        )

    def decide(
        self,
        before: CouncilState,
        time: datetime,
        views: Mapping[str, View],
        replies: Sequence[TraderReply],
        ranking: ModelRanking | None,
        policies: Sequence[GatePolicy],
        problems: Sequence[CouncilProblem],
    ) -> CouncilResult:
        """Returns the signals and the next state. A problem is an alert only on the bar where it begins."""
        rules, by_rule = self.rules, not self.settings.models
        pitches = rules.pitches_by_rule(views) if by_rule else self._pitches_of_models(time, views, replies, ranking)
        state, notices = rules.next_state(before, time, views, pitches, policies)
        signals = {
            symbol: signal
            for symbol, view in views.items()
            if (signal := self.panel.blended_signal(view, state.symbols[symbol], by_rule=by_rule))
        }
        alerts = [problem for problem in problems if problem not in before.problems]
        alerts += [("gate", notice) for notice in notices]
        state = replace(state, problems=tuple(problems)) if problems else state
        return CouncilResult(state, pitches, signals, alerts, replies, ranking)

    def _pitches_of_models(
        self, time: datetime, views: Mapping[str, View], replies: Sequence[TraderReply], ranking: ModelRanking | None
    ) -> Pitches:
        if self.recorded is None:
            return self.rules.pitches_by_vote(list(views), replies, ranking)
        bar, styles = self.recorded.get(time) or BarPitches((), {}), self.rules.styles
        return {symbol: bar.of_styles(symbol, styles) or [None] * len(styles) for symbol in views}


def _closes(views: Mapping[str, View]) -> dict[str, float]:
    return {symbol: view.close for symbol, view in views.items()}


def side_cost(settings: Settings) -> float:
    """Returns the fee and the slippage of one purchase or sale, as a fraction."""
    return float(settings.costs.fee_pct + settings.costs.slippage_pct) / 100
