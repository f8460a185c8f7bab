"""A process's log on stderr, as plain lines for a person or as JSON for a collector."""

import json
import logging
import os
import re
import sys
from collections.abc import Mapping
from contextvars import ContextVar
from datetime import UTC, datetime

from steadyhand.errors import UserError

FORMAT, LEVEL = "STEADYHAND_LOG_FORMAT", "STEADYHAND_LOG_LEVEL"
_OWN_PACKAGES = ("activities", "console", "steadyhand", "workers", "workflows")
_QUIET_SECONDS = 60

about: ContextVar[Mapping[str, object] | None] = ContextVar("about", default=None)
"""The labels of whatever the present task logs. A single record gives its own as `extra={"about": ...}`."""


def is_json() -> bool:
    return os.environ.get(FORMAT) == "json"


def configure() -> None:
    _choice(FORMAT, "text", "json")
    level = _choice(LEVEL, "info", "debug", "warning", "error").upper()
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_JsonFormatter() if is_json() else _TextFormatter(tracebacks=level == "DEBUG"))
    if level != "DEBUG":
        handler.addFilter(_RepeatFilter())
    # Other libraries stay at warnings whatever the level: below that they log requests, keys and all.
    logging.basicConfig(handlers=[handler], level=logging.ERROR if level == "ERROR" else logging.WARNING, force=True)
    logging.captureWarnings(True)
    for package in _OWN_PACKAGES:
        logging.getLogger(package).setLevel(level)


def _choice(variable: str, default: str, *others: str) -> str:
    if (value := os.environ.get(variable) or default) not in (default, *others):
        raise UserError(f"{variable} must be one of: {', '.join((default, *others))}")
    return value


def _labels(record: logging.LogRecord) -> dict[str, object]:
    labels = {**(about.get() or {}), **getattr(record, "about", {})}
    if workflow := getattr(record, "temporal_workflow", {}).get("workflow_id"):
        labels |= {"workflow": workflow, "cycle": workflow if workflow.startswith("cycle-") else None}
    return {name: value for name, value in labels.items() if value is not None}


def _message(record: logging.LogRecord) -> str:
    message = record.getMessage()
    if record.name in ("temporalio.activity", "temporalio.workflow"):
        message = message.partition(" ({'")[0]  # The SDK appends its whole context.
    if core := getattr(record, "temporal_log", None):
        cause = re.search(r'message: "([^"]+)"', str(core.fields))
        message = f"Temporal: {message[:300]}{f' ({cause[1][:200]})' if cause else ''}"
    if message == "Completing activity as failed":
        labels = _labels(record)
        message = f"{labels.get('activity', 'An activity')} failed on attempt {labels.get('attempt', 1)}"
    if record.exc_info and (error := record.exc_info[1]):
        message += f": {getattr(error, 'message', None) or f'{type(error).__name__}: {error}'}"
    return message


class _TextFormatter(logging.Formatter):
    def __init__(self, *, tracebacks: bool) -> None:
        super().__init__()
        self._tracebacks = tracebacks

    def format(self, record: logging.LogRecord) -> str:
        labels = _labels(record)
        level = "ALERT " if labels.get("alert") else f"{record.levelname} " if record.levelno > logging.INFO else ""
        place = f" [{labels['workflow']}]" if "workflow" in labels else ""
        # A line break or an escape in a headline or a model's reply must not pass for a line of the log.
        message = "".join(c if c.isprintable() else " " for c in _message(record).replace("\n", "; "))
        line = f"{datetime.fromtimestamp(record.created, UTC):%F %T} {level}{message}{place}"
        return f"{line}\n{self.formatException(record.exc_info)}" if self._tracebacks and record.exc_info else line


class _JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": _message(record),
            **_labels(record),
        }
        if record.exc_info:
            line["traceback"] = self.formatException(record.exc_info)
        return json.dumps(line, default=str)


class _RepeatFilter(logging.Filter):
    """Lets each of the SDK's messages through once a minute. Its pollers repeat them while Temporal is down."""

    def __init__(self) -> None:
        super().__init__()
        self._last_logged: dict[str, float] = {}

    def filter(self, record: logging.LogRecord) -> bool:
        if record.name != "temporalio.core":
            return True
        self._last_logged = {
            text: time for text, time in self._last_logged.items() if record.created - time < _QUIET_SECONDS
        }
        if (opening := " ".join(record.getMessage().split()[:2])) in self._last_logged:
            return False
        self._last_logged[opening] = record.created
        return True
