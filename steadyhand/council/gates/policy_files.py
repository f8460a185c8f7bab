"""The folder of the `ppo` gate's policies: one JSON file of plain arrays for each version."""

import hashlib
from datetime import datetime
from functools import lru_cache
from pathlib import Path
from typing import Self

import numpy as np
from pydantic import AwareDatetime, BaseModel, ConfigDict, Field, ValidationError, model_validator

from steadyhand.council.gates.weights import INPUTS, GatePolicy
from steadyhand.council.styles import STYLES
from steadyhand.model.candles import Floats
from steadyhand.model.timeframe import Timeframe

MAX_FILE_BYTES = 5_000_000


class _PolicyFile(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)

    timeframe: Timeframe
    known_until: AwareDatetime
    layers: list[tuple[list[list[float]], list[float]]] = Field(min_length=1)

    @model_validator(mode="after")
    def _layers_fit(self) -> Self:
        width = INPUTS
        for matrix, bias in self.layers:
            if not bias or len(matrix) != len(bias) or any(len(row) != width for row in matrix):
                raise ValueError("its layers do not fit together")
            width = len(bias)
        if width != len(STYLES):
            raise ValueError("it does not give a weight for each style")
        return self


def save_policy(folder: Path, layers: tuple[tuple[Floats, Floats], ...], timeframe: Timeframe, until: datetime) -> Path:
    lists = [(matrix.tolist(), bias.tolist()) for matrix, bias in layers]
    text = _PolicyFile(timeframe=timeframe, known_until=until, layers=lists).model_dump_json()
    path = folder / f"gate-{until:%Y%m%dT%H%M}-{hashlib.sha256(text.encode()).hexdigest()[:8]}.json"
    folder.mkdir(parents=True, exist_ok=True)
    draft = path.with_suffix(".draft")
    draft.write_text(text, encoding="utf-8")
    draft.replace(path)
    return path


def load_policies(folder: Path, timeframe: Timeframe) -> tuple[list[GatePolicy], list[str]]:
    """Returns the usable policies, oldest first, and what is wrong with each of the other files."""
    policies, problems = [], []
    for path in sorted(folder.glob("gate-*.json")):
        try:
            status = path.stat()
            policies.append(_read(path, timeframe, status.st_size, status.st_mtime_ns))
        except ValidationError as error:
            problems.append(f"{path.name} is no gate policy: {error.errors()[0]['msg']}")
        except (OSError, ValueError) as error:
            problems.append(f"{path.name} is not used: {error}")
    return policies, problems


@lru_cache(maxsize=256)
def _read(path: Path, timeframe: Timeframe, size: int, changed: int) -> GatePolicy:
    if size > MAX_FILE_BYTES:
        raise ValueError(f"it is over {MAX_FILE_BYTES:,} bytes")
    saved = _PolicyFile.model_validate_json(path.read_bytes())
    if saved.timeframe != timeframe:
        raise ValueError(f"it was trained on {saved.timeframe} bars, and the desk has {timeframe}")
    layers = tuple((np.array(matrix), np.array(bias)) for matrix, bias in saved.layers)
    return GatePolicy(path.stem.removeprefix("gate-"), saved.known_until, layers)
