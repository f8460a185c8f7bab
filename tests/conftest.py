import gc
import logging
import os
import secrets
import shutil
import signal
import ssl
import sys
from dataclasses import replace
from functools import cache

import certifi
import pytest

from steadyhand.market.backoff import backoff_for
from steadyhand.market.binance_markets import market_list
from tests.support.services import running_services, use_spare_ports
from workers import services

pytest_plugins = ["tests.support.service_marker"]
pytest.register_assert_rewrite("tests.support.parity")


def pytest_collection_finish():
    # A full collection over all that is imported by now would stall the workers that run in this process.
    gc.freeze()
    # A shell's background job ignores Ctrl-C, and so would the commands that the tests interrupt.
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session", autouse=True)
def home(tmp_path_factory):
    """No test reaches the real home, or the services and keys that the shell names."""
    folder = tmp_path_factory.mktemp("home")
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith(
                (
                    "TEMPORAL_",
                    "STEADYHAND_EXCHANGE_",
                    "STEADYHAND_ALERT_",
                    "STEADYHAND_HEARTBEAT_",
                    "STEADYHAND_LOG_",
                    "STEADYHAND_DASHBOARD_",
                    "STEADYHAND_TELEGRAM_",
                    "STEADYHAND_TEMPORAL_",
                    "ANTHROPIC_",
                    "OPENAI_",
                )
            ):
                patch.delenv(name)
        patch.delenv("DATABASE_URL", raising=False)
        patch.setenv("STEADYHAND_HOME", str(folder))
        yield folder


@pytest.fixture(scope="session", autouse=True)
def certificates_read_once():
    """Each client of an exchange would read them again, which takes longer than most tests that make one."""
    create, cached = ssl.create_default_context, cache(ssl.create_default_context)

    def context(*arguments, **options):
        return (cached if options == {"cafile": certifi.where()} else create)(*arguments, **options)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ssl, "create_default_context", context)
        yield


@pytest.fixture(autouse=True)
def no_rate_limit():
    """A later test's exchange may get the port of one that asked for a pause, or that listed other markets."""
    backoff_for.cache_clear()
    market_list.cache_clear()


@pytest.fixture(scope="session")
def endpoints(home, needs_services):
    """The home's Temporal and Postgres. Tests share them, each with a desk and queues of its own."""
    with running_services(home) as endpoints:
        yield endpoints


@pytest.fixture
async def own_database(endpoints, monkeypatch):
    """The endpoints with a new database, which has none of the other tests' desks."""
    from steadyhand.store.database import open_database

    name = f"test_{secrets.token_hex(4)}"
    async with open_database(endpoints.database_url) as database:
        await database.execute(f"CREATE DATABASE {name}")
    monkeypatch.setenv("DATABASE_URL", url := f"{endpoints.database_url.rpartition('/')[0]}/{name}")
    return replace(endpoints, database_url=url)


@pytest.fixture
def own_home(tmp_path, needs_services):
    """A home whose services the test starts for itself."""
    use_spare_ports(home := tmp_path / "home")
    yield home
    services.down(home)


@pytest.fixture
def chromium(needs_services):
    if not (path := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("no Chromium on PATH")
    return path


@pytest.fixture
async def rig(endpoints, tmp_path):
    from tests.support.rig import Rig

    async with Rig(endpoints, tmp_path) as rig:
        yield rig


@pytest.fixture(autouse=True)
def own_log_handlers():
    """A command that runs in this process logs to its test's stderr, which is closed afterwards."""
    yield
    root = logging.getLogger()
    root.handlers = [handler for handler in root.handlers if type(handler) is not logging.StreamHandler]


@pytest.fixture
def steadyhand(tmp_path, monkeypatch, capsys):
    """Runs a command in this process, in an empty folder, and gives its stdout and stderr."""
    from console.cli import main
    from console.terminal import stdout

    monkeypatch.chdir(tmp_path)

    def run(words, *arguments, code=0):
        monkeypatch.setattr(sys, "argv", ["steadyhand", *words.split(), *map(str, arguments)])
        stdout.cache_clear()
        with pytest.raises(SystemExit) as stopped:
            main()
        printed = capsys.readouterr()
        assert stopped.value.code == code, printed.err
        return printed

    return run
