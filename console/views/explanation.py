"""Prints a cycle's decision, from its inputs to its orders, for `explain` and `advise`."""

from collections.abc import Iterator

from console.terminal import print_json, stdout
from console.views.model_calls import show_calls
from steadyhand.cycle.record import CycleRecord
from steadyhand.model.money import plain


def show_record(record: CycleRecord, as_json: bool, symbol: str | None = None) -> None:
    if as_json:
        print_json(record)
        return
    log, outputs, say = record.log, record.outputs, stdout().print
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
    show_calls(record, with_prompts=symbol is None)
    if outputs.rebalancer:
        say(f"rebalancer: drift {outputs.rebalancer.drift_pct:.1f} points, urgency {outputs.rebalancer.urgency}")
    for name in [symbol] if symbol else symbols_of(record):
        say(f"\n{name}", style="bold")
        for who, what in decision_lines(record, name):
            say(f"  {who:<16} {what}", style="dim" if not who else None, soft_wrap=True)


def symbols_of(record: CycleRecord) -> list[str]:
    analysed = (name for analysis in record.outputs.analyses.values() for name in analysis.views)
    return list(dict.fromkeys((*analysed, *(outcome.symbol for outcome in record.outcomes))))


def decision_lines(record: CycleRecord, symbol: str) -> Iterator[tuple[str, str]]:
    """Yields each step of the decision as (agent, text). A line with no agent gives details of the one before."""
    outputs = record.outputs
    for held in outputs.position_tracker.positions if outputs.position_tracker else ():
        if held.symbol == symbol:
            yield "position", f"{plain(held.quantity)} of {held.strategy}, stop {held.stop}, profit {held.pnl:+,.2f}"
    for agent, analysis in outputs.analyses.items():
        if view := analysis.views.get(symbol):
            yield agent, view
        for who, said in analysis.voices.get(symbol, {}).items():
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
