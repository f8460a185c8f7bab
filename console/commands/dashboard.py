from typing import Annotated

import typer

from console.terminal import note

Port = Annotated[
    int | None, typer.Option(metavar="N", min=0, max=65535, help="Default: 8780, or a free port if that is taken.")
]
Host = Annotated[str, typer.Option(metavar="ADDRESS", help="Any but loopback needs STEADYHAND_DASHBOARD_TOKEN.")]


def dashboard(port: Port = None, host: Host = "127.0.0.1") -> None:
    """Serve the dashboard of this home's desks and replays, with /healthz and /metrics."""
    from console.dashboard.listener import listen, url_of

    with listen(host, port) as listener:
        note(f"The dashboard is at {url_of(listener)} until Ctrl-C.")
        from console.dashboard.app import serve

        serve(listener)
