"""Where the dashboard listens, and the token that it needs anywhere but on loopback."""

import errno
import os
import socket
from ipaddress import ip_address

from steadyhand.errors import UserError
from workers.services.ports import LOOPBACK

DEFAULT_PORT = 8780
TOKEN_VARIABLE = "STEADYHAND_DASHBOARD_TOKEN"
_MIN_TOKEN_LENGTH = 16
_HINT = f"Set {TOKEN_VARIABLE} to a secret of at least {_MIN_TOKEN_LENGTH} characters: try `openssl rand -hex 24`."


def token() -> str | None:
    secret = os.environ.get(TOKEN_VARIABLE, "").strip()
    if 0 < len(secret) < _MIN_TOKEN_LENGTH:
        raise UserError(f"the dashboard's token is short enough to guess. {_HINT}")
    return secret or None


def is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ip_address(host or "").is_loopback
    except ValueError:
        return False


def listen(host: str = LOOPBACK, port: int | None = None) -> socket.socket:
    """Opens the socket. Without `port` it takes the default port, or a free one if that is taken."""
    if token() is None and not is_loopback(host):
        raise UserError(f"on {host or 'every address'} others could reach the dashboard, so it needs a token. {_HINT}")
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, DEFAULT_PORT if port is None else port), family=family)
    except (OSError, TypeError) as error:
        taken = getattr(error, "errno", None) == errno.EADDRINUSE
        if taken and port is None:
            return listen(host, 0)
        why = "the port is taken; choose another, or leave out --port" if taken else error
        raise UserError(f"the dashboard cannot listen on {host}, port {port or DEFAULT_PORT}: {why}") from None


def url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://{f'[{host}]' if ':' in host else host}:{port}"
