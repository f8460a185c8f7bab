"""Says what became of a desk that was retired."""

from console.desk_results import RetireResult
from steadyhand.portfolio.retirement import final_result, released


def reply_to_retirement(result: RetireResult) -> str:
    ledger, name = result.ledger, result.desk.settings.name
    when = f"has been retired since {ledger.retired:%F %H:%M} UTC" if result.repeated else "is retired"
    lines = [f"The desk {name} {when}, with {final_result(ledger)}."]
    if result.desk.kind == "live":
        lines.append(f"Nothing was sold. The account keeps, for you or another desk: {released(ledger)}.")
    lines.append("`status`, `trades`, `export` and the dashboard keep its records. A new desk needs another name.")
    if result.problem:
        lines.append(f"Its workflow still runs: {result.problem}. It can send no order, and a worker will end it.")
    return "\n".join(lines)
