"""What a reader must know to judge a desk's drift."""

from collections.abc import Sequence

from steadyhand.council.factory import models_in_use
from steadyhand.research.drift.decisions import DecisionComparison
from steadyhand.research.drift.resumed_backtest import ResumedBacktest
from steadyhand.research.drift.stored_prices import DeskMarket
from steadyhand.research.drift.window import Window
from steadyhand.research.name_lists import first_few
from steadyhand.store.checkpoints import Checkpoint
from steadyhand.store.desks import StoredDesk

_NAMED = 5


def notes_on(
    desk: StoredDesk,
    window: Window,
    checkpoints: Sequence[Checkpoint],
    market: DeskMarket,
    compared: DecisionComparison,
    backtest: ResumedBacktest,
) -> list[str]:
    configs = {each.revision: each.setup.settings for each in checkpoints}.values()
    bars = int((window.end - window.start).total_seconds()) // desk.settings.bar_seconds
    missing, held = bars - len(market.instants(window.start, window.end)), list(checkpoints[0].state.positions)
    jumped = [each.symbol for each in market.breaks if each.new_price and window.start <= each.time < window.end]
    transfers, is_paper = len(backtest.transfers), desk.kind == "paper"
    has_universe, has_models = any(each.universe for each in configs), any(map(models_in_use, configs))
    applies = {
        f"Both begin with the desk's open positions in {first_few(held, _NAMED)}.": held,
        f"The window has {len(configs)} configs, and the backtest takes up each when the desk did.": len(configs) > 1,
        f"Transfers, which the backtest makes too, and which are no profit: {transfers:,}.": transfers,
        f"Bars on which the desk made no decision: {compared.bars_down:,}.": compared.bars_down,
        f"Bars without a stored candle, which the backtest passes over: {missing:,}.": missing,
        f"Pruned cycles, whose signals cannot be compared: {compared.bars_pruned:,}.": compared.bars_pruned,
        f"Closes that differ from what the desk saw then: {compared.changed_candles:,}.": compared.changed_candles,
        f"The price of {first_few(jumped, _NAMED)} jumped, which can distort the parts and the remainder.": jumped,
        "The backtest has the desk's own members, and their candles only while the desk traded them.": has_universe,
        "No model was asked: the backtest has the desk's recorded pitches, and abstains without one.": has_models,
        "A paper desk pays the config's costs on top of the spread, so only a live one shows an exchange's.": is_paper,
    }
    failures = [f"The agent {name} failed in the backtest: {error}" for name, error in backtest.errors.items()]
    return [*window.notes, *(note for note, is_so in applies.items() if is_so), *failures]
