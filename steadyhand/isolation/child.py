"""The main loop of a process for users' code, which handles one request after another.

A request is pickled. A reply is JSON, because unpickling an object of the user's would import the user's module.
"""

import faulthandler
import json
import logging
import os
import pickle
import resource
import socket
import struct
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from steadyhand.errors import UserError, agent_failure

REQUEST_HEADER = struct.Struct("!Q")
"""A request begins with its length."""
REPLY_HEADER = struct.Struct("!?Q")
"""A reply begins with whether it is a result and not an error, and with its length."""
LOG_RECORD = "\x1e"
"""In the process's output, the rest of a line after this character is a log record."""
_LEAST_MEMORY_LIMIT = 2 * 2**30


adapter: Callable[[Any], TypeAdapter[Any]] = cache(TypeAdapter)


def main() -> None:
    """Serves the socket whose descriptor is the first argument. A fatal signal writes the stack to the second."""
    channel, stack = socket.socket(fileno=int(sys.argv[1])), int(sys.argv[2])
    channel.set_inheritable(False)
    faulthandler.enable(stack, all_threads=False)
    _limit_resources()
    logging.basicConfig(handlers=[_ParentLogHandler()], format="%(message)s")
    logging.captureWarnings(True)
    pid = os.getpid()
    with channel, channel.makefile("rb") as requests, suppress(ConnectionError):
        while header := requests.read(REQUEST_HEADER.size):
            succeeded, body = _handle_request(requests.read(*REQUEST_HEADER.unpack(header)))
            if os.getpid() != pid:
                os._exit(0)  # The user's code has forked, and only the original may reply.
            channel.sendall(REPLY_HEADER.pack(succeeded, len(body)) + body)


def _handle_request(request: bytes) -> tuple[bool, bytes]:
    try:
        work, result = pickle.loads(request)
        return True, adapter(result).dump_json(work(), warnings=False)
    except BaseException as error:
        return False, (str(error) if isinstance(error, UserError) else agent_failure(error)).encode(errors="replace")


def _limit_resources() -> None:
    """Allows half of the machine's memory and no core dump, and asks Linux to kill this process first."""
    half = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 2
    for kind, most in ((resource.RLIMIT_DATA, max(half, _LEAST_MEMORY_LIMIT)), (resource.RLIMIT_CORE, 0)):
        soft, hard = resource.getrlimit(kind)
        if soft == resource.RLIM_INFINITY or soft > most:
            with suppress(ValueError, OSError):
                resource.setrlimit(kind, (most, hard))
    with suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")


class _ParentLogHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        try:
            line = json.dumps([record.name, record.levelno, self.format(record)[:4000]])
            os.write(2, f"{LOG_RECORD}{line}\n".encode())
        except Exception:
            self.handleError(record)
