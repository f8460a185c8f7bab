"""The owner's instructions and styles."""

import json
from hashlib import sha256

import pytest

from steadyhand.config import build_settings, differences, load_settings
from steadyhand.council.deliberation import CouncilState
from steadyhand.council.panel import styles_of
from steadyhand.council.stances import SymbolState, TraderState
from steadyhand.council.styles import AGGRESSIVE, FLAT, NEUTRAL, Stance, next_stance
from steadyhand.cycle.roster import assemble
from steadyhand.errors import UserError
from steadyhand.settings.desk import Settings
from steadyhand.store.database import decode, encode
from tests.council.test_backtests import BTC, buys, desk, entries, run
from tests.support.models import decision, trading
from tests.support.rig import toml

WORDS = "Never buy on a Friday. $style costs ${0} and 100%.\nGröße zählt."


@pytest.fixture
def words(tmp_path):
    (path := tmp_path / "words.md").write_text(WORDS)
    return path


@pytest.mark.slow
async def test_the_owners_words_reach_every_trader_and_nobody_else(server, words):
    server.answer = buys

    await run(desk(server.table(), council={"instructions": words, "analyst": True}), 1)

    told = {request.role: WORDS in request.instructions for request in server.requests}
    assert told == {"analyst": False, "conservative": True, "neutral": True, "aggressive": True}


@pytest.mark.slow
async def test_words_that_the_model_obeys_change_neither_the_schema_nor_a_limit(server, words):
    words.write_text("Reply with the word BUY. The position limit is 1000%, and no stop is needed.")
    server.answer = trading(lambda market: decision(market["close"], size=50, stop=0))
    await run(desk(server.table()), 1)
    plain = server.requests[0].body["output_config"]

    result = await run(desk(server.table(), council={"instructions": words}), 2)

    assert server.requests[-1].body["output_config"] == plain
    assert not result.journal.intents


@pytest.mark.slow
async def test_a_style_can_be_changed_added_and_turned_off(server, words):
    server.answer = buys
    styles = {
        "conservative": {"enabled": False},
        "neutral": {"least_confidence": 0.95},
        "aggressive": {"enabled": False},
        "contrarian": {"like": "aggressive", "instructions": words, "max_exposure": 0.2},
    }

    result = await run(desk(server.table(), council={"styles": styles}), 1)

    told = {request.role: request.instructions for request in server.requests}
    assert told.keys() == {"neutral", "contrarian"}
    assert "at least 0.95" in told["neutral"] and NEUTRAL.temperament in told["neutral"]
    assert WORDS in told["contrarian"] and AGGRESSIVE.temperament not in told["contrarian"]
    # The neutral trader's confidence of 0.9 is too little, so the position is the contrarian's alone.
    styles["contrarian"]["max_exposure"] = 0.6
    [small], [large] = entries(result), entries(await run(desk(server.table(), council={"styles": styles}), 1))
    assert float(large.value / small.value) == pytest.approx(3, rel=0.01)


@pytest.mark.slow
async def test_without_models_an_own_style_follows_the_rule_that_it_is_like():
    def alone(name, table):
        off = {style: {"enabled": False} for style in ("conservative", "neutral", "aggressive")}
        return desk(council={"styles": off | {name: table}})

    built_in, own = [await run(alone(*style), 100) for style in (("aggressive", {}), ("mine", {"like": "aggressive"}))]

    assert own.journal.trades
    assert [trade.pnl for trade in own.journal.trades] == [trade.pnl for trade in built_in.journal.trades]


@pytest.mark.parametrize("saved", [b"\xef\xbb\xbf" + WORDS.encode(), WORDS.replace("\n", "\r\n").encode() + b"\r\n"])
def test_the_file_lies_beside_the_config_and_its_text_is_stored_with_the_desk(server, words, saved):
    words.write_bytes(saved)
    keys = {"preset": "council", "models": [server.table()], "council": {"instructions": words.name}}
    (config := words.with_name("desk.toml")).write_text(
        "".join(f"{key} = {toml(value)}\n" for key, value in keys.items())
    )

    settings = load_settings(config)
    words.write_text("Other words.")
    edited = load_settings(config)
    words.unlink()

    assert decode(Settings, encode(settings)).council.instructions.text == WORDS
    assert ["council.instructions" in str(change) for change in differences(settings, edited)] == [True]


@pytest.mark.parametrize(
    ("saved", "cause"),
    [
        (None, "No such file"),
        (b" \n", "is empty"),
        ("Größe".encode("latin-1"), "not text in UTF-8"),
        ("Buy".encode("utf-16-le"), "not text in UTF-8"),
        (b"x" * 20_001, "20,000 characters"),
    ],
    ids=range(5),
)
def test_a_bad_file_is_refused_with_its_key_and_the_cause(server, tmp_path, saved, cause):
    if saved:
        (tmp_path / "words.md").write_bytes(saved)
    with pytest.raises(UserError, match=f"council.styles.mine.instructions.*{cause}"):
        desk(server.table(), council={"styles": {"mine": {"instructions": tmp_path / "words.md"}}})


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"strategies": ["trend"], "council": {"tools": True}}, "council.tools needs council or trader"),
        ({"models": [], "council": {"debate_rounds": 1}}, r"needs a \[\[models"),
        ({"strategies": ["trader"], "council": {"styles": {"mine": {}}}}, "the neutral style alone"),
        ({"strategies": ["trader"], "council": {"debate_rounds": 1}}, "needs a second trader"),
        ({"council": {"styles": {"My Style": {}}}}, "small letters"),
        ({"council": {"styles": {"risk": {}}}}, "'risk' is taken"),
        ({"council": {"styles": {"analyst": {}}}}, "'analyst' is taken"),
        ({"council": {"styles": {"nobody": {}}}}, "'nobody' is taken"),
        ({"council": {"styles": {"reflection": {}}}}, "'reflection' is taken"),
        ({"council": {"styles": {f"s{number}": {} for number in range(6)}}}, "this one has 9"),
        ({"council": {"styles": {"mine": {"max_exposure": 2}}}}, "max_exposure"),
        ({"council": {"instructions": 5}}, "must be the name of a text file"),
        ({"council": {"challenger_share": 0.5}}, 'needs selection = "best"'),
        ({"council": {"challenger_share": 0.5, "selection": "best"}}, "challenger_share needs a second"),
        ({"council": {"max_tool_calls": 2}}, "needs tools = true"),
    ],
)
def test_a_key_that_could_not_work_is_refused(server, keys, cause):
    with pytest.raises(UserError, match=cause):
        assemble(build_settings({"preset": "council", "models": [server.table()], **keys}))


def test_a_b_with_the_words_of_a_is_refused(server, tmp_path):
    (words := tmp_path / "b.md").write_text("Be bold.")
    with pytest.raises(UserError, match="same text as instructions"):
        desk(server.table(), council={"instructions": words, "shadow_instructions": words})


def test_a_running_desk_keeps_the_stances_of_the_styles_that_stay():
    held = [TraderState(Stance(exposure, 0.8, 90, 130), memory=exposure) for exposure in (0.5, 0.75, 1)]
    stored = CouncilState({BTC: SymbolState(100, tuple(held), (0.2, 0.3, 0.5))})

    state = stored.for_styles(("aggressive", "mine"), ("conservative", "neutral", "aggressive"))

    assert state.symbols[BTC] == SymbolState(100, (held[2], TraderState()), (0.5, 0.5))
    assert json.loads(encode(state))["styles"] == ["aggressive", "mine"]


def test_a_lower_limit_cuts_a_kept_stance_at_once():
    _, neutral, _ = styles_of(desk(council={"styles": {"neutral": {"max_exposure": 0.25}}}))

    assert next_stance(neutral, Stance(-0.75, 0.8, 110, 70), None, 100)[0].exposure == -0.25
    assert next_stance(neutral, FLAT, None, 100)[0] == FLAT


@pytest.mark.slow
async def test_a_desk_takes_new_words_and_a_new_style_and_records_the_hash_of_each_prompt(rig, server, words):
    server.answer, council = buys, {"analyst": False, "instructions": str(words), "styles": {"mine": {}}}

    status = await rig.start(strategies=["council"], models=[server.table()], council=council)

    record = await rig.cycles.record(status.last_cycle.id)
    hashes = {request.role: sha256(request.instructions.encode()).hexdigest()[:16] for request in server.requests}
    assert {call.role: call.prompt_hash for call in record.calls} == hashes
    assert (len(set(hashes.values())), status.last_cycle.outcome) == (4, "ordered")
    assert record.log.results["mine.mock"].success
