import json
import logging

import pytest

from steadyhand.errors import UserError
from tests.support.strategies import Talking, named
from workers import logs


@pytest.fixture
def configure(monkeypatch):
    root = logging.getLogger()
    monkeypatch.setattr(root, "handlers", [])

    def configure(log_format):
        monkeypatch.setenv(logs.FORMAT, log_format)
        logs.configure()

    yield configure
    logging.captureWarnings(False)


@pytest.mark.parametrize("log_format", ["text", "json"])
async def test_a_failed_activity_is_one_line_that_names_its_cycle(rig, configure, capfd, log_format):
    await rig.open()
    rig.exchange.outage = (503, "away\nfor now")
    await rig.start_worker()
    configure(log_format)
    cycle = (await rig.cycle()).log.id
    out, err = capfd.readouterr()
    assert not out and err
    for line in err.splitlines():
        if "market_data" in line:
            assert "market_data failed on attempt" in line and "no candles for BTC/USDT" in line
            assert json.loads(line)["cycle"] == cycle if log_format == "json" else line.endswith(f"[{cycle}]")
    assert err.count("failed on attempt") == 4
    assert ("Traceback" in err) == (log_format == "json")


async def test_what_a_strategy_logs_and_prints_names_the_cycle(rig, configure, capfd):
    await rig.open(strategies=named(Talking))
    await rig.start_worker()
    configure("json")
    cycle = (await rig.cycle()).log.id
    await rig.stop_worker()
    out, err = capfd.readouterr()
    said = {(line["level"], line["message"], line.get("cycle")) for line in map(json.loads, err.splitlines())}
    assert not out and said >= {("warning", "odd volume", cycle), ("info", "talking printed: 100% sure", cycle)}


def test_an_unknown_format_is_refused(configure):
    with pytest.raises(UserError, match="text, json"):
        configure("xml")
