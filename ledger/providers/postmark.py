"""Postmark."""

import hashlib
import re
from datetime import timedelta
from typing import Any, ClassVar

from pydantic import Field

from ledger.providers.kit import records
from ledger.providers.kit.email.conversion import FieldsProvider
from ledger.providers.kit.email.mail import parse
from ledger.providers.kit.environment import secret
from ledger.providers.kit.events import Delivery, Inbound, ProviderEvent, require_password
from ledger.providers.kit.foreign_json import moment, text
from ledger.providers.kit.guarantee import Fact, Guarantee
from ledger.providers.kit.hosted import KeyedApi, segment, without_empty
from ledger.providers.kit.provider import Call
from ledger.providers.kit.records import TAG, Found, Match, Query, Reader
from ledger.providers.kit.transport import web
from ledger.providers.kit.verdict import Verdict

PAGE_SIZE = 500
_DELIVERY = {
    "Delivery": Delivery.DELIVERED,
    "Bounce": Delivery.BOUNCED,
    "SpamComplaint": Delivery.COMPLAINED,
}
# Bounces of these types report mail that Postmark itself never sent.
_NEVER_SENT = ("SMTPApiError", "TemplateRenderingFailed")


class Postmark(KeyedApi, FieldsProvider):
    label: ClassVar[str] = "Postmark"
    default_url: ClassVar[str] = "https://api.postmarkapp.com"
    check_path: ClassVar[str] = "/server"
    max_recipients: ClassVar[int] = 50
    documented: ClassVar[Guarantee] = Guarantee(
        look_up_lag=timedelta(seconds=10),
        key=Fact("None.", "https://postmarkapp.com/developer/api/overview"),
        look_ups=Fact(
            "Sent mail is searched by metadata. It is kept for 45 days by default.",
            "https://postmarkapp.com/developer/api/messages-api",
        ),
        events=Fact(
            "Not signed or timed: they carry a Basic password that you choose.",
            "https://github.com/ActiveCampaign/postmark-skills",
        ),
    )

    message_stream: str = Field(
        "outbound", pattern=r"^[\w-]{1,64}$", description="The stream's id."
    )

    def credentials(self) -> dict[str, str]:
        return {"X-Postmark-Server-Token": secret(self.api_key_env)}

    def compose(self, call: Call) -> web.Request:
        email = self.sendable(call.body)
        # Without the second header Postmark replaces the Message-ID.
        headers = {**email.headers_with_id(call.provider_key), "X-PM-KeepID": "true"}
        addressed = {name.title(): listed for name, listed in email.addressed().items()}
        addressed["ReplyTo"] = email.reply_to
        document = without_empty(
            From=str(email.sender),
            **{name: ", ".join(map(str, listed)) or None for name, listed in addressed.items()},
            Subject=email.subject,
            TextBody=email.text,
            HtmlBody=email.html,
            Headers=[{"Name": name, "Value": value} for name, value in headers.items()],
            Attachments=[
                without_empty(
                    Name=a.filename,
                    Content=a.content,
                    ContentType=a.full_type,
                    ContentID=a.content_id and f"cid:{a.content_id}",
                )
                for a in email.attachments
            ],
            Metadata={TAG: str(call.intent_id)},
            MessageStream=self.message_stream,
        )
        return self.post("/email", document)

    def judge(self, response: web.Response, call: Call) -> Verdict:
        reply = response.json()
        code, provider_id = text(reply, "ErrorCode"), text(reply, "MessageID")
        if response.is_success and provider_id and code in ("", "0"):
            return response.accepted(provider_id, refused_recipients=_inactive(reply, call))
        if response.status in (401, 422, 429) and code not in ("", "0"):
            refusal = response.refused(f"error {code}", temporary=response.status == 429)
            return refusal.but(bad_credentials=code == "10")
        # These two come from in front of its API, with no ErrorCode. A web page is not its 429.
        if response.status == 413 or (response.status == 429 and b"<" not in response.body):
            return response.refused(temporary=response.status == 429)
        return response.unknown(code and f"error {code}")

    def look_up(self, query: Query, reader: Reader) -> Found:
        paths = (f"/messages/outbound/{segment(known)}/details" for known in query.provider_ids)
        by_id = [reader.read(self.get(path), absent=(404, 422)) for path in paths]
        matches = _ours(by_id, query) or _ours(self._search(query, reader), query)
        return Found("Postmark's outbound messages", matches)

    def _search(self, query: Query, reader: Reader) -> list[Any]:
        found: list[Any] = []
        search = {f"metadata_{TAG}": query.intent_id, "messagestream": self.message_stream}
        for _ in range(records.MAX_PAGES):
            position = {"count": PAGE_SIZE, "offset": len(found), **search}
            rows, page = reader.page(self.get("/messages/outbound", position), "Messages")
            found += rows
            if not rows or len(found) >= int(page.get("TotalCount") or 0):
                return found
        raise records.too_many_pages()

    def parse_event(self, request: Inbound) -> list[ProviderEvent]:
        require_password(request, self.event_secret())
        event = request.json()
        kind, provider_id = text(event, "RecordType"), text(event, "MessageID")
        recipient = text(event, "Recipient") or text(event, "Email")
        at = text(event, "DeliveredAt") or text(event, "BouncedAt") or text(event, "ReceivedAt")
        # Postmark gives most events no id, so one is made from what tells them apart.
        identity = ascii([kind, provider_id, recipient, at, text(event, "ID")])
        has_failed = text(event, "Type") in _NEVER_SENT
        return [
            ProviderEvent(
                id=hashlib.sha256(identity.encode()).hexdigest(),
                kind=kind,
                tag=text(event, "Metadata", TAG),
                provider_id=provider_id,
                proves_acceptance=kind in (*_DELIVERY, "Open", "Click") and not has_failed,
                record=event,
                at=moment(at),
                delivery=Delivery.FAILED if has_failed else _DELIVERY.get(kind),
                recipient=recipient,
                reason=text(event, "Type") if has_failed else "",
            )
        ]


def _ours(messages: list[Any], query: Query) -> list[Match]:
    tagged = [m for m in messages if text(m, "Metadata", TAG) == query.intent_id]
    return [Match.of(message.get("MessageID"), message) for message in tagged]


def _inactive(reply: dict[str, Any], call: Call) -> dict[str, str]:
    """Postmark names the recipients that it left out only in its message."""
    named = {word.rstrip(".") for word in re.split(r"[\s,]+", text(reply, "Message").lower())}
    recipients = parse(call.body).recipients
    return {r: "Postmark has marked it inactive." for r in recipients if r.lower() in named}


PROVIDER = Postmark
