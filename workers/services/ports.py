"""Choosing loopback ports."""

import random
import socket
from collections.abc import Sequence

LOOPBACK = "127.0.0.1"

# Below the range from which outgoing connections draw, so that none takes a port while its server restarts.
SPARE = range(20000, 32000)


def is_free(port: int) -> bool:
    with socket.socket() as probe:
        # The servers bind this way too; without it, connections closed in the last minute would count as a taker.
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind((LOOPBACK, port))
        except OSError:
            return False
    return True


def spare_ports(count: int) -> list[int]:
    candidates = filter(is_free, random.SystemRandom().sample(SPARE, 200))
    ports = [port for _, port in zip(range(count), candidates, strict=False)]
    if len(ports) < count:
        raise OSError(f"no free port on {LOOPBACK}")
    return ports


def choose_ports(wanted: Sequence[int]) -> list[int]:
    """Returns each wanted port if it is free, and otherwise a spare one in its place."""
    return [port if is_free(port) else spare for port, spare in zip(wanted, spare_ports(len(wanted)), strict=True)]
