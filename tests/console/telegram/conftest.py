import asyncio
import secrets
from contextlib import suppress

import pytest

from console.telegram.polling import run_bot
from console.telegram.setup import BotToken
from steadyhand.config import build_settings
from tests.support.bot_api import BotApi


@pytest.fixture
async def api():
    async with BotApi() as api:
        yield api


@pytest.fixture
def owner():
    """A user whom no other test's desk lists, since the tests share a database."""
    return 1 + secrets.randbits(40)


@pytest.fixture
async def start_bot(api, owner):
    """Starts the bot in this process, and returns a function that ends it without letting it finish anything."""
    stops = []

    def start(name="main", users=None, token=None):
        telegram = {"allowed_users": [owner] if users is None else users, "base_url": api.url}
        settings = build_settings({"name": name, "telegram": telegram})
        task = asyncio.create_task(run_bot(settings, BotToken(token or api.token), asyncio.Event()))

        async def stop():
            task.cancel()
            with suppress(asyncio.CancelledError):
                await task

        stops.append(stop)
        return stop

    yield start
    for stop in stops:
        await stop()


@pytest.fixture
def no_services(monkeypatch, tmp_path):
    monkeypatch.setenv("STEADYHAND_HOME", str(tmp_path))
