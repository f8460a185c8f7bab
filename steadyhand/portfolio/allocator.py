"""The allocator, which sizes a cycle's chosen signals and gives them to the planner in turn."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from steadyhand.model.intent import Proposal
from steadyhand.model.money import ZERO
from steadyhand.model.outcome import Outcome, skip_of
from steadyhand.model.position import Position
from steadyhand.model.signal import Signal, is_adjustment
from steadyhand.portfolio.arbitration import Choice, why_nothing_to_adjust
from steadyhand.portfolio.ledger import Ledger
from steadyhand.portfolio.levels import ignored_levels, level_changes
from steadyhand.portfolio.planner import Planner, SizingContext, TargetPosition
from steadyhand.portfolio.signal_sizing import needs_sizing, size_signal
from steadyhand.portfolio.target_sizing import shrunk_alike, size_target
from steadyhand.settings.desk import Settings


@dataclass(slots=True)
class Allocation:
    """The orders that a cycle's chosen signals lead to, with exits first."""

    proposals: list[Proposal] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    """Each note says how the size of a symbol's target came about."""
    outcomes: list[Outcome] = field(default_factory=list)
    """What became of the signals that led to no order, and of the levels that took no effect."""


def may_trade(signal: Signal, ledger: Ledger, settings: Settings) -> bool:
    """Tells whether a chosen signal may lead to an order. Most only repeat the exposure that is held."""
    return not signal.keeps_size if signal.moves_levels else needs_sizing(signal, ledger, settings)


def is_met(signal: Signal, ledger: Ledger, settings: Settings) -> bool:
    """Tells, without sizing, whether a signal that has no rival asks only for what is already so."""
    position = ledger.positions.get(signal.symbol)
    if position is None:
        asks = is_adjustment(signal) or (signal.direction and signal.exposure)
        return not asks and not ledger.working(signal.symbol, "entry")
    repeats = position.strategy == signal.strategy and position.exposure == signal.exposure
    return repeats and not (signal.stop or signal.target or may_trade(signal, ledger, settings))


def allocate(choices: Sequence[Choice], context: SizingContext, ledger: Ledger, settings: Settings) -> Allocation:
    """Plans the sales first, since they free room, and then the purchases from the best score down."""
    planner = Planner(context, ledger, settings)
    allocation = Allocation(planner.proposals, [], planner.outcomes)
    to_size = sorted((choice for choice in choices if _close_or_keep(choice.signal, planner)), key=lambda c: -c.score)
    purchases: dict[str, list[TargetPosition]] = {}
    for choice in to_size:
        if choice.signal.moves_levels and (target := _plan_unless_a_purchase(choice, planner, allocation.notes)):
            purchases.setdefault(target.strategy, []).append(target)
    for choice in to_size:
        if not choice.signal.moves_levels:
            _plan_signal(choice, planner, allocation.notes)
        elif together := purchases.pop(choice.signal.strategy, None):
            for target in shrunk_alike(together, planner):
                planner.plan(target)
    allocation.proposals.sort(key=lambda proposal: proposal.role != "exit")
    return allocation


def _close_or_keep(signal: Signal, planner: Planner) -> bool:
    """Plans the whole exit that the signal calls for, if any, and tells whether it wants a position to be sized."""
    position = planner.ledger.positions.get(signal.symbol)
    if is_adjustment(signal) and (skip := why_nothing_to_adjust(signal, planner.ledger)):
        planner.outcomes.append(skip)
        return False
    if position and signal.strategy != position.strategy and signal.expired(planner.context.now):
        planner.outcomes.append(skip_of(signal, "expired", "the signal has expired"))
        return False
    opens = bool(signal.direction and signal.exposure) and (signal.direction > 0 or planner.settings.perpetual)
    if not opens or (position and signal.direction != position.direction):
        planner.plan(TargetPosition(signal.symbol, signal.strategy, ZERO, tag=signal.tag))
    return opens


def _kept_position(symbol: str, planner: Planner) -> Position | None:
    return planner.ledger.positions.get(symbol) if symbol in planner.book.holdings else None


def _plan_signal(choice: Choice, planner: Planner, notes: list[str]) -> None:
    signal, proposal = choice.signal, None
    position = _kept_position(signal.symbol, planner)
    target = size_signal(choice, position, planner, notes)
    if isinstance(target, Outcome):
        planner.outcomes.append(target)
    else:
        proposal = planner.plan(target)
    if position and signal.symbol in planner.book.holdings:
        planner.outcomes += ignored_levels(signal, position, bool(proposal and proposal.terms), planner.ledger)


def _plan_unless_a_purchase(choice: Choice, planner: Planner, notes: list[str]) -> TargetPosition | None:
    """Plans the sale and the new levels of a target or an adjustment. A purchase is returned, to wait for its turn."""
    signal, told = choice.signal, len(planner.outcomes)
    target = size_target(choice, _kept_position(signal.symbol, planner), planner, notes)
    if isinstance(target, TargetPosition) and not target.terms:
        planner.plan(target)
    position = _kept_position(signal.symbol, planner)
    changes = list(level_changes(signal, position, planner)) if position else []
    if isinstance(target, Outcome):
        planner.outcomes.append(target)
    if changes:
        planner.outcomes[told:] = (outcome for outcome in planner.outcomes[told:] if outcome.kind != "met")
    planner.proposals += (change for change in changes if isinstance(change, Proposal))
    planner.outcomes += (change for change in changes if isinstance(change, Outcome))
    return target if isinstance(target, TargetPosition) and target.terms else None
