import asyncio
import json
import os
import sys
import threading
from contextlib import asynccontextmanager
from operator import methodcaller

import psutil
import pytest

from steadyhand.config import build_settings
from steadyhand.cycle.log import AgentFailed
from steadyhand.cycle.roster import assemble
from steadyhand.errors import UserError
from steadyhand.isolation.agents import DeskAgents
from steadyhand.isolation.loading import load_roster
from tests.support.rig import until
from tests.support.strategies import HOLDS_THE_GIL, is_gone, write_strategy

pytestmark = pytest.mark.slow

MOST_OF_THE_MEMORY = max(psutil.virtual_memory().total * 3 // 4, 2**31)
PROPOSE = methodcaller("propose", None)


def settings_in(folder, **keys):
    return build_settings({"strategies": ["mine:Mine"], "strategy_folder": str(folder), **keys})


@asynccontextmanager
async def desk_agents(folder, propose, **keys):
    """Gives a function that calls the strategy's `propose` in its process."""
    write_strategy(folder, propose=propose)
    roster = assemble(settings_in(folder, **keys))
    agents = DeskAgents(roster.settings, roster.lineup)

    async def ask():
        async with agents.use("mine") as (_, compute):
            return await compute(PROPOSE, list)

    try:
        yield ask
    finally:
        await agents.close()


@pytest.mark.parametrize(
    ("line", "error"),
    [
        ("def broken(:", r"SyntaxError: .*\(mine.py, line 3\)"),
        ("ctypes.string_at(0)", r"its process crashed: Segmentation fault.* \(mine.py, line 3\)"),
        ("os.fork() and os._exit(7); time.sleep(600)", "its process exited with status 7"),
        ("sys.exit(0)", r"SystemExit: 0 \(mine.py, line 3\)"),
        ("input()", r"EOFError: .*\(mine.py, line 3\)"),
        pytest.param(
            f"bytes({MOST_OF_THE_MEMORY})",
            r"MemoryError.*\(mine.py, line 3\)",
            marks=pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the limit"),
            id="memory",
        ),
        ("while True: print('x' * 99)", r"no answer within 1 s \(mine.py, line 3\)"),
    ],
)
async def test_a_failure_at_import_is_an_error_that_names_its_place(tmp_path, line, error):
    write_strategy(tmp_path, top=line)
    health = {"agent_timeout_seconds": 1, "cycle_deadline_seconds": 3} if "while" in line else {}
    with pytest.raises(UserError, match=f"cannot load the strategy mine:Mine: {error}"):
        await load_roster(settings_in(tmp_path, health=health))


async def test_a_roster_that_is_loaded_apart_equals_the_backtests_and_imports_nothing_here(tmp_path):
    (tmp_path / "mine.py").write_text(
        "import os\n"
        "from steadyhand.strategies.swarm import Swarm\n"
        "os.environ['IMPORTED_MINE'] = ''\n"
        "class Mine(Swarm):\n"
        "    name, higher, least_confidence, uses_funding = 'mine', {'1d': 9}, 0.25, True\n"
    )
    settings = settings_in(tmp_path, strategies=["trend", "mine:Mine"])
    apart = await load_roster(settings)
    assert "IMPORTED_MINE" not in os.environ
    here = assemble(settings)
    del os.environ["IMPORTED_MINE"]
    assert (apart.settings, apart.lineup) == (here.settings, here.lineup)
    assert [json.dumps(a.values) for a in apart.agents] == [json.dumps(a.values) for a in here.agents]
    assert [a.name for a in here.agents if not here.lineup.is_users(a.name, settings)] == [
        *("market_data", "technical", "regime", "trend")
    ]


async def test_the_process_is_kept_has_none_of_our_secrets_and_takes_its_children_along(tmp_path, monkeypatch):
    secrets = {"STEADYHAND_EXCHANGE_KEY", "STEADYHAND_EXCHANGE_SECRET", "DATABASE_URL", "MY_ALERTS", "MODEL_KEY"}
    for name in (*secrets, "MY_OWN_SETTING"):
        monkeypatch.setenv(name, "x")
    model = {"protocol": "anthropic", "model": "claude-haiku-4-5", "api_key_env": "MODEL_KEY"}
    line = "return [self.calls, os.getpid(), subprocess.Popen(['sleep', '600']).pid, list(os.environ)]"
    async with desk_agents(tmp_path, line, alerts={"urls_env": "MY_ALERTS"}, models=[model]) as ask:
        (first, pid, child, environment), (second, same_pid, *_) = await asyncio.gather(ask(), ask())
    assert (first, second, pid) == (1, 2, same_pid) and pid != os.getpid()
    assert "MY_OWN_SETTING" in environment and not secrets & set(environment)
    await until(lambda: is_gone(pid) and is_gone(child))


async def test_after_a_timeout_or_a_cancellation_the_next_call_gets_its_own_answer(tmp_path):
    hang, hanging = tmp_path / "hang", tmp_path / "hanging"
    line = f"return [self.calls, os.path.exists('{hang}') and open('{hanging}', 'w') and {HOLDS_THE_GIL}]"
    async with desk_agents(tmp_path, line, health={"agent_timeout_seconds": 1}) as ask:
        hang.touch()
        with pytest.raises(AgentFailed, match=r"no answer within 1 s \(mine.py, line 9\)") as failure:
            await ask()
        assert failure.value.timed_out
        hanging.unlink()
        asking = asyncio.create_task(ask())
        await until(hanging.exists)
        asking.cancel()
        await asyncio.gather(asking, return_exceptions=True)
        hang.unlink()
        assert await ask() == [1, False]


async def test_a_built_in_agent_runs_in_this_process_and_can_time_out():
    roster = assemble(build_settings({"health": {"agent_timeout_seconds": 0.2}}))
    release = threading.Event()
    async with DeskAgents(roster.settings, roster.lineup).use("trend") as (agent, compute):
        with pytest.raises(AgentFailed, match=r"no answer within 0\.2 s"):
            await compute(lambda agent: release.wait(), bool)
    release.set()
    assert type(agent) is type(roster.agent("trend"))
