"""Says in plain sentences what became of an operator's command: what happened, what did not, and what it waits for.

The command line, the dashboard and the chat all reply with these sentences.
"""

from console.desk_results import (
    CommandResult,
    NotDelivered,
    OrderResult,
    Repeated,
    ResetResult,
    StopResult,
    Unconfirmed,
)
from console.terminal import note, print_result
from steadyhand.errors import UserError
from steadyhand.execution.manual_order import ManualOrder
from steadyhand.model.money import plain
from steadyhand.model.text import desk_command
from steadyhand.risk.obstacles import Obstacle

Result = CommandResult | OrderResult | StopResult | ResetResult
_MOST_OBSTACLES = 3


def reply_to(result: Result, reset_with: str | None = None) -> str:
    """Returns the reply. `reset_with` names what lifts a halt where the reader is, if that is not the command line."""
    match result:
        case CommandResult():
            sentences = _command(result, reset_with or desk_command(result.desk, "reset"))
        case OrderResult():
            sentences = _order(result)
        case StopResult():
            sentences = _stop(result)
        case ResetResult():
            sentences = _reset(result)
    return " ".join(filter(None, sentences))


def reply_to_failure(desk: str, action: str, error: UserError) -> str:
    """Returns the reply when `DeskClient` raised. `action` is what was asked for, such as "close BTC/USDT"."""
    if isinstance(error, NotDelivered):
        return f"The {action} was not delivered to the desk {desk}. {_sentence(error.problems)} Send it again."
    if isinstance(error, Repeated):
        return f"The desk {desk} has had this request to {action} before, and does not carry it out twice."
    if isinstance(error, Unconfirmed):
        return f"{_sentence(str(error))} Look at the desk before you ask again to {action}."
    return f"The desk {desk} did not {action}: {str(error).rstrip('.')}."


def action_of(order: ManualOrder) -> str:
    return f"{'move the stop of' if order.action == 'move_stop' else order.action} {order.symbol}"


def is_done(result: Result) -> bool:
    """Tells whether the command has had all of its effect, so that nothing failed and nothing is waited for."""
    if not isinstance(result, CommandResult):
        return isinstance(result, ResetResult) or result.succeeded
    if result.command in ("pause", "resume"):
        return result.stored and _took_effect(result)
    still_open = result.command == "flatten" and result.open_symbols
    return _took_effect(result) and not (still_open or result.resting_entries)


def show_command_result(result: CommandResult, as_json: bool) -> None:
    if result.problems:
        note(result.problems)
    print_result(
        reply_to(result),
        as_json,
        desk=result.desk,
        paused=result.paused,
        halted=result.halted,
        signalled=result.signalled,
        stored=result.stored,
    )


def _command(result: CommandResult, reset_with: str) -> list[str]:
    desk, command = f"The desk {result.desk}", result.command
    if not result.stored:
        return [
            f"The {command} of the desk {result.desk} is sent, and not yet stored: Postgres does not answer.",
            "Temporal has it, and the desk carries it out when Postgres is back.",
            "Until then no position is closed." if command == "flatten" else "",
        ]
    if result.repeated or not _took_effect(result):
        why = "had this same request before" if result.repeated else "has had a later command"
        state = "halted" if result.halted else "paused" if result.paused else "neither paused nor halted"
        return [f"{desk} {why}, so this {command} has no effect.", f"It is {state}."]
    lifted = f"It opens nothing until you lift the halt with {reset_with}."
    if command == "pause":
        said = [f"{desk} is paused: it opens nothing new.", "Its guard, stops and exits go on."]
    elif command == "resume" and result.halted:
        said = [f"{desk} is no longer paused, but still halted.", lifted]
    elif command == "resume":
        said = [f"{desk} is resumed.", *_still(result.obstacles)]
    elif command == "halt":
        said = [f"{desk} is halted.", "Its positions and their stops stay." if result.open_symbols else "", lifted]
    else:
        said = [*_flatten(result), lifted]
    if command in ("halt", "flatten") and result.resting_entries:
        said.append(f"The entry order in {', '.join(result.resting_entries)} can fill until a worker has cancelled it.")
    if not result.signalled:
        said.append(f"The desk's workflow could not be told, but the {command} is stored and holds without that.")
    return said


def _took_effect(result: CommandResult) -> bool:
    if result.command in ("pause", "resume"):
        return result.paused == (result.command == "pause")
    return bool(result.halted)


def _flatten(result: CommandResult) -> list[str]:
    if not result.open_symbols:
        return [f"The desk {result.desk} is halted, and flat."]
    if result.worker_answers is False:
        waiting = "No worker answers, so nothing is being closed until one runs, as with `steadyhand run`."
    else:
        waiting = "The flatten is waiting for a worker to close every position."
    return [
        f"The desk {result.desk} is halted, and still holds {', '.join(result.open_symbols)}.",
        waiting,
    ]


def _order(result: OrderResult) -> list[str]:
    desk, intent, order = f"The desk {result.desk}", result.intent, result.intent.order
    traded = f"{'bought' if order.side == 'buy' else 'sold'} {plain(intent.filled)}"
    ended = f"The order is {intent.state}{f': {result.detail}' if result.detail else ''}"
    if not intent.proposal.reduces:
        did = f"{traded} of {plain(order.quantity)}" if intent.filled else f"did not {order.side}"
        return [f"{desk} {did} {order.symbol}.", _sentence(ended)]
    if not result.succeeded:
        part = f"It {traded}." if intent.filled else ""
        return [f"{desk} still has a position in {order.symbol}.", part, _sentence(ended)]
    if not intent.filled:
        return [f"{desk} has no position in {order.symbol} any more.", "It had closed before this order could fill."]
    return [f"{desk} closed its position in {order.symbol}.", f"The order {traded} at market."]


def _stop(result: StopResult) -> list[str]:
    desk, symbol = f"The desk {result.desk}", result.symbol
    if result.stop is None:
        return [f"{desk} has no stop to move in {symbol}: the position has closed."]
    stop = plain(result.stop)
    if result.succeeded:
        return [f"{desk} has moved the stop of {symbol}, which now rests at {stop}."]
    rests = f"The venue's stop rests at {plain(result.resting)}" if result.resting else "No stop rests at the venue"
    if result.moved:
        return [f"{desk} has set the stop of {symbol} to {stop}.", f"{rests} until the guard can place the new one."]
    return [_sentence(f"{desk} did not finish moving the stop of {symbol}: {result.detail}"), f"{rests}."]


def _reset(result: ResetResult) -> list[str]:
    if result.agent:
        return [f"In the desk {result.desk}, {result.agent} starts afresh."]
    did = "is no longer halted" if result.was_halted else "was not halted, and is reset"
    return [f"The desk {result.desk} {did}.", "Its drawdown is measured from here.", *_still(result.obstacles)]


def _still(obstacles: tuple[Obstacle, ...]) -> list[str]:
    reasons = [f"{obstacle.heading}: {obstacle.explanation}" for obstacle in obstacles[:_MOST_OBSTACLES]]
    return ["It still opens no position.", *reasons] if reasons else []


def _sentence(text: str) -> str:
    return f"{text[:1].upper()}{text[1:].rstrip('.')}."
