"""Cleans text from outside, such as a headline or a model's reply, and quotes the commands that messages suggest."""

import shlex

_TIMEOUTS = {
    "activity ScheduleToStart timeout": "no worker took it up in time",
    "activity Heartbeat timeout": "its worker stopped answering",
    "activity StartToClose timeout": "it took too long",
    "activity ScheduleToClose timeout": "it took too long",
}


def one_line(text: str, limit: int) -> str:
    """Returns the text as one line of at most `limit` printable characters."""
    line = " ".join("".join(char if char.isprintable() else " " for char in text[: 4 * limit]).split())
    return line if len(line) <= limit else line[: limit - 1] + "…"


def plain_error(error: str | None) -> str:
    """Puts Temporal's timeouts into words. They are stored as they came, since running workflows compare them."""
    text = error or ""
    for temporals, words in _TIMEOUTS.items():
        text = text.replace(temporals, words)
    return text


def desk_command(desk: str, *words: str) -> str:
    """Returns a command for a message to suggest. Without `--desk` it would act on the desk of the reader's folder."""
    return f"`{shlex.join(('steadyhand', *words, '--desk', desk))}`"


def config_command(desk: str, *words: str) -> str:
    """Returns a command for a message to suggest, of those that find their desk by its config and take no `--desk`."""
    return f"`{shlex.join(('steadyhand', *words))}` with the config of {desk}"
