"""Telling a model's reasoning from its answer, where a server passes both on as one text."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass

_MAX_OBJECTS, _MAX_DEPTH = 1000, 50
_WORD = r"think|thought|reason|reflect|analy[sz]|scratch|monolog|deliberat|draft|(?<![a-z])(?:plan|cot)(?![a-z])"
_TOKENS = re.compile(
    rf"""
      (?P<object>\{{\s*")
    | (?P<tag>[<◁]\|?\s?/?\s?[\w:▁-]{{0,30}}?(?:{_WORD})[\w▁-]{{0,30}}(?:\s[^<>{{}}]{{0,200}})?(?<!/)\|?[>▷]
        | \[/?(?:think|thinking|thoughts?|reasoning)\])
    | (?P<final><\|channel\|>\s*final|assistantfinal|<channel\|>|\[BEGIN\ FINAL\ RESPONSE\])
    | (?P<channel><\|channel\|?>|\A\s*(?-i:analysis(?=[A-Z{{])))
    | (?P<fence>```\w*)
    | (?P<heading><(?:final_?)?answer>|(?:final\ (?:answer|decision)|\banswer)\**:
        | here\ is\ my\ response:|done\ thinking\.)
    """,
    re.IGNORECASE | re.VERBOSE,
)
_CLOSING = re.compile(r"\W*/|\W*end[_▁-]|.*[_▁-]end\W*$")


class UnreadableReply(Exception):
    """The reply holds no answer that fits the schema."""


@dataclass(frozen=True, slots=True)
class ReplyPart:
    kind: str
    """One of `object`, `broken`, `prose` and `break`, which stands for reasoning or a heading before the answer."""
    text: str = ""


def outside_reasoning(text: str) -> list[ReplyPart]:
    """Returns the JSON objects, broken JSON and prose of a reply that are not reasoning, in their order."""
    parts: list[ReplyPart] = []
    opened: list[str] = []
    for kind, piece in _pieces(text):
        if len(opened) > _MAX_DEPTH:
            break
        name, closes = _marker(kind, piece.lower(), opened)
        if name is None:
            if not opened and kind != "fence":
                parts.append(ReplyPart("break") if kind == "heading" else ReplyPart(kind, piece))
        elif not closes:
            if name != "channel" or name not in opened:
                opened.append(name)
        elif name in opened:
            del opened[len(opened) - 1 - opened[::-1].index(name) :]
            parts.append(ReplyPart("break"))
        else:
            parts.clear()  # A chat template has opened the reasoning for the model, so all of this was inside it.
    if opened:
        raise UnreadableReply("its reasoning does not end")
    return parts


def reasoning_only(reasoning: str) -> str:
    """Wraps a reply that has nothing but reasoning in one JSON string, so that none of it is read as an answer."""
    return json.dumps({"reasoning": reasoning}, ensure_ascii=False) if reasoning else ""


def _marker(kind: str, piece: str, opened: list[str]) -> tuple[str | None, bool]:
    """Returns the name of the reasoning that this piece opens or closes, if any, and whether it closes it."""
    word = re.search(_WORD, piece) if kind in ("tag", "fence") else None
    if kind == "tag" and word:
        return word[0], bool(_CLOSING.match(piece))
    if kind == "fence" and (word or "fence" in opened):
        return "fence", piece == "```"
    return ("channel", kind == "final") if kind in ("channel", "final") else (None, False)


def _pieces(text: str) -> Iterator[tuple[str, str]]:
    """Splits a reply into pieces. A JSON object is one piece, so a tag inside one of its strings is no marker."""
    position, broken_until, objects = 0, 0, 0
    while token := _TOKENS.search(text, position):
        start, end, kind = token.start(), token.end(), str(token.lastgroup)
        yield "prose", text[position:start]
        position = end
        if kind != "object":
            yield kind, token[0]
        elif start >= broken_until:
            if (objects := objects + 1) > _MAX_OBJECTS:
                raise UnreadableReply("it holds too many JSON objects")
            try:
                position = json.JSONDecoder().raw_decode(text, start)[1]
                yield "object", text[start:position]
            except RecursionError:
                raise UnreadableReply("its JSON is nested too deeply") from None
            except ValueError as error:
                broken_until = getattr(error, "pos", len(text))
                yield "broken", text[start:broken_until]
    yield "prose", text[position:]
