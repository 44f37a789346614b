"""Emails given as fields, with what real applications put in them."""

import json
from datetime import UTC, datetime
from email import message_from_bytes, policy
from email.utils import formataddr
from uuid import uuid4

import jsonschema
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from ledger import providers
from ledger.providers.kit.email import mime
from ledger.providers.kit.email.mail import Email
from ledger.providers.kit.provider import Call
from ledger.providers.kit.transport.deadline import Deadline
from tests.support.hosting import on
from tests.support.mail import email, raw

CAFE = formataddr(("Café, Nord", "quotes@example.com"))
INVITATION = {
    "filename": "invite.ics",
    "content": "/A==",
    "content_type": 'text/calendar; method=REQUEST; charset="iso-8859-1"',
}


@pytest.fixture
def send(team, mail_server):
    channel = team.channel(provider="smtp", settings=mail_server.settings)

    def send(**changes):
        assert team.send(channel, email(**changes)).state == "accepted"
        return mail_server.envelopes[-1], mail_server.messages[-1]

    return send


def test_encoded_words_reach_the_reader_as_text(send):
    headers = {"Reply-To": f"{CAFE}, Zoë <z@example.com>", "Sender": "Zoë <z@example.com>"}
    headers |= {"X-Note": "=?iso-8859-1?q?n=E9e?=", "List-Help": "<https://example.com/?a=?b>"}
    subject = "=?utf-8?q?Gr=C3?= =?UTF-8?b?vMOfZQ==?= to you"
    envelope, message = send(**{"from": CAFE}, subject=subject, headers=headers)
    shown = [a for name in ("From", "Reply-To", "Sender") for a in message[name].addresses]
    assert [a.display_name for a in shown] == ["Café, Nord", "Café, Nord", "Zoë", "Zoë"]
    assert (message["Subject"], message["X-Note"]) == ("Grüße to you", "née")
    assert b"List-Help: <https://example.com/?a=?b>" in envelope.original_content


@on("resend")
def test_a_provider_that_takes_fields_gets_the_text(hosted):
    hosted.send(payload=email(**{"from": CAFE}, cc=[""], headers={"Reply-To": CAFE}))
    sent = hosted.fake.effects[0].sent
    assert [sent["from"]] == sent["reply_to"] == ['"Café, Nord" <quotes@example.com>']
    assert list(sent["headers"]) == ["Message-ID"]


@pytest.mark.parametrize("to", ["list@example.com", "undisclosed-recipients:;"])
def test_headers_say_what_is_shown_and_fields_where_it_goes(send, to):
    fields = {"from": "bounces@example.net", "to": [], "cc": [""], "bcc": [None, "root"]}
    envelope, message = send(**fields, headers={"from": "a@example.com", "To": to})
    assert (envelope.mail_from, envelope.rcpt_tos) == ("bounces@example.net", ["root"])
    assert [message.get_all(n) for n in ("From", "To", "Cc")] == [["a@example.com"], [to], None]


def test_a_long_header_is_folded(send):
    ids = " ".join(f"<{uuid4()}@mail.example.com>" for _ in range(40))
    envelope, message = send(headers={"References": ids})
    assert message["References"] == ids
    assert max(map(len, envelope.original_content.splitlines())) < 100


def test_parts_keep_their_parameters_and_content_ids(send):
    content_id = f"<{'logo' * 30}@example.com>"
    logo = {"filename": "logo.png", "content": "aGk=", "content_id": content_id}
    envelope, message = send(html="<p>Hi</p>", attachments=[INVITATION, logo])
    [part] = message.iter_attachments()
    assert (part.get_param("method"), part.get_content()) == ("REQUEST", "ü")
    assert f"Content-ID: {content_id}".encode() in envelope.original_content


@on("mailgun")
@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({"attachments": [INVITATION]}, b'method="REQUEST"'),
        ({"headers": {"To": "list@example.com"}}, b"To: list@example.com"),
        ({"to": [], "bcc": ["customer@example.com"]}, b"Thank you."),
    ],
)
def test_what_mailguns_form_cannot_say_goes_as_mime(hosted, change, expected):
    hosted.send(payload=email(**change))
    [effect] = hosted.fake.effects
    assert expected in effect.sent["message"]
    assert effect.sent["to"] == b"customer@example.com"


@on("sendgrid")
def test_sendgrid_takes_no_parameters(hosted, team):
    assert "lose method" in team.app.submit(hosted.channel, email(attachments=[INVITATION])).text
    harmless = {**INVITATION, "content_type": "text/calendar; charset=UTF-8"}
    assert hosted.send(payload=email(attachments=[harmless])).state == "accepted"


@pytest.mark.parametrize(
    "change",
    [
        {"headers": {"From": "a@example.com, b@example.com"}},
        {"headers": {"To": "a@example.com", "TO": "b@example.com"}},
        {"headers": {"Reply-To": "not an address"}},
        {"headers": {"References": "x" * 901}},
        {"attachments": [{**INVITATION, "content_type": 'text/csv; a="b\r\nBcc: c"'}]},
        {"attachments": [{**INVITATION, "content_type": 'text/csv; a="=?utf-8?q?=0A?="'}]},
        {"attachments": [{**INVITATION, "filename": "=?utf-8?q?a=0Ab?="}]},
        {"to": [""], "cc": [None]},
    ],
)
def test_what_cannot_be_written_safely_is_refused(change):
    with pytest.raises(ValidationError):
        Email.model_validate(email(**change))


SCRAPS = [
    "=?utf-8?q?",
    "=?x?b?",
    "=0D=0ABcc:_x",
    "=C3=BC",
    "?=",
    "ü",
    " ",
    "a",
    ",",
    '"',
    "\\",
    ":",
]
texts = st.lists(st.sampled_from(SCRAPS), max_size=10).map("".join)


@settings(derandomize=True, max_examples=300, deadline=None, database=None)
@given(texts, texts, texts)
def test_no_text_becomes_a_header_or_a_recipient(name, subject, note):
    payload = email(to=f"{name} <a@example.com>", subject=subject, headers={"X-Note": note})
    mail = Email.model_validate(payload)
    call = Call(uuid4(), "key", None, "", datetime.now(UTC), b"", Deadline.after(1))
    message = message_from_bytes(mime.render(mail, call), policy=policy.SMTP)
    assert mail.recipients == [a.addr_spec for a in message["To"].addresses] == ["a@example.com"]
    assert len(message.keys()) == 10
    assert "\n" not in "".join(message.values())
    assert message["Subject"].strip() == mail.subject.strip()


@pytest.mark.parametrize(
    ("payload", "fits"),
    [
        (email(), True),
        (email(to="root", cc=None, bcc=[None, ""], text=None, html="", headers={"A": "b"}), True),
        (email(attachments=[{**INVITATION, "content_id": "<a@b>"}]), True),
        (raw(b"Subject: Hi\r\n\r\n", sender=""), True),
        (email(text=None), False),
        (email(raw="QTogYg=="), False),
        (email(attachments=[{"filename": "a"}]), False),
        (email(attachments=[{**INVITATION, "content_type": "text"}]), False),
        ({"raw": "QTogYg==", "to": ["root"]}, False),
        ([], False),
    ],
)
def test_the_schema_and_the_check_agree(payload, fits):
    provider = providers.get("smtp")(host="127.0.0.1", port=25)
    jsonschema.Draft202012Validator.check_schema(provider.payload_schema())
    assert jsonschema.Draft202012Validator(provider.payload_schema()).is_valid(payload) == fits
    if fits:
        assert provider.check_payload(json.dumps(payload).encode())
    else:
        with pytest.raises(ValidationError):
            provider.check_payload(json.dumps(payload).encode())
