"""The ids, search attributes and wording by which workflows are found and read in Temporal's tools."""

from datetime import datetime, timedelta

from temporalio import workflow
from temporalio.common import SearchAttributeKey, SearchAttributePair, TypedSearchAttributes
from temporalio.exceptions import ActivityError, ApplicationError, ChildWorkflowError

from activities.messages import DeskRef
from activities.messages import order_id as order_id
from steadyhand.model.text import one_line

DESK = SearchAttributeKey.for_keyword("Desk")
OUTCOME = SearchAttributeKey.for_keyword("Outcome")
_SUMMARY_LENGTH = 48


def desk_id(name: str) -> str:
    return f"desk-{name}"


def study_id(stored_id: str) -> str:
    return f"study-{stored_id}"


def cycle_id(desk: DeskRef, close: datetime, bar_seconds: int) -> str:
    """Return a cycle's workflow id, which has the time at which its bar opened, as candles are stamped."""
    return f"cycle-{desk.name}-{close - timedelta(seconds=bar_seconds):%Y%m%dT%H%MZ}-{desk.ledger_id[:8]}"


def timeline_summary(text: str) -> str:
    """Shortens a summary. Temporal's timeline has half its width for a label, and cuts the name off a longer one."""
    return one_line(text, _SUMMARY_LENGTH)


def attributes(desk: DeskRef) -> TypedSearchAttributes:
    return TypedSearchAttributes([SearchAttributePair(DESK, desk.name)] if desk.searchable else [])


def label_outcome(desk: DeskRef, outcome: str) -> None:
    if desk.searchable:
        workflow.upsert_search_attributes([OUTCOME.value_set(outcome)])


def root_cause(error: BaseException) -> BaseException:
    while isinstance(error, ActivityError | ChildWorkflowError) and error.cause:
        error = error.cause
    return error


def reason(error: BaseException) -> str:
    cause = root_cause(error)
    return (cause.message if isinstance(cause, ApplicationError) else str(cause))[:500] or type(cause).__name__
