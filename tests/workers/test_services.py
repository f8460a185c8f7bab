import json
import os
import shutil
import signal
import socket
import stat
import subprocess
import sys
import urllib.request
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import timedelta
from pathlib import Path
from urllib.parse import urlsplit

import asyncpg
import psutil
import pytest
from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest
from temporalio.client import Client
from temporalio.common import SearchAttributeKey, SearchAttributePair, TypedSearchAttributes
from temporalio.service import RPCError

from console.commands.down import down as down_command
from console.commands.up import up as up_command
from steadyhand.errors import UserError
from tests.support.services import running_services, server_pid, use_spare_ports
from workers import services
from workers.services.postgres import Postgres
from workers.services.server import wait_until
from workers.services.temporal import Temporal

ELSEWHERE = "127.0.0.1:1"


def up(home):
    return services.up(home, lambda message: None)


def kill(home, name):
    os.kill(server_pid(home, name), signal.SIGKILL)
    assert wait_until(lambda: server_pid(home, name) is None, 30)


async def sql(url, query):
    connection = await asyncpg.connect(url)
    try:
        return await connection.fetchval(query)
    finally:
        await connection.close()


async def start_workflow(address):
    client = await Client.connect(address)
    labels = [SearchAttributePair(SearchAttributeKey.for_keyword(name), "x") for name in ("Desk", "Outcome")]
    handle = await client.start_workflow(
        "Probe", id=uuid.uuid4().hex, task_queue="probe", search_attributes=TypedSearchAttributes(labels)
    )
    return handle.id


async def describe(address, workflow_id):
    return await (await Client.connect(address)).get_workflow_handle(workflow_id).describe()


@pytest.fixture(autouse=True)
def no_supplied_services(monkeypatch):
    monkeypatch.delenv("TEMPORAL_ADDRESS", raising=False)
    monkeypatch.delenv("DATABASE_URL", raising=False)


@pytest.fixture(scope="module")
def shared_home(tmp_path_factory, needs_services):
    private = tmp_path_factory.mktemp("private")
    private.chmod(0o700)
    home = private / ("a long name, with spaces? #1 100% é " * 4).strip()
    with running_services(home):
        yield home


@pytest.fixture
def home(shared_home, no_supplied_services):
    up(shared_home)
    return shared_home


@pytest.fixture
def new_home(tmp_path, needs_services):
    yield tmp_path / "home"
    services.down(tmp_path / "home")


async def test_temporal_has_its_ui_and_keeps_a_month(home):
    endpoints = services.endpoints(home)
    client = await Client.connect(endpoints.temporal_address)
    namespace = await client.workflow_service.describe_namespace(DescribeNamespaceRequest(namespace="default"))
    assert namespace.config.workflow_execution_retention_ttl.ToTimedelta() == timedelta(days=30)
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(endpoints.ui_url) as page:
        assert b"<html" in page.read()


async def test_postgres_has_pgvector(home):
    url = services.database_url(home)
    await sql(url, "CREATE EXTENSION IF NOT EXISTS vector")
    assert await sql(url, "SELECT '[0,0]'::vector <-> '[3,4]'") == 5
    assert await sql(url, "SELECT current_database()") == "steadyhand"


async def test_postgres_needs_its_password_which_is_in_one_private_file(home):
    url = services.database_url(home)
    password = urlsplit(url).password
    with pytest.raises(asyncpg.InvalidPasswordError):
        await sql(url.replace(password, "wrong"), "SELECT 1")
    holders = []
    for path in filter(Path.is_file, home.rglob("*")):
        with suppress(FileNotFoundError):  # The running servers rename and delete files.
            holders += [path] if password.encode() in path.read_bytes() else []
    assert holders == [Postgres(home).password]
    assert stat.S_IMODE(holders[0].stat().st_mode) == 0o600
    assert password not in " ".join(Postgres(home).process().cmdline())
    assert password not in repr(services.endpoints(home))
    assert stat.S_IMODE(home.parent.stat().st_mode) == 0o700


async def test_both_listen_on_loopback_only_and_have_left_the_terminal(home):
    sockets = Temporal(home).process().net_connections("tcp")
    assert {each.laddr.ip for each in sockets if each.status == psutil.CONN_LISTEN} == {"127.0.0.1"}
    assert await sql(services.database_url(home), "SHOW listen_addresses") == "127.0.0.1"
    for name in ("temporal", "postgres"):
        assert os.getsid(server_pid(home, name)) != os.getsid(0)


def test_up_leaves_running_services_alone(home):
    before = server_pid(home, "temporal"), server_pid(home, "postgres")
    notes = []
    assert services.up(home, notes.append) == services.endpoints(home)
    assert (server_pid(home, "temporal"), server_pid(home, "postgres")) == before
    assert notes == []


async def test_killed_services_come_back_on_the_same_ports_with_their_data(home):
    before = services.endpoints(home)
    workflow_id = await start_workflow(before.temporal_address)
    await sql(before.database_url, "CREATE TABLE survivor AS SELECT 7 AS n")
    kill(home, "temporal")
    kill(home, "postgres")
    assert up(home) == before
    assert (await describe(before.temporal_address, workflow_id)).workflow_type == "Probe"
    assert await sql(before.database_url, "SELECT n FROM survivor") == 7


async def test_an_orphaned_postgres_child_is_ended_and_a_reused_pid_is_spared(home):
    orphan = Postgres(home).process().children()[0]
    orphan.suspend()
    with subprocess.Popen(["sleep", "300"], user=orphan.uids().real) as stranger:
        try:
            kill(home, "postgres")
            lock = Postgres(home).data / "postmaster.pid"
            lock.write_bytes(b"%d\n%s" % (stranger.pid, lock.read_bytes().partition(b"\n")[2]))
            assert await sql(up(home).database_url, "SELECT 1") == 1
            assert not orphan.is_running() or orphan.status() == psutil.STATUS_ZOMBIE
            assert stranger.poll() is None
        finally:
            stranger.kill()
            with suppress(psutil.NoSuchProcess):
                orphan.kill()


async def test_temporal_starts_afresh_when_its_file_is_deleted(home):
    address = services.temporal_address(home)
    forgotten = await start_workflow(address)
    Temporal(home).database.unlink()
    assert up(home).temporal_address == address
    with pytest.raises(RPCError, match="not found"):
        await describe(address, forgotten)
    assert (await describe(address, await start_workflow(address))).workflow_type == "Probe"


async def test_postgres_can_be_used_while_temporal_is_down(home):
    kill(home, "temporal")
    assert services.down(home, only="temporal") == []
    with pytest.raises(UserError, match=r"Temporal is not running.*steadyhand up"):
        services.endpoints(home)
    assert await sql(services.database_url(home), "SELECT 1") == 1


async def test_postgres_stops_under_a_client_and_moves_off_a_taken_port(home):
    url = services.database_url(home)
    client = await asyncpg.connect(url)
    assert services.down(home, only="postgres") == ["postgres"]
    client.terminate()
    assert "database system is shut down" in Postgres(home).log.read_text()
    with socket.create_server(("127.0.0.1", urlsplit(url).port)):
        moved = up(home).database_url
    assert moved != url
    assert await sql(moved, "SELECT 1") == 1


async def test_a_lost_password_is_replaced_and_the_data_kept(home):
    await sql(services.database_url(home), "CREATE TABLE kept AS SELECT 3 AS n")
    Postgres(home).password.unlink()
    assert await sql(up(home).database_url, "SELECT n FROM kept") == 3


async def test_a_copied_home_has_its_own_data_and_starts_at_the_same_moment(home, new_home):
    await sql(services.database_url(home), "CREATE TABLE copied AS SELECT 1 AS n")
    kill(home, "temporal")
    services.down(home)
    shutil.copytree(home, new_home)
    with ThreadPoolExecutor() as pool:
        original, copy, copy_again = pool.map(up, [home, new_home, new_home])
    assert copy == copy_again
    await sql(copy.database_url, "UPDATE copied SET n = 2")
    assert await sql(original.database_url, "SELECT n FROM copied") == 1
    workflow_id = await start_workflow(copy.temporal_address)
    with pytest.raises(RPCError, match="not found"):
        await describe(original.temporal_address, workflow_id)


async def test_an_interrupted_initdb_is_done_again(new_home, monkeypatch):
    monkeypatch.setenv("TEMPORAL_ADDRESS", ELSEWHERE)
    use_spare_ports(new_home)
    folder = Postgres(new_home).folder
    script = "import sys, pathlib, workers.services as s; s.up(pathlib.Path(sys.argv[1]), print)"
    with subprocess.Popen([sys.executable, "-c", script, new_home]) as first:
        assert wait_until(lambda: any(folder.glob("*/PG_VERSION")), 200)
        first.kill()
    endpoints = up(new_home)
    assert await sql(endpoints.database_url, "SELECT current_database()") == "steadyhand"
    assert (endpoints.temporal_address, endpoints.ui_url) == (ELSEWHERE, None)
    assert server_pid(new_home, "temporal") is None


def test_a_server_that_cannot_start_is_explained_and_its_data_left(new_home, monkeypatch):
    monkeypatch.setenv("DATABASE_URL", f"postgresql://{ELSEWHERE}/own")
    use_spare_ports(new_home)
    Temporal(new_home).database.write_text("not a database" * 100)
    with pytest.raises(UserError, match=r"(?s)Temporal stopped while starting.*server\.log.*not a database"):
        up(new_home)
    assert Temporal(new_home).database.read_text() == "not a database" * 100


def test_supplied_services_are_used_and_their_password_is_not_shown(new_home, monkeypatch, capsys):
    url = f"postgresql://{ELSEWHERE}/own?password=hunter2"
    monkeypatch.setenv("STEADYHAND_HOME", str(new_home))
    monkeypatch.setenv("TEMPORAL_ADDRESS", ELSEWHERE)
    monkeypatch.setenv("DATABASE_URL", url)
    assert up(new_home) == services.Endpoints(ELSEWHERE, None, None, url)
    up_command()
    assert "hunter2" not in capsys.readouterr().out
    assert services.down(new_home) == []
    assert not new_home.exists()


def test_a_home_that_is_a_file_is_explained(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(UserError, match="Not a directory"):
        up(tmp_path / "file")


def test_the_commands_show_the_password_only_as_json_and_stop_both(home, monkeypatch, capsys):
    monkeypatch.setenv("STEADYHAND_HOME", str(home))
    up_command(as_json=True)
    printed = json.loads(capsys.readouterr().out)
    assert printed == vars(services.endpoints(home))
    up_command()
    shown = capsys.readouterr().out
    assert printed["ui_url"] in shown
    assert urlsplit(printed["database_url"]).password not in shown
    down_command()
    assert capsys.readouterr().out == "Stopped Temporal and Postgres.\n"
    with pytest.raises(UserError, match=r"Postgres is not running.*steadyhand up"):
        services.database_url(home)
