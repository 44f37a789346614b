"""The demo's agent, which sends its own text messages under a claim."""

from typing import Any
from uuid import uuid4

from console.demo import documents
from ledger.models import Intent
from ledger.providers.kit.verdict import Outcome
from ledger.sending import callers


class TextMessage:
    def __init__(self, quote: int) -> None:
        # From a range that is set aside for fiction.
        to = f"+447700900{quote % 1000:03}"
        self.arguments: dict[str, Any] = {"to": to, "text": f"Your quote Q-{quote} is ready."}
        document = {
            "channel": "sms",
            "payload": {"function": "send_sms", "arguments": self.arguments},
            "reference": f"Q-{quote}",
            "purpose": "send_sms",
            "recipient": to,
            "run_id": f"run-{quote}",
            "summary": f"Text the customer that Q-{quote} is ready",
        }
        self.submission, self.actor = documents.prepare(document, caller="agent")
        self.secret = str(uuid4())

    def claim(self) -> Intent:
        turn = callers.claim(self.submission, claim=self.secret, actor=self.actor, wait=False)
        return Intent.objects.get(id=turn.receipt["id"])

    def report_doubt(self, intent: Intent, error: str) -> None:
        verdict = callers.verdict_of(Outcome.UNKNOWN, result=None, error=error)
        callers.report(intent.id, verdict, claim=self.secret, actor=self.actor)

    def ask_again(self) -> None:
        callers.claim(self.submission, claim=str(uuid4()), actor=self.actor, wait=False)
