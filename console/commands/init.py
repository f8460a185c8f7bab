from pathlib import Path

from console.options import DEFAULT_CONFIG, Config, Preset
from steadyhand.errors import UserError

_TEMPLATE = """\
# A Steadyhand desk. The preset supplies every key that is not given here.
name = "main"
preset = "{settings.preset}"  # {summary}
mode = "paper"  # "live" sends real orders, and also needs `steadyhand run --live`
capital = {{ USDT = 10000 }}  # what the desk may use, coins too, also when the account holds more
currency = "USDT"  # equity and limits are measured in this

{symbols}
# timeframe = "{settings.timeframe}"
# strategies = {strategies}  # or "module:Class" for a file beside this one; [] for manual orders only
# guard_seconds = {settings.guard_seconds:g}

[exchange]
id = "{settings.exchange.id}"  # paper trading reads its public prices, and needs no key

[costs]
# fee_pct = {settings.costs.fee_pct}
# slippage_pct = {settings.costs.slippage_pct}

[risk]  # in percent of equity
# risk_per_trade_pct = {settings.risk.risk_per_trade_pct}
# max_position_pct = {settings.risk.max_position_pct}
# max_exposure_pct = {settings.risk.max_exposure_pct}
# daily_loss_pct = {settings.risk.daily_loss_pct}
# max_drawdown_pct = {settings.risk.max_drawdown_pct}  # halts the desk

[alerts]  # sent to the URLs in the variable {settings.alerts.urls_env}; `steadyhand test-alert` tries them
# fills = true
# summary_hour_utc = {settings.alerts.summary_hour_utc}
"""
_MODELS = """
[council]
# daily_budget_usd = {settings.council.daily_budget_usd}  # once it is spent, the traders abstain

# Without a model the traders follow their plain rules. Several models vote.
# [[models]]
# protocol = "anthropic"  # or "openai", with a base_url for a local server
# model = "claude-sonnet-5-6"
# api_key_env = "ANTHROPIC_API_KEY"
"""


def init(config: Config = None, preset: Preset = None) -> None:
    """Write a commented steadyhand.toml."""
    import json

    from steadyhand.config import load_settings
    from steadyhand.council.panel import panel_of
    from steadyhand.settings.presets import PRESETS, describe_losses

    path, settings = Path(config or DEFAULT_CONFIG), load_settings(None, preset)
    text = (_TEMPLATE + _MODELS * bool(panel_of(settings.strategies))).format(
        settings=settings,
        summary=PRESETS[settings.preset].summary,
        symbols=(
            f"# universe = {{ top = {settings.universe.top} }}  # the most traded coins; or list them as symbols"
            if settings.universe
            else f"# symbols = {json.dumps(settings.symbols)}"
        ),
        strategies=json.dumps(settings.strategies),
    )
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except FileExistsError:
        raise UserError(f"{path} exists already, and is left as it is") from None
    except OSError as error:
        raise UserError(f"cannot write {path}: {error.strerror}") from None
    print(f"Wrote {path}. `steadyhand run` trades it on paper.")
    if lost_at := PRESETS[settings.preset].lost_at:
        print(f"In backtests the preset {settings.preset} {describe_losses(lost_at)}: see docs/results.md.")
