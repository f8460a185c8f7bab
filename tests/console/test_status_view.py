import json

from console.views.status import show_status
from steadyhand.model.risk_state import EntryBlock
from steadyhand.portfolio.snapshot import snapshot
from steadyhand.risk.entry_status import entry_status
from steadyhand.risk.health import Health
from tests.support.memory import BTC, ETH, open_desk
from workflows.status import status_of


async def test_status_prints_each_obstacle_and_its_json_keeps_the_restrictions(capsys):
    bench = await open_desk({BTC: (100,), ETH: (100,)})
    ledger = bench.ledger
    ledger.risk.book.day_lost = True
    ledger.risk.blocks[ETH] = EntryBlock("delisted", "gone\x1b[2J")
    entries = entry_status(ledger, bench.desk.settings, Health(), bench.now)
    status = status_of("main", "paper", snapshot(ledger, bench.now), Health(), entries, None)

    show_status(status, as_json=False)
    text = capsys.readouterr().out
    assert "Opens no position until 2024-01-02 00:00 UTC\n  Daily loss limit: The book has lost 3% today." in text
    assert "  Delisted (ETH/USDT): gone" in text and "\x1b" not in text

    show_status(status, as_json=True)
    shown = json.loads(capsys.readouterr().out)
    assert shown["restrictions"][0] == "the daily loss limit is reached"
    assert (shown["entries"]["may_open"], shown["entries"]["until"]) == (False, "2024-01-02T00:00:00Z")
    scopes = [(each["code"], each["scope"], each["symbols"]) for each in shown["entries"]["obstacles"]]
    assert scopes == [("daily_loss", "desk", []), ("delisted", "symbol", [ETH])]
