"""What a model is asked to return, and how its reply is read."""

import json
import re
from functools import cache
from typing import Annotated, Any, Literal, TypeVar

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError, WithJsonSchema, create_model

from steadyhand.agents.styles import Action, Pitch
from steadyhand.model.text import one_line

R = TypeVar("R", bound="Reply")
LONGEST_BRIEF = 4200
"""In bytes, as a trader's prompt quotes it."""


class Unreadable(Exception):
    """The reply holds no answer in the form that was asked for."""


def _cut_to(limit: int) -> AfterValidator:
    # Anthropic does not enforce lengths, and a long-winded reason is no cause to throw a decision away.
    return AfterValidator(lambda text: one_line(text, limit))


Sentence = Annotated[str, _cut_to(200), WithJsonSchema({"type": "string", "maxLength": 200})]
Paragraph = Annotated[str, _cut_to(800), WithJsonSchema({"type": "string", "maxLength": 800})]
# Servers enforce a list of values, but not the bounds of a number; and Anthropic limits the unions in a schema.
_SHARE = WithJsonSchema({"type": "number", "enum": [step / 20 for step in range(21)]})
Number = Annotated[float | None, WithJsonSchema({"type": "number"})]


def _strict(schema: dict[str, Any]) -> None:
    schema.update(required=list(schema["properties"]), additionalProperties=False)
    for field in schema["properties"].values():
        field.pop("default", None)
        field.pop("title", None)


class Reply(BaseModel):
    model_config = ConfigDict(
        frozen=True, strict=True, allow_inf_nan=False, json_schema_extra=_strict, defer_build=True
    )


class Brief(Reply):
    summary: Paragraph
    risks: Sentence
    sentiment: Literal["bullish", "bearish", "mixed"]


class Review(Reply):
    lesson: Annotated[str, _cut_to(400), WithJsonSchema({"type": "string", "maxLength": 400})]


class Decision(Reply):
    rationale: Sentence
    action: Action
    confidence: Annotated[float, Field(ge=0, le=1), _SHARE]
    size: Annotated[float, _SHARE] = 1.0
    leverage: Number = None
    entry: Number = None
    stop: Number = None
    target: Number = None
    invalidation: Sentence = ""

    def pitch(self) -> Pitch:
        leverage = min(self.leverage, 1000.0) if self.leverage and self.leverage > 1 else None
        return Pitch(
            self.action,
            self.confidence,
            self.rationale,
            self.size,
            self.stop,
            self.target,
            leverage,
            self.invalidation or None,
        )


@cache
def decisions_form(symbols: tuple[str, ...]) -> type[Reply]:
    """A field for each symbol, so that a server that enforces the schema can neither skip one nor invent one."""
    fields: dict[str, Any] = {_field(symbol): (Decision, ...) for symbol in symbols}
    return create_model("Decisions", __base__=Reply, **fields)


def pitches(reply: Reply, symbols: tuple[str, ...]) -> dict[str, Pitch]:
    return {symbol: getattr(reply, _field(symbol)).pitch() for symbol in symbols}


def read(text: str, form: type[R]) -> R:
    """The one JSON object in `text` that has the form. Prose around it counts for nothing."""
    found, problem, end = set(), "it holds no JSON object", 0
    for opening in re.finditer(r'\{\s*"', text):
        if opening.start() < end:
            continue
        try:
            _, end = json.JSONDecoder().raw_decode(text, opening.start())
            found.add(form.model_validate_json(text[opening.start() : end]))
        except ValidationError as error:
            first = error.errors()[0]
            problem = f"{'.'.join(map(str, first['loc']))}: {first['msg']}"
        except RecursionError:
            raise Unreadable("its JSON is nested too deeply") from None
        except ValueError:
            problem = "its JSON is broken"
    if len(found) != 1:
        raise Unreadable("it holds answers that differ" if found else problem)
    return found.pop()


def _field(symbol: str) -> str:
    return re.sub(r"\W", "_", symbol)
