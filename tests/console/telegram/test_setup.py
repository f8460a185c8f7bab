"""The config, the token and the doctor's checks."""

import subprocess
import sys

import pytest

from console.telegram.child_process import telegram_process
from console.telegram.doctor import check_telegram
from console.telegram.setup import bot_settings
from steadyhand.config import build_settings
from steadyhand.errors import UserError
from steadyhand.isolation.loading import _without_secrets
from steadyhand.settings.telegram import TelegramSettings
from tests.support.bot_api import SECRET

pytestmark = pytest.mark.usefixtures("no_services")
VARIABLE = "STEADYHAND_TELEGRAM_TOKEN"


@pytest.mark.parametrize(
    ("keys", "problem"),
    [
        ({"token": f"1:{SECRET}"}, f"set the environment variable {VARIABLE}"),
        ({"token_env": f"1:{SECRET}"}, "name of an environment variable"),
        ({"base_url": f"https://example.com/bot1:{SECRET}"}, "without the token"),
        ({"base_url": "http://example.com:port"}, "must look like"),
        ({"allowed_users": ["@ann"]}, "numeric ids"),
        ({"allowed_users": [-100]}, "numeric ids"),
        ({"allowed_users": [True]}, "numeric ids"),
        ({"allowed_users": 5}, "must be a list"),
        ({"chat_id": "5"}, "use telegram.allowed_users"),
    ],
)
def test_a_mistake_in_the_config_is_named_and_no_secret_repeated(keys, problem):
    with pytest.raises(UserError, match=problem) as refusal:
        build_settings({"telegram": keys})
    assert SECRET not in str(refusal.value)


def test_a_mistake_elsewhere_in_the_config_does_not_stop_the_bot(tmp_path):
    (config := tmp_path / "a.toml").write_text('name = "x"\nsymbls = 1\n[telegram]\nallowed_users = [5]')
    assert (bot_settings(config).name, bot_settings(config).telegram.allowed_users) == ("x", (5,))


@pytest.mark.parametrize(("token", "problem"), [("", "is not set"), (SECRET, "does not hold a bot's token")])
def test_without_a_token_the_command_fails_and_run_goes_on(steadyhand, tmp_path, monkeypatch, capsys, token, problem):
    monkeypatch.setenv(VARIABLE, token)
    (config := tmp_path / "steadyhand.toml").write_text("[telegram]\nallowed_users = [5]")
    said = steadyhand("telegram", code=2).err
    assert f"{VARIABLE} {problem}" in said and SECRET not in said
    with telegram_process(config):
        assert "Going on without the Telegram bot" in capsys.readouterr().err


def test_a_users_strategy_does_not_get_the_token(monkeypatch):
    for name in (VARIABLE, "MY_BOT"):
        monkeypatch.setenv(name, SECRET)
    assert SECRET not in _without_secrets(build_settings({"telegram": {"token_env": "MY_BOT"}})).values()


@pytest.mark.slow
def test_run_does_not_import_the_library():
    code = "import sys, console.telegram.child_process, console.commands.run; sys.exit('telegram' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


async def test_the_doctor_checks_each_step_and_takes_no_update(api, owner, start_bot, monkeypatch):
    async def found():
        settings = TelegramSettings(allowed_users=[owner], base_url=api.url)
        return "; ".join([f"{each.outcome}: {each.detail}" async for each in check_telegram(settings)])

    assert f"failed: {VARIABLE} is not set" in await found()
    monkeypatch.setenv(VARIABLE, f"{api.token}x")
    assert await found() == "failed: Telegram does not accept the token (Unauthorized)"
    monkeypatch.setenv(VARIABLE, api.token)
    api.failures["getMe"].append(502)
    assert "gave no usable answer" in (said := await found()) and SECRET not in said
    api.webhook = "https://example.com/hook"
    assert await found() == (
        "failed: @steady_test_bot has a webhook, so it cannot be polled; "
        f"warning: @steady_test_bot has no chat with the user {owner}; warning: no process of this home runs the bot"
    )
    assert "getUpdates" not in dict(api.calls)
    api.webhook = ""
    start_bot()
    await api.ask(owner, "/start")
    assert await found() == f"ok: @steady_test_bot obeys the user {owner}, Ann; ok: a process of this home runs the bot"
