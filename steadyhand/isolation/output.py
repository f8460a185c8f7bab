"""Copies what a process for users' code prints and logs into this process's log."""

import json
import logging
import time
from contextlib import suppress
from contextvars import copy_context
from typing import IO

from steadyhand.isolation.child import LOG_RECORD

log = logging.getLogger(__name__)

MOST_LINES = 1000
"""This many lines are logged for each request. The rest is dropped, so that a flood cannot hold up the worker."""
_CHUNK = 2**16


class OutputRelay:
    def __init__(self, name: str) -> None:
        self._name = name
        self.begin_request()

    def begin_request(self) -> None:
        """Resets the line count, and gives the lines that follow the caller's log labels, such as its cycle."""
        self._context, self._lines = copy_context(), 0

    def relay(self, output: IO[bytes]) -> None:
        """Logs each line of the output, and blocks until it ends."""
        with output:
            while line := output.readline(_CHUNK):
                self._lines += 1
                if self._lines <= MOST_LINES:
                    self._context.run(self._log, line.decode(errors="replace"))
                elif self._lines == MOST_LINES + 1:
                    self._context.run(log.warning, "%s prints too much; the rest is not logged", self._name)
                elif self._lines % 500 == 0 or len(line) > 1000:
                    time.sleep(0.002)  # The full pipe slows the writer, and the worker keeps its processor.

    def _log(self, line: str) -> None:
        printed, _, record = line.rstrip().partition(LOG_RECORD)
        if printed:
            log.info("%s printed: %s", self._name, printed[:1000])
        with suppress(ValueError, TypeError):
            name, level, message = json.loads(record)
            logging.getLogger(name).handle(logging.LogRecord(name, int(level), "", 0, message, None, None))
