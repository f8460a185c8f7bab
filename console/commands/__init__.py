"""A module for each command or group. Each imports what is heavy only when it runs, so that `--help` is fast."""

from collections.abc import Callable, Coroutine
from functools import wraps
from typing import Any, ParamSpec

P = ParamSpec("P")


def async_command(command: Callable[P, Coroutine[Any, Any, None]]) -> Callable[P, None]:
    """Turns a coroutine function into the plain function that typer needs."""

    @wraps(command)
    def run(*args: P.args, **kwargs: P.kwargs) -> None:
        from console.connections import run_async

        run_async(command(*args, **kwargs))

    return run
