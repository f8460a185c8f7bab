"""The units' own commands, run as processes, in a home with services of its own."""

import asyncio
import configparser
import os
import shlex
import socket
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from tests.live.rig import LiveRig
from tests.support.rig import finish, until
from tests.support.services import server_pid, use_spare_ports
from workers import services

pytestmark = pytest.mark.slow

UNITS = Path(__file__).parents[2] / "deploy" / "systemd"


class Machine:
    def __init__(self, folder):
        self.folder, self.home, self.processes = folder, folder / "home", []
        self.log = folder / "processes.log"
        use_spare_ports(self.home)

    def command(self, unit):
        parser = configparser.ConfigParser(interpolation=None, strict=False)
        parser.read(UNITS / unit)
        line = parser["Service"]["ExecStart"].replace("%i", "steadyhand").replace("$RUN_OPTIONS", "--live")
        program, *arguments = shlex.split(line)
        assert program.endswith("/steadyhand")
        return [sys.executable, "-m", "console", *(a.replace("/etc/steadyhand", str(self.folder)) for a in arguments)]

    async def start(self, unit, **environment):
        with self.log.open("ab") as log:
            process = await asyncio.create_subprocess_exec(
                *self.command(unit), stdout=log, stderr=log, env=os.environ | environment
            )
        self.processes.append(psutil.Process(process.pid))
        return process

    async def start_services(self):
        """Returns when the unit tells systemd that it is ready."""
        with tempfile.TemporaryDirectory() as folder, socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
            systemd.bind(f"{folder}/notify")
            systemd.setblocking(False)
            process = await self.start("steadyhand-services.service", NOTIFY_SOCKET=f"{folder}/notify")
            assert await asyncio.wait_for(asyncio.get_running_loop().sock_recv(systemd, 100), 150) == b"READY=1"
        return process

    def cut_power(self):
        running = [process for process in self.processes if process.is_running()]
        for process in [*running, *(child for parent in running for child in parent.children(recursive=True))]:
            with suppress(psutil.NoSuchProcess):
                process.kill()


@pytest.fixture
def machine(tmp_path, monkeypatch, needs_services):
    machine = Machine(tmp_path)
    monkeypatch.setenv("STEADYHAND_HOME", str(machine.home))
    yield machine
    machine.cut_power()
    services.down(machine.home)


@pytest.mark.timeout(480)
async def test_after_a_power_cut_the_units_bring_everything_back(machine, exchange, tmp_path):
    async def start_desk(rig):
        rig.trade_on(exchange)
        return await machine.start("steadyhand-desk@.service", **rig.key)

    await machine.start_services()
    async with LiveRig(services.endpoints(machine.home), tmp_path) as rig:
        rig.launch = lambda *_: start_desk(rig)
        await rig.run()
        await rig.buy(rig.eth)
        journal, run = await rig.store.journal(), (await rig.handle.describe()).run_id
        (stop,) = exchange.engine.stops()

        machine.cut_power()
        await until(lambda: not (server_pid(machine.home, "postgres") or server_pid(machine.home, "temporal")))
        supervisor = await machine.start_services()
        desk = await rig.run()

        after = await rig.store.journal()
        assert (after.bookings, after.intents) == (journal.bookings, journal.intents)
        assert (await rig.handle.describe()).run_id == run
        assert exchange.engine.stops() == [stop] and len(exchange.seen("submit")) == 1
        (held,) = (await rig.status(lambda status: status.positions)).positions
        assert (held.quantity, held.stop) == (stop.quantity, stop.trigger)

        # A server that dies alone is started again, and the guard is back at work.
        psutil.Process(died := server_pid(machine.home, "temporal")).kill()
        await until(lambda: server_pid(machine.home, "temporal") not in (None, died))
        exchange.engine.move("ETHUSDT", "1899")
        await rig.ledger(lambda ledger: not ledger.positions)
        exchange.engine.move("ETHUSDT", "2000")
        await rig.buy(rig.eth)

        assert (await finish(*machine.command("steadyhand-backup.service"))).code == 0
        assert len(list((machine.home / "backups").iterdir())) == 1
        rig.handle = None
        for process in (desk, supervisor):
            process.terminate()
            assert await process.wait() == 0
        assert rig.log.count("still holds 0.5 ETH/USDT (stop 1900). Placed stops rest at the exchange") == 2
        assert "Traceback" not in rig.log and "\x1b" not in rig.log
    assert not server_pid(machine.home, "postgres")
