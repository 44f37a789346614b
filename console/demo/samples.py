"""The demo's people, channels and live rows. Each comes from a real send through the real code."""

import time
from collections.abc import Callable
from datetime import timedelta
from typing import Any

import urllib3
from django.contrib.auth.hashers import make_password
from django.contrib.auth.models import User

from console import tokens
from console.config import file as config_file
from console.config.specs import Configuration
from console.demo import logins, month_end
from console.demo.agent import TextMessage
from console.demo.documents import prepare
from console.demo.inbox import Fault
from console.demo.provider import LOOPBACK, DemoProvider
from console.runtime.errors import StartupError
from ledger import db, transitions
from ledger.actors import Actor
from ledger.intake import batches, recording
from ledger.models import Intent, Service
from reconciliation.cases import comments, owning
from reconciliation.decisions import deciding
from reconciliation.evidence import findings
from reconciliation.models import Action, Finding


def configure(provider: DemoProvider, *, orders_are_keyed: bool = True) -> None:
    quick = {"timeout": "1s", "settle_time": "20s", "retry_delay": "30m"}
    quick["look_here"] = f"{provider.url}/#{{id}}"
    mail = {"host": LOOPBACK, "port": provider.smtp_port, "security": "none"}
    keyed = {"key_header": "Idempotency-Key", "key_retention": "24h", "concurrent_safe": True}
    unguarded = {"pause_after": 0, "timeout": "10s", "settle_time": "0s", "concurrency": 32}
    money = {"amount_at": "/amount", "currency": "GBP"}
    alerts = [{"channel": "chat", "format": "slack"}]

    def http(name: str, service: str, **more: Any) -> dict[str, Any]:
        settings = {"url": f"{provider.url}/{name}"}
        own = {"name": name, "service": service, "provider": "http", "settings": settings}
        return {**own, **quick, **more}

    configuration = {
        "people": [
            {
                "username": name,
                "email": f"{name}@example.com",
                "admin": name == "admin1",
                "auditor": name == "auditor1",
            }
            for name in logins.PEOPLE
        ],
        "services": [
            {"name": "quotes", "support": ["support1", "support2"], "owners": ["owner1"]},
            {"name": "billing", "support": ["support1"], "owners": ["owner1"], "alerts": alerts},
        ],
        "channels": [
            {"name": "quote-mail", "service": "quotes", "provider": "smtp", "settings": mail}
            | quick,
            http("crm", "quotes", guarantee=keyed),
            http("refunds", "billing", criticality="critical", approve_above=500, **money),
            http("payouts", "billing", sole_sender=True, **money),
            http("orders", "billing", guarantee=keyed if orders_are_keyed else None, **unguarded),
            http("chat", "billing"),
            {
                "name": "sms",
                "service": "quotes",
                "provider": "caller",
                "settings": {},
                "description": "Text messages that the agent sends itself.",
                "look_here": quick["look_here"],
                "settle_time": "20s",
                "pause_after": 0,
            },
            http("statements", "billing", criticality="low", timeout="15m"),
        ],
    }
    config_file.apply(Configuration.model_validate(configuration))


def let_people_in() -> None:
    User.objects.update(password=make_password(logins.PASSWORD))
    tokens.create(Service.objects.get(name="quotes"), name="website", secret=logins.TOKEN)


def populate(provider: DemoProvider) -> None:
    support = Actor.of(User.objects.get(username="support1"))
    send = _Sender(provider)
    lost_reply, lost_request = Fault.LOSE_ACKNOWLEDGEMENT, Fault.LOSE_REQUEST

    # It takes a second to time out, which the start need not spend idle.
    unanswered = send.begin(quote_request(1042, "customer@example.com"), lost_reply)
    _without_doubt(send, support)
    send.wait_for(unanswered)
    overdue = send.quote(1041, "purchasing@example.org", fault=lost_request)
    owning.change(
        overdue,
        actor=support,
        due_at=db.now() - timedelta(minutes=25),
        reason="The customer was promised an answer this morning.",
    )
    question = "@support2 they rang at nine, and have nothing yet. Could you look in the inbox?"
    comments.add(overdue, actor=support, text=question)
    send.lead(1043, "workshop@example.net", fault=lost_reply)
    send.text(1044)

    settled = send.refund(2207, "18.50", fault=lost_reply)
    _decide(
        settled, support, Finding.ACCEPTED, Action.MARK_ACCEPTED, "It is in the provider's log."
    )
    pending = send.refund(2208, "249.00", fault=lost_request)
    why = "The customer has waited a week, and a second refund can be recovered."
    _decide(pending, support, Finding.NOTHING_FOUND, Action.RESEND_AT_RISK, why)
    send.refund(2209, "9000.00")
    payouts = {2201: "42.00", 2202: "310.00", 2203: "12.00"}
    month_end.compare(
        [send.refund(*each, channel="payouts") for each in payouts.items()], actor=support
    )
    send.statement(5120)


def _without_doubt(send: "_Sender", support: Actor) -> None:
    orders = [quote_request(number, f"buyer{number}@example.com") for number in (1034, 1035)]
    caller = prepare(orders[0])[1]
    batches.add("morning-quotes", orders, service_id=caller.service_id or 0, actor=caller)
    for _ in range(3):
        send.quote(1036, "buyer@example.com")
    send.lead(1036, "buyer@example.com")
    send.quote(1037, "office@example.org", "nobody@example.org")
    send.quote(1038, "nobody@example.net")
    withdrawn = send.quote(1039, "full@example.com")
    transitions.cancel(withdrawn, actor=support, reason="The customer withdrew the request.")
    send.quote(1040, "full@example.org")


def _decide(intent: Intent, actor: Actor, finding: Finding, action: Action, reason: str) -> None:
    findings.record(intent, actor=actor, finding=finding, source="The provider's inbox", note="")
    intent.refresh_from_db()
    deciding.decide(intent, actor=actor, action=action, reason=reason, version=intent.version)


def quote_request(number: int, *to: str) -> dict[str, Any]:
    email = {
        "from": "Quotes <quotes@example.com>",
        "to": list(to),
        "subject": f"We have your quote request Q-{number}",
        "text": "Thank you for your request. We will send your quote within one working day.\n",
    }
    labels = {"reference": f"Q-{number}", "purpose": "quote-notification"}
    return {"channel": "quote-mail", "payload": email, **labels}


class _Sender:
    def __init__(self, provider: DemoProvider) -> None:
        self.inbox, self.url = provider.inbox, provider.url

    def quote(self, number: int, *to: str, fault: Fault | None = None) -> Intent:
        return self._submit(quote_request(number, *to), fault)

    def lead(self, number: int, email: str, fault: Fault | None = None) -> Intent:
        labels = {"reference": f"Q-{number}", "purpose": "create-lead", "recipient": email}
        labels["summary"] = f"Create a lead for Q-{number}"
        payload = {"quote": f"Q-{number}", "email": email}
        return self._submit({"channel": "crm", "payload": payload, **labels}, fault)

    def refund(
        self, number: int, amount: str, fault: Fault | None = None, channel: str = "refunds"
    ) -> Intent:
        labels = {"reference": f"INV-{number}", "purpose": "refund", "recipient": f"cus_{number}"}
        payload = {"invoice": f"INV-{number}", "amount": amount, "currency": "GBP"}
        gist = {
            "summary": f"Refund of INV-{number}",
            "amount": {"value": amount, "currency": "GBP"},
        }
        return self._submit({"channel": channel, "payload": payload, **labels, **gist}, fault)

    def text(self, number: int) -> None:
        """The agent makes this call itself, and its reply is lost."""
        message = TextMessage(number)
        intent = message.claim()
        self.inbox.faults.append(Fault.LOSE_ACKNOWLEDGEMENT)
        headers = {"Onceward-Intent-Id": str(intent.id)}
        try:
            urllib3.request(
                "POST", f"{self.url}/sms", json=message.arguments, headers=headers, retries=False
            )
        except urllib3.exceptions.HTTPError as error:
            message.report_doubt(intent, f"send_sms raised {type(error).__name__}")
        message.ask_again()

    def statement(self, number: int) -> Intent:
        labels = {"reference": f"ST-{number}", "purpose": "statement", "recipient": "cus_2207"}
        document = {"channel": "statements", "payload": {"statement": number}, **labels}
        return self.begin(document, Fault.HANG)

    def begin(self, document: dict[str, Any], fault: Fault | None) -> Intent:
        """Returns once the provider has met the fault, so that no other send can."""
        self.inbox.faults.extend([fault] if fault else [])
        submission, caller = prepare(document)
        receipt, _ = recording.submit(submission, actor=caller, wait=False)
        _wait_until(lambda: not self.inbox.faults)
        return Intent.objects.get(id=receipt["id"])

    def wait_for(self, intent: Intent) -> Intent:
        if not intent.awaits_approval:
            _wait_until(intent.attempts.filter(ended_at__isnull=False).exists)
        return Intent.objects.get(id=intent.id)

    def _submit(self, document: dict[str, Any], fault: Fault | None) -> Intent:
        return self.wait_for(self.begin(document, fault))


def _wait_until(is_so: Callable[[], bool]) -> None:
    for _ in range(3000):
        if is_so():
            return
        time.sleep(0.02)
    raise StartupError("the demo's worker did not start")
