"""Prints a cycle's decision, from its inputs to its orders, for `explain` and `advise`."""

from collections.abc import Iterator

from console.terminal import print_json, say
from console.views.conversation import Round, aliases_of, lookups_of, outline, rounds_of
from console.views.model_calls import show_calls
from steadyhand.council.llm.tools import LONGEST_RESULT
from steadyhand.cycle.record import CycleRecord
from steadyhand.model.money import plain
from steadyhand.model.text import one_line


def show_record(record: CycleRecord, as_json: bool, symbol: str | None = None, *, with_prompts: bool = True) -> None:
    if as_json:
        print_json(record)
        return
    log, outputs = record.log, record.outputs
    ending = "" if symbol else f": {log.outcome}{f' ({log.error})' if log.error else ''}"
    say(f"{log.id}, on the bar that closed at {log.time:%F %H:%M} UTC{ending}", style="bold")
    if record.pruned:
        say("It made no order, and its agents' outputs and prompts were pruned after records.keep_days.")
    if book := outputs.position_tracker:
        equity = f"{book.equity:,.2f} {book.currency}"
        say(f"Equity {equity}, drawdown {book.drawdown_pct:.1f}%, degradation level {log.level}")
    for agent, result in log.results.items():
        if result.error:
            say(f"{agent} failed: {result.error}", style="red")
    for _, problem in outputs.briefing.troubles if outputs.briefing else ():
        say(f"briefing: {problem}", style="yellow")
    show_calls(record, with_prompts=with_prompts and symbol is None)
    _show_preparation(record)
    if outputs.rebalancer:
        say(f"rebalancer: drift {outputs.rebalancer.drift_pct:.1f} points, urgency {outputs.rebalancer.urgency}")
    for name in [symbol] if symbol else symbols_of(record):
        say(f"\n{name}{f': {said}' if (said := outline(record, name)) else ''}", style="bold")
        _show_rounds(rounds_of(record, name))
        for who, what in decision_lines(record, name):
            say(f"  {who:<16} {what}", style="dim" if not who else None)


def _show_preparation(record: CycleRecord) -> None:
    """Prints the models' scores, and what the traders had before their first pitches."""
    if briefing := record.outputs.briefing:
        recall, headlines = briefing.recall, record.outputs.news.headlines
        say(f"{len(headlines)} headlines; {len(recall.lessons)} lessons in {recall.latency_ms:g} ms")
        for lesson in recall.lessons:
            say(f"  similarity {lesson.similarity:.2f}, {lesson.time:%F}: {lesson.text}")
    if ranking := record.outputs.model_selector:
        say(f"model_selector: {ranking}")
        if ranking.comparison:
            say(str(ranking.comparison))
    if aliases := aliases_of(record):
        say("\nThe desk is blind. Its prompts, replies and tools use these names and prices", "bold")
        for alias, meaning in aliases:
            say(f"  {alias} is {meaning}")
    if record.outputs.transcript and (brief := record.outputs.transcript.brief):
        say("\nThe analyst's brief", "bold")
        for part, text in brief.items():
            say(f"  {part:<16} {text}")
    for agent, lookups in lookups_of(record.calls).items():
        say(f"\n{agent} looked up", "bold")
        for lookup in lookups:
            say(f"  {one_line(f'{lookup.tool} {lookup.arguments}', LONGEST_RESULT)}")
            say(f"    {one_line(lookup.result or 'no result was sent', LONGEST_RESULT)}", "dim")


def _show_rounds(rounds: list[Round]) -> None:
    width = max((len(remark.who) for each in rounds for remark in each.remarks), default=0)
    for each in rounds:
        say(f"  {each.title}", "bold")
        for remark in each.remarks:
            said = f"{remark.action}, " * bool(remark.action) + remark.terms + f": {remark.words}" * bool(remark.words)
            mark, style = (f"[{remark.uncounted}] ", "dim") if remark.uncounted else ("", None)
            say(f"    {remark.who:<{width}}  {mark}{said}", style)
            if remark.change:
                say(f"    {'':<{width}}  {remark.change}", style or "yellow")
    if rounds:
        say("  The decision", "bold")


def symbols_of(record: CycleRecord) -> list[str]:
    analysed = (name for analysis in record.outputs.analyses.values() for name in analysis.views)
    return list(dict.fromkeys((*analysed, *(outcome.symbol for outcome in record.outcomes))))


def decision_lines(record: CycleRecord, symbol: str) -> Iterator[tuple[str, str]]:
    """Yields each step of the decision as (agent, text). A line with no agent gives details of the one before."""
    outputs = record.outputs
    for held in outputs.position_tracker.positions if outputs.position_tracker else ():
        if held.symbol == symbol:
            yield "position", f"{plain(held.quantity)} of {held.strategy}, stop {held.stop}, profit {held.pnl:+,.2f}"
            if held.pnl_parts:
                yield "", ", ".join(f"{amount:+,.2f} {name}" for name, amount in held.pnl_parts.terms().items())
    for agent, analysis in outputs.analyses.items():
        if view := analysis.views.get(symbol):
            yield agent, view
        for who, said in analysis.voices.get(symbol, {}).items():
            # The transcript has each model's pitch, and says whether it counted.
            if not (outputs.transcript and "." in who):
                yield f"  {who}", said
        if agent != "market_data" and (reading := analysis.readings.get(symbol)):
            yield "", ", ".join(f"{name} {value:.5g}" for name, value in reading.items())
    if outputs.briefing and symbol not in outputs.briefing.symbols:
        yield "briefing", "no model was asked: there are no indicators, or the council cannot trade this symbol"
    for score in outputs.arbitration.scores:
        if score.symbol == symbol:
            yield "score", f"{score.strategy}: {score.score:.3g}, with weight {score.weight:g}"
    choice = next((choice for choice in outputs.arbitration.choices if choice.signal.symbol == symbol), None)
    yield "arbitration", f"{choice.signal.strategy}: {choice.why}" if choice else "no signal to act on"
    for note in outputs.allocator.notes:
        if note.startswith(f"{symbol}: "):
            yield "allocator", note.removeprefix(f"{symbol}: ")
    verdicts = [verdict for verdict in outputs.risk.verdicts if verdict.proposal.order.symbol == symbol]
    for verdict in verdicts:
        yield "risk", str(verdict)
        yield "", f"passed: {', '.join(verdict.passed)}" if verdict.passed else "no rule binds an order that reduces"
    if not verdicts:
        yield "risk", "no order to judge"
    for intent in record.intents:
        if intent.order.symbol == symbol:
            why = f": {intent.note}" if intent.note else ""
            yield "executor", f"order-{intent.id}: {intent.state}, {plain(intent.filled)} filled{why}"
    for outcome in record.outcomes:
        if outcome.symbol == symbol:
            yield "outcome", str(outcome)
