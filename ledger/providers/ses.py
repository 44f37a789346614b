"""Amazon SES, through its v2 API. botocore only signs: its client would retry unseen."""

import base64
from dataclasses import replace
from typing import Any, ClassVar

from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from pydantic import Field

from ledger.providers.kit.auth import aws_role
from ledger.providers.kit.checks import Check
from ledger.providers.kit.email import mime
from ledger.providers.kit.email.headers import MAX_LINE_BYTES
from ledger.providers.kit.email.mail import Email, MailProvider
from ledger.providers.kit.email.raw import RawEmail
from ledger.providers.kit.environment import secret
from ledger.providers.kit.events import (
    Delivery,
    Inbound,
    ProviderEvent,
    require_match,
    require_password,
)
from ledger.providers.kit.fields import Url, Variable
from ledger.providers.kit.foreign_json import dig, moment, text
from ledger.providers.kit.guarantee import Fact, Guarantee
from ledger.providers.kit.hosted import Api, segment, without_empty
from ledger.providers.kit.provider import Call, unsendable
from ledger.providers.kit.records import TAG, Found, Match, Query, Reader
from ledger.providers.kit.signatures import sns
from ledger.providers.kit.transport import web
from ledger.providers.kit.verdict import Verdict

MODEL = "https://github.com/boto/botocore"

_EXPIRED = {"ExpiredToken", "ExpiredTokenException"}
_BAD_CREDENTIALS = {"InvalidSignatureException", "UnrecognizedClientException", *_EXPIRED}
_TEMPORARY = {
    "TooManyRequestsException",
    "ThrottlingException",
    "LimitExceededException",
    *_EXPIRED,
}
_PERMANENT = {
    "AccessDeniedException",
    "AccountSuspendedException",
    "BadRequestException",
    "InvalidSignatureException",
    "MailFromDomainNotVerifiedException",
    "MessageRejected",
    "NotFoundException",
    "SendingPausedException",
    "UnrecognizedClientException",
}
# Each kind of event, and where it names its first recipient.
_DELIVERY: dict[str, tuple[Delivery, tuple[str | int, ...]]] = {
    "Delivery": (Delivery.DELIVERED, ("delivery", "recipients", 0)),
    "Bounce": (Delivery.BOUNCED, ("bounce", "bouncedRecipients", 0, "emailAddress")),
    "Reject": (Delivery.FAILED, ("mail", "destination", 0)),
    "Rendering Failure": (Delivery.FAILED, ("mail", "destination", 0)),
    "Complaint": (Delivery.COMPLAINED, ("complaint", "complainedRecipients", 0, "emailAddress")),
}


class Ses(Api, MailProvider):
    label: ClassVar[str] = "Amazon SES"
    check_path: ClassVar[str] = "/v2/email/account"
    max_recipients: ClassVar[int] = 50
    look_ups_per_second: ClassVar[float] = 1
    documented: ClassVar[Guarantee] = Guarantee(
        key=Fact("None. SES also replaces the Message-ID.", MODEL),
        look_ups=Fact("Only by SES's own id, and with Virtual Deliverability Manager on.", MODEL),
        events=Fact(
            "A configuration set publishes them through SNS, which signs them. SNS gives up after "
            "a minute unless the subscription has a delivery policy.",
            "https://docs.aws.amazon.com/sns/latest/dg/sns-verify-signature-of-message.html",
        ),
    )

    region: str = Field("us-east-1", pattern=r"^[a-z]{2}(-[a-z]+)+-\d$", description="AWS's name.")
    access_key_id_env: Variable = Field("AWS_ACCESS_KEY_ID", description="Holds the key's id.")
    secret_access_key_env: Variable = Field(
        "AWS_SECRET_ACCESS_KEY", description="Holds its secret."
    )
    session_token_env: Variable | None = Field(None, description="For temporary credentials.")
    use_role: bool = Field(
        False, description="Use this machine's or task's IAM role, and none of those variables."
    )
    configuration_set: str | None = Field(None, description="The one that publishes events.")
    event_topic_arn: str | None = Field(None, description="The only SNS topic that is believed.")
    sns_url: Url | None = Field(None, description="Where SNS is, if not at the region's address.")

    def address(self) -> str:
        return (self.base_url or f"https://email.{self.region}.amazonaws.com").rstrip("/")

    def credentials(self) -> dict[str, str]:
        return {}

    def secret_names(self) -> dict[str, str]:
        # A role's credentials rotate, so they must play no part in telling the account.
        return {} if self.use_role else super().secret_names()

    def _keys(self) -> Any:
        if self.use_role:
            return aws_role.credentials()
        token = self.session_token_env and secret(self.session_token_env)
        return Credentials(
            secret(self.access_key_id_env), secret(self.secret_access_key_env), token
        )

    def request(
        self, method: str, path: str, body: bytes | None, headers: dict[str, str]
    ) -> web.Request:
        plain = super().request(method, path, body, headers)
        signed = AWSRequest(method, plain.url, dict(plain.headers), body)
        SigV4Auth(self._keys(), "ses", self.region).add_auth(signed)
        return replace(plain, headers=dict(signed.headers.items()))

    def message_id(self, call: Call) -> str:
        return ""

    def sendable(self, body: bytes) -> Email | RawEmail:
        mail = super().sendable(body)
        lines = mail.data.splitlines() if isinstance(mail, RawEmail) else []
        if max(map(len, lines), default=0) > MAX_LINE_BYTES:
            why = f"has a line of more than {MAX_LINE_BYTES} bytes, which SES does not take"
            raise unsendable("raw", why)
        return mail

    def compose(self, call: Call) -> web.Request:
        email = self.sendable(call.body)
        is_elsewhere = email.envelope_sender.lower() not in (
            sender.mailbox.lower() for sender in email.shown("From")
        )
        document = without_empty(
            Destination=without_empty(**_destination(email)),
            Content={"Raw": {"Data": base64.b64encode(mime.render(email, call)).decode()}},
            # SES keeps the envelope's sender for itself, and forwards what bounces.
            FeedbackForwardingEmailAddress=email.envelope_sender if is_elsewhere else None,
            EmailTags=[{"Name": TAG, "Value": str(call.intent_id)}],
            ConfigurationSetName=self.configuration_set,
        )
        return self.post("/v2/email/outbound-emails", document)

    def deliver(self, request: web.Request, call: Call) -> Verdict:
        verdict = super().deliver(request, call)
        # An error about a signature quotes the headers that were signed.
        token = request.headers.get("X-Amz-Security-Token")
        return verdict.but(reply=verdict.reply.replace(token, "[secret]")) if token else verdict

    def judge(self, response: web.Response, call: Call) -> Verdict:
        if response.is_success and (provider_id := text(response.json(), "MessageId")):
            return response.accepted(provider_id)
        name = _error_name(response)
        if self.use_role and name in (*_EXPIRED, "UnrecognizedClientException"):
            aws_role.forget()
        if 400 <= response.status < 500 and name in _TEMPORARY | _PERMANENT:
            refusal = response.refused(name, temporary=name in _TEMPORARY)
            return refusal.but(bad_credentials=name in _BAD_CREDENTIALS)
        return response.unknown(name)

    def judge_check(self, response: web.Response) -> Check:
        if _error_name(response) == "AccessDeniedException":
            return Check("warning", "AWS knows the key, but it may not call ses:GetAccount.")
        if response.json().get("SendingEnabled") is False:
            return Check("failed", "Sending is switched off for this account.")
        return super().judge_check(response)

    def look_up(self, query: Query, reader: Reader) -> Found:
        tag = {"Name": TAG, "Value": query.intent_id}
        paths = (f"/v2/email/insights/{segment(known)}/" for known in query.provider_ids)
        insights = [reader.read(self.get(path), absent=(404,)) for path in paths]
        ours = [each for each in insights if each and tag in (each.get("EmailTags") or ())]
        matches = [Match.of(e.get("MessageId"), e) for e in ours if not _was_rejected(e)]
        doubt = "" if insights else "SES can be asked only by its own id, and none is known."
        if ours and not matches:
            doubt = "SES took it, and then rejected it."
        return Found("SES's message insights", matches, doubt)

    @property
    def takes_events(self) -> bool:
        return bool(self.event_topic_arn or self.event_secret_env)

    def parse_event(self, request: Inbound) -> list[ProviderEvent]:
        # SNS signs for anyone's topic, so the topic or a password must show that it is ours.
        if self.event_secret_env:
            require_password(request, self.event_secret())
        message = request.json()
        if self.event_topic_arn:
            require_match(self.event_topic_arn, text(message, "TopicArn"))
        sns_url = (self.sns_url or f"https://sns.{self.region}.amazonaws.com").rstrip("/")
        sns.verify(message, sns_url, self.proxy)
        if message.get("Type") == "SubscriptionConfirmation":
            sns.confirm_subscription(message, sns_url, self.proxy)
        if not (message.get("Type") == "Notification" and text(message, "Message").startswith("{")):
            return []
        event = Inbound({}, message["Message"].encode()).json()
        return [_event(text(message, "MessageId"), event)]


def _destination(email: Email | RawEmail) -> dict[str, list[str]]:
    """With raw content these are the envelope. They change no header."""
    if isinstance(email, RawEmail):
        return {"ToAddresses": email.recipients}
    return {
        f"{name.title()}Addresses": [address.mailbox for address in listed]
        for name, listed in email.addressed().items()
    }


def _event(event_id: str, event: Any) -> ProviderEvent:
    kind = text(event, "eventType") or text(event, "notificationType")
    delivery, recipient_at = _DELIVERY.get(kind, (None, ("mail", "destination", 0)))
    return ProviderEvent(
        id=event_id,
        kind=kind,
        tag=text(event, "mail", "tags", TAG, 0),
        provider_id=text(event, "mail", "messageId"),
        # SES reports only on mail that it accepted, though it may then reject it for a virus.
        proves_acceptance=delivery != Delivery.FAILED,
        record=event,
        at=moment(dig(event, kind.lower(), "timestamp") or dig(event, "mail", "timestamp")),
        delivery=delivery,
        recipient=text(event, *recipient_at),
        reason=text(event, "reject", "reason") or text(event, "failure", "errorMessage"),
    )


def _was_rejected(insight: dict[str, Any]) -> bool:
    events = (e for each in insight.get("Insights") or () for e in dig(each, "Events") or ())
    return any(text(event, "Type") in ("REJECT", "RENDERING_FAILURE") for event in events)


def _error_name(response: web.Response) -> str:
    name = response.headers.get("x-amzn-errortype") or text(response.json(), "__type")
    return name.partition(":")[0].rpartition("#")[2]


PROVIDER = Ses
