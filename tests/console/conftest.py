import socket

import pytest


@pytest.fixture
def dead_address():
    """A port that this test holds and does not listen on."""
    with socket.socket() as holder:
        holder.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{holder.getsockname()[1]}"
