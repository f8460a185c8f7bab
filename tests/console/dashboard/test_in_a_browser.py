"""The dashboard in Chromium. Every page that is opened is also inspected: see `Visitor.inspect`."""

import csv
import threading
from dataclasses import replace
from datetime import timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from steadyhand.clock import wall_time
from steadyhand.council.lessons.bank import LessonBank
from steadyhand.home import signing_key
from steadyhand.store.lessons import PostgresLessonStore
from tests.support.council import trade, word_counts
from tests.support.dashboard import HOSTILE, LOUD
from tests.support.models import ModelServer, decision, trading
from tests.support.rig import BTC

TABS = ("", "/trades", "/cycles", "/agents", "/events")


async def test_follow_a_trade_to_its_reasons_then_pause_resume_and_flatten(rig, visitor):
    await rig.start(strategies=[LOUD], guard_seconds=10)
    await rig.ledger(lambda ledger: ledger.positions)
    entry = (await rig.assert_safe()).positions[BTC].entry_id
    async with rig.store.edit() as ledger:
        ledger.log_event(wall_time(), "stale_data", HOSTILE, alert=True)
    page = visitor.page

    await visitor.open("/")
    await visitor.click("link", rig.name)
    assert HOSTILE in await visitor.inspect()
    drawn = await page.evaluate("document.querySelector('[id^=chart-candles]').data.map((trace) => trace.name)")
    assert drawn == ["Price", "Stop", "Entry"]

    await visitor.click("link", BTC, within="table")
    await visitor.sees("Why it opened")
    reasons = await visitor.inspect()
    assert page.url.endswith(entry)
    assert reasons.index(f"because {HOSTILE}") < reasons.index("approved buy") < reasons.index("filled")

    await visitor.click("link", "The whole cycle")
    await visitor.sees("The bar that closed at")
    decision = await visitor.inspect()
    assert f"because {HOSTILE}" in decision
    assert "risk_per_trade" in decision
    cycle = (await rig.cycles.logs(1))[0].id
    link = await page.get_by_role("link", name="Open in Temporal").get_attribute("href")
    assert link == f"{rig.endpoints.ui_url}/namespaces/default/workflows/{cycle}"

    await visitor.click("button", "Pause")
    await visitor.sees("is paused: it opens nothing new", within="#reply")
    await rig.status(lambda status: status.state == "paused")
    await visitor.click("button", "Resume")
    await page.get_by_role("button", name="Pause").wait_for()
    await rig.status(lambda status: status.state == "idle")

    await visitor.click("button", "Flatten")
    await visitor.click("button", "Cancel")
    assert not (await rig.store.read()).risk.halt
    await visitor.click("button", "Flatten")
    await visitor.click("button", "Yes, flatten")
    await visitor.sees("Halted by the operator")
    await rig.ledger(lambda ledger: not ledger.positions)
    await rig.assert_safe()

    for tab in TABS[1:]:
        await visitor.open(f"/desks/{rig.name}{tab}")
    assert "The operator flattened the desk" in await visitor.open(f"/desks/{rig.name}/trades/{entry}")


async def test_a_new_desk_has_every_page_and_they_update_themselves(rig, visitor):
    await rig.open(strategies=["swarm"], guard_seconds=3600)
    said = [await visitor.open(f"/desks/{rig.name}{tab}") for tab in TABS]
    assert "No open positions" in said[0]
    assert "No closed trades yet" in said[1]
    assert "No cycle has run yet" in said[2]
    assert "hurst" in said[3]
    assert "Nothing to report" in said[4]
    await visitor.page.evaluate("window.sameDocument = true")
    async with rig.store.edit() as ledger:
        ledger.log_event(wall_time(), "stale_data", f"later: {HOSTILE}")
    await visitor.sees("later: ")
    assert HOSTILE in await visitor.inspect()
    assert await visitor.page.evaluate("window.sameDocument")


async def test_a_headline_a_rationale_and_a_lesson_stay_text(rig, visitor, monkeypatch, tmp_path):
    monkeypatch.setattr("steadyhand.council.factory.embed", word_counts)
    earlier = wall_time() - timedelta(days=2)
    with (news := tmp_path / "news.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("timestamp", "title"), (earlier.isoformat(), f"headline {HOSTILE}")])
    buys = trading(lambda market: decision(market["close"], rationale=f"rationale {HOSTILE}"))
    with ModelServer(buys) as server:
        council = {"analyst": False, "news": {"file": str(news), "max_age_hours": 100}}
        await rig.open(strategies=["council"], models=[server.table("openai")], council=council)
        bank = LessonBank(
            PostgresLessonStore(rig.database, rig.desk.ledger_id), rig.desk.ledger_id, signing_key(), None
        )
        await bank.learn(replace(trade(), closed=earlier), f"lesson {HOSTILE}")
        await rig.start_worker()
        record = await rig.cycle()

    decided = await visitor.open(f"/cycles/{record.log.id}")
    for kind in ("headline", "rationale", "lesson"):
        assert f"{kind} {HOSTILE}" in decided
    assert server.requests[0].message in decided
    assert f"rationale {HOSTILE}" in await visitor.open(f"/desks/{rig.name}/trades/{record.intents[0].id}")
    [recalled] = record.outputs.briefing.recall.lessons
    lessons = await visitor.open(f"/desks/{rig.name}/lessons")
    assert f"lesson {HOSTILE}" in lessons
    assert f"{recalled.similarity:.2f}" in lessons
    assert f"${sum(call.cost_usd for call in record.calls):.4f}" in await visitor.open(f"/desks/{rig.name}/agents")
    shares = await visitor.page.evaluate("document.querySelector('[data-chart]').data.map((trace) => trace.y[0])")
    assert shares == pytest.approx([1 / 3] * 3, abs=1e-3)


async def test_another_sites_page_cannot_halt_a_desk(rig, visitor):
    await rig.open()
    form = f'<form method="post" action="{visitor.url}/desks/{rig.name}/halt"><button>Win a prize</button></form>'

    class OtherSite(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Type", "text/html")
            self.end_headers()
            self.wfile.write(form.encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), OtherSite) as other:
        threading.Thread(target=other.serve_forever, args=(0.01,), daemon=True).start()
        await visitor.page.goto(f"http://127.0.0.1:{other.server_port}/")
        await visitor.click("button", "Win a prize")
        await visitor.sees("another site's page")
        await visitor.page.close()
        other.shutdown()
    assert not (await rig.store.read()).risk.halt
