"""The buttons of a desk that is in good health."""

import asyncio
import re
from decimal import Decimal

import pytest

from console.desk_client import DeskClient
from tests.support.dashboard import Visitor, serving_dashboard, text_of
from tests.support.rig import BTC, until

TOKEN = "correct horse battery staple"


async def form_of(site, path, **query):
    """The hidden fields of a page that asks first."""
    page = await site.get(path, params=query)
    assert page.status_code == 200, page.text
    return dict(re.findall(r'type="hidden" name="(\w+)" value="([^"]*)"', page.text))


async def reply_to(site, path, form):
    address = (await site.post(path, data=form)).headers["location"]

    async def last_reply():
        page = await site.get(address)
        return 'data-state="running"' not in page.text and text_of(page)

    return await until(last_reply)


@pytest.mark.slow
async def test_every_action_on_a_phone(rig, visitor):
    await rig.start()
    await rig.buy()
    page, price, desk = visitor.page, round(rig.price()), f"The desk {rig.name}"
    tighter, wider = round(price * Decimal("0.98")), round(price * Decimal("0.96"))

    async def press(role, label, confirm=None):
        await visitor.tap(role, label)
        if confirm:
            await visitor.tap("button", confirm)
        await page.wait_for_function("document.getElementById('reply').dataset.state !== 'sending'")
        return await visitor.reply()

    async def ask_for_stop(typed):
        await page.get_by_label("New stop").fill(str(typed))
        await visitor.tap("button", "Continue")

    await visitor.open(f"/desks/{rig.name}")
    state, said = await press("button", "Pause")
    assert (state, f"{desk} is paused" in said) == ("done", True)
    await page.reload()
    assert await page.locator("#reply").is_hidden()
    assert f"{desk} is resumed" in (await press("button", "Resume"))[1]
    await visitor.tap("button", "Dismiss")
    assert await page.locator("#reply").is_hidden()

    assert f"{desk} is halted" in (await press("button", "Halt", "Yes, halt"))[1]
    assert await page.get_by_role("button", name="Halt", exact=True).count() == 0

    await visitor.tap("link", "Move stop")
    for typed, complaint in (("12,5", "must be a number above zero"), (2 * price, "would close the position at once")):
        await ask_for_stop(typed)
        await visitor.sees(complaint)
    await ask_for_stop(tighter)
    await visitor.sees("It adds no risk")
    await visitor.inspect()
    assert f"now rests at {tighter}" in (await press("button", "Yes, move the stop"))[1]
    await visitor.tap("link", "Move stop")
    await ask_for_stop(wider)
    state, said = await press("button", "Yes, move the stop")
    assert (state, "did not move the stop" in said, "halted" in said) == ("failed", True, True)
    assert (await rig.assert_safe()).positions[BTC].stop == tighter

    await visitor.tap("link", "Lift the halt")
    await visitor.tap("link", "Cancel")
    assert (await rig.store.read()).risk.halt
    assert f"{desk} is no longer halted" in (await press("link", "Lift the halt", "Yes, lift the halt"))[1]
    await visitor.tap("link", "Move stop")
    await ask_for_stop(wider)
    assert f"now rests at {wider}" in (await press("button", "Yes, move the stop"))[1]

    await visitor.click("link", BTC, within="table")
    await visitor.sees("Why it opened")
    assert f"{desk} closed its position in {BTC}" in (await press("link", "Close", "Yes, close"))[1]
    await rig.buy()
    await page.reload()
    assert f"{desk} is halted, and flat" in (await press("button", "Flatten", "Yes, flatten"))[1]
    await visitor.inspect()
    assert [trade.exit_reason for trade in await rig.store.trades()] == ["manual", "flatten"]


async def test_a_confirmation_acts_once_and_only_on_what_it_showed(rig, site):
    await rig.start()
    await rig.buy()
    desk, client = f"/desks/{rig.name}", DeskClient.connected(rig.name, rig.database, rig.client)
    first = (await rig.assert_safe()).positions[BTC]
    close, late_close = [await form_of(site, f"{desk}/close", position=first.entry_id) for _ in range(2)]
    late_move = await form_of(site, f"{desk}/move-stop", position=first.entry_id, price=str(first.stop + 10))

    await asyncio.gather(*(reply_to(site, f"{desk}/close", close) for _ in range(2)))
    await rig.buy()
    async with serving_dashboard() as restarted:
        assert "does not carry it out twice" in await reply_to(restarted, f"{desk}/close", close)
    assert "is a later one" in await reply_to(site, f"{desk}/close", late_close)
    assert "is a later one" in await reply_to(site, f"{desk}/move-stop", late_move)
    assert (await site.get(f"{desk}/close", params={"position": first.entry_id})).status_code == 409
    assert (await rig.assert_safe()).positions[BTC].stop == first.stop
    assert len(await rig.store.trades()) == 1

    await client.halt()
    late_reset = await form_of(site, f"{desk}/reset")
    await client.halt()
    assert "halted again since you looked" in await reply_to(site, f"{desk}/reset", late_reset)
    assert "is no longer halted" in await reply_to(site, f"{desk}/reset", await form_of(site, f"{desk}/reset"))

    await client.send("pause", "once")
    await client.resume()
    assert "had this same request before" in await reply_to(site, f"{desk}/pause", {"request": "once"})
    assert not (await rig.store.read()).risk.paused


@pytest.mark.parametrize("action", ["close", "move-stop", "reset"])
async def test_the_actions_that_ask_first_need_the_token_the_own_page_and_a_whole_form(endpoints, action):
    path, signed_in = f"/desks/any/{action}", {"Authorization": f"Bearer {TOKEN}"}
    async with serving_dashboard(TOKEN) as site:
        signed_out = await site.post(path)
        assert (signed_out.status_code, "your command was not sent" in signed_out.text) == (401, True)
        asked = await site.get(f"{path}?position=a")
        assert (asked.status_code, f'value="{path}?position=a"' in asked.text) == (401, True)
        assert (await site.post(path, headers=signed_in | {"Sec-Fetch-Site": "cross-site"})).status_code == 403
        assert (await site.post(path, headers=signed_in, data={"request": "a", "symbol": BTC})).status_code == 400


@pytest.mark.slow
async def test_signing_out_on_a_phone_ends_the_browsers_access(visitor):
    await visitor.open("/")
    assert await visitor.page.get_by_role("button", name="Sign out").count() == 0
    async with serving_dashboard(TOKEN) as site:
        owner = Visitor(visitor.page, str(site.base_url))
        await owner.page.goto(owner.url)
        await owner.page.get_by_label("token").fill(TOKEN)
        await owner.tap("button", "Sign in")
        await owner.tap("button", "Sign out")
        await owner.sees("Sign in")
        assert (await owner.page.goto(owner.url)).status == 401
