"""What can go wrong with a call to Onceward. Only `once` raises for an `unknown` outcome."""

from typing import Any

from onceward_client.shapes import Receipt


class OncewardError(Exception):
    pass


class Unreachable(OncewardError):
    """No answer came in time. A submission may be recorded, and is safe to repeat with its key."""


class Refused(OncewardError):
    """Onceward said no, and nothing was sent for this request."""

    def __init__(self, problem: dict[str, Any]) -> None:
        super().__init__(problem)
        self.problem = problem
        self.code: str = problem["code"]
        self.intent_id: str | None = problem.get("intent")

    def __str__(self) -> str:
        return f"{self.code}: {self.problem.get('detail')}"


class InvalidRequest(Refused):
    pass


class KeyRequired(InvalidRequest):
    pass


class Unauthenticated(Refused):
    pass


class Forbidden(Refused):
    pass


class NotFound(Refused):
    pass


class Conflict(Refused):
    pass


class TwinUnresolved(Conflict):
    """`intent_id` is the same action under another key, and may already have happened."""


class TwinRetried(Conflict):
    """`intent_id` is the same action under another key, and has been sent again. Read that row."""


class NoResult(OncewardError):
    """This call did not run its `once` function, and has no earlier result to return."""

    def __init__(self, message: str, receipt: Receipt | None = None) -> None:
        # Task queues rebuild an exception from its `args`, so those hold only the message.
        super().__init__(message)
        self.receipt = receipt
        self.intent_id = receipt.id if receipt else None


class KeyReused(Refused, NoResult):
    """The key already names `intent_id`, whose content differs."""


class InDoubt(NoResult):
    """An earlier call may have had its effect. A person decides."""


class NotDone(NoResult):
    """The row is failed or closed."""


class StillWaiting(NoResult):
    """The row was still queued, or in another call's hands, when the time was up. Call again."""


class AwaitingApproval(StillWaiting):
    """The row waits for a person. Call again once they have answered."""


class ResultNotKept(NoResult):
    """It was done earlier, but the ledger cannot give back what it returned."""


_BY_CODE = {
    "twin_retried": TwinRetried,
    "key_required": KeyRequired,
    "key_reused": KeyReused,
    "twin_unresolved": TwinUnresolved,
}
_BY_STATUS = {401: Unauthenticated, 403: Forbidden, 404: NotFound, 409: Conflict}


def refusal(problem: dict[str, Any]) -> Refused:
    kind = _BY_CODE.get(problem["code"]) or _BY_STATUS.get(problem["status"], InvalidRequest)
    return kind(problem)
