"""The folders in which Steadyhand keeps its state."""

import os
import secrets
from contextlib import suppress
from pathlib import Path
from tempfile import NamedTemporaryFile

import platformdirs


def home() -> Path:
    """Returns the folder with one installation's databases, signing key and logs."""
    return Path(os.environ.get("STEADYHAND_HOME") or platformdirs.user_data_dir("steadyhand")).expanduser().resolve()


def signing_key() -> bytes:
    """Returns the key that signs approvals. Workers on other machines get it as STEADYHAND_SIGNING_KEY."""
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
