"""Starts, calls and kills a process for users' code. `child.py` is what runs inside it."""

import asyncio
import os
import pickle
import re
import signal
import socket
import subprocess
import sys
import sysconfig
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from pydantic import ValidationError

from steadyhand.cycle.log import AgentFailed
from steadyhand.isolation.child import REPLY_HEADER, REQUEST_HEADER, adapter
from steadyhand.isolation.output import OutputRelay

T = TypeVar("T")

_MAIN = "from steadyhand.isolation.child import main; main()"
# Its input ends when this process does, however that happens. It is a separate program because code that holds the GIL
# would stop a thread of the child's from acting.
_WATCHDOG = 'read _; kill -s KILL -- "-$1"'
_EXIT_SECONDS = 1
"""A process gets this long to exit by itself before it is killed."""
_LONGEST_REPLY = 16 * 2**20
_LIBRARY, _STANDARD_LIBRARY = Path(__file__).parents[1], sysconfig.get_path("stdlib")


class UserProcess:
    """A Python process that runs functions, one at a time, and keeps its state between them.

    It leads a process group, which ends with it. The group is outside the terminal's session, so Ctrl-C misses it.
    """

    def __init__(self, name: str, environment: Mapping[str, str]) -> None:
        self._channel, channel = socket.socketpair()
        self._stack, stack = socket.socketpair()
        self._channel.setblocking(False)
        self._stack.setblocking(False)
        with channel, stack:
            descriptors = (channel.fileno(), stack.fileno())
            self._child = subprocess.Popen(
                [sys.executable, "-P", "-u", "-c", _MAIN, *map(str, descriptors)],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                pass_fds=descriptors,
                env={**environment, "PYTHONPATH": os.pathsep.join([*map(str, sys.path), str(_LIBRARY.parent)])},
                start_new_session=True,
            )
        self._watchdog = subprocess.Popen(
            ["/bin/sh", "-c", _WATCHDOG, "watchdog", str(self._child.pid)],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            env={},
            start_new_session=True,
        )
        self._ended: Future[int] = Future()
        self._ended.set_running_or_notify_cancel()
        self._output = OutputRelay(name)
        self._relay = threading.Thread(target=self._output.relay, args=(self._child.stdout,), daemon=True)
        self._relay.start()
        threading.Thread(target=self._reap, daemon=True).start()

    @property
    def usable(self) -> bool:
        return self._channel.fileno() >= 0 and self._child.returncode is None

    async def call(self, work: Callable[[], T], result: type[T], seconds: float) -> T:
        """Runs `work`, which must be picklable. A call that ends without a reply ends the process too."""
        request = pickle.dumps((work, result))
        self._output.begin_request()
        try:
            succeeded, body = await self._send_and_receive(request, seconds)
        except BaseException:
            self._signal(signal.SIGKILL)
            self._disconnect()
            raise
        if not succeeded:
            raise AgentFailed(body.decode(errors="replace"))
        try:
            answer: T = adapter(result).validate_json(body)
        except ValidationError as error:
            first = error.errors()[0]
            place = ".".join(part for part in first["loc"] if isinstance(part, str))
            raise AgentFailed(f"its answer cannot be used: {place}: {first['msg']}") from None
        return answer

    async def close(self) -> None:
        self._disconnect()
        try:
            await self._wait(_EXIT_SECONDS)
        finally:
            self._signal(signal.SIGKILL)
        await self._wait(_EXIT_SECONDS)

    async def _send_and_receive(self, request: bytes, seconds: float) -> tuple[bool, bytes]:
        try:
            async with asyncio.timeout(seconds):
                header = REQUEST_HEADER.pack(len(request))
                await asyncio.get_running_loop().sock_sendall(self._channel, header + request)
                succeeded, length = REPLY_HEADER.unpack(await self._receive(REPLY_HEADER.size))
                if length > _LONGEST_REPLY:
                    raise AgentFailed(f"its answer is larger than {_LONGEST_REPLY >> 20} MB")
                return succeeded, await self._receive(length)
        except TimeoutError:
            self._signal(signal.SIGABRT)  # It writes its stack as it dies, from inside C code too.
            await self._wait(_EXIT_SECONDS)
            raise AgentFailed(f"no answer within {seconds:g} s{self._last_user_line()}", timed_out=True) from None
        except (EOFError, OSError):
            await self._wait(_EXIT_SECONDS)
            raise AgentFailed(f"its process {_describe_exit(self._child.returncode)}{self._last_user_line()}") from None

    async def _receive(self, length: int) -> bytes:
        received = bytearray()
        while len(received) < length:
            if not (more := await asyncio.get_running_loop().sock_recv(self._channel, length - len(received))):
                raise EOFError
            received += more
        return bytes(received)

    async def _wait(self, seconds: float) -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(asyncio.wrap_future(self._ended), seconds)

    def _signal(self, number: int) -> None:
        if self._child.returncode is None:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._child.pid, number)

    def _disconnect(self) -> None:
        self._channel.close()
        self._stack.close()

    def _reap(self) -> None:
        """Waits for the process to end, and then has the watchdog kill whatever it started."""
        status = self._child.wait()
        self._watchdog.communicate()
        with suppress(OSError):
            self._channel.shutdown(socket.SHUT_RDWR)  # A program that left the group may still hold the other end.
        self._relay.join(0.2)
        self._ended.set_result(status)

    def _last_user_line(self) -> str:
        """Names the user's file and line that were running, from the stack that the process wrote as it died."""
        try:
            stack = self._stack.recv(2**16).decode("unicode_escape", errors="replace")
        except OSError:
            return ""
        frames = [(file, line) for file, line in re.findall(r'File "(.+)", line (\d+)', stack) if _is_users_file(file)]
        if not frames:
            return ""
        file = frames[-1][0]
        return f" ({Path(file).name}, line {dict(reversed(frames))[file]})"


def _is_users_file(file: str) -> bool:
    standard = file.startswith("<") or (file.startswith(_STANDARD_LIBRARY) and "-packages" not in file)
    return not (standard or Path(file).is_relative_to(_LIBRARY))


def _describe_exit(status: int | None) -> str:
    if status is None:
        return "closed its connection to the worker"
    if status == -signal.SIGKILL:
        return "was killed, perhaps because memory ran out"
    return f"exited with status {status}" if status >= 0 else f"crashed: {signal.strsignal(-status)}"
