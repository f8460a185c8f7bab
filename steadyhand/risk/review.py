"""The risk agent: a verdict for every order."""

from collections.abc import Sequence
from datetime import datetime

from steadyhand.model.intent import EntryTerms, MarketFacts, Proposal
from steadyhand.model.money import ZERO
from steadyhand.model.position import MANUAL
from steadyhand.model.records import changed, record
from steadyhand.portfolio.book import Book
from steadyhand.portfolio.ledger import Ledger
from steadyhand.risk.approval import approve
from steadyhand.risk.rules import (
    CORE_RULES,
    MANUAL_RULES,
    STRATEGY_RULES,
    WIDER_STOP_RULES,
    Denial,
    ProposedEntry,
    Rule,
)
from steadyhand.settings.desk import Settings

_NO_TERMS = EntryTerms(ZERO)


@record
class Verdict:
    proposal: Proposal
    """The proposal, which carries an approval if it adds risk and no rule denied it."""
    denials: tuple[Denial, ...] = ()

    @property
    def passed(self) -> list[str]:
        """The names of the rules that the proposal passed."""
        failed = {denial.rule for denial in self.denials}
        return [rule.__name__ for rule in rules_for(self.proposal) if rule.__name__ not in failed]

    def __str__(self) -> str:
        reasons = "; ".join(f"{denial.code}: {denial.message}" for denial in self.denials)
        return f"vetoed {self.proposal}: {reasons}" if reasons else f"approved {self.proposal}"


def rules_for(proposal: Proposal) -> tuple[Rule, ...]:
    """Returns the rules that apply to the order. None applies to an order that only reduces a position."""
    if proposal.reduces:
        return ()
    if proposal.role == "rebalance":
        return CORE_RULES
    if proposal.role == "widen":
        return WIDER_STOP_RULES
    return MANUAL_RULES if proposal.strategy == MANUAL else STRATEGY_RULES


def denials_for(
    proposal: Proposal, book: Book, now: datetime, level: int = 0, entry_block_reason: str | None = None
) -> tuple[Denial, ...]:
    """Returns a denial for every rule that the order fails."""
    if proposal.reduces:
        return ()
    if proposal.facts is None or (proposal.role == "entry" and proposal.terms is None):
        return (Denial("incomplete", "an entry needs a stop and the facts of the market"),)
    entry, limits = proposed_entry(proposal, proposal.facts, book, now, level, entry_block_reason), book.settings.risk
    denials: tuple[Denial, ...] = ()
    for rule in rules_for(proposal):
        if denial := rule(entry, book, limits):
            denials += (Denial(denial.code, denial.message, rule.__name__),)
    return denials


def proposed_entry(
    proposal: Proposal, facts: MarketFacts, book: Book, now: datetime, level: int, entry_block_reason: str | None
) -> ProposedEntry:
    order, ledger = proposal.order, book.ledger
    direction, quantity, price = order.direction, order.quantity, proposal.price
    if order.kind == "limit":
        # A limit that rests on the better side of the market can only fill there.
        price = (min if order.side == "buy" else max)(price, order.price or price)
    risked_from = price
    if proposal.role == "widen":
        direction, quantity = -direction, ZERO
        # Measured from the price alone, a stop could be moved away for ever as the loss grows.
        if position := ledger.positions.get(order.symbol):
            risked_from = (max if direction > 0 else min)(price, position.entry_price)
    return ProposedEntry(
        ledger.risk,
        now,
        level,
        entry_block_reason,
        proposal,
        proposal.terms or _NO_TERMS,
        facts,
        order.symbol,
        direction,
        quantity,
        price,
        ledger.instruments[order.symbol],
        book.settings.mandate(proposal.strategy),
        risked_from,
        abs(book.quantity(order.symbol) + direction * quantity),
        ledger.rate(order.symbol),
    )


def review(
    proposals: Sequence[Proposal],
    ledger: Ledger,
    settings: Settings,
    key: bytes,
    now: datetime,
    level: int = 0,
    entry_block_reason: str | None = None,
) -> list[Verdict]:
    """Judges a cycle's orders as they are sent: exits, core holdings, entries. A `HIGH` rebalance vetoes entries."""
    if all(proposal.reduces for proposal in proposals):
        return [Verdict(proposal) for proposal in proposals]
    book, verdicts, displaced = Book(ledger, settings), [], False
    for proposal in sorted(proposals, key=lambda proposal: (not proposal.reduces, proposal.role == "entry")):
        denials = denials_for(proposal, book, now, level, entry_block_reason)
        if displaced and proposal.role == "entry":
            denials += (Denial("displaced", "an urgent rebalance takes this cycle"),)
        if not denials:
            book.apply(proposal)
            displaced |= proposal.role == "rebalance" and proposal.reason == "HIGH"
            if not proposal.reduces:
                proposal = changed(proposal, approval=approve(proposal, settings, key, now))
        verdicts.append(Verdict(proposal, denials))
    return verdicts
