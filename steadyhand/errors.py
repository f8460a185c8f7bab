"""Errors, grouped by what the caller should do next."""


class UserError(Exception):
    """The user has to change something. The message names the cause; the command line prints it and exits 2."""


class Unavailable(Exception):
    """An outside service gave no usable answer. A read can be repeated; a write may or may not have happened."""


class Refused(Exception):
    """The venue said no, so the request certainly had no effect."""

    def __init__(self, reason: str, *, transient: bool = False) -> None:
        super().__init__(reason)
        self.transient = transient
        """The same request may pass in a moment: a rate limit, a stale timestamp, a used nonce."""
