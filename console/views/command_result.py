"""Prints what became of a pause, resume, halt or flatten."""

from console.desk_client import CommandResult
from console.terminal import note, print_result


def show_command_result(result: CommandResult, message: str, as_json: bool) -> None:
    """Prints `message` if the command is stored, and otherwise what the command is waiting for."""
    if not result.stored:
        note(result.problems)
        message = f"Temporal has the {result.command}, which the desk stores and carries out once Postgres answers."
        if result.command == "flatten":
            message += " Until then no position is closed."
    elif not result.signalled:
        note("The desk's workflow could not be signalled. The command is stored, and holds when the desk runs again.")
    print_result(
        message, as_json, paused=result.paused, halted=result.halted, signalled=result.signalled, stored=result.stored
    )
