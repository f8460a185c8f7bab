"""The config's keys, read from its models. `python -m tests.release.config_keys` writes them into the reference."""

import ast
import inspect
from dataclasses import dataclass
from decimal import Decimal
from itertools import pairwise
from pathlib import Path
from typing import Literal, get_args, get_origin

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from steadyhand.settings.desk import Settings
from steadyhand.settings.presets import PRESETS
from tests.support.rig import toml

REFERENCE = Path(__file__).parents[2] / "docs" / "configuration.md"
MARKER = "<!-- `make docs` writes everything below this line. -->\n"
_BOUNDS = {"gt": "above {}", "ge": "{} or more", "lt": "under {}", "le": "at most {}"}
_NAMED_BY = {"styles": "<name>", "mandates": "<strategy>", "steps": '"<symbol>"'}


@dataclass
class Table:
    heading: str
    keys: dict[str, FieldInfo]
    meanings: dict[str, str]


def tables(model=Settings, path=(), brackets="[{}]"):
    model.model_rebuild()
    inner = {name: found for name, field in model.model_fields.items() if (found := _model_in(field.annotation))}
    keys = {name: field for name, field in model.model_fields.items() if name not in inner}
    yield Table(brackets.format(".".join(path)) if path else "", keys, _meanings(model))
    for name, found in inner.items():
        kind = get_origin(model.model_fields[name].annotation)
        inside = (*path, name, _NAMED_BY[name]) if kind is dict else (*path, name)
        yield from tables(found, inside, "[[{}]]" if kind is tuple else "[{}]")


def reference():
    lines = []
    for table in tables():
        lines += ["", f"## `{table.heading}`" if table.heading else "## Top level", ""]
        lines += ["| Key | Default | Allowed | Meaning |", "|---|---|---|---|"]
        for name, field in table.keys.items():
            default = (
                ("required" if table.heading else "the preset's") if field.is_required() else _value(field.default)
            )
            lines.append(f"| `{name}` | {default} | {_allowed(field)} | {table.meanings.get(name)} |")
    lines += ["", "## What each preset sets"]
    for name, preset in PRESETS.items():
        lines += ["", f"`{name}`: {preset.summary}.", "", "```toml"]
        lines += [*(f"{key} = {toml(value)}" for key, value in preset.keys.items()), "```"]
    return REFERENCE.read_text().partition(MARKER)[0] + MARKER + "\n".join(lines) + "\n"


def _meanings(model):
    """The docstring under each key. pydantic could read them, but would do so at the start of every command."""
    (definition,) = ast.parse(inspect.getsource(model)).body
    return {
        key.target.id: " ".join(text.value.value.split())
        for key, text in pairwise(definition.body)
        if isinstance(key, ast.AnnAssign) and isinstance(text, ast.Expr)
    }


def _model_in(annotation):
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(_model_in, get_args(annotation))), None)


def _value(default):
    if default is None or default in ({}, ()):
        return "none"
    return f"`{default if isinstance(default, Decimal) else toml(default)}`"


def _allowed(field):
    for annotation in (field.annotation, *get_args(field.annotation)):
        if get_origin(annotation) is Literal:
            return ", ".join(f"`{choice}`" for choice in get_args(annotation))
    limits = [
        (words, getattr(rule, name))
        for rule in field.metadata
        for name, words in _BOUNDS.items()
        if hasattr(rule, name)
    ]
    return ", ".join(words.format(f"{float(limit):.7g}") for words, limit in limits)


if __name__ == "__main__":
    REFERENCE.write_text(reference())
