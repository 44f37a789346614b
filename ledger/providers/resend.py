"""Resend."""

from collections.abc import Iterator
from datetime import timedelta
from typing import Any, ClassVar

from ledger.providers.kit import records
from ledger.providers.kit.checks import Check
from ledger.providers.kit.email import media_types, view, words
from ledger.providers.kit.email.conversion import FieldsProvider
from ledger.providers.kit.email.mail import Attachment, Email
from ledger.providers.kit.events import (
    Delivery,
    Inbound,
    ProviderEvent,
    require_fresh,
    require_match,
)
from ledger.providers.kit.foreign_json import dig, moment, text
from ledger.providers.kit.guarantee import Fact, Guarantee
from ledger.providers.kit.hosted import KeyedApi, segment, without_empty
from ledger.providers.kit.provider import Call, unsendable
from ledger.providers.kit.records import TAG, Found, Match, Query, Reader
from ledger.providers.kit.signatures import standard_webhooks
from ledger.providers.kit.transport import web
from ledger.providers.kit.verdict import Verdict

KEYS = "https://resend.com/docs/dashboard/emails/idempotency-keys"
ERRORS = "https://resend.com/docs/api-reference/errors"
MAX_TO = 50

_DELIVERY = {
    "email.delivered": Delivery.DELIVERED,
    "email.bounced": Delivery.BOUNCED,
    "email.failed": Delivery.FAILED,
    "email.suppressed": Delivery.BOUNCED,
    "email.complained": Delivery.COMPLAINED,
}
# An email's `last_event`, in the API and the export. An event's type is `email.` and one of these.
AFTER_ACCEPTANCE = frozenset(
    {"queued", "scheduled", "sent", "delivered", "delivery_delayed", "bounced", "suppressed"}
    | {"complained", "opened", "clicked"}
)
_TEMPORARY = {"rate_limit_exceeded", "daily_quota_exceeded", "monthly_quota_exceeded"}


class Resend(KeyedApi, FieldsProvider):
    label: ClassVar[str] = "Resend"
    default_url: ClassVar[str] = "https://api.resend.com"
    check_path: ClassVar[str] = "/emails?limit=1"
    # Its limit of two a second is shared with sends.
    look_ups_per_second: ClassVar[float] = 1
    documented: ClassVar[Guarantee] = Guarantee(
        key_header="Idempotency-Key",
        retention=timedelta(hours=24),
        concurrent_safe=True,
        look_up_lag=timedelta(seconds=10),
        key=Fact("Sent in the Idempotency-Key header, and kept for 24 hours.", KEYS),
        scope=Fact(
            "The team or the API key. Onceward replays only with the same key.", KEYS, False
        ),
        matching=Fact("The same key with another body is refused with 409.", ERRORS),
        concurrency=Fact("A second request while the first runs is refused with 409.", ERRORS),
        replayed_replies=Fact(
            "A success is replayed. Whether an error is, is not said.", KEYS, False
        ),
        expiry=Fact("After 24 hours the same key sends again.", KEYS),
        look_ups=Fact(
            "Sent mail is scanned, and each lookalike's tags are read. It needs a full-access key.",
            "https://resend.com/docs/api-reference/emails/list-emails",
        ),
        events=Fact("Signed in Svix's way.", "https://github.com/resend/resend-python"),
    )

    def sendable(self, body: bytes) -> Email:
        email = super().sendable(body)
        first, *others = email.copies_with_to()
        if others:
            raise unsendable("to", "Resend needs somebody in to or cc, or else only one bcc")
        if len(first["to"]) > MAX_TO:
            raise unsendable("to", f"Resend takes at most {MAX_TO} recipients in to")
        return email

    def check_converted(self, email: Email) -> None:
        for a in email.attachments:
            # Any other file takes the type that its name implies, as it does in a JSON email.
            if a.media_type == "text/calendar" and a.media_type != _agreeing(a)[1]:
                why = f"Resend drops mail whose attachment is {a.media_type} but is not named so"
                raise unsendable("raw", f"{why}, as {a.filename!a} is not")

    def message_id(self, call: Call) -> str:
        # Resend replaces it.
        return ""

    def compose(self, call: Call) -> web.Request:
        email = self.sendable(call.body)
        document = without_empty(
            **{"from": str(email.sender)},
            **{name: list(map(str, listed)) for name, listed in email.copies_with_to()[0].items()},
            reply_to=list(map(str, email.reply_to)),
            subject=email.subject,
            text=email.text,
            html=email.html,
            headers=email.headers_with_id(call.provider_key),
            attachments=list(map(_attachment, email.attachments)),
            tags=[{"name": TAG, "value": str(call.intent_id)}],
        )
        return self.post("/emails", document, **{"Idempotency-Key": call.provider_key})

    def judge(self, response: web.Response, call: Call) -> Verdict:
        name = text(response.json(), "name")
        if response.is_success and (provider_id := text(response.json(), "id")):
            return response.accepted(provider_id)
        if response.status == 429 and name in _TEMPORARY:
            return response.refused(name, temporary=True)
        # Either 409 shows that Resend has seen this key before, so it is not here.
        if response.status in (400, 401, 403, 404, 405, 422, 451) and name:
            return response.refused(name).but(bad_credentials=name == "invalid_api_key")
        return response.unknown(name)

    def judge_check(self, response: web.Response) -> Check:
        if text(response.json(), "name") == "restricted_api_key":
            return Check("warning", "The key can send, but look-ups need a full-access key.")
        return super().judge_check(response)

    def look_up(self, query: Query, reader: Reader) -> Found:
        unsent = []
        for candidates in (query.provider_ids, self._lookalikes(query, reader)):
            read = (self.get(f"/emails/{segment(i)}") for i in candidates)
            found, failure = records.so_far(reader.read(r, absent=(404, 422)) for r in read)
            emails = [email for email in found if email]
            ours = [email for email in emails if _tag(email) == query.intent_id]
            if sent := [e for e in ours if (text(e, "last_event") or "sent") in AFTER_ACCEPTANCE]:
                return Found("Resend's sent mail", [Match.of(e.get("id"), e) for e in sent])
            unsent += ours
            if failure:
                raise records.LookUpFailed(failure)
        if unsent:
            said = f"{text(unsent[0], 'id')} for it, as {text(unsent[0], 'last_event')[:40]}"
            return Found("Resend's sent mail", doubt=f"Resend has {said}, so it may not have left.")
        untagged = [text(email, "id") for email in emails if not _tag(email)]
        doubt = f"Only recipient, subject and time match: {', '.join(untagged[:5])}."
        return Found("Resend's sent mail", doubt=doubt if untagged else "")

    def _lookalikes(self, query: Query, reader: Reader) -> Iterator[str]:
        """Resend's list has no filters and no tags. It comes newest first."""
        email, position = view.read(query.body), {"limit": "100"}
        recipient = email.recipients[0].lower()
        for _ in range(records.MAX_PAGES):
            rows, page = reader.page(self.get("/emails", position), "data")
            for row in rows:
                at = moment(row.get("created_at")) or query.since
                if at < query.since:
                    return
                is_alike = (
                    _is_same(text(row, "subject"), email.subject) and recipient in str(row).lower()
                )
                if at <= query.until and is_alike:
                    yield text(row, "id")
            if not (rows and page.get("has_more")):
                return
            position = {**position, "after": text(rows[-1], "id")}
        raise records.too_many_pages()

    def parse_event(self, request: Inbound) -> list[ProviderEvent]:
        event_id, timestamp = request.header("svix-id"), request.header("svix-timestamp")
        key = standard_webhooks.signing_key(self.event_secret_env or "")
        signature = standard_webhooks.signature(key, event_id, timestamp, request.body)
        require_match(signature, *request.header("svix-signature").split())
        require_fresh(timestamp)
        event = request.json()
        kind, data = text(event, "type"), dig(event, "data")
        return [
            ProviderEvent(
                id=event_id,
                kind=kind,
                tag=_tag(data),
                provider_id=text(data, "email_id"),
                proves_acceptance=kind in {f"email.{word}" for word in AFTER_ACCEPTANCE},
                record=event,
                at=moment(dig(event, "created_at")),
                delivery=_DELIVERY.get(kind),
                recipient=text(data, "to", 0),
                reason=text(data, "failed", "reason"),
            )
        ]


def _agreeing(attachment: Attachment) -> tuple[str, str]:
    """A name and a type. Resend takes mail in which they disagree, and never delivers it."""
    name, stated = attachment.filename, attachment.media_type
    if "." not in name:
        return name + media_types.extension(stated.lower()), stated
    return name, media_types.guess(name) or stated


def _attachment(attachment: Attachment) -> dict[str, Any]:
    filename, media_type = _agreeing(attachment)
    return without_empty(
        filename=filename,
        content=attachment.content,
        content_type=media_types.join(media_type, attachment.parameters),
        content_id=attachment.content_id,
    )


def _is_same(listed: str, subject: str) -> bool:
    """Earlier versions sent a subject that was already encoded as it was."""
    return subject in (listed, words.as_meant(listed))


def _tag(email: Any) -> str:
    """Tags are a list in the API, and an object in events."""
    tags = dig(email, "tags")
    if isinstance(tags, list):
        return next((text(tag, "value") for tag in tags if text(tag, "name") == TAG), "")
    return text(tags, TAG)


PROVIDER = Resend
