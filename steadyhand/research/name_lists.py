"""Shortens a long list of names for a note or a table."""

from collections.abc import Sequence


def first_few(names: Sequence[str], most: int) -> str:
    """Returns the first `most` names, and how many more there are."""
    more = len(names) - most
    return ", ".join(names[:most]) + (f" and {more:,} more" if more > 0 else "")
