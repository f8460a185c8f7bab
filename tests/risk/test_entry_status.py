import ast
from collections import Counter
from copy import deepcopy
from datetime import timedelta
from decimal import Decimal
from pathlib import Path
from random import Random

import pytest

import steadyhand
from steadyhand.config import amend
from steadyhand.model.intent import EntryTerms, Intent, MarketFacts, Proposal
from steadyhand.model.orders import Order
from steadyhand.model.risk_state import EntryBlock, Halt, Watermarks
from steadyhand.portfolio.book import Book
from steadyhand.risk import rules
from steadyhand.risk.controls import apply_command
from steadyhand.risk.entry_status import DESK_RULES, MANDATE_RULES, ROOM_CODES, SYMBOL_RULES, entry_status
from steadyhand.risk.health import Breaker, Health
from steadyhand.risk.obstacles import KINDS
from steadyhand.risk.review import denials_for
from tests.support.memory import BTC, ETH, HOUR, SOL, START, open_desk

SYMBOLS, STRATEGIES = (BTC, ETH, SOL), ("alpha", "beta")
DAY = 24 * HOUR
ABOUT_THE_ORDER = {
    rules.liquidity: {"illiquid"},
    rules.own_position: {"short_on_spot", "opposite_position", "not_owner", "no_position"},
    rules.stop_on_losing_side: {"stop_wrong_side"},
    rules.target_on_winning_side: {"target_wrong_side"},
    rules.venue_accepts_order: {"below_minimum", "venue_filter"},
    rules.venue_accepts_stop: {"stop_too_small", "venue_filter"},
    rules.leverage: {"leverage", "stop_near_liquidation"},
    rules.risk_per_trade: {"risk_per_trade"},
    rules.position_size: {"position_limit"},
    rules.capped_price: {"price_cap"},
    rules.correlation: {"correlated"},
    rules.confident_enough: {"low_confidence"},
    rules.reward_to_risk: {"no_target", "poor_reward"},
    rules.mandate_position: {"mandate_position"},
}
ABOUT_ONE_CYCLE = {"agent_failed", "displaced", "incomplete"}
NOT_FROM_RISK = {"unknown", "finished", "no_worker", "flatten_stuck", "flattening", "exchange_down", "no_symbols"}
NOT_FROM_RISK |= {"not_traded", "strategy_down"}
BLOCKS = {"preflight": "preflight", "out_of_step": "out_of_step", "*": "stops_failing"}
SYMBOL_BLOCKS = ("shortfall", "order_unknown", "delisted")


async def desk(prices=(100,), **config):
    mandates = {name: config.pop(name, {}) for name in STRATEGIES}
    return await open_desk(dict.fromkeys(SYMBOLS, prices), mandates=mandates, **config)


def status(bench, health=None, **more):
    return entry_status(bench.ledger, bench.desk.settings, health or Health(), bench.now, **more)


def codes_of(found):
    return [each.code for each in found.obstacles]


def down(level, **errors):
    return Health(level, {name: Breaker("open", 0, START, error) for name, error in errors.items()})


def test_every_rule_is_about_the_desks_state_or_about_the_order():
    used = {*rules.CORE_RULES, *rules.STRATEGY_RULES, *rules.WIDER_STOP_RULES}
    asked = {*DESK_RULES, *SYMBOL_RULES, *MANDATE_RULES, rules.not_blocked}
    assert used - asked == ABOUT_THE_ORDER.keys(), "have `entry_status` ask a new rule, or list it in ABOUT_THE_ORDER"
    assert asked <= used


def test_every_code_of_a_veto_or_a_block_is_classified():
    codes = set()
    sources = [path.read_text() for path in Path(steadyhand.__file__).parent.rglob("*.py")]
    nodes = [node for text in sources if "Denial" in text or "EntryBlock" in text for node in ast.walk(ast.parse(text))]
    names = {ast.unparse(node.targets[0]): node.value for node in nodes if isinstance(node, ast.Assign)}
    makers = ("Denial", "_over", "EntryBlock")
    for call in (node for node in nodes if isinstance(node, ast.Call) and ast.unparse(node.func) in makers):
        if (code := ast.unparse(call.args[0])) not in ("code", "denial.code", "block.code"):
            codes.add(ast.literal_eval(names.get(code, call.args[0])))
    of_orders = ABOUT_ONE_CYCLE.union(*ABOUT_THE_ORDER.values())
    assert codes - of_orders == KINDS.keys() - NOT_FROM_RISK, "describe a new code in KINDS, or list it here"


def sound_entry(symbol, strategy, now):
    """The smallest entry, of which nothing can be said against the order itself."""
    order = Order("new", symbol, "buy", Decimal("0.05"), "ioc", Decimal(100))
    terms, facts = EntryTerms(Decimal(98)), MarketFacts(0, Decimal(10**6))
    return Proposal(order, "entry", strategy, "signal", now, Decimal(100), 1.0, terms, facts)


def random_state(random, bench):
    def rarely():
        return random.random() < 0.06

    def pick(**values):
        return {key: value for key, value in values.items() if random.random() < 0.12}

    ledger, now = deepcopy(bench.ledger), START + timedelta(minutes=random.randrange(7 * 24 * 60))
    risk, symbol = ledger.risk, lambda: random.choice(SYMBOLS)
    limits = pick(max_positions=random.choice((1, 2)), max_exposure_pct=random.choice((10, 10.01, 10.1)))
    limits |= pick(trading_hours=[22, 6], trading_days=["mon", "tue", "sat"], max_losses_in_a_row=0)
    mandates = {name: pick(active=False, symbols=[symbol()], capital_pct=10) for name in STRATEGIES}
    risk.paused, risk.book.day_lost, risk.book.week_lost = rarely(), rarely(), rarely()
    risk.halt = Halt(random.choice(("operator", "drawdown")), now) if rarely() else None
    risk.cooldown_until = now + random.choice((-HOUR, 0 * HOUR, HOUR)) if rarely() else None
    risk.losses_in_a_row, risk.entries_today = 4 + rarely(), 19 + rarely()
    risk.last_entry = {name: now - timedelta(minutes=random.choice((29, 30, 600, 600, 600))) for name in SYMBOLS}
    for mark in ("day_start", "week_start", "peak"):
        if rarely():
            setattr(risk.book, mark, Decimal(random.choice((10_200, 10_400, 10_900, 11_200))))
    risk.blocks = {key: EntryBlock(code, code) for key, code in BLOCKS.items() if random.random() < 0.03}
    risk.blocks |= {symbol(): EntryBlock(code, code) for code in SYMBOL_BLOCKS if rarely()}
    risk.shortfall_since = {asset: now for asset in ("USDT", "ETH", "BNB") if rarely()}
    for name in STRATEGIES:
        risk.mandates[name] = Watermarks(day_lost=rarely(), close_only_since=now if rarely() else None)
    ledger.unpriced = [name for name in SYMBOLS if rarely()]
    if rarely():
        working = sound_entry(symbol(), "alpha", now)
        ledger.intents["new"] = Intent(working, working.order)
    if rarely():
        left = Decimal(random.choice((4, 5, 6)))
        ledger.dust, ledger.cash = {"SOL": (ledger.cash["USDT"] - left) / 100}, {"USDT": left}
    ledger.retired = now if now.minute == 0 else None
    settings = amend(bench.desk.settings, {"risk": limits, "mandates": mandates})
    return ledger, settings, random.choice((1, 2, 3)) if rarely() else 0, now


async def test_it_says_no_exactly_when_risk_vetoes_a_sound_entry():
    flat, holding = await desk(), await desk(sizing={"stake": 1000}, risk={"risk_per_trade_pct": 2})
    await holding.decide(holding.signal(BTC, stop=90))
    assert holding.held(BTC) == 10
    random, seen, answers = Random(17), set(), Counter()
    for _ in range(500):
        ledger, settings, level, now = random_state(random, random.choice((flat, holding)))
        found, book, some_pass = entry_status(ledger, settings, Health(level), now), Book(ledger, settings), False
        for symbol, strategy in ((symbol, strategy) for symbol in SYMBOLS for strategy in STRATEGIES):
            denials = denials_for(sound_entry(symbol, strategy, now), book, now, level)
            vetoes = {each.code for each in denials if getattr(rules, each.rule) not in ABOUT_THE_ORDER}
            said = {each.code for each in found.obstacles if each.stops(symbol, strategy)}
            # An add opens no position, so it may pass a limit that leaves no room for a new one.
            no_new_position = said.intersection(ROOM_CODES) if symbol in book.holdings else set()
            assert vetoes <= said or said == {"retired"} <= vetoes
            assert bool(said - no_new_position) <= bool(vetoes)
            # Risk names one of a halt and a pause, and one block, and the status names them all.
            assert said - vetoes <= {"paused", *BLOCKS.values(), *SYMBOL_BLOCKS, *no_new_position}
            some_pass |= not (vetoes or no_new_position)
            seen |= vetoes
        assert found.may_open == some_pass
        answers[found.may_open] += 1
    assert seen == KINDS.keys() - NOT_FROM_RISK
    assert min(answers[True], answers[False]) > 75


async def test_a_new_desk_may_open():
    found = status(await desk())
    assert (found.may_open, found.lines(), found.obstacles) == (True, ["May open positions"], ())


@pytest.mark.parametrize(
    ("code", "price", "limits", "until"),
    [
        ("daily_loss", 96, {"daily_loss_pct": 0.5}, DAY),
        ("weekly_loss", 96, {"weekly_loss_pct": 0.5}, 7 * DAY),
        ("drawdown", 96, {"close_only_drawdown_pct": 0.5, "auto_reset_days": 2}, 2 * DAY + HOUR),
        ("halted", 96, {"max_drawdown_pct": 0.5, "auto_reset_days": 2}, 2 * DAY + HOUR),
        ("cooldown", 90, {"max_losses_in_a_row": 1, "cooldown_minutes": 180}, 4 * HOUR),
        ("too_many_entries", 100, {"max_entries_per_day": 1}, DAY),
        ("outside_hours", 100, {"trading_hours": [0, 1], "trading_days": ["mon", "thu"]}, 3 * DAY),
    ],
)
async def test_entries_resume_at_the_time_that_it_gives_and_no_sooner(code, price, limits, until):
    bench = await desk(((100, 100, price, price), price), risk=limits)
    await bench.decide(bench.signal(BTC, stop=95))
    await bench.step()
    found = status(bench)
    assert (found.may_open, found.obstacles[0].code, found.until) == (False, code, START + until)
    assert found.summary == f"Opens no position until {START + until:%F %H:%M} UTC"
    await bench.skip(found.until - bench.now - HOUR)
    assert not status(bench).may_open
    await bench.step()
    assert status(bench).may_open


async def test_a_halt_has_no_end_and_does_not_hide_the_pause_and_each_command_names_the_desk():
    bench = await desk(name="second", risk={"trading_hours": [5, 6]})
    for command in ("pause", "halt"):
        apply_command(bench.ledger, command, bench.now)
    found = status(bench)
    assert (codes_of(found), found.until) == (["halted", "paused", "outside_hours"], None)
    assert "`steadyhand reset --desk second`" in found.obstacles[0].advice
    assert "`steadyhand resume --desk second`" in found.obstacles[1].advice


async def test_a_flatten_is_stuck_after_two_minutes_or_without_a_worker():
    bench = await desk()
    await bench.decide(bench.signal(BTC))
    apply_command(bench.ledger, "halt", bench.now - DAY)
    apply_command(bench.ledger, "flatten", bench.now)
    assert codes_of(status(bench))[:2] == ["flattening", "halted"]
    assert codes_of(status(bench, no_worker="none answers"))[:2] == ["no_worker", "flatten_stuck"]
    bench.desk.clock.market_time += timedelta(minutes=3)
    assert status(bench).obstacles[0].explanation == "The flatten of 2024-01-01 00:00 UTC has not closed BTC/USDT."


async def test_an_outage_names_its_exchange_or_its_symbol():
    bench = await desk()
    [outage] = status(bench, down(3, venue="the market: it gives no prices")).obstacles
    assert (outage.code, outage.scope) == ("exchange_down", "desk")
    assert bench.desk.settings.exchange.id in outage.reason
    bench.ledger.unpriced = [ETH]
    found = status(bench)
    assert (found.may_open, found.summary) == (True, "May open positions, with exceptions")
    assert [(each.scope, each.heading) for each in found.obstacles] == [("symbol", "No price (ETH/USDT)")]


async def test_obstacles_of_single_strategies_and_symbols_can_add_up_to_all():
    bench = await desk(alpha={"symbols": [BTC]})
    bench.ledger.universe.halted = [BTC]
    assert status(bench).may_open
    found = status(bench, down(1, beta="it raised"))
    assert not found.may_open
    assert [each.heading for each in found.obstacles] == [
        "Not traded (BTC/USDT)",
        "Strategy is down (beta)",
        "Outside the mandate (alpha in ETH/USDT, SOL/USDT)",
    ]


async def test_a_desk_of_manual_orders_is_not_held_to_the_strategies_rules():
    bench = await open_desk({BTC: (100,)}, risk={"trading_hours": [5, 6]})
    assert status(bench).may_open


async def test_a_book_without_the_currency_is_told_so_in_plain_figures():
    bench = await desk()
    bench.ledger.cash["USDT"] = Decimal(0)
    [found] = [each for each in status(bench).obstacles if each.code == "no_cash"]
    assert "USDT, and 0 is free" in found.reason and "more of that currency" in found.advice
