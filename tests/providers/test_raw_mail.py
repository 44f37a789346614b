"""Mail that the caller has already written: passed on as it is, or converted without loss."""

import base64
import json
from email import message_from_bytes, policy
from email.message import EmailMessage

import pytest
from django.core.mail import EmailMultiAlternatives, get_connection
from hypothesis import given, settings
from hypothesis import strategies as st
from mailgun.client import Client as MailgunClient
from pydantic import ValidationError

from ledger import providers
from ledger.models import Intent
from ledger.providers.kit.email import view
from ledger.providers.kit.email.readdressing import readdress
from ledger.sending import dispatch
from tests.support.hosted import API_KEY, RATE_LIMIT, TAG, form_fields
from tests.support.hosting import on, on_all_but
from tests.support.mail import DROP, FakeMailServer, email, raw
from tests.support.team import problem

HEAD = b"From: Quotes <quotes@example.com>\r\nTo: customer@example.com\r\nSubject: Your quote\r\n"
PLAIN = HEAD + b"\r\nThank you.\r\n"
SIGNED = HEAD + (
    b"Date: Mon, 02 Feb 2026 10:00:00 +0000\r\nmessage-id:   <own@example.com>\r\n"
    b'Content-Type: multipart/signed; protocol="application/pgp-signature";\r\n\tboundary=b\r\n\r\n'
    b"--b\r\nContent-Type: text/plain; charset=iso-8859-1\r\n\r\nGr\xfc\xdfe  \r\n.\r\n..\r\n"
    b"From here\r\n--b\r\nContent-Type: application/pgp-signature\r\n\r\nSIGNATURE\r\n--b--\r\n"
)
takes_fields = on("resend", "postmark", "sendgrid")


def multipart(kind, *parts):
    inside = b"".join(b"--b\r\n" + part + b"\r\n" for part in parts)
    return HEAD + b"Content-Type: multipart/%s; boundary=b\r\n\r\n%s--b--\r\n" % (kind, inside)


def rich():
    message = EmailMessage(policy.SMTP)
    message["From"], message["To"] = "Café Nord <quotes@example.com>", "Zoë <a@example.com>"
    message["Cc"], message["Reply-To"] = "b@example.com", "Hélène <help@example.com>"
    message["Subject"], message["X-Quote"] = "Grüße " * 20 + "!", "1042"
    message.set_content("Grüße\n", charset="iso-8859-1")
    message.add_alternative('<img src="cid:logo@x">\n', subtype="html")
    message.get_body(["html"]).add_related(b"PNG", "image", "png", cid="<logo@x>")
    message.add_attachment(b"%PDF\x00\xff", "application", "pdf", filename="Angebot ü.pdf")
    return raw(message.as_bytes(), to=["a@example.com", "b@example.com", "c@example.com"])


def body(payload):
    return json.dumps(payload).encode()


def mime_sent(hosted):
    sent = hosted.fake.effects[-1].sent
    return sent.get("message") or base64.b64decode(sent["Content"]["Raw"]["Data"])


@pytest.fixture
def channel(team, mail_server):
    return team.channel(provider="smtp", settings=mail_server.settings)


def test_smtp_adds_one_header_in_front_and_changes_no_byte(team, channel, mail_server):
    intent = team.send(channel, raw(SIGNED, ["a@example.com", "A@example.com"], "b@example.net"))
    [envelope] = mail_server.envelopes
    assert envelope.original_content == f"Onceward-Intent-Id: {intent.id}\r\n".encode() + SIGNED
    assert (envelope.mail_from, envelope.rcpt_tos) == ("b@example.net", ["a@example.com"])
    assert envelope.mail_options[1:] == ["BODY=8BITMIME"]
    assert intent.result["message_id"] == "<own@example.com>"


def test_a_missing_id_and_date_are_added_alike_on_every_attempt(team, channel, mail_server):
    mail_server.faults["."] = DROP
    intent = team.send(channel, raw(PLAIN))
    mail_server.faults.clear()
    team.owner.find(intent, "nothing_found")
    team.owner.decide(intent, "resend_at_risk")
    dispatch.drain(channel.id)
    first, second = (envelope.original_content for envelope in mail_server.envelopes)
    assert first == second
    assert first.endswith(PLAIN)
    assert mail_server.messages[0].keys()[:3] == ["Date", "Message-ID", "Onceward-Intent-Id"]
    assert mail_server.messages[0]["Message-ID"] == f"<{intent.id}@example.com>"


def test_smtp_takes_the_null_sender_and_unusual_addresses(team, channel, mail_server):
    to = ["root", '"a b"@example.com', "a@[127.0.0.1]"]
    assert team.send(channel, raw(PLAIN, to, "")).state == "accepted"
    assert (mail_server.envelopes[0].mail_from, mail_server.envelopes[0].rcpt_tos) == ("<>", to)


def test_bare_line_feeds_cannot_end_the_mail_early_and_bcc_stays_hidden(team, channel, mail_server):
    data = b"BCC : one@example.com,\n two@example.com\nSubject: Hi\n\na\n.\nQUIT\r\nBcc: text"
    team.send(channel, raw(data))
    [envelope] = mail_server.envelopes
    assert envelope.original_content.endswith(
        b"\r\nSubject: Hi\r\n\r\na\r\n.\r\nQUIT\r\nBcc: text\r\n"
    )
    assert b"one@" not in envelope.original_content
    assert b"two@" not in envelope.original_content


def test_international_headers_need_smtputf8_and_an_8_bit_body_does_not(team):
    with FakeMailServer(enable_SMTPUTF8=False) as server:
        channel = team.channel(provider="smtp", settings=server.settings)
        assert team.send(channel, raw(HEAD + "\r\nGrüße".encode())).state == "accepted"
        for payload in (raw("X-Note: Grüße\r\n".encode() + PLAIN), raw(PLAIN, ["ü@example.com"])):
            assert "SMTPUTF8" in team.send(channel, payload).result["error"]
        assert len(server.envelopes) == 1


def test_a_very_long_line_is_the_servers_to_judge(team, channel, mail_server):
    intent = team.send(channel, raw(PLAIN + b"x" * 5000))
    assert (intent.state, intent.result["status"], mail_server.envelopes) == ("failed", 500, [])


def test_what_djangos_own_backend_delivers_arrives_alike(team, channel, mail_server):
    headers = {"From": "Café <a@example.com>", "To": "list:;", "Date": "Mon, 02 Feb 2026 10:00 GMT"}
    headers["Message-ID"] = "<1@example.com>"
    message = EmailMultiAlternatives(
        "Grüße", ".\nü", "b@example.com", bcc=["root"], headers=headers
    )
    backend = "django.core.mail.backends.smtp.EmailBackend"
    get_connection(backend, host="127.0.0.1", port=mail_server.port).send_messages([message])
    team.send(channel, raw(message.message().as_bytes(), message.recipients(), message.from_email))
    theirs, ours = mail_server.envelopes
    assert (ours.mail_from, ours.rcpt_tos) == (theirs.mail_from, theirs.rcpt_tos)
    assert ours.original_content.partition(b"\r\n")[2] == theirs.original_content


BINARY = b"Content-Type: image/png\r\nContent-Transfer-Encoding: binary\r\n\r\n\x89\n\x00"


@pytest.mark.parametrize(
    ("payload", "field", "cause"),
    [
        ({**raw(PLAIN), "raw": "!"}, "raw", "base64"),
        (raw(b""), "raw", "starts with its headers"),
        (raw(b" more\r\n" + PLAIN), "raw", "starts with its headers"),
        (raw(PLAIN + b"\r.\rMAIL"), "raw", "carriage return"),
        (raw(b"onceward-intent-id : 1\r\n" + PLAIN), "raw", "replace the tag"),
        (raw(b"X-PM-Metadata-onceward_intent: 1\r\n" + PLAIN), "raw", "replace the tag"),
        (raw(multipart(b"mixed", BINARY)), "raw", "binary"),
        (raw(PLAIN, []), "to", "1 to 100"),
        (raw(PLAIN, [f"a{n}@example.com" for n in range(101)]), "to", "100"),
        (raw(PLAIN, ["a@example.com> NOTIFY=NEVER"]), "to[0]", "address"),
        (raw(PLAIN, sender="a@example.com\r\nRSET"), "from", "line breaks"),
        ({**raw(PLAIN), "subject": "Hi"}, "subject", "not a known field"),
    ],
)
def test_bad_raw_mail_is_refused_with_its_cause(team, channel, payload, field, cause):
    response = team.app.submit(channel, payload)
    assert (*problem(response), response.json()["field"]) == (
        422,
        "invalid_payload",
        f"payload.{field}",
    )
    assert cause in response.text
    assert not Intent.objects.exists()


@on("ses", "mailgun")
@pytest.mark.parametrize("end", [b"\r\n", b"\n"])
def test_a_provider_that_takes_mime_gets_every_byte(hosted, end):
    hosted.configure(retry_delay="0s")
    data = SIGNED.replace(b"\r\n", end)
    intent = hosted.send(RATE_LIMIT, payload=raw(data, ["a@example.com"], "bounces@example.com"))
    assert mime_sent(hosted) == f"Onceward-Intent-Id: {intent.id}".encode() + end + data
    assert hosted.fake.copies == {str(intent.id): 1}
    assert hosted.fake.sends[0].body == hosted.fake.sends[1].body
    if hosted.fake.name == "ses":
        sent = hosted.fake.effects[0].sent
        assert sent["Destination"] == {"ToAddresses": ["a@example.com"]}
        assert sent["FeedbackForwardingEmailAddress"] == "bounces@example.com"


@on("mailgun")
def test_mime_goes_to_mailgun_as_its_sdk_sends_it(hosted):
    intent = hosted.send(payload=raw(PLAIN, to := ["a@example.com", "b@example.com"]))
    assert b"Message-ID" not in mime_sent(hosted)
    files = {"message": ("message.mime", mime_sent(hosted))}
    with MailgunClient(auth=("api", API_KEY), api_url=hosted.fake.url) as client:
        fields = {"to": to, f"v:{TAG}": str(intent.id)}
        client.mimemessage.create(data=fields, files=files, domain="example.com")
    ours, theirs = hosted.fake.sends
    assert (ours.target, form_fields(ours)) == (theirs.target, form_fields(theirs))


@on_all_but("stripe")
def test_what_only_smtp_allows_is_refused_elsewhere(hosted, team):
    for payload in (
        raw(PLAIN, sender=""),
        raw(PLAIN, ["customer@example.com", "root"]),
        email(to="root"),
        raw(b"X-Mailgun-Variables: {}\r\n" + PLAIN),
        raw(b"Subject: No sender\r\n\r\n"),
    ):
        assert problem(team.app.submit(hosted.channel, payload)) == (422, "invalid_payload")


@on("ses")
def test_ses_states_its_longest_line(hosted, team):
    assert "998 bytes" in team.app.submit(hosted.channel, raw(PLAIN + b"x" * 999)).text
    assert hosted.send(payload=raw(PLAIN + b"x" * 998)).state == "accepted"


@on_all_but("stripe", "ses")
def test_a_look_up_finds_raw_mail(hosted, team):
    intent = hosted.unknown(payload=rich())
    hosted.look_up()
    assert team.app.state(intent) == "accepted"


@takes_fields
def test_converted_mail_is_the_request_that_its_fields_would_make(hosted):
    fields = email(
        **{"from": "Café Nord <quotes@example.com>"},
        to="Zoë <a@example.com>",
        cc="b@example.com",
        bcc="c@example.com",
        reply_to="Hélène <help@example.com>",
        subject="Grüße " * 20 + "!",
        text="Grüße\n",
        html='<img src="cid:logo@x">\n',
        headers={"X-Quote": "1042"},
        attachments=[
            {"filename": "attachment.png", "content": "UE5H", "content_id": "logo@x"},
            {"filename": "Angebot ü.pdf", "content": "JVBERgD/"},
        ],
    )
    intents = [hosted.send(payload=payload) for payload in (rich(), fields)]
    first, second = (
        json.loads(request.body.decode().replace(str(intent.id), "id"))
        for request, intent in zip(hosted.fake.sends, intents, strict=True)
    )
    assert (first, len(hosted.fake.effects)) == (second, 2)


@on("postmark")
def test_an_invitation_keeps_its_method_and_an_attached_mail_its_bytes(hosted):
    invitation = b"Content-Type: text/calendar; method=REQUEST\r\n\r\nBEGIN:VCALENDAR"
    hosted.send(payload=raw(multipart(b"alternative", b"\r\nCome.", invitation)))
    inner = b"subject:   odd\r\n\tfolding\r\n\r\n\xff\r\n"
    attached = b"Content-Type: message/rfc822\r\n\r\n" + inner
    hosted.send(payload=raw(multipart(b"mixed", b"\r\nSee.", attached)))
    [first], [second] = (effect.sent["Attachments"] for effect in hosted.fake.effects)
    assert first["ContentType"] == "text/calendar; method=REQUEST"
    assert base64.b64decode(second["Content"]) == inner


@takes_fields
def test_whatever_would_be_lost_is_refused_by_name(hosted, team):
    html, amp = b"Content-Type: text/html\r\n\r\nHi", b"Content-Type: text/x-amp-html\r\n\r\nHi"
    losses = {
        "signature or encryption": raw(SIGNED),
        "or encryption": raw(HEAD + b"Content-Type: application/pkcs7-mime\r\n\r\nAAAA"),
        "DKIM": raw(b"DKIM-Signature: v=1\r\n" + PLAIN),
        "bounce address": raw(PLAIN, sender="bounces@example.com"),
        "a bounce": email(headers={"From": "other@example.com"}),
        "not to get the mail": raw(PLAIN, ["other@example.com"]),
        "nobody in To": raw(PLAIN.replace(b"customer@example.com", b"list:;")),
        "second X-A": raw(b"X-A: 1\r\nX-A: 2\r\n" + PLAIN),
        "charset": raw(PLAIN + b"\xff"),
        "text/x-amp-html": raw(multipart(b"alternative", b"\r\nHi", amp, html)),
        "beside the HTML": raw(multipart(b"mixed", b"\r\nHi", html)),
        "multipart/report": raw(multipart(b"report", b"\r\nHi")),
        "malformed": raw(HEAD + b"Content-Transfer-Encoding: base64\r\n\r\nA"),
        "Resent-To": raw(b"Resent-To: a@example.com\r\n" + PLAIN),
    }
    for cause, payload in losses.items():
        response = team.app.submit(hosted.channel, payload)
        assert (problem(response), cause in response.text) == ((422, "invalid_payload"), True), (
            cause
        )
    assert not Intent.objects.exists()


@on("resend")
def test_a_row_that_its_channels_new_provider_cannot_carry_fails_unsent(hosted, team, mail_server):
    channel = team.channel("moving", provider="smtp", settings=mail_server.settings)
    intent = team.queue(channel, raw(SIGNED))
    hosted.configure("moving")
    dispatch.drain(channel.id)
    row = team.app.row(intent)
    assert (row["state"], hosted.fake.requests) == ("failed", [])
    assert "signature" in row["result"]["error"]


def test_one_view_of_either_kind():
    mail = view.read(body(rich()))
    assert (mail.is_raw, mail.envelope_sender, mail.message_id) == (True, "quotes@example.com", "")
    assert [mail.sender, *mail.to, *mail.cc, *mail.bcc, *mail.reply_to] == [
        ("Café Nord", "quotes@example.com"),
        ("Zoë", "a@example.com"),
        ("", "b@example.com"),
        ("", "c@example.com"),
        ("Hélène", "help@example.com"),
    ]
    assert (mail.subject, mail.text) == ("Grüße " * 20 + "!", "Grüße\n")
    attached = [(each.filename, each.size_bytes, each.media_type) for each in mail.attachments]
    assert attached == [("", 3, "image/png"), ("Angebot ü.pdf", 6, "application/pdf")]
    as_raw, as_fields = view.read(body(raw(PLAIN.strip()))), view.read(body(email()))
    assert vars(as_raw) == vars(as_fields) | {"is_raw": True}


def test_readdressing_raw_mail_leaves_its_body_alone():
    data = "Cc: Zoë <keep@example.com>,\r\n gone@example.com\r\n".encode() + SIGNED
    everyone = [f"{name}@example.com" for name in ("customer", "keep", "gone", "hidden")]
    payload = readdress(body(raw(data, everyone)), ["new@example.com"], ["GONE@example.com"])
    mail = view.read(body(payload))
    assert mail.recipients == ["new@example.com", "keep@example.com", "hidden@example.com"]
    assert (mail.to, mail.cc) == ([("", "new@example.com")], [("Zoë", "keep@example.com")])
    assert mail.message_id == ""
    assert base64.b64decode(payload["raw"]).endswith(SIGNED[SIGNED.index(b"Content-Type") :])
    sole = readdress(body(raw(PLAIN, ["typo@example.com"])), ["new@example.com"])
    assert sole["to"] == ["new@example.com"]


def test_readdressing_fields():
    headers = {"Message-Id": "<1@example.com>", "To": "list:;", "X-A": "1"}
    original = email(cc=["", "A <a@example.com>", "b@example.com"], bcc=None, headers=headers)
    assert readdress(body(original), ["new@example.com"], ["a@example.com"]) == email(
        to=["new@example.com"], cc=["b@example.com"], bcc=[], headers={"X-A": "1"}
    )


NAMES = [b"From", b"To", b"Cc", b"Subject", b"Content-Type", b"Content-Disposition", b"Content-ID"]
SCRAPS = [
    *(b"\r\n%s: " % name for name in [*NAMES, b"Content-Transfer-Encoding"]),
    *b"""multipart/mixed;boundary=b message/rfc822 message/delivery-status text/html ;charset=hex
    ;charset=utf-7 ;filename*=x''%ff ;name*0*=\xff ;name*= base64 x-uuencode =?utf-7?q?+2AA-?=
    =?x?b?!?= =?utf-8?q?=0A?= " ( < > , : ; @ \\ \x00 \xff \xc3\xbc a@example.com""".split(),
    *(b"\r\n\r\n", b"\r\n--b\r\n", b"\r\n--b--\r\n", b"\n", b" "),
]


@settings(derandomize=True, max_examples=400, deadline=None, database=None)
@given(st.lists(st.sampled_from(SCRAPS), max_size=25))
def test_odd_mail_is_always_readable_and_is_converted_or_refused(scraps):
    payload = body(raw(HEAD + b"X-A: 1" + b"".join(scraps)))
    mail = view.read(payload)
    shown = [mail.subject, mail.text or "", *map(str, mail.to), *(a[0] for a in mail.attachments)]
    assert b"\x00" not in "".join(shown).encode()
    moved = base64.b64decode(readdress(payload, ["new@example.com"])["raw"])
    assert message_from_bytes(moved)["To"] == "new@example.com"
    try:
        recipients = providers.get("resend")(api_key_env="KEY").check_payload(payload)
    except ValidationError:
        return
    assert recipients == ["customer@example.com"]
