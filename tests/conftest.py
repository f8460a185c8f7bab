import logging
import os

import pytest

from steadyhand.market.quiet import quiet_at
from tests.support.services import running_services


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
                    "STEADYHAND_TEMPORAL_",
                    "ANTHROPIC_",
                    "OPENAI_",
                )
            ):
                patch.delenv(name)
        patch.delenv("DATABASE_URL", raising=False)
        patch.setenv("STEADYHAND_HOME", str(folder))
        yield folder


@pytest.fixture(autouse=True)
def no_rate_limit():
    """A later test's exchange may get the port of one that asked for a pause."""
    quiet_at.cache_clear()


@pytest.fixture(scope="session")
def endpoints(home):
    """The home's Temporal and Postgres. Tests share them, each with a desk and queues of its own."""
    with running_services(home) as endpoints:
        yield endpoints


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
