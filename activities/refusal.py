"""The error with which a desk answers a request that it has understood and does not carry out."""

from temporalio.exceptions import ApplicationError

REFUSED = "Refused"


def refusal(reason: object) -> ApplicationError:
    return ApplicationError(str(reason), type=REFUSED, non_retryable=True)
