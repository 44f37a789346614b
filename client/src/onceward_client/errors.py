"""What can go wrong with a call to Onceward. An `unknown` outcome is not among them."""

from typing import Any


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


class KeyReused(Refused):
    """The key already names `intent_id`, whose content differs."""


class TwinUnresolved(Conflict):
    """`intent_id` is the same action under another key, and may already have happened."""


class TwinRetried(Conflict):
    """`intent_id` is the same action under another key, and has been sent again. Read that row."""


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
