"""An action that the caller performs itself, under a claim. No worker touches its rows."""

from typing import Any, ClassVar

from ledger.formats import documents
from ledger.providers.kit.checks import Check
from ledger.providers.kit.provider import Call, Likeness, Provider
from ledger.providers.kit.transport.deadline import Deadline
from ledger.providers.kit.verdict import Stage, Verdict

# What `once` adds to a function's name and arguments. Not every client states them.
QUALIFIERS = ("module", "types")


class Caller(Provider):
    label: ClassVar[str] = "The caller's own code"
    payload_kind: ClassVar[str] = "caller"

    def essence(self, payload: Any) -> Any:
        if not (isinstance(payload, dict) and "function" in payload):
            return payload
        return {name: value for name, value in payload.items() if name not in QUALIFIERS}

    def likeness(self, payload: Any) -> Likeness:
        # A function is given values, so 10 and 10.0 are one argument.
        return Likeness(documents.with_plain_numbers(payload))

    def kind_of(self, payload: Any) -> str | None:
        return str(documents.at(payload, "/function") or "")

    def send(self, call: Call) -> Verdict:
        return Verdict.refused(Stage.NOT_STARTED, error="Only its caller can perform this.")

    def address(self) -> str:
        return "The caller"

    def check(self, deadline: Deadline) -> list[Check]:
        return [Check("ok", "The caller performs these actions, so there is nothing to test here.")]


PROVIDER = Caller
