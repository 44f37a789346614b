"""Judges that we did not write: each provider's own SDK, moto, and Exim."""

import base64
import json
import os
import pwd
import subprocess
import tempfile
from datetime import UTC, datetime
from pathlib import Path

import boto3
import botocore.auth
import postmark.sync
import resend
import sendgrid
import stripe
from mailgun.client import Client as MailgunClient
from mailgun.security import SecurityGuard
from moto.server import ThreadedMotoServer
from moto.ses.models import ses_backends
from moto.sns.models import sns_backends
from sendgrid.helpers import mail
from sendgrid.helpers.eventwebhook import EventWebhook

from tests.support.hosted import API_KEY, TAG, form_fields
from tests.support.hosting import on
from tests.support.mail import email
from tests.support.server import Reply, free_port, is_listening
from tests.support.waiting import eventually, program

PDF = base64.b64encode(b"%PDF \x00\xff").decode()
SENDER, TO, CC, BCC = (
    "Quotes <quotes@example.com>",
    "a@example.com",
    "b@example.com",
    "c@example.com",
)
MESSAGE = email(
    to=[TO],
    cc=[CC],
    bcc=[BCC],
    reply_to="help@example.com",
    subject="Grüße",
    text="Thank you.",
    html="<p>Thank you.</p>",
    headers={"X-Note": "1"},
    attachments=[{"filename": "quote.pdf", "content": PDF}],
)


def both(hosted, *headers):
    """Our request and the SDK's, once they agree on where they go and on these headers."""
    ours, theirs = hosted.fake.sends
    assert ours.target == theirs.target
    assert [ours.headers[name] for name in headers] == [theirs.headers[name] for name in headers]
    return ours, theirs


@on("resend")
def test_resend(hosted, monkeypatch):
    intent = hosted.send(payload=MESSAGE)
    monkeypatch.setattr(resend, "api_url", hosted.fake.url)
    monkeypatch.setattr(resend, "api_key", API_KEY)
    hosted.fake.keys.clear()
    message = {
        **MESSAGE,
        "reply_to": ["help@example.com"],
        "headers": {"X-Note": "1", "Message-ID": f"<{intent.id}@example.com>"},
        "attachments": [
            {"filename": "quote.pdf", "content": PDF, "content_type": "application/pdf"}
        ],
        "tags": [{"name": TAG, "value": str(intent.id)}],
    }
    resend.Emails.send(message, {"idempotency_key": str(intent.id)})
    ours, theirs = both(hosted, "Authorization", "Idempotency-Key", "Content-Type")
    assert ours.json == theirs.json


@on("postmark")
def test_postmark(hosted):
    intent = hosted.send(payload=MESSAGE)
    headers = {"X-Note": "1", "Message-ID": intent.result["message_id"], "X-PM-KeepID": "true"}
    message = {
        "sender": SENDER,
        "to": TO,
        "cc": CC,
        "bcc": BCC,
        "reply_to": "help@example.com",
        "subject": "Grüße",
        "text_body": MESSAGE["text"],
        "html_body": MESSAGE["html"],
        "headers": [{"name": name, "value": value} for name, value in headers.items()],
        "attachments": [{"name": "quote.pdf", "content": PDF, "content_type": "application/pdf"}],
        "metadata": {TAG: str(intent.id)},
        "message_stream": "outbound",
    }
    with postmark.sync.SyncServerClient(API_KEY, base_url=hosted.fake.url) as client:
        client.outbound.send(message)
    ours, theirs = both(hosted, "X-Postmark-Server-Token", "Content-Type", "Accept")
    assert ours.json == theirs.json


@on("sendgrid")
def test_sendgrid(hosted):
    intent = hosted.send(payload=MESSAGE)
    message = mail.Mail(SENDER, TO, "Grüße", MESSAGE["text"], MESSAGE["html"])
    message.cc, message.bcc, message.reply_to = CC, BCC, "help@example.com"
    message.header = [
        mail.Header("X-Note", "1"),
        mail.Header("Message-ID", intent.result["message_id"]),
    ]
    message.attachment = mail.Attachment(PDF, "quote.pdf", "application/pdf", "attachment")
    message.custom_arg = mail.CustomArg(TAG, str(intent.id))
    message.category = mail.Category("onceward")
    sendgrid.SendGridAPIClient(API_KEY, host=hosted.fake.url).send(message)
    ours, theirs = both(hosted, "Authorization", "Content-Type")
    assert ours.json == theirs.json

    event = body, headers = hosted.event(hosted.fake.effects[0])
    assert EventWebhook(hosted.fake.event_secret).verify_signature(body, *headers.values())
    assert hosted.post(event).status_code == 200


@on("mailgun")
def test_mailgun(hosted):
    intent = hosted.send(payload=MESSAGE)
    fields = {
        name: MESSAGE[name] for name in ("from", "to", "cc", "bcc", "subject", "text", "html")
    }
    fields |= {"h:Reply-To": "help@example.com", "h:X-Note": "1", f"v:{TAG}": str(intent.id)}
    files = [("attachment", ("quote.pdf", base64.b64decode(PDF), "application/pdf"))]
    with MailgunClient(auth=("api", API_KEY), api_url=hosted.fake.url) as client:
        client.messages.create(data=fields, files=files, domain="example.com")
    ours, theirs = both(hosted, "Authorization")
    assert form_fields(ours) == form_fields(theirs)

    event = hosted.event(hosted.fake.effects[0])
    assert SecurityGuard.verify_webhook(
        hosted.fake.event_secret, **json.loads(event[0])["signature"]
    )
    assert hosted.post(event).status_code == 200


@on("stripe")
def test_stripe(hosted):
    params = {"amount": 1850, "confirm": True, "description": "Grüße & 100%", "customer": None}
    params |= {"payment_method_types": ["card", "link"], "shipping": {"address": {"city": "Köln"}}}
    intent = hosted.send(payload={"path": "/v1/payment_intents", "params": params})
    client = stripe.StripeClient(API_KEY, base_addresses={"api": hosted.fake.url})
    tagged = {**params, "metadata": {TAG: str(intent.id)}}
    client.v1.payment_intents.create(tagged, {"idempotency_key": str(intent.id)})
    ours, theirs = both(hosted, "Authorization", "Idempotency-Key", "Content-Type")
    assert (ours.body, len(hosted.fake.effects)) == (theirs.body, 1)


def aws(service, url):
    keys = {"aws_access_key_id": API_KEY, "aws_secret_access_key": API_KEY}
    return boto3.client(service, "eu-west-1", endpoint_url=url, **keys)


@on("ses")
def test_ses(hosted):
    intent = hosted.send(payload=MESSAGE)
    raw = base64.b64decode(hosted.fake.sends[0].json["Content"]["Raw"]["Data"])
    aws("sesv2", hosted.fake.url).send_email(
        Destination={"ToAddresses": [TO], "CcAddresses": [CC], "BccAddresses": [BCC]},
        Content={"Raw": {"Data": raw}},
        EmailTags=[{"Name": TAG, "Value": str(intent.id)}],
    )
    ours, theirs = both(hosted, "Content-Type")
    assert ours.json == theirs.json

    # The signature must hold for the request as it arrived, not only as it was composed.
    _, names, signature = (p.partition("=")[2] for p in ours.headers["Authorization"].split(", "))
    signed = {name: ours.headers[name] for name in names.split(";")}
    arrived = botocore.awsrequest.AWSRequest(
        "POST", hosted.fake.url + ours.target, signed, ours.body
    )
    arrived.context["timestamp"] = ours.headers["X-Amz-Date"]
    signer = botocore.auth.SigV4Auth(
        botocore.credentials.Credentials(API_KEY, API_KEY), "ses", "eu-west-1"
    )
    assert (
        signer.signature(signer.string_to_sign(arrived, signer.canonical_request(arrived)), arrived)
        == signature
    )


@on("ses")
def test_ses_and_sns_against_moto(hosted, team):
    moto = ThreadedMotoServer("127.0.0.1", port := free_port(), verbose=False)
    moto.start()
    try:
        url = f"http://127.0.0.1:{port}"
        topic = aws("sns", url).create_topic(Name="ses-events")["TopicArn"]
        aws("sns", url).subscribe(TopicArn=topic, Protocol="https", Endpoint=hosted.fake.url)
        unknown = hosted.unknown()
        hosted.configure(settings={"base_url": url, "event_topic_arn": topic})
        assert hosted.send(payload=MESSAGE).state == "failed"
        aws("ses", url).verify_email_identity(EmailAddress="quotes@example.com")
        intent = hosted.send(payload=MESSAGE)
        [sent] = ses_backends["123456789012"]["eu-west-1"].sent_messages
        assert (intent.result["id"], set(sent.destinations)) == (sent.id, {TO, CC, BCC})

        sns = sns_backends["123456789012"]["eu-west-1"]
        [subscription] = sns.subscriptions.values()
        notification = hosted.fake.notification(
            hosted.fake.effects[0], "delivered", datetime.now(UTC)
        )
        signed_by_moto = subscription.get_post_data(notification, "message-1", None)
        hosted.fake.read_script.extend(Reply(200, pem) for pem in sns._message_public_keys.values())
        assert hosted.post((json.dumps(signed_by_moto), {})).status_code == 200
        assert team.app.state(unknown) == "accepted"
    finally:
        moto.stop()


EXIM = """
primary_hostname = exim.test
exim_user = {uid}
exim_group = {gid}
spool_directory = {folder}/spool
log_file_path = {folder}/%slog
keep_environment =
host_lookup =
rfc1413_hosts =
tls_advertise_hosts =
queue_only = true
acl_smtp_rcpt = recipients
begin acl
recipients:
  deny local_parts = gone
  accept
"""


def test_smtp_against_exim(team):
    exim, port = program("exim4", "exim"), free_port()
    user = pwd.getpwnam("nobody") if os.geteuid() == 0 else pwd.getpwuid(os.geteuid())
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        os.chown(folder, user.pw_uid, user.pw_gid)
        (folder / "conf").write_text(EXIM.format(uid=user.pw_uid, gid=user.pw_gid, folder=folder))
        command = [exim, "-C", folder / "conf", "-bdf", "-oX", f"127.0.0.1.{port}"]
        with subprocess.Popen(command) as server:
            try:
                eventually(lambda: is_listening(port))
                settings = {"host": "127.0.0.1", "port": port, "security": "none"}
                payload = {**MESSAGE, "cc": ["gone@example.com"], "text": "Grüße\n.\nEnd\n"}
                intent = team.send(team.channel(provider="smtp", settings=settings), payload)
            finally:
                server.terminate()
        [body] = (folder / "spool/input").glob("*-D")
        assert body.name == f"{intent.result['id']}-D"
        assert list(intent.result["refused_recipients"]) == ["gone@example.com"]
        assert intent.result["message_id"] in body.with_name(f"{intent.result['id']}-H").read_text()
        assert b"\n.\nEnd\n" in body.read_bytes()
