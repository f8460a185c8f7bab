"""Which desks each user may see and control: those whose own config lists the user."""

import asyncio
from contextlib import suppress

from console.connections import open_postgres
from steadyhand.errors import UserError
from steadyhand.settings.desk import Settings
from steadyhand.store.database import DATABASE_ERRORS
from steadyhand.store.desks import all_desks

_WAIT_SECONDS = 3


class Desks:
    """The config's own desk and the others in its database. The last list holds while Postgres does not answer."""

    def __init__(self, own: Settings) -> None:
        self._own = own
        self._stored: dict[str, Settings] = {}
        self._reading: asyncio.Task[None] | None = None

    @property
    def own_name(self) -> str:
        return self._own.name

    def of(self, user: int) -> list[str]:
        return sorted(name for name, settings in self._all().items() if user in settings.telegram.allowed_users)

    def title(self, *names: str) -> str:
        """Names the desks, with each one's mode, so that nobody takes a live desk for a paper one."""
        known = self._all()
        titles = [f"{name} ({known[name].mode})" if name in known else name for name in names]
        return ", ".join(titles) if len(titles) <= 3 else f"{titles[0]} and {len(titles) - 1} more desks"

    async def refresh(self) -> None:
        """Reads the list again, but waits only briefly, so that a frozen Postgres does not hold up a halt."""
        if self._reading is None or self._reading.done():
            self._reading = asyncio.create_task(self._read())
            await asyncio.wait([self._reading], timeout=_WAIT_SECONDS)

    def _all(self) -> dict[str, Settings]:
        return self._stored | {self._own.name: self._own}

    async def _read(self) -> None:
        with suppress(UserError, *DATABASE_ERRORS):
            async with open_postgres(1) as database:
                desks = await all_desks(database)
            stored = {desk.settings.name: desk.settings for desk in desks if desk.kind != "replay" and not desk.retired}
            before, now = self._stored.get(self.own_name), stored.get(self.own_name)
            if now:
                # The file's list holds until `reconfigure` gives the desk a newer one.
                newer = now if before and before.telegram != now.telegram else self._own
                self._own = now.model_copy(update={"telegram": newer.telegram})
            self._stored = stored
