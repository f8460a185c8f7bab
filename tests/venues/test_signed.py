"""How each live venue reads what can go wrong with a request."""

import asyncio
import logging
import re
import threading
import time
import traceback
from datetime import UTC, datetime, timedelta

import pytest

from steadyhand.errors import Refused, Unavailable
from tests.exchanges.clients import on_all_but, order, send, venue_at
from tests.exchanges.server import AFTER, Answer


def buy(exchange):
    return order(exchange.symbol("ETH"), "buy", "1")


async def test_no_spoiled_reply_passes_for_a_refusal(exchange, venue):
    for sent, fault in enumerate(AFTER, 1):
        exchange.inject(fault, "submit")
        wanted = buy(exchange)
        with pytest.raises(Unavailable):
            await send(venue, wanted)
        assert len(exchange.seen("submit")) == sent, fault
        assert (await venue.lookup(wanted)).filled == 1


async def test_no_spoiled_reply_passes_for_a_missing_order_or_an_empty_account(exchange, venue):
    await send(venue, wanted := buy(exchange))
    for fault in (*AFTER, "drop_request", "503", "refuse", Answer(404, "<html>Not Found</html>")):
        exchange.inject(fault, "lookup", "account", times=9)
        with pytest.raises((Unavailable, Refused)):
            await venue.lookup(wanted)
        with pytest.raises((Unavailable, Refused)):
            await venue.account()
        exchange.faults.clear()


async def test_an_error_that_is_not_listed_leaves_the_outcome_unknown(exchange, venue):
    unlisted = {"code": -1000, "msg": "An unknown error occurred.", "error": ["EGeneral:Internal error"]}
    listed = {"code": -2010, "msg": "Insufficient balance.", "error": ["EOrder:Insufficient funds"]}
    for answer in (Answer(400, unlisted), Answer(200, unlisted), Answer(500, listed), Answer(400, "<html>")):
        exchange.inject(answer, "submit")
        with pytest.raises(Unavailable):
            await send(venue, buy(exchange))


@on_all_but("coinbase")  # It answers with the first order.
async def test_a_duplicate_id_is_unknown_and_the_first_order_is_found(exchange, venue):
    wanted = order(exchange.symbol("ETH"), "buy", "1", "limit", "1900")
    first = await send(venue, wanted)
    with pytest.raises(Unavailable):
        await send(venue, wanted)
    assert (await venue.lookup(wanted)).venue_id == first.venue_id


async def test_an_order_past_its_time_is_not_sent(exchange, venue):
    with pytest.raises(Refused) as refusal:
        await venue.submit(buy(exchange), datetime.now(UTC) - timedelta(seconds=1))
    assert refusal.value.transient
    assert not exchange.seen("submit")


@on_all_but("coinbase")  # Its requests have no deadline.
@pytest.mark.parametrize("skew", [-30, 0, 30])
async def test_the_venue_drops_a_signed_order_that_arrives_after_its_time(exchange, venue, skew):
    exchange.engine.skew = skew
    exchange.inject("drop_request", "submit")
    not_after = datetime.now(UTC) + venue.request_life
    with pytest.raises(Unavailable):
        await venue.submit(buy(exchange), not_after)
    [held_up] = exchange.seen("submit")
    exchange.engine.skew += (not_after - datetime.now(UTC)).total_seconds() + 0.002
    answer, _ = exchange.serve(held_up)
    assert re.search("recv_?window|deadline|expire|expTime", str(answer.body), re.IGNORECASE)
    assert not exchange.engine.orders


@on_all_but("coinbase")  # Its tokens allow for 7 s.
@pytest.mark.parametrize("drift", [7, -70])
async def test_after_a_drift_the_clock_is_measured_again_and_one_order_is_placed(exchange, venue, drift):
    await venue.account()
    exchange.engine.skew = drift
    await send(venue, buy(exchange))
    assert len(exchange.engine.orders) == 1
    # A venue that takes only a deadline has no reason to refuse a request from a clock that is ahead.
    assert len(exchange.seen("time")) == len(exchange.seen("submit")) >= 1 + (drift > 0)


@on_all_but("coinbase")
async def test_a_clock_that_stays_wrong_is_named(exchange, venue):
    def jump(_):
        exchange.engine.skew += 7

    exchange.inject(jump, "submit", times=99)
    with pytest.raises(Refused, match="clock"):
        await send(venue, buy(exchange))
    assert not exchange.engine.orders


async def test_an_order_goes_out_when_the_time_server_is_down(exchange, venue):
    exchange.inject("503", "time", times=99)
    await send(venue, buy(exchange))
    assert len(exchange.engine.orders) == 1


@pytest.mark.slow
async def test_a_short_rate_limit_is_waited_out(exchange, venue):
    exchange.inject("rate_limit", "submit")
    await send(venue, buy(exchange))
    first, second = exchange.seen("submit")
    assert second.time - first.time >= 0.99
    assert len(exchange.engine.orders) == 1


async def test_nothing_is_sent_during_a_long_rate_limit(exchange, venue):
    exchange.inject(Answer(418, {}, {"Retry-After": "120"}), "account")
    for _ in range(3):
        with pytest.raises(Refused, match="rate limit") as refusal:
            await venue.account()
        assert refusal.value.transient
    assert len(exchange.seen("account")) == 1


async def test_a_worker_that_starts_during_a_ban_asks_for_the_markets_once(exchange, venue):
    exchange.inject(Answer(418, {}, {"Retry-After": "120"}), "public", times=99)
    for _ in range(3):
        with pytest.raises(Refused, match="rate limit"):
            await send(venue, buy(exchange))
    # ccxt asks for each kind of market side by side.
    asked = [(request.path, request.query, request.body) for request in exchange.requests]
    assert len(asked) == len(set(asked))


async def test_a_caller_that_gives_up_on_the_markets_does_not_cancel_the_others(exchange, venue):
    def hold(_):
        arrived.set()
        go.wait(60)

    exchange.inject(hold, "public")
    arrived, go = threading.Event(), threading.Event()
    impatient, patient = (asyncio.create_task(send(venue, buy(exchange))) for _ in range(2))
    await asyncio.to_thread(arrived.wait, 60)
    impatient.cancel()
    go.set()
    await patient
    assert len(exchange.engine.orders) == 1


@pytest.mark.parametrize("spoiled", [("WrongKey", None), (None, "V3JvbmdTZWNyZXQ="), (None, "not base 64!")])
async def test_a_wrong_key_or_secret_is_refused_for_good(exchange, spoiled):
    async with venue_at(exchange, key=(spoiled[0] or exchange.key, spoiled[1] or exchange.secret)) as venue:
        with pytest.raises(Refused) as refusal:
            await venue.account()
    assert not refusal.value.transient


@on_all_but("hyperliquid")  # Its reads are not signed.
async def test_errors_and_debug_logs_hold_no_key_and_no_signature(exchange, venue, caplog):
    def echo(request):
        said = f"{request.headers} {request.query} {request.body}"
        said = f"{exchange.key} {exchange.secret} {request.params.get('signature')} {said}"
        return Answer(400, {"code": -1100, "msg": said, "error": [f"EAPI:{said}"]})

    caplog.set_level(logging.DEBUG)
    shown = []
    for fault in (*AFTER, "503", echo):
        exchange.inject(fault, "account", times=9)
        with pytest.raises((Refused, Unavailable)) as caught:
            await venue.account()
        exchange.faults.clear()
        assert caught.value.__context__ is None
        shown += traceback.format_exception(caught.value)
    fields = [field for request in exchange.private_requests() for field in (request.params | request.headers).items()]
    signatures = [value for name, value in fields if re.search("sign(ature)?$|authorization", name)]
    assert signatures
    text = caplog.text + "".join(shown)
    assert [secret for secret in (exchange.key, exchange.secret, *signatures) if secret in text] == []


async def test_a_step_of_this_machines_clock_does_not_reach_the_venue(exchange, venue, monkeypatch):
    await venue.account()
    real = time.time
    exchange.engine.skew = 7
    monkeypatch.setattr(time, "time", lambda: real() - 7)
    await send(venue, buy(exchange))
    assert len(exchange.seen("submit")) == 1
