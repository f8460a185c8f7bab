"""The schemas of the models' replies, and how a reply is parsed.

The name and the docstring of a `Reply` class are part of the JSON schema that is sent to the model.
"""

import re
from functools import cache
from typing import Annotated, Any, Literal, TypeVar, get_args

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError, WithJsonSchema, create_model

from steadyhand.council.llm.reasoning import UnreadableReply, outside_reasoning
from steadyhand.council.styles import Action, Pitch
from steadyhand.model.text import one_line

R = TypeVar("R", bound="Reply")
LONGEST_BRIEF = 4200
"""The largest size of the analyst's brief in a trader's prompt, in bytes."""
_SAME_SENTENCE = re.compile(r"[ \t]*[,;]|[ \t]+[a-z]")
_CLOSING_TAG = re.compile(r"</[\w:-]+>")
_RETRACTION = re.compile(r"\W*(but|however|though|although|wait|actually|on second thought|instead)\b", re.IGNORECASE)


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


class LessonReply(Reply):
    model_config = ConfigDict(title="Review")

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
        as_given = self.model_dump(include={"action", "confidence", "rationale", "size", "stop", "target"})
        return Pitch(**as_given, leverage=leverage, invalidation=self.invalidation or None)


@cache
def decisions_schema(symbols: tuple[str, ...]) -> type[Reply]:
    """Builds a trader's schema with a field for each symbol, so that a model can neither skip nor invent one."""
    fields: dict[str, Any] = {_field(symbol): (Decision, ...) for symbol in symbols}
    return create_model("Decisions", __base__=Reply, **fields)


def pitches_from(reply: Reply, symbols: tuple[str, ...]) -> dict[str, Pitch]:
    return {symbol: getattr(reply, _field(symbol)).pitch() for symbol in symbols}


def parse_reply(text: str, reply_type: type[R]) -> R:
    """Returns the one answer in `text` outside its reasoning, and raises `UnreadableReply` if that is in doubt."""
    answers: set[R] = set()
    problem, after, reasoned_on = "it holds no JSON object outside its reasoning", "", False
    attempt = re.compile(rf'\{{\s*"({"|".join((*reply_type.model_fields, "action"))})"')
    for part in outside_reasoning(text):
        if part.kind == "break":
            reasoned_on = True
        elif part.kind == "prose":
            after += part.text
        else:
            try:
                answers.add(reply_type.model_validate_json(part.text))
                after, reasoned_on = "", False
            except ValidationError as error:
                first = error.errors()[0]
                place = ".".join(map(str, first["loc"]))
                problem = "its JSON is broken" if part.kind == "broken" else f"{place}: {first['msg']}"
                # It may be the real answer, badly written, beside a well-written one that the model rejected.
                if attempt.search(part.text):
                    raise UnreadableReply(problem) from None
    if len(answers) != 1:
        raise UnreadableReply("it holds answers that differ" if answers else problem)
    answer = answers.pop()
    if _retracts(_CLOSING_TAG.sub("", after), answer, reasoned_on):
        raise UnreadableReply("the text after its JSON object puts that in doubt")
    return answer


def _retracts(prose: str, answer: Reply, reasoned_on: bool) -> bool:
    """Whether the text after an answer puts it in doubt. It takes less to drop an entry than to drop an exit."""
    chosen = {decision.action for _, decision in answer if isinstance(decision, Decision)}
    if _SAME_SENTENCE.match(prose) or (reasoned_on and {*re.findall(r"\w+", prose.upper())} - chosen):
        return True
    if chosen & {"LONG", "SHORT"}:
        others = "|".join(["stay flat", *({*get_args(Action)} - chosen)])
        return bool(_RETRACTION.match(prose) or re.search(rf"\b({others})\b(?![- ]term)", prose, re.IGNORECASE))
    return chosen == {"CLOSE"} and bool(re.search(r"\bHOLD\b", prose))


def _field(symbol: str) -> str:
    return re.sub(r"\W", "_", symbol)
