"""The worker processes of a chaos run. Each has an address of its own at the exchange."""

import asyncio
import os
import signal
import sys
from contextlib import suppress

from tests.support.rig import overlay, toml, until


class Worker:
    def __init__(self, rig, number, module):
        self.url, self._rig, self._module = rig.live.listen(), rig, module
        self._config, self.log = rig.folder / f"worker-{number}.toml", rig.folder / f"worker-{number}.log"
        keys = overlay(rig.keys, {"exchange": {"base_url": self.url}})
        self._config.write_text("".join(f"{key} = {toml(value)}\n" for key, value in keys.items()))
        self.process, self.killed = None, False

    async def start(self):
        await self.end()
        self.killed = False
        with self.log.open("ab") as log:
            start = log.tell()
            self.process = await asyncio.create_subprocess_exec(
                *(sys.executable, "-m", self._module, "worker", "--live", "--config", str(self._config)),
                stdout=log,
                stderr=log,
                env=os.environ | self._rig.key,
                # A process group that is orphaned while one member is frozen gets SIGHUP, all of it.
                start_new_session=True,
            )
        await until(lambda: b"Working on" in self.log.read_bytes()[start:] or not self.alive, 200)
        assert self.alive, self.log.read_text()[-2000:]

    @property
    def alive(self):
        return self.process.returncode is None

    def send(self, number):
        """Safe to call from the exchange's threads. A worker that has ended unasked is for the act to report."""
        if self.alive:
            with suppress(ProcessLookupError):
                os.kill(self.process.pid, number)
                self.killed |= number == signal.SIGKILL

    async def end(self):
        if self.process:
            self.send(signal.SIGKILL)
            await self.process.wait()
