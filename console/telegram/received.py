"""Remembers which messages and presses have been received, so that none is carried out twice.

It is a file in the home, because a halt has to work while Postgres is down.
"""

import logging
import os
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from steadyhand.home import replacing
from steadyhand.model.records import record

log = logging.getLogger(__name__)

_REMEMBERED = 1000
"""Telegram delivers again only what has not been confirmed, and it delivers at most 100 updates at a time."""


@record
class Unanswered:
    """A request that may have been carried out, and whose reply has not been sent."""

    user: int
    description: str


_FILE = TypeAdapter(dict[str, Unanswered | None])


class ReceivedUpdates:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._updates: dict[str, Unanswered | None] = {}
        try:
            self._updates = _FILE.validate_json(path.read_bytes())
        except FileNotFoundError:
            pass
        except (OSError, ValidationError):
            log.warning("Telegram: %s cannot be read, and is started afresh", path)

    def add(self, key: str) -> bool:
        """Stores the update before anything is done about it, and returns whether it is new."""
        if key in self._updates:
            return False
        self.set_unanswered(key, None)
        return True

    def unanswered(self) -> dict[str, Unanswered]:
        return {key: request for key, request in self._updates.items() if request}

    def set_unanswered(self, key: str, request: Unanswered | None) -> None:
        self._updates = dict([*(self._updates | {key: request}).items()][-_REMEMBERED:])
        try:
            with replacing(self._path) as draft, draft.open("wb") as file:
                file.write(_FILE.dump_json(self._updates))
                file.flush()
                os.fsync(file.fileno())
        except OSError as error:
            # A full disk must not block a halt.
            log.warning("Telegram: cannot write %s, so a restart may repeat a command: %s", self._path, error.strerror)
