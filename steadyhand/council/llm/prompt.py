"""The prompts: instructions from a versioned file, which servers can cache, and then the facts of the bar."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from string import Template

from steadyhand.council.llm.chart import Chart
from steadyhand.council.llm.replies import Brief, LessonReply, Reply, decisions_schema
from steadyhand.council.styles import Style

TRADER, ANALYST, REFLECTION = "trader-v1", "analyst-v1", "reflection-v1"


@dataclass(frozen=True, slots=True)
class Prompt:
    version: str
    instructions: str
    message: str
    reply_type: type[Reply]
    chart: Chart | None = None


def facts_as_json(facts: Mapping[str, object]) -> str:
    """Writes the facts as JSON, a line for each key. Inside a string, outside text cannot pose as another part."""
    lines = (f"{json.dumps(name)}: {json.dumps(value, ensure_ascii=False)}" for name, value in facts.items())
    return "{\n" + ",\n".join(lines) + "\n}"


def trader_prompt(style: Style, message: str, symbols: tuple[str, ...]) -> Prompt:
    instructions = Template(_instructions(TRADER)).substitute(
        style=style.name,
        temperament=style.temperament,
        least_confidence=f"{style.least_confidence:.2f}",
        least_reward_to_risk=f"{style.least_reward_to_risk:g}",
    )
    return Prompt(TRADER, instructions, message, decisions_schema(symbols))


def analyst_prompt(message: str, chart: Chart | None) -> Prompt:
    return Prompt(ANALYST, _instructions(ANALYST), message, Brief, chart)


def reflection_prompt(message: str) -> Prompt:
    return Prompt(REFLECTION, _instructions(REFLECTION), message, LessonReply)


@cache
def _instructions(version: str) -> str:
    return (files("steadyhand.council.llm") / "prompts" / f"{version}.md").read_text(encoding="utf-8")
