"""Twilio SendGrid."""

import base64
import re
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import Any, ClassVar

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from ledger.providers.kit import records
from ledger.providers.kit.checks import Check
from ledger.providers.kit.email import view
from ledger.providers.kit.email.addresses import Address
from ledger.providers.kit.email.conversion import FieldsProvider
from ledger.providers.kit.email.mail import Email
from ledger.providers.kit.environment import NotConfigured
from ledger.providers.kit.events import (
    Delivery,
    Forged,
    Inbound,
    ProviderEvent,
    Unreadable,
    require_fresh,
)
from ledger.providers.kit.foreign_json import dig, moment, text
from ledger.providers.kit.guarantee import Fact, Guarantee
from ledger.providers.kit.hosted import KeyedApi, segment, without_empty
from ledger.providers.kit.provider import Call, unsendable
from ledger.providers.kit.records import TAG, Found, Match, Query, Reader
from ledger.providers.kit.transport import web
from ledger.providers.kit.verdict import Verdict

# The same for every message: many different categories slow the whole account.
CATEGORY = "onceward"
MAX_ROWS = 1000
# It tries for 24 hours, and does not say that it signs anew. A repeat is known by its id.
FRESH_SECONDS = 26 * 3600

_DELIVERY = {
    "delivered": Delivery.DELIVERED,
    "bounce": Delivery.BOUNCED,
    "bounced": Delivery.BOUNCED,
    "blocked": Delivery.BOUNCED,
    "drop": Delivery.BOUNCED,
    "dropped": Delivery.BOUNCED,
    "spamreport": Delivery.COMPLAINED,
    "spam_report": Delivery.COMPLAINED,
}
# As its events and its export spell them. Even a drop comes after SendGrid has taken the message.
AFTER_ACCEPTANCE = frozenset(
    {"received", "processed", "deferred", "open", "opened", "click", "clicked", *_DELIVERY}
    | {"unsubscribe", "group_unsubscribe", "group_resubscribe"}
)
# The reasons for a drop that lie with the account or the message. The others are its recipient's.
_NOT_SENT = re.compile("quota|spam content|smtpapi|template", re.IGNORECASE)


class SendGrid(KeyedApi, FieldsProvider):
    label: ClassVar[str] = "SendGrid"
    default_url: ClassVar[str] = "https://api.sendgrid.com"
    check_path: ClassVar[str] = "/v3/scopes"
    documented: ClassVar[Guarantee] = Guarantee(
        look_up_lag=timedelta(seconds=10),
        key=Fact("None.", "https://github.com/twilio/sendgrid-oai"),
        look_ups=Fact(
            "Email Logs are searched by recipient and time, and each hit's tag is read. They are "
            "kept for 30 days, and their lag has no bound.",
            "https://www.twilio.com/docs/sendgrid/api-reference/email-logs",
        ),
        events=Fact("Signed with ECDSA.", "https://github.com/sendgrid/sendgrid-python"),
    )

    def sendable(self, body: bytes) -> Email:
        email = super().sendable(body)
        for attachment in email.attachments:
            for name, value in attachment.parameters.items():
                if name != "charset" or value.lower() not in ("utf-8", "us-ascii"):
                    why = f"SendGrid takes no parameters in a content type, and would lose {name}"
                    raise unsendable("attachments", why)
        return email

    def compose(self, call: Call) -> web.Request:
        email = self.sendable(call.body)
        reply_to = list(map(_person, email.reply_to))
        parts = {"text/plain": email.text, "text/html": email.html}
        document = without_empty(
            personalizations=[
                without_empty(**{name: list(map(_person, listed)) for name, listed in copy.items()})
                for copy in email.copies_with_to()
            ],
            **{"from": _person(email.sender)},
            **{"reply_to": reply_to[0]} if len(reply_to) == 1 else {"reply_to_list": reply_to},
            subject=email.subject,
            # SendGrid refuses an empty part, and a message with none.
            content=[{"type": kind, "value": value} for kind, value in parts.items() if value]
            or [{"type": "text/plain", "value": " "}],
            attachments=[
                without_empty(
                    content=a.content,
                    filename=a.filename,
                    type=a.media_type,
                    disposition="inline" if a.content_id else "attachment",
                    content_id=a.content_id,
                )
                for a in email.attachments
            ],
            headers=email.headers_with_id(call.provider_key),
            custom_args={TAG: str(call.intent_id)},
            categories=[CATEGORY],
        )
        return self.post("/v3/mail/send", document)

    def judge(self, response: web.Response, call: Call) -> Verdict:
        provider_id = response.headers.get("x-message-id", "")
        if response.status == 202:
            return response.accepted(provider_id)
        is_its_own = dig(response.json(), "errors", 0) is not None
        if is_its_own and response.status in (400, 401, 403, 404, 405, 413, 429):
            return response.refused(temporary=response.status == 429)
        return response.unknown().but(provider_id=provider_id)

    def judge_check(self, response: web.Response) -> Check:
        scopes = response.json().get("scopes")
        if isinstance(scopes, list) and "mail.send" not in scopes:
            return Check("failed", "The key lacks the mail.send scope.")
        return super().judge_check(response)

    def look_up(self, query: Query, reader: Reader) -> Found:
        matches = list(self._ours(query.provider_ids, query, reader))
        if not matches:
            matches, failure = records.so_far(self._search(query, reader))
            if failure and not matches:
                raise records.LookUpFailed(failure)
        return Found("SendGrid's Email Logs", matches)

    def _search(self, query: Query, reader: Reader) -> Iterator[Match]:
        """The logs cannot be searched by tag, and show it only in a message's own record."""
        mail = view.read(query.body)
        recipient = mail.recipients[0]
        conditions = [
            # Earlier versions gave each message its intent's id for a category.
            f"categories IN ('{CATEGORY}', '{query.intent_id}')",
            f"sg_message_id_created_at >= {_timestamp(query.since)}",
            f"sg_message_id_created_at <= {_timestamp(query.until)}",
        ]
        # Queries heed letter case and have no documented escapes, so others are picked out here.
        if re.fullmatch(r"[a-z0-9._+@-]+", recipient):
            conditions.append(f"to_email = '{recipient}'")
        search = {"query": " AND ".join(conditions), "limit": MAX_ROWS}
        rows, _ = reader.page(self.post("/v3/logs", search), "messages")
        theirs = [row for row in rows if text(row, "to_email").lower() in ("", recipient.lower())]
        theirs.sort(key=lambda row: text(row, "subject") != mail.subject)
        ids = list({_request_id(row): text(row, "sg_message_id") for row in theirs}.values())
        yield from self._ours(ids[: records.MAX_PAGES], query, reader)
        if len(rows) >= MAX_ROWS or len(ids) > records.MAX_PAGES:
            raise records.LookUpFailed("The logs hold too many messages like it to read them all.")

    def _ours(self, ids: list[str], query: Query, reader: Reader) -> Iterator[Match]:
        for known in ids:
            message = reader.read(self.get(f"/v3/logs/{segment(known)}"), absent=(400, 404))
            if message and text(message, "custom_args", TAG) == query.intent_id:
                yield Match.of(_request_id(message), message)

    def parse_event(self, request: Inbound) -> list[ProviderEvent]:
        timestamp = request.header("X-Twilio-Email-Event-Webhook-Timestamp")
        key = self._verification_key()
        try:
            signature = base64.b64decode(request.header("X-Twilio-Email-Event-Webhook-Signature"))
            key.verify(signature, timestamp.encode() + request.body, ec.ECDSA(hashes.SHA256()))
        except (InvalidSignature, ValueError):
            raise Forged("The signature is wrong.") from None
        require_fresh(timestamp, FRESH_SECONDS)
        events = request.json()
        if not isinstance(events, list):
            raise Unreadable("The body is not a list of events.")
        return list(map(_event, events))

    def _verification_key(self) -> ec.EllipticCurvePublicKey:
        try:
            key = serialization.load_der_public_key(base64.b64decode(self.event_secret()))
        except ValueError:
            key = None
        if not isinstance(key, ec.EllipticCurvePublicKey):
            raise NotConfigured(f"{self.event_secret_env} is not SendGrid's verification key.")
        return key


def was_not_sent(kind: str, reason: str) -> bool:
    return kind in ("drop", "dropped") and _NOT_SENT.search(reason) is not None


def _event(event: Any) -> ProviderEvent:
    kind, reason = text(event, "event"), text(event, "reason")
    has_failed = was_not_sent(kind, reason)
    return ProviderEvent(
        id=text(event, "sg_event_id"),
        kind=kind,
        tag=text(event, TAG),
        provider_id=_request_id(event),
        proves_acceptance=kind in AFTER_ACCEPTANCE and not has_failed,
        record=event,
        at=moment(dig(event, "timestamp")),
        delivery=Delivery.FAILED if has_failed else _DELIVERY.get(kind),
        recipient=text(event, "email"),
        reason=reason if has_failed else "",
    )


def _timestamp(at: datetime) -> str:
    return f'TIMESTAMP "{at.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}"'


def _person(address: Address) -> dict[str, str]:
    return without_empty(email=address.mailbox, name=address.name or None)


def _request_id(record: Any) -> str:
    return id_of_the_send(text(record, "sg_message_id"))


def id_of_the_send(whole: str) -> str:
    """A recipient's `sg_message_id` begins with the id that the send was answered with."""
    named_host = re.match(r"(.+?)\.(?:filter|recvd)", whole)
    return named_host[1] if named_host else whole.partition(".")[0]


PROVIDER = SendGrid
