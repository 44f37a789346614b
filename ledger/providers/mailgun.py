"""Mailgun."""

import base64
import hmac
import json
import math
from contextlib import suppress
from datetime import timedelta
from email.utils import format_datetime
from typing import Any, ClassVar

from pydantic import Field
from urllib3 import encode_multipart_formdata

from ledger.providers.kit import records
from ledger.providers.kit.checks import Check
from ledger.providers.kit.email import mime
from ledger.providers.kit.email.mail import Email, MailProvider, parse
from ledger.providers.kit.email.raw import RawEmail
from ledger.providers.kit.environment import secret
from ledger.providers.kit.events import (
    Delivery,
    Inbound,
    ProviderEvent,
    require_fresh,
    require_match,
)
from ledger.providers.kit.foreign_json import dig, moment, text
from ledger.providers.kit.guarantee import Fact, Guarantee
from ledger.providers.kit.hosted import KeyedApi
from ledger.providers.kit.provider import Call
from ledger.providers.kit.records import TAG, Found, Match, Query, Reader
from ledger.providers.kit.transport import web
from ledger.providers.kit.transport.deadline import Deadline
from ledger.providers.kit.verdict import Verdict

DOCS = "https://documentation.mailgun.com/docs/mailgun"
# It tries for 8 hours with the first signature. Its token is remembered for longer than this.
FRESH_SECONDS = 12 * 3600

_DELIVERY = {
    "delivered": Delivery.DELIVERED,
    "complained": Delivery.COMPLAINED,
    "rejected": Delivery.FAILED,
}
# Its `failed` is a bounce, or a delay.
_AFTER_ACCEPTANCE = frozenset(
    {"accepted", "delivered", "failed", "opened", "clicked", "complained", "unsubscribed"}
)


class Mailgun(KeyedApi, MailProvider):
    label: ClassVar[str] = "Mailgun"
    default_url: ClassVar[str] = "https://api.mailgun.net"
    check_path: ClassVar[str] = "/v4/domains?limit=1"
    look_ups_per_second: ClassVar[float] = 2
    documented: ClassVar[Guarantee] = Guarantee(
        look_up_lag=timedelta(minutes=30),
        key=Fact("None.", "https://github.com/mailgun/mailgun-mcp-server"),
        look_ups=Fact(
            "The logs are scanned for our variable. They lag, are kept for 1 to 30 days, and "
            "cannot be read with a domain's sending key.",
            f"{DOCS}/api-reference/send/mailgun/logs/post-v1-analytics-logs",
        ),
        events=Fact(
            "The signature covers a token but not the event, so each token is taken only once.",
            "https://pypi.org/project/mailgun/",
        ),
    )

    domain: str | None = Field(
        None, pattern=r"^[A-Za-z0-9][A-Za-z0-9.-]{0,252}$", description="Or else the sender's."
    )

    def credentials(self) -> dict[str, str]:
        pair = base64.b64encode(f"api:{secret(self.api_key_env)}".encode())
        return {"Authorization": f"Basic {pair.decode()}"}

    def message_id(self, call: Call) -> str:
        # Mailgun's id for a message is its Message-ID. With ours there, two copies would look one.
        return ""

    def compose(self, call: Call) -> web.Request:
        email = self.sendable(call.body)
        path, tag = f"/v3/{self._domain(email)}/messages", (f"v:{TAG}", str(call.intent_id))
        if isinstance(email, Email) and _fits_the_form(email):
            return self._post_form(path, _form(email, tag), call.provider_key)
        message = ("message.mime", mime.render(email, call, with_id=False), "message/rfc822")
        fields = [*(("to", mailbox) for mailbox in email.recipients), tag, ("message", message)]
        return self._post_form(f"{path}.mime", fields, call.provider_key)

    def _post_form(self, path: str, fields: list[tuple[str, Any]], key: str) -> web.Request:
        body, content_type = encode_multipart_formdata(fields, f"onceward-{key}")
        return self.request("POST", path, body, {"Content-Type": content_type})

    def check(self, deadline: Deadline) -> list[Check]:
        account, *others = super().check(deadline)
        if account.result == "failed" and self.domain:
            # A sending key may do nothing else, so it is tried with no message and no recipient.
            empty = self._post_form(f"/v3/{self.domain}/messages.mime", [(f"v:{TAG}", "")], "check")
            response = web.exchange(empty, deadline)
            if response.status == 400 and "message" in response.json():
                account = Check("warning", "The key can send, but look-ups need an account key.")
        return [account, *others]

    def judge_check(self, response: web.Response) -> Check:
        check = super().judge_check(response)
        if response.status in (401, 403) and not self.domain:
            return Check("failed", f"{check.words} To test a domain's sending key, set domain.")
        return check

    def judge(self, response: web.Response, call: Call) -> Verdict:
        reply = response.json()
        if response.is_success and (provider_id := text(reply, "id")):
            return response.accepted(provider_id.strip("<>"), message_id=provider_id[:255])
        is_its_own = "message" in reply or (response.status, response.body) == (401, b"Forbidden")
        if is_its_own and response.status in (400, 401, 403, 404, 413, 429):
            return response.refused(temporary=response.status == 429)
        return response.unknown()

    def look_up(self, query: Query, reader: Reader) -> Found:
        domain = self._domain(parse(query.body))
        of_domain = {"label": domain, "value": domain}
        search = {
            # Mailgun's references disagree on which of `start` and `duration` it reads.
            "start": format_datetime(reader.since),
            "end": format_datetime(reader.until),
            "duration": f"{math.ceil((reader.until - reader.since) / timedelta(hours=1))}h",
            "events": ["accepted"],
            "filter": {"AND": [{"attribute": "domain", "comparator": "=", "values": [of_domain]}]},
        }
        matches, position = [], {"sort": "timestamp:desc", "limit": 100}
        for _ in range(records.MAX_PAGES):
            request = self.post("/v1/analytics/logs", {**search, "pagination": position})
            rows, page = reader.page(request, "items")
            matches += [Match.of(_id(row), row) for row in rows if _tag(row) == query.intent_id]
            token = text(page, "pagination", "next")
            if not (rows and token):
                return Found("Mailgun's logs", matches)
            position = {**position, "token": token}
        if not matches:
            raise records.too_many_pages()
        return Found("Mailgun's logs", matches)

    def parse_event(self, request: Inbound) -> list[ProviderEvent]:
        document = request.json()
        timestamp, token = (text(document, "signature", name) for name in ("timestamp", "token"))
        signed = (timestamp + token).encode(errors="replace")
        expected = hmac.new(self.event_secret().encode(), signed, "sha256").hexdigest()
        require_match(expected, text(document, "signature", "signature"))
        require_fresh(timestamp, FRESH_SECONDS)
        event = dig(document, "event-data")
        kind = text(event, "event")
        has_bounced = (kind, text(event, "severity")) == ("failed", "permanent")
        return [
            ProviderEvent(
                id=text(event, "id"),
                kind=kind,
                tag=_tag(event),
                provider_id=_id(event),
                proves_acceptance=kind in _AFTER_ACCEPTANCE,
                record=event,
                at=moment(dig(event, "timestamp")),
                delivery=Delivery.BOUNCED if has_bounced else _DELIVERY.get(kind),
                recipient=text(event, "recipient"),
                reason=text(event, "reject", "reason"),
                nonce=expected,
            )
        ]

    def _domain(self, email: Email | RawEmail) -> str:
        shown = next((sender.domain for sender in email.shown("From")), "")
        return self.domain or shown or email.envelope_sender.rpartition("@")[2]


def _fits_the_form(email: Email) -> bool:
    has_parameters = any(attachment.parameters for attachment in email.attachments)
    return bool(email.to) and not email.has_shown_headers and not has_parameters


def _form(email: Email, tag: tuple[str, str]) -> list[tuple[str, Any]]:
    fields: list[tuple[str, Any]] = [
        ("from", str(email.sender)),
        *((name, str(one)) for name, listed in email.addressed().items() for one in listed),
        ("subject", email.subject),
        ("text", email.text),
        ("html", email.html),
        ("h:Reply-To", ", ".join(map(str, email.reply_to)) or None),
        *((f"h:{name}", value) for name, value in email.headers.items()),
        tag,
    ]
    for a in email.attachments:
        # An inline part's file name is its content id.
        place = "inline" if a.content_id else "attachment"
        fields.append((place, (a.content_id or a.filename, a.data, a.media_type)))
    return [field for field in fields if field[1] is not None]


def _id(event: Any) -> str:
    return text(event, "message", "headers", "message-id").strip("<>")


def _tag(event: Any) -> str:
    variables = dig(event, "user-variables")
    with suppress(TypeError, ValueError):
        # The logs may give them as JSON within a string.
        variables = json.loads(variables)
    return text(variables, TAG)


PROVIDER = Mailgun
