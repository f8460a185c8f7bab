"""What one of the doctor's checks found."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True, slots=True)
class Finding:
    check: str
    outcome: Literal["ok", "warning", "failed"]
    detail: str
    remedy: str | None = None
    """What to do about it. Every finding but `ok` has a remedy."""
