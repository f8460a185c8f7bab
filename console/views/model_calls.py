"""Prints a cycle's calls to language models."""

from console.terminal import say
from steadyhand.council.llm.clients import MAX_REPLY_LENGTH
from steadyhand.cycle.record import CycleRecord
from steadyhand.model.text import one_line


def show_calls(record: CycleRecord, *, with_prompts: bool) -> None:
    """Prints each call. A prompt that several calls share is printed only with the first of them."""
    first_sent: dict[str, str] = {}
    for call in record.calls:
        tokens, price = call.tokens, f"${call.cost_usd:.4f}{' (from the cache)' * call.cached}"
        say(
            f"\n{call.agent}, prompt {call.prompt_version}{' with a chart' * bool(call.chart)}: {call.outcome}; "
            f"{tokens.input + tokens.cache_write + tokens.cache_read:,} tokens in ({tokens.cache_read:,} cached), "
            f"{tokens.output:,} out; {price}; {call.latency_seconds:.1f} s",
            "bold" if call.outcome == "ok" else "red",
        )
        for part, text in (("instructions", call.instructions), ("message", call.message)) if with_prompts else ():
            if text in first_sent:
                say(f"  {part}: as for {first_sent[text]}", "dim")
            else:
                first_sent[text] = call.agent
                _quote(part, text, "dim")
        _quote("problem", call.detail)
        _quote("reply", call.reply)
    if record.calls:
        say(f"\n{len(record.calls)} calls, ${sum(call.cost_usd for call in record.calls):.4f}")
    if briefing := record.outputs.briefing:
        recall, headlines = briefing.recall, record.outputs.news.headlines
        say(f"{len(headlines)} headlines; {len(recall.lessons)} lessons in {recall.latency_ms:g} ms")
        for lesson in recall.lessons:
            say(f"  similarity {lesson.similarity:.2f}, {lesson.time:%F}: {lesson.text}")
    if ranking := record.outputs.model_selector:
        say(f"model_selector: {ranking}")


def _quote(part: str, text: str, style: str | None = None) -> None:
    if text:
        say(f"  {part}:", style)
    for line in text.splitlines():
        # A model's reply may hold escape codes, which a terminal would obey.
        say(f"    {one_line(line, MAX_REPLY_LENGTH)}", style)
