"""An action that the caller performs itself, under a claim. No worker touches its rows."""

from typing import ClassVar

from ledger.providers.kit.checks import Check
from ledger.providers.kit.provider import Call, Provider
from ledger.providers.kit.transport.deadline import Deadline
from ledger.providers.kit.verdict import Stage, Verdict


class Caller(Provider):
    label: ClassVar[str] = "The caller's own code"
    payload_kind: ClassVar[str] = "caller"

    def send(self, call: Call) -> Verdict:
        return Verdict.refused(Stage.NOT_STARTED, error="Only its caller can perform this.")

    def address(self) -> str:
        return "The caller"

    def check(self, deadline: Deadline) -> list[Check]:
        return [Check("ok", "The caller performs these actions, so there is nothing to test here.")]


PROVIDER = Caller
