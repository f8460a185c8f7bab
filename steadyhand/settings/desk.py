"""The whole configuration of one desk."""

from collections import Counter
from contextlib import suppress
from typing import Annotated, Literal, Self

from pydantic import (
    Field,
    GetPydanticSchema,
    PlainSerializer,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    field_validator,
    model_validator,
)

from steadyhand.model.instrument import assets
from steadyhand.model.timeframe import SECONDS, Timeframe
from steadyhand.settings.council import CouncilSettings, Models, voters
from steadyhand.settings.drift import DriftSettings
from steadyhand.settings.exchange import Costs, ExchangeSettings, Steps
from steadyhand.settings.health import HealthSettings
from steadyhand.settings.operation import AlertSettings, RecordSettings
from steadyhand.settings.rebalancing import Rebalancing
from steadyhand.settings.risk import Limits, Mandate, Sizing
from steadyhand.settings.section import Positive, Section
from steadyhand.settings.telegram import TelegramSettings
from steadyhand.settings.universe import Universe

SYMBOL_PATTERN = r"^[A-Z0-9]{1,20}/[A-Z0-9]{1,20}(:[A-Z0-9]{1,20})?$"
Symbol = Annotated[str, Field(pattern=SYMBOL_PATTERN)]
Name = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,79}$")]


def _number_or_text(value: object, as_number: ValidatorFunctionWrapHandler) -> object:
    """Keeps a text that is no number, since it may be one of a parameter's choices."""
    if isinstance(value, str):
        with suppress(ValueError):
            value = float(value)
    return value if isinstance(value, str) else as_number(value)


ParameterValue = Annotated[
    float | str,
    GetPydanticSchema(lambda _, schema_of: schema_of(float)),
    WrapValidator(_number_or_text),
    PlainSerializer(lambda value: value),
]

MOST_SYMBOLS = 250
_OPEN_MANDATE = Mandate()


class Settings(Section):
    name: Name = "main"
    """The desk's name. Its workflow is `desk-<name>`."""
    preset: str = "trend"
    """The preset that supplies every key which the file does not set."""
    mode: Literal["paper", "live"] = "paper"
    """`live` sends real orders, and also needs `run --live`."""
    symbols: tuple[Symbol, ...] = ()
    """Up to 250 spot pairs such as `BTC/USDT`, or perpetuals such as `BTC/USDT:USDT`. Not with `[universe]`."""
    timeframe: Timeframe = "4h"
    """The length of a bar. The desk decides once a bar."""
    capital: dict[str, Positive] = Field(min_length=1)
    """What the desk opens with, even if the account holds more. `steadyhand capital` changes it later."""
    currency: str = "USDT"
    """The currency in which equity and limits are measured."""
    strategies: tuple[str, ...] = Field(max_length=32)
    """The strategies: built-in names, entry points or `module:Class`. Leave it empty for only manual orders."""
    context: tuple[Literal["technical", "regime"], ...] = ("technical", "regime")
    """The agents whose readings adjust confidence, stops and size."""
    guard_seconds: float = Field(30, ge=0.1, le=3600)
    """How often the guard checks the venue."""
    task_queue: Name = "steadyhand"
    """The name that this desk's Temporal queues begin with."""
    strategy_folder: str | None = None
    """Where `module:Class` strategies are looked for first. The default is the config's own folder."""

    universe: Universe | None = None
    exchange: ExchangeSettings = ExchangeSettings()
    costs: Costs = Costs()
    risk: Limits = Limits()
    sizing: Sizing = Sizing()
    rebalancing: Rebalancing = Rebalancing()
    health: HealthSettings = HealthSettings()
    models: Models = ()
    """The language models that the traders ask. With none, they follow their plain rules."""
    council: CouncilSettings = CouncilSettings()
    alerts: AlertSettings = AlertSettings()
    telegram: TelegramSettings = TelegramSettings()
    records: RecordSettings = RecordSettings()
    drift: DriftSettings = DriftSettings()
    mandates: dict[str, Mandate] = {}
    parameters: dict[str, dict[str, ParameterValue]] = {}
    """Each strategy's own values, as `[parameters.<strategy>]`."""
    steps: dict[str, Steps] = {}

    @property
    def bar_seconds(self) -> int:
        return SECONDS[self.timeframe]

    @property
    def perpetual(self) -> bool:
        return self.exchange.id == "binanceusdm" or (bool(self.symbols) and ":" in self.symbols[0])

    @property
    def symbol_count(self) -> int:
        """How many symbols take entries at one time, at most."""
        return self.universe.top if self.universe else len(self.symbols)

    def mandate(self, strategy: str) -> Mandate:
        return self.mandates.get(strategy, _OPEN_MANDATE)

    @field_validator("symbols")
    @classmethod
    def _are_within_the_limit(cls, symbols: tuple[str, ...]) -> tuple[str, ...]:
        if len(symbols) > MOST_SYMBOLS:
            raise ValueError(
                f"a desk trades at most {MOST_SYMBOLS} symbols, and this list has {len(symbols):,}; "
                "shorten it, or let [universe] choose among them"
            )
        return symbols

    @model_validator(mode="after")
    def _has_symbols_or_a_universe(self) -> Self:
        if self.universe is None:
            if not self.symbols:
                raise ValueError("symbols: needs at least 1, or a [universe] in its place")
            return self
        if self.symbols:
            raise ValueError("symbols and [universe] both say what to trade; keep one of them")
        if {*self.capital, self.currency} != {self.universe.quote}:
            raise ValueError(f"with a universe quoted in {self.universe.quote}, currency and capital must be in it too")
        if self.rebalancing.capital_pct:
            raise ValueError("rebalancing needs a fixed list of symbols, not a [universe]")
        if self.perpetual and self.mode == "live":
            raise ValueError(
                "a live desk on perpetuals needs a fixed list of symbols, not a [universe], "
                "because each contract's margin and leverage are checked before the desk starts"
            )
        return self

    @model_validator(mode="after")
    def _is_live_only_where_it_can_be(self) -> Self:
        if self.mode != "live" or self.exchange.id != "hyperliquid":
            return self
        if self.universe:
            raise ValueError("a live desk on hyperliquid needs a fixed list of perpetuals, such as BTC/USDC:USDC")
        if spot := next((symbol for symbol in self.symbols if ":" not in symbol), None):
            raise ValueError(
                f"{spot} is a spot market, and on hyperliquid only perpetuals can be traded live; "
                f"the perpetual is {assets(spot)[0]}/USDC:USDC"
            )
        return self

    @model_validator(mode="after")
    def _symbols_fit_together(self) -> Self:
        if self.exchange.id != "binanceusdm" and len({":" in symbol for symbol in self.symbols}) > 1:
            raise ValueError("symbols mixes spot pairs and perpetuals; give each kind a desk of its own")
        for pair, count in Counter(symbol.partition(":")[0] for symbol in self.symbols).items():
            if count > 1:
                why = ": on binanceusdm both spellings mean its perpetual" * (0 < self.symbols.count(pair) < count)
                raise ValueError(f"symbols names {pair} twice{why}")
        for strategy, mandate in self.mandates.items():
            if self.universe:
                ending = f"/{self.currency}:{self.currency}" if self.perpetual else f"/{self.currency}"
                if strangers := {symbol for symbol in mandate.symbols or () if not symbol.endswith(ending)}:
                    raise ValueError(f"mandates.{strategy}.symbols has {min(strangers)}, which is not like BTC{ending}")
            elif strangers := set(mandate.symbols or ()) - set(self.symbols):
                raise ValueError(f"mandates.{strategy}.symbols has {min(strangers)}, which is not in symbols")
        return self

    @model_validator(mode="after")
    def _every_asset_has_a_price(self) -> Self:
        pairs = [assets(symbol) for symbol in self.symbols]
        priced = {self.currency}.union(*(pair for pair in pairs if self.currency in pair))
        held = [*(quote for _, quote in pairs), *self.capital]
        if self.rebalancing.capital_pct:
            held += self.rebalancing.targets
        for asset in held:
            if asset not in priced:
                raise ValueError(
                    f"{asset} cannot be valued in {self.currency}: add {asset}/{self.currency} to symbols, "
                    "or change currency and capital"
                )
        return self

    @model_validator(mode="after")
    def _features_have_what_they_need(self) -> Self:
        if self.risk.leverage > 1 and not self.perpetual:
            raise ValueError("risk.leverage above 1 needs perpetuals, such as BTC/USDT:USDT")
        if self.perpetual and {*self.capital, *(assets(symbol)[1] for symbol in self.symbols)} != {self.currency}:
            raise ValueError(f"perpetuals must be quoted in {self.currency}, and so must all of the capital")
        if self.rebalancing.capital_pct and (self.perpetual or len(self.rebalancing.targets) < 2):
            raise ValueError("rebalancing needs spot symbols and at least two targets")
        if "technical" not in self.context and self.sizing.stop_pct is None:
            raise ValueError("without technical in context there is no ATR for stops: set sizing.stop_pct")
        return self

    @model_validator(mode="after")
    def _council_can_follow_its_keys(self) -> Self:
        council, is_alone = self.council, "trader" in self.strategies
        keys = council.keys_for_models + ["styles"] * bool(council.styles)
        if keys and not (is_alone or "council" in self.strategies):
            raise ValueError(f"council.{keys[0]} needs council or trader among the strategies")
        if council.keys_for_models and not self.models:
            raise ValueError(f"council.{keys[0]} needs a [[models]] table: without models the traders follow rules")
        if is_alone and (council.styles.keys() - {"neutral"} or "neutral" not in council.style_names):
            raise ValueError("the strategy trader is the neutral style alone; for other styles use council")
        if "signals" in council.sees and len(self.strategies) < 2:
            raise ValueError("council.sees has signals, and the desk has no other strategy that could give one")
        if "core" in council.sees and not self.rebalancing.capital_pct:
            raise ValueError("council.sees has core, and the desk has no core holdings: rebalancing.capital_pct is 0")
        has_challenger = len(self.models) > 1 and (is_alone or "council" in self.strategies)
        if council.challenger_share != CouncilSettings.model_fields["challenger_share"].default and not has_challenger:
            raise ValueError("council.challenger_share needs a second [[models]] table, and council or trader")
        styles = 1 if is_alone else len(council.style_names)
        deciders = 1 if council.selection == "best" else len(voters(self.models))
        if council.debate_rounds and styles * deciders < 2:
            raise ValueError("council.debate_rounds needs a second trader: another style, or another model that votes")
        return self
