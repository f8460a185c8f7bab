"""The folders in which Steadyhand keeps its state."""

import os
import secrets
from contextlib import suppress
from pathlib import Path
from tempfile import NamedTemporaryFile

import platformdirs


def home() -> Path:
    """The state of one installation: its databases, its signing key and its logs."""
    return Path(os.environ.get("STEADYHAND_HOME") or platformdirs.user_data_dir("steadyhand")).expanduser().resolve()


def signing_key() -> bytes:
    """Signs approvals. Workers on other machines get the text of the home's file as STEADYHAND_SIGNING_KEY."""
    if given := os.environ.get("STEADYHAND_SIGNING_KEY", "").strip():
        return given.encode()
    path = home() / "signing-key"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with NamedTemporaryFile("w", dir=path.parent) as draft:
            draft.write(secrets.token_hex(32))
            draft.flush()
            os.fsync(draft.fileno())
            # A link appears whole and never replaces, so processes that start together agree on one key.
            with suppress(FileExistsError):
                os.link(draft.name, path)
    return path.read_bytes().strip()
