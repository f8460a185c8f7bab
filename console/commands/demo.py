import sys
from datetime import UTC, datetime, timedelta

from console.options import Json, Preset
from console.terminal import note

DEMO_START, DEMO_BARS, DEMO_SEED = datetime(2024, 4, 2, tzinfo=UTC), 48, 1
"""On these days the default desk enters, exits on a signal and is stopped out."""


def demo(preset: Preset = None, as_json: Json = False) -> None:
    """Replay a few days of a synthetic market on Temporal. It needs no keys and no data."""
    from console.connections import run_async
    from console.dashboard.child_process import dashboard_process
    from console.running.replay import run_replay
    from steadyhand.config import amend, load_settings
    from steadyhand.cycle.roster import assemble
    from steadyhand.market.recording import Recording

    roster = assemble(amend(load_settings(None, preset), {"name": "demo"}))
    end = DEMO_START + timedelta(seconds=DEMO_BARS * roster.settings.bar_seconds)
    recording = Recording(DEMO_START, end, seed=DEMO_SEED)
    note("This market is synthetic, made from a seed. Its result says nothing about real ones.")
    interactive = sys.stdin.isatty() and sys.stdout.isatty() and not as_json
    with dashboard_process() as dashboard:

        def prompt(name: str) -> str:
            return "Ctrl-C ends the demo." + (f" Until then it is at {dashboard}/desks/{name}" if dashboard else "")

        market = recording.load(roster.settings)
        run_async(run_replay(roster, recording, market, as_json, prompt if interactive else None))
