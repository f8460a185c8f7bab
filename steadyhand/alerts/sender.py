"""Carries stored alerts to their destinations. Every worker has one, and none depends on Temporal."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import timedelta

from prometheus_client import Counter

from steadyhand.alerts.channels import ALERTS_PER_READ, Channel, channels_with_backlog, open_channel
from steadyhand.alerts.destinations import SEND_SECONDS, Destination, destinations
from steadyhand.alerts.digest import digest, with_obstacles
from steadyhand.clock import wall_time
from steadyhand.errors import Unavailable, UserError
from steadyhand.store.database import DATABASE_ERRORS, Database
from steadyhand.store.desks import StoredDesk, desk_of_ledger
from steadyhand.store.ledger import PostgresLedger

log = logging.getLogger(__name__)
MESSAGES = Counter("steadyhand_alert_messages", "Attempts to send a message of alerts.", ["channel", "outcome"])

MESSAGE_GAP = timedelta(seconds=10)
"""The least time between two messages of one desk on one channel."""
_CLAIM = timedelta(seconds=2 * SEND_SECONDS)
_LONGEST_RETRY_SECONDS = 60


class AlertSender:
    def __init__(self, database: Database, gap: timedelta = MESSAGE_GAP) -> None:
        self._database, self._gap = database, gap
        self.desks: dict[str, StoredDesk] = {}
        """The desks that have a destination in this process's environment, by ledger id."""
        self._destinations: dict[str, list[Destination]] = {}
        self._opened: set[tuple[str, str]] = set()
        # Each destination has a task and a thread to itself, so a dead one holds up neither the others nor the
        # event loop's own threads, which resolve the exchange's name.
        self._sending: dict[tuple[str, str], asyncio.Task[None]] = {}
        self._threads: dict[tuple[str, str], ThreadPoolExecutor] = defaultdict(lambda: ThreadPoolExecutor(1))

    async def set_desks(self, desks: Sequence[StoredDesk]) -> None:
        served = {}
        for desk in desks:
            for destination in self._destinations_of(desk) if desk.kind != "replay" else ():
                served[desk.ledger_id] = desk
                if (desk.ledger_id, destination.channel) not in self._opened:
                    await open_channel(self._database, desk.ledger_id, destination.channel)
                    self._opened.add((desk.ledger_id, destination.channel))
        self.desks = served

    async def dispatch(self) -> None:
        """Starts sending the alerts that are due, and returns without waiting for them."""
        if not (desks := self.desks):
            return
        lanes = defaultdict(list)
        for channel in await channels_with_backlog(self._database, list(desks)):
            desk = desks[channel.ledger_id]
            for destination in self._destinations_of(desk):
                if destination.channel == channel.name:
                    lanes[desk.settings.alerts.urls_env, channel.name].append((desk, channel, destination))
        for lane, waiting in lanes.items():
            if lane not in self._sending or self._sending[lane].done():
                self._sending[lane] = asyncio.create_task(self._deliver_all(self._threads[lane], waiting))

    async def wait_for_sends(self, seconds: float) -> None:
        """Waits for the messages that are on their way. One that is given up here may arrive twice."""
        if self._sending:
            await asyncio.wait(self._sending.values(), timeout=seconds)
        for task in self._sending.values():
            task.cancel()

    def _destinations_of(self, desk: StoredDesk) -> list[Destination]:
        variable = desk.settings.alerts.urls_env
        if variable not in self._destinations:
            try:
                self._destinations[variable] = destinations(variable)
            except UserError as error:
                self._destinations[variable] = []
                log.error("No alerts for %s: %s", desk.settings.name, error)
        return self._destinations[variable]

    async def _deliver_all(
        self, thread: ThreadPoolExecutor, waiting: Sequence[tuple[StoredDesk, Channel, Destination]]
    ) -> None:
        for desk, channel, destination in waiting:
            with suppress(*DATABASE_ERRORS):
                await self._deliver(thread, desk, channel, destination)

    async def _deliver(
        self, thread: ThreadPoolExecutor, desk: StoredDesk, channel: Channel, destination: Destination
    ) -> None:
        settings = desk.settings
        alerts, fills = await channel.alerts(), await channel.fills()
        last_fill = fills[-1][0] if fills else channel.last_fill
        message = digest(
            [alert for _, alert in alerts],
            [fill for _, fill in fills if settings.alerts.fills],
            # A new alert may lie beyond a full page of repeats.
            channel.last_sent if len(alerts) < ALERTS_PER_READ else {},
            wall_time(),
            timedelta(minutes=settings.alerts.repeat_minutes),
            settings.name,
        )
        if message is None:
            if fills and await channel.claim(_CLAIM):
                await channel.advance(channel.last_event, last_fill, channel.last_sent, timedelta())
            return
        body = await self._with_obstacles(message.body, desk) if message.alerts else message.body
        if not await channel.claim(_CLAIM):
            return
        title = f"Steadyhand {settings.name} ({desk.kind}): {message.subject}"
        try:
            await asyncio.wrap_future(thread.submit(destination.send, title, body, urgent=message.urgent))
        except Unavailable as error:
            MESSAGES.labels(channel.name, "failed").inc()
            if not channel.failures:
                log.warning("Alerts of %s wait for %s: %s", settings.name, channel.name, error)
            await channel.fail(str(error), timedelta(seconds=min(2**channel.failures, _LONGEST_RETRY_SECONDS)))
            return
        MESSAGES.labels(channel.name, "sent").inc()
        if channel.failures:
            log.info("Alerts of %s reach %s again", settings.name, channel.name)
        last_event = alerts[message.alerts - 1][0] if message.alerts else channel.last_event
        await channel.advance(last_event, last_fill, message.last_sent, self._gap)

    async def _with_obstacles(self, body: str, desk: StoredDesk) -> str:
        """Adds the desk's state as it is now. An alert is sent even if the ledger cannot be read."""
        try:
            desk = await desk_of_ledger(self._database, desk.ledger_id)
            entries = desk.entries(await PostgresLedger(self._database, desk.ledger_id).read(), wall_time())
        except Exception:
            log.warning("An alert of %s goes without the desk's state", desk.settings.name, exc_info=True)
            return body
        return with_obstacles(body, entries, desk.settings.name)
