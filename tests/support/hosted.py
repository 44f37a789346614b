"""Stateful fakes of the hosted providers, on real sockets, written from their documentation."""

import base64
import hashlib
import hmac
import json
import re
from collections import Counter, deque
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from email import message_from_bytes, policy
from email.utils import parsedate_to_datetime
from functools import cache
from urllib.parse import parse_qsl
from uuid import uuid4

import stripe
import svix.webhooks
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, padding, rsa

from tests.support.endpoint import ACCEPT, LOSE_REPLY, LOSE_REQUEST, STALL
from tests.support.mail import email
from tests.support.server import Reply, Server

TAG = "onceward_intent"
API_KEY = "key-for-the-fake"
FAIL_AFTER_ACTING = "act, then answer 500"
RATE_LIMIT, REJECT = "refuse for now", "refuse for good"


@dataclass
class Effect:
    id: str
    tag: str
    sent: object
    at: datetime
    key: str | None = None
    indexed: bool = True


class Hosted(Server):
    """Sending, keys, lag, paging and rate limits. Each subclass speaks one provider's dialect."""

    keeps_keys = stores_refusals = False
    page_size = 3
    event_secret = "secret-for-events"
    payload = email()

    def __init__(self):
        super().__init__()
        self.effects, self.script, self.read_script = [], deque(), deque()
        self.keys, self.otherwise, self.lagging = {}, ACCEPT, False

    @property
    def settings(self):
        return {"base_url": self.url, "api_key_env": "API_KEY", "event_secret_env": "EVENT_SECRET"}

    @property
    def copies(self):
        return Counter(effect.tag for effect in self.effects)

    @property
    def sends(self):
        return [request for request in self.requests if self.is_send(request)]

    @property
    def indexed(self):
        return [effect for effect in reversed(self.effects) if effect.indexed]

    def will(self, *steps):
        self.script.extend(steps)

    def is_send(self, request):
        return (request.method, request.path) == ("POST", self.send_path)

    def is_authorised(self, request):
        return request.headers["Authorization"] == f"Bearer {API_KEY}"

    def objection(self, request):
        """Whether the request breaks one of the provider's documented limits."""
        return False

    def answer(self, request):
        if not self.is_authorised(request):
            return self.error(401)
        if not self.is_send(request):
            scripted = self.read_script.popleft() if self.read_script else None
            return scripted or self.read(request) or self.error(404)
        with self.lock:
            step = self.script.popleft() if self.script else self.otherwise
            if self.objection(request):
                return self.error(self.rejects_with)
            if step == RATE_LIMIT or (step == REJECT and not self.stores_refusals):
                return self.error(429 if step == RATE_LIMIT else self.rejects_with)
            if step == LOSE_REQUEST or isinstance(step, Reply):
                return step if isinstance(step, Reply) else None
            reply = self._once(request, step)
        if step == STALL:
            self.release.wait()
            self.keys[request.headers["Idempotency-Key"]] = (request.body, reply)
        return None if step == LOSE_REPLY else reply

    def _once(self, request, step):
        key = request.headers["Idempotency-Key"]
        if self.keeps_keys and key in self.keys:
            body, reply = self.keys[key]
            if body != request.body or not reply:
                return self.conflict(running=not reply)
            return self.replayed(reply)
        if step == REJECT:
            self.keys[key] = (request.body, self.error(self.rejects_with))
            return self.keys[key][1]
        effect = self.act(*self.understand(request), key=key)
        reply = self.error(500) if step == FAIL_AFTER_ACTING else self.accepted(effect)
        self.keys[key] = (request.body, None if step == STALL else reply)
        return reply

    def replayed(self, reply):
        return reply

    def act(self, tag, sent, key=None):
        effect = Effect(self.new_id(), tag, sent, datetime.now(UTC), key, not self.lagging)
        self.effects.append(effect)
        return effect

    def new_id(self):
        return str(uuid4())

    def page(self, effects, after):
        start = [effect.id for effect in effects].index(after) + 1 if after else 0
        return effects[start : start + self.page_size], start + self.page_size < len(effects)

    def find(self, effect_id):
        return next((effect for effect in self.indexed if effect.id == effect_id), None)


class FakeResend(Hosted):
    name, send_path, rejects_with, keeps_keys = "resend", "/emails", 422, True
    event_secret = "whsec_" + base64.b64encode(b"r" * 24).decode()
    shows_tags, last_event = True, "delivered"

    def error(self, status):
        names = {401: "missing_api_key", 404: "not_found", 422: "validation_error"}
        names |= {429: "rate_limit_exceeded", 500: "application_error"}
        return Reply(status, {"statusCode": status, "name": names[status], "message": "No."})

    def objection(self, request):
        return not 1 <= len(request.json.get("to", ())) <= 50

    def conflict(self, running):
        name = "concurrent_idempotent_requests" if running else "invalid_idempotent_request"
        return Reply(409, {"statusCode": 409, "name": name})

    def understand(self, request):
        return {tag["name"]: tag["value"] for tag in request.json["tags"]}[TAG], request.json

    def accepted(self, effect):
        return Reply(200, {"id": effect.id})

    def read(self, request):
        def row(effect):
            shown = {name: effect.sent[name] for name in ("from", "to", "subject")}
            return {"id": effect.id, "created_at": effect.at.isoformat(" ")[:-3], **shown}

        if request.path == "/emails":
            effects, more = self.page(self.indexed, request.query.get("after"))
            return Reply(200, {"object": "list", "has_more": more, "data": list(map(row, effects))})
        if effect := self.find(request.path.removeprefix("/emails/")):
            tags = {"tags": [{"name": TAG, "value": effect.tag}]} if self.shows_tags else {}
            return Reply(200, {**row(effect), **tags, "last_event": self.last_event})

    def event(self, effect, kind, event_id, at):
        data = {"email_id": effect.id, "to": ["customer@example.com"], "tags": {TAG: effect.tag}}
        body = json.dumps({"type": f"email.{kind}", "created_at": at.isoformat(), "data": data})
        signature = svix.webhooks.Webhook(self.event_secret).sign(event_id, at, body)
        signed = {"svix-id": event_id, "svix-timestamp": str(int(at.timestamp()))}
        return body, {**signed, "svix-signature": f"v1,b2xk {signature}"}


class FakePostmark(Hosted):
    name, send_path, rejects_with = "postmark", "/email", 422

    def is_authorised(self, request):
        return request.headers["X-Postmark-Server-Token"] == API_KEY

    def error(self, status):
        code = {401: 10, 404: 701, 422: 300, 429: 429, 500: 101}[status]
        return Reply(422 if status == 404 else status, {"ErrorCode": code, "Message": "No."})

    def understand(self, request):
        return request.json["Metadata"][TAG], request.json

    def accepted(self, effect):
        reply = {"To": effect.sent["To"], "SubmittedAt": effect.at.isoformat(), "Message": "OK"}
        return Reply(200, {**reply, "MessageID": effect.id, "ErrorCode": 0})

    def read(self, request):
        def row(effect):
            return {"MessageID": effect.id, "Metadata": {TAG: effect.tag}, "Status": "Sent"}

        if request.path == "/server":
            return Reply(200, {"ID": 1})
        if request.path == "/messages/outbound":
            found = [e for e in self.indexed if e.tag == request.query[f"metadata_{TAG}"]]
            shown = found[int(request.query["offset"]) :][:1]
            return Reply(200, {"TotalCount": len(found), "Messages": list(map(row, shown))})
        if effect := self.find(request.path.split("/")[3]):
            return Reply(200, row(effect))

    def event(self, effect, kind, event_id, at):
        record = {"delivered": "Delivery", "complained": "SpamComplaint"}.get(kind, "Bounce")
        named = ("Recipient", "DeliveredAt") if kind == "delivered" else ("Email", "BouncedAt")
        event = dict(zip(named, ("customer@example.com", at.isoformat()), strict=True))
        event |= {"RecordType": record, "MessageID": effect.id, "Metadata": {TAG: effect.tag}}
        event |= {"Type": "SMTPApiError"} if kind == "unsent" else {}
        password = base64.b64encode(f"postmark:{self.event_secret}".encode()).decode()
        return json.dumps(event), {"Authorization": f"Basic {password}"}


class FakeSendGrid(Hosted):
    name, send_path, rejects_with = "sendgrid", "/v3/mail/send", 400

    def __init__(self):
        super().__init__()
        self.signer = ec.generate_private_key(ec.SECP256R1())
        form = (serialization.Encoding.DER, serialization.PublicFormat.SubjectPublicKeyInfo)
        self.event_secret = base64.b64encode(self.signer.public_key().public_bytes(*form)).decode()

    def error(self, status):
        return Reply(status, {"errors": [{"message": "No.", "field": None}]})

    def new_id(self):
        return uuid4().hex[:22]

    def understand(self, request):
        return request.json["custom_args"][TAG], request.json

    def accepted(self, effect):
        return Reply(202, b"", {"X-Message-Id": effect.id})

    def _rows(self, effect):
        copies = effect.sent["personalizations"]
        people = [person for copy in copies for listed in copy.values() for person in listed]
        for number, person in enumerate(people):
            yield {
                "sg_message_id": f"{effect.id}.recvd-1.{number}",
                "sg_message_id_created_at": f"{effect.at:%Y-%m-%dT%H:%M:%SZ}",
                "to_email": person["email"].lower(),
                "subject": effect.sent["subject"],
                "categories": effect.sent["categories"],
            }

    def _meets(self, row, field, operator, value):
        """Only the fields and operators that the API documents."""
        values = re.findall(r"""['"]([^'"]+)['"]""", value)
        return {
            ("categories", "IN"): lambda: set(values) & set(row[field]),
            ("to_email", "="): lambda: [row[field]] == values,
            ("sg_message_id_created_at", ">="): lambda: row[field] >= values[0],
            ("sg_message_id_created_at", "<="): lambda: row[field] <= values[0],
        }[field, operator]()

    def objection(self, request):
        lacks_to = not all(each.get("to") for each in request.json["personalizations"])
        return lacks_to or any(";" in a["type"] for a in request.json.get("attachments", ()))

    def read(self, request):
        if request.path == "/v3/scopes":
            return Reply(200, {"scopes": ["mail.send"]})
        if request.path == "/v3/logs":
            rows = [row for effect in self.indexed for row in self._rows(effect)]
            for condition in request.json["query"].split(" AND "):
                rows = [row for row in rows if self._meets(row, *condition.split(" ", 2))]
            shown = [{**row, "categories": None} for row in rows[: request.json["limit"]]]
            return Reply(200, {"messages": shown})
        whole = request.path.removeprefix("/v3/logs/")
        if "." in whole and (effect := self.find(whole.partition(".")[0])):
            return Reply(200, {"sg_message_id": whole, "custom_args": {TAG: effect.tag}})

    def event(self, effect, kind, event_id, at):
        name = {"bounced": "bounce", "complained": "spamreport"}.get(kind, kind)
        event = {"event": name, "sg_event_id": event_id, "sg_message_id": f"{effect.id}.recvd-1.0"}
        timestamp = int(at.timestamp())
        event |= {"email": "customer@example.com", "timestamp": timestamp, TAG: effect.tag}
        if kind == "unsent":
            event |= {"event": "dropped", "reason": "Recipient List over Package Quota"}
        body = json.dumps([event]) + "\r\n"
        signature = self.signer.sign(f"{timestamp}{body}".encode(), ec.ECDSA(hashes.SHA256()))
        return body, {
            "X-Twilio-Email-Event-Webhook-Signature": base64.b64encode(signature).decode(),
            "X-Twilio-Email-Event-Webhook-Timestamp": str(timestamp),
        }


def form_fields(request):
    """Each field's name, file name and exact bytes."""
    boundary = request.headers.get_boundary().encode()
    fields = []
    for part in (b"\r\n" + request.body).split(b"\r\n--" + boundary)[1:-1]:
        head, _, value = part.removeprefix(b"\r\n").partition(b"\r\n\r\n")
        headers = message_from_bytes(head, policy=policy.HTTP)
        name = headers.get_param("name", header="Content-Disposition")
        fields.append((name, headers.get_filename(), value))
    return fields


class FakeMailgun(Hosted):
    name, send_path, rejects_with = "mailgun", "/v3/example.com/messages", 400
    # Its references disagree: one has no `duration`, and in the other that overrides `start`.
    reads_duration = False
    has_sending_key = False

    def is_send(self, request):
        return request.method == "POST" and request.path.removesuffix(".mime") == self.send_path

    def objection(self, request):
        return "to" not in [name for name, _, _ in form_fields(request)]

    def is_authorised(self, request):
        if self.has_sending_key and not self.is_send(request):
            return False
        pair = base64.b64encode(f"api:{API_KEY}".encode()).decode()
        return request.headers["Authorization"] == f"Basic {pair}"

    def error(self, status):
        return Reply(status, b"Forbidden" if status == 401 else {"message": "No."})

    def new_id(self):
        return f"{uuid4().hex}@example.com"

    def understand(self, request):
        fields = {name: value for name, _, value in form_fields(request)}
        return fields[f"v:{TAG}"].decode(), fields

    def accepted(self, effect):
        return Reply(200, {"id": f"<{effect.id}>", "message": "Queued. Thank you."})

    def _record(self, effect, **more):
        return {"message": {"headers": {"message-id": effect.id}}, **more}

    def read(self, request):
        if request.path == "/v4/domains":
            return Reply(200, {"total_count": 1, "items": [{"name": "example.com"}]})
        end = parsedate_to_datetime(request.json["end"])
        start = datetime.now(UTC) - timedelta(days=1)
        if self.reads_duration:
            start = end - timedelta(hours=int(request.json["duration"].removesuffix("h")))
        elif "start" in request.json:
            start = parsedate_to_datetime(request.json["start"])
        within = [effect for effect in self.indexed if start <= effect.at <= end]
        effects, more = self.page(within, request.json["pagination"].get("token"))
        items = [self._record(e, **{"user-variables": json.dumps({TAG: e.tag})}) for e in effects]
        return Reply(200, {"items": items, "pagination": {"next": effects[-1].id} if more else {}})

    def event(self, effect, kind, event_id, at):
        timestamp, token = str(int(at.timestamp())), uuid4().hex
        mac = hmac.new(self.event_secret.encode(), (timestamp + token).encode(), hashlib.sha256)
        data = self._record(effect, id=event_id, timestamp=at.timestamp(), severity="permanent")
        data |= {"event": kind.replace("bounced", "failed"), "user-variables": {TAG: effect.tag}}
        data["recipient"] = "customer@example.com"
        signature = {"timestamp": timestamp, "token": token, "signature": mac.hexdigest()}
        return json.dumps({"signature": signature, "event-data": data}), {}


@cache
def sns_identity(name):
    key = rsa.generate_private_key(65537, 2048)
    subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, name)])
    now = datetime.now(UTC)
    builder = x509.CertificateBuilder(
        subject, subject, key.public_key(), 1, now, now + timedelta(1)
    )
    return key, builder.sign(key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM)


class FakeSes(Hosted):
    """It is SNS too, for certificates and subscriptions."""

    name, send_path, rejects_with = "ses", "/v2/email/outbound-emails", 400
    topic = "arn:aws:sns:eu-west-1:123456789012:ses-events"
    event_secret = "sns"
    key_id = API_KEY

    @property
    def settings(self):
        keys = {"access_key_id_env": "API_KEY", "secret_access_key_env": "API_KEY"}
        places = {"base_url": self.url, "sns_url": self.url, "region": "eu-west-1"}
        return {**keys, **places, "event_topic_arn": self.topic}

    def is_authorised(self, request):
        is_sns = not request.path.startswith("/v2/")
        return is_sns or f"Credential={self.key_id}/" in request.headers["Authorization"]

    def error(self, status):
        names = {
            400: "MessageRejected",
            401: "UnrecognizedClientException",
            404: "NotFoundException",
        }
        names |= {429: "TooManyRequestsException", 500: "InternalFailure"}
        header = {"x-amzn-ErrorType": f"{names[status]}:http://internal.example/"}
        return Reply(403 if status == 401 else status, {"message": "No."}, header)

    def understand(self, request):
        return {t["Name"]: t["Value"] for t in request.json["EmailTags"]}[TAG], request.json

    def accepted(self, effect):
        return Reply(200, {"MessageId": effect.id})

    def read(self, request):
        if request.path.endswith(".pem"):
            return Reply(200, sns_identity("sns")[1])
        if request.path in ("/", "/v2/email/account"):
            return Reply(200, {"SendingEnabled": True})
        if effect := self.find(request.path.split("/")[4]):
            tags = [{"Name": TAG, "Value": effect.tag}]
            return Reply(200, {"MessageId": effect.id, "EmailTags": tags})

    def notification(self, effect, kind, at):
        name = {"delivered": "Delivery", "bounced": "Bounce", "complained": "Complaint"}.get(
            kind, kind
        )
        listed = [{"emailAddress": "customer@example.com"}]
        detail = {"bouncedRecipients": listed, "complainedRecipients": listed}
        detail |= {"recipients": ["customer@example.com"], "timestamp": at.isoformat()}
        mail = {"messageId": effect.id, "tags": {TAG: [effect.tag]}}
        return json.dumps({"eventType": name, "mail": mail, name.lower(): detail})

    def signed(self, **fields):
        message = {"TopicArn": self.topic, "Timestamp": datetime.now(UTC).isoformat(), **fields}
        text = "".join(f"{name}\n{message[name]}\n" for name in sorted(message))
        signer, _ = sns_identity(self.event_secret)
        signature = signer.sign(text.encode(), padding.PKCS1v15(), hashes.SHA1())
        certificate = "https://sns.eu-west-1.amazonaws.com/SimpleNotificationService-0a1b.pem"
        message |= {"SignatureVersion": "1", "SigningCertURL": certificate}
        return json.dumps({**message, "Signature": base64.b64encode(signature).decode()}), {}

    def event(self, effect, kind, event_id, at):
        text = self.notification(effect, kind, at)
        return self.signed(
            Type="Notification", MessageId=event_id, Message=text, Timestamp=at.isoformat()
        )


class FakeStripe(Hosted):
    name, rejects_with, keeps_keys, stores_refusals = "stripe", 402, True, True
    payload = {"path": "/v1/refunds", "params": {"charge": "ch_1", "amount": 1850}}
    kind, status, has_events = "refund", "succeeded", True

    def is_send(self, request):
        return request.method == "POST"

    def error(self, status):
        kind = {402: "card_error", 500: "api_error"}.get(status, "invalid_request_error")
        return Reply(status, {"error": {"type": kind, "message": "No."}})

    def conflict(self, running):
        if running:
            error = {"type": "invalid_request_error", "code": "idempotency_key_in_use"}
            return Reply(409, {"error": error})
        return Reply(400, {"error": {"type": "idempotency_error"}})

    def replayed(self, reply):
        return replace(reply, headers={**reply.headers, "Idempotent-Replayed": "true"})

    def objection(self, request):
        return request.path == "/v1/billing/meter_events" and b"metadata" in request.body

    def new_id(self):
        return f"re_{uuid4().hex}"

    def understand(self, request):
        params = dict(parse_qsl(request.body.decode()))
        return params.get(f"metadata[{TAG}]", request.headers["Idempotency-Key"]), params

    def thing(self, effect):
        return {
            "id": effect.id,
            "object": self.kind,
            "status": self.status,
            "amount": int(effect.sent.get("amount", 0)),
            "currency": effect.sent.get("currency", "gbp"),
            "created": int(effect.at.timestamp()),
            "metadata": {TAG: effect.tag},
        }

    def accepted(self, effect):
        return Reply(200, self.thing(effect))

    def _event(self, effect, event_id):
        request = {"idempotency_key": effect.key}
        event = {
            "id": event_id,
            "object": "event",
            "type": f"{self.kind}.created",
            "request": request,
        }
        return {
            **event,
            "created": int(effect.at.timestamp()),
            "data": {"object": self.thing(effect)},
        }

    def read(self, request):
        if request.path == "/v1/events":
            since = int(request.query.get("created[gte]", 0))
            within = [e for e in self.indexed if self.has_events and e.at.timestamp() >= since]
            effects, more = self.page(within, request.query.get("starting_after", "")[4:])
            events = [self._event(effect, f"evt_{effect.id}") for effect in effects]
            return Reply(200, {"object": "list", "data": events, "has_more": more})
        if request.path in ("/v1/refunds", "/v1/payment_intents"):
            since, until = (int(request.query[f"created[{end}]"]) for end in ("gte", "lte"))
            within = [e for e in self.indexed if since <= int(e.at.timestamp()) <= until]
            own = within if request.path == f"/v1/{self.kind}s" else []
            effects, more = self.page(own, request.query.get("starting_after"))
            return Reply(200, {"data": list(map(self.thing, effects)), "has_more": more})
        if request.path.endswith("/search"):
            found = [
                e for e in self.indexed if request.query["query"] == f"metadata['{TAG}']:'{e.tag}'"
            ]
            return Reply(200, {"data": list(map(self.thing, found)), "has_more": False})
        if effect := self.find(request.path.rpartition("/")[2]):
            return Reply(200, self.thing(effect))

    def event(self, effect, kind, event_id, at):
        body, timestamp = json.dumps(self._event(effect, event_id)), int(at.timestamp())
        header = stripe.WebhookSignature.generate_signature_header(
            body, self.event_secret, timestamp
        )
        return body, {"Stripe-Signature": header}


FAKES = [FakeResend, FakePostmark, FakeSendGrid, FakeMailgun, FakeSes, FakeStripe]
