"""Temporal and Postgres on this machine, one pair for each home."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from steadyhand.errors import UserError
from workers.services.postgres import Postgres
from workers.services.server import Server
from workers.services.temporal import Temporal

__all__ = ["Endpoints", "ServiceName", "database_url", "down", "endpoints", "temporal_address", "up"]

ServiceName = Literal["temporal", "postgres"]

# Temporal comes first because it is stopped first: no new work is handed out while the database goes away.
_SERVERS: dict[ServiceName, type[Server]] = {"temporal": Temporal, "postgres": Postgres}


@dataclass(frozen=True)
class Endpoints:
    """The services' addresses. `temporal_cli` and `ui_url` are None when Temporal is the user's own."""

    temporal_address: str
    temporal_cli: str | None
    ui_url: str | None
    database_url: str = field(repr=False)


def up(home: Path, note: Callable[[str], None]) -> Endpoints:
    """Installs and starts whichever service is neither running nor supplied by the user."""
    local = [kind(home) for kind in (Postgres, Temporal) if not os.environ.get(kind.variable)]
    if local:
        with _exclusive(home):
            for server in local:
                if not server.is_ready():
                    server.start(note)
    return endpoints(home)


def down(home: Path, only: ServiceName | None = None) -> list[str]:
    """Stops the home's own services and names those that were running. Their data stays."""
    # Temporal outlives a deleted home, and stopping it should not bring the folder back.
    with _os_errors_as_user_errors(home), _exclusive(home) if (home / "services").exists() else nullcontext():
        return [name for name, kind in _SERVERS.items() if only in (None, name) and kind(home).stop()]


def endpoints(home: Path) -> Endpoints:
    """Returns the addresses of both services, and starts nothing."""
    address, url = temporal_address(home), database_url(home)
    if os.environ.get(Temporal.variable):
        return Endpoints(address, None, None, url)
    temporal = Temporal(home)
    return Endpoints(address, str(temporal.cli), temporal.ui_url(), url)


def temporal_address(home: Path) -> str:
    return _address(Temporal(home))


def database_url(home: Path) -> str:
    return _address(Postgres(home))


def _address(server: Server) -> str:
    if supplied := os.environ.get(server.variable):
        return supplied
    with _os_errors_as_user_errors(server.home):
        if not server.is_ready():
            raise UserError(
                f"{server.title} is not running for {server.home}. "
                f"Start it with `steadyhand up`, or set {server.variable} to use your own."
            )
        return server.address()


@contextmanager
def _exclusive(home: Path) -> Iterator[None]:
    from filelock import FileLock

    folder = home / "services"
    with _os_errors_as_user_errors(home):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if folder.stat().st_uid != os.geteuid():
            raise UserError(f"{folder} belongs to another user. Run as that user, or set STEADYHAND_HOME.")
        with FileLock(folder / "lock"):
            yield


@contextmanager
def _os_errors_as_user_errors(home: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UserError(f"Cannot use the services of {home}: {error}") from error
