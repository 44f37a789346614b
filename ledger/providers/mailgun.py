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
from ledger.providers.kit.email.mail import Email, MailProvider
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
from ledger.providers.kit.verdict import Verdict

DOCS = "https://documentation.mailgun.com/docs/mailgun"
FRESH_SECONDS = 900

_DELIVERY = {"delivered": Delivery.DELIVERED, "complained": Delivery.COMPLAINED}
# `rejected` is absent: it is a request that Mailgun did not take.
_AFTER_ACCEPTANCE = {"accepted", "failed", "opened", "clicked", "unsubscribed", *_DELIVERY}


class Mailgun(KeyedApi, MailProvider):
    label: ClassVar[str] = "Mailgun"
    default_url: ClassVar[str] = "https://api.mailgun.net"
    check_path: ClassVar[str] = "/v4/domains?limit=1"
    look_ups_per_second: ClassVar[float] = 2
    documented: ClassVar[Guarantee] = Guarantee(
        look_up_lag=timedelta(minutes=30),
        key=Fact("None.", "https://github.com/mailgun/mailgun-mcp-server"),
        look_ups=Fact(
            "The logs are scanned for our variable. They lag, and are kept for 1 to 30 days.",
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
        email = Email.model_validate_json(call.body)
        fields: list[tuple[str, Any]] = [
            ("from", str(email.sender)),
            *((name, str(one)) for name, listed in email.addressed().items() for one in listed),
            ("subject", email.subject),
            ("text", email.text),
            ("html", email.html),
            ("h:Reply-To", ", ".join(map(str, email.reply_to)) or None),
            *((f"h:{name}", value) for name, value in email.headers.items()),
            (f"v:{TAG}", str(call.intent_id)),
        ]
        for a in email.attachments:
            # An inline part's file name is its content id.
            place = "inline" if a.content_id else "attachment"
            fields.append((place, (a.content_id or a.filename, a.data, a.media_type)))
        given = [field for field in fields if field[1] is not None]
        body, content_type = encode_multipart_formdata(given, f"onceward-{call.provider_key}")
        path = f"/v3/{self._domain(email)}/messages"
        return self.request("POST", path, body, {"Content-Type": content_type})

    def judge(self, response: web.Response, call: Call) -> Verdict:
        reply = response.json()
        if response.is_success and (provider_id := text(reply, "id")):
            return response.accepted(provider_id.strip("<>"), message_id=provider_id[:255])
        is_its_own = "message" in reply or (response.status, response.body) == (401, b"Forbidden")
        if is_its_own and response.status in (400, 401, 403, 404, 413, 429):
            return response.refused(temporary=response.status == 429)
        return response.unknown()

    def look_up(self, query: Query, reader: Reader) -> Found:
        domain = self._domain(Email.model_validate_json(query.body))
        of_domain = {"label": domain, "value": domain}
        search = {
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
                nonce=expected,
            )
        ]

    def _domain(self, email: Email) -> str:
        return self.domain or email.sender.mailbox.rpartition("@")[2]


def _id(event: Any) -> str:
    return text(event, "message", "headers", "message-id").strip("<>")


def _tag(event: Any) -> str:
    variables = dig(event, "user-variables")
    with suppress(TypeError, ValueError):
        # The logs may give them as JSON within a string.
        variables = json.loads(variables)
    return text(variables, TAG)


PROVIDER = Mailgun
