"""The gate learns from what the models pitched, read from a backtest's cache or a desk's record."""

import json
import random
from dataclasses import replace
from datetime import timedelta

import numpy as np
import pytest
from temporalio.testing import ActivityEnvironment

from activities.learning import Learning
from activities.messages import DeskRef
from console.desk_client import DeskClient
from steadyhand.clock import wall_time
from steadyhand.config import load_settings
from steadyhand.council.coordinator import side_cost
from steadyhand.council.gate_training.data import TrainingData, styles_to_weigh
from steadyhand.council.gate_training.episode import policy_input_at
from steadyhand.council.gate_training.training_set import training_set
from steadyhand.council.gates.policy_files import load_policies
from steadyhand.market.folder import write_candles
from steadyhand.market.recording import Recording
from steadyhand.model.timeframe import epoch
from steadyhand.research.gate_data import from_cache, from_desk
from steadyhand.store.council import CouncilStore
from steadyhand.store.desks import all_desks
from steadyhand.store.pruning import prune
from tests.council.test_backtests import BTC, buys, desk, market_of, run
from tests.support.council import BAR, NOW
from tests.support.models import Fails, decision, trading
from tests.support.parity import both_runs
from tests.support.rig import toml

BUILT_IN_OFF = {name: {"enabled": False} for name in ("conservative", "neutral", "aggressive")}


@pytest.fixture
def cache(tmp_path, monkeypatch):
    """An empty cache, since an earlier test's server may have had the same port."""
    monkeypatch.setenv("STEADYHAND_HOME", str(tmp_path / "home"))


def moody(request):
    """Each trader pitches in its own way on each bar, and the same way whenever it is asked."""

    def decide(market):
        dice, close = random.Random(f"{request.role} {market['recent_closes']}"), market["close"]
        action = dice.choice(["LONG", "LONG", "HOLD", "HOLD", "CLOSE"])
        return decision(close, action, size=dice.choice([0.4, 0.8]), invalidation=close * 0.998)

    return trading(decide)(request)


def episode_of(data, settings):
    return data.episodes(styles_to_weigh(settings), side_cost(settings))[BTC]


def write_config(folder, server, bars, **council):
    """Returns the arguments that `backtest` and `train-gate` share."""
    council = {"analyst": False, "lessons": False, **council}
    keys = {"preset": "council", "symbols": [BTC], "models": [server.table("openai")], "council": council}
    (folder / "steadyhand.toml").write_text("".join(f"{key} = {toml(value)}\n" for key, value in keys.items()))
    write_candles(folder, BTC, market_of(desk(), bars).series[BTC])
    return "--data", folder, "--start", f"{NOW:%F}"


@pytest.mark.slow
@pytest.mark.parametrize(
    "council",
    [
        {"styles": {f"own_{number}": {"max_exposure": number / 5} for number in range(1, 6)}},
        {"analyst": True, "debate_rounds": 1, "blind": True},
    ],
    ids=["eight styles", "blind debate"],
)
async def test_a_cache_gives_the_stances_that_the_traders_held_without_a_request_or_a_key(
    server, cache, monkeypatch, council
):
    server.answer = moody
    settings = desk(server.table("openai", api_key_env="MOCK_KEY", images=False), council=council)
    with monkeypatch.context() as patch:
        patch.setenv("MOCK_KEY", "a-key-for-the-backtest")
        backtested = await run(settings, 8)
    styles = settings.council.style_names
    asked, server.requests = [request for request in server.requests if request.role == styles[0]], []

    data, gaps = await from_cache(settings, market_of(settings, 8), NOW, NOW + 8 * BAR)

    assert (server.requests, gaps, data.pitches) == ([], None, backtested.pitches)
    # Each bar's prompt shows the stances that the bar before it left.
    shown = [market["stances"] for request in asked for market in request.facts["markets"].values()]
    held = [[stances.get(style, 0) for style in styles] for stances in shown[:: len(shown) // 8][1:]]
    np.testing.assert_allclose(episode_of(data, settings).exposures[:-1], held, atol=0.005)
    assert len({tuple(row) for row in held}) > 3


@pytest.mark.slow
async def test_a_cache_with_gaps_is_reported_and_the_missing_replies_are_not_asked_for(server, cache):
    settings, fails_at = desk(server.table("openai")), f"{NOW + 2 * BAR:%F %H:%M}"
    server.answer = lambda request: Fails(400) if request.facts.get("time", "").startswith(fails_at) else buys(request)
    await run(settings, 6)
    server.requests.clear()

    data, gaps = await from_cache(settings, market_of(settings, 6), NOW, NOW + 6 * BAR)

    assert server.requests == []
    assert gaps == (
        "The cache has no reply to 3 of the backtest's 18 questions, and no model was asked. "
        "A trader abstains on 1 of 6 bars, first at 2024-11-01 08:00. "
        "A backtest with the same arguments pays for what is missing."
    )
    assert episode_of(data, settings).time.tolist() == [epoch(NOW + bar * BAR) for bar in (0, 1, 3, 4, 5)]


@pytest.mark.slow
def test_the_command_says_what_the_cache_lacks_and_never_asks_a_model(server, cache, steadyhand, tmp_path):
    arguments = write_config(tmp_path, server, 12)

    assert "The cache has no reply for this backtest" in steadyhand("research train-gate", *arguments, code=2).err
    steadyhand("backtest", *arguments, "--end", f"{NOW + 6 * BAR:%F}", "--yes")
    partly = steadyhand("research train-gate", *arguments, code=2).err

    assert "A trader abstains on 6 of 12 bars, first at 2024-11-02 00:00" in partly
    assert "on which the models pitched; the cache has 5" in partly
    assert "too few candles for the rules" in partly
    assert len(server.requests) == 6 * 3
    assert "cache" not in steadyhand("research train-gate", *arguments, "--rules", code=2).err


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [((), "needs --data"), (("--desk", "main", "--preset", "council"), "--desk brings its own config")],
)
def test_the_command_needs_one_source(steadyhand, arguments, cause):
    assert cause in steadyhand("research train-gate", *arguments, code=2).err


@pytest.mark.slow
async def test_a_replays_record_teaches_the_same_as_its_backtests_cache(rig, server):
    server.answer = moody
    settings = desk(server.table("openai"), name=rig.name, council={"styles": {"mine": {"like": "aggressive"}}})
    backtested, _ = await both_runs(rig.client, rig.database, settings, Recording(NOW, NOW + 5 * BAR, seed=1))
    [replay] = [each for each in await all_desks(rig.database) if each.settings.name.startswith(rig.name)]
    server.requests.clear()

    recorded = await from_desk(rig.database, replay, by_rule=False)

    assert (server.requests, recorded.source, recorded.pitches) == ([], "record", backtested.pitches)
    ours, cached = (
        episode_of(recorded, settings),
        episode_of(replace(recorded, markets=backtested.market.series), settings),
    )
    rows, weights = np.arange(4), np.full((4, 4), 0.25)
    np.testing.assert_allclose(policy_input_at(ours, rows, weights), policy_input_at(cached, rows, weights), atol=1e-6)
    assert ours.next_return.tolist() == cached.next_return[:4].tolist()
    assert (await from_desk(rig.database, replay, by_rule=True)).source == "rules"


async def test_retraining_reads_the_record_which_outlasts_pruning_and_a_reset(rig, server, monkeypatch):
    given = []

    async def train(data, *_):
        given.append(data)
        return "trained"

    monkeypatch.setattr("steadyhand.council.gate_training.process.train_in_subprocess", train)
    server.answer = trading(lambda market: decision(market["close"], "HOLD", rationale="words to be pruned"))
    council = {"analyst": False, "lessons": False, "gate": "ppo", "policies": "policies"}
    await rig.start(strategies=["council"], models=[server.table("openai")], council=council)
    older = await rig.cycle(bars_ago=2)
    store, asked = CouncilStore(rig.database, rig.desk.ledger_id), len(server.requests)
    before = await store.latest_pitches(10)
    assert sorted(before) == [epoch(older.log.time), epoch(older.log.time + timedelta(days=2))]
    assert "words" not in str(before)

    assert await prune(rig.database, rig.desk, wall_time() + timedelta(days=100)) == 1
    await DeskClient(rig.name).reset("council")
    await rig.database.execute("INSERT INTO pitches VALUES ($1, $2, '[]')", rig.desk.ledger_id, NOW)
    reference = DeskRef(ledger_id=rig.desk.ledger_id, name=rig.name, account_queue="")
    await ActivityEnvironment().run(Learning(rig._desks).retraining, reference)

    [data] = given
    assert (data.source, data.pitches, len(server.requests)) == ("record", before, asked)
    assert episode_of(data, rig.settings).time.tolist() == [epoch(older.log.time)]


@pytest.mark.train
@pytest.mark.timeout(600)
@pytest.mark.parametrize("right", [0, 1])
def test_a_gate_learns_to_prefer_the_trader_that_is_right_where_the_rules_are_the_same(
    server, cache, steadyhand, tmp_path, right
):
    pytest.importorskip("stable_baselines3", reason="needs the `train` extra: run `make test-train`")
    names, bars = ("first", "second"), 780
    styles = BUILT_IN_OFF | {name: {"like": "neutral"} for name in names}
    arguments = write_config(tmp_path, server, bars, styles=styles)
    settings = load_settings(tmp_path / "steadyhand.toml")
    market = market_of(settings, bars)
    closes = market.series[BTC].close

    def answer(request):
        def decide(facts):
            bar = np.abs(closes - facts["close"]).argmin()
            buys_now = (closes[bar + 1] > closes[bar]) == (request.role == names[right])
            return decision(facts["close"], "LONG" if buys_now else "CLOSE")

        return trading(decide)(request)

    def train(out, *more):
        command = ("research train-gate", *arguments, "--out", out, "--json", *more)
        report = json.loads(steadyhand(*command).out)
        [policy], _ = load_policies(tmp_path / out, "4h", styles_to_weigh(settings))
        return report, policy

    server.answer = answer
    steadyhand("backtest", *arguments, "--yes")
    server.requests.clear()
    (report, from_models), (by_rule, from_rules) = train("models"), train("rules", "--rules")

    assert (server.requests, report["learned_from"]["source"]) == ([], "cache")
    assert report["results"]["ppo"]["return_pct"] > report["results"]["equal"]["return_pct"]
    assert by_rule["results"]["ppo"]["return_pct"] == by_rule["results"]["equal"]["return_pct"]
    # Both policies are shown the same bars, on which neither trader has a better memory or stance.
    [episode] = training_set(TrainingData(market.series), NOW, NOW + bars * BAR, settings).episodes
    alike = policy_input_at(episode, np.arange(len(episode)), np.full((len(episode), 2), 0.5))
    learned, unlearned = (policy.weigh(alike)[:, right].mean() for policy in (from_models, from_rules))
    print(f"the right trader's weight: {learned:.2f} from models, {unlearned:.2f} from rules", report["results"])
    assert learned > 0.8
    assert 0.3 < unlearned < 0.7
