import base64
import ssl

import pytest
import trustme
from aiosmtpd.smtp import AuthResult

from ledger.models import Intent
from ledger.sending import dispatch
from tests.support.database import pass_time
from tests.support.mail import DROP, STALL, FakeMailServer, email
from tests.support.server import free_port
from tests.support.team import problem


@pytest.fixture
def channel(team, mail_server):
    return team.channel(provider="smtp", settings=mail_server.settings)


def test_everything_in_a_message_arrives_intact(team, channel, mail_server):
    data = bytes(range(256)) * 40
    payload = email(
        **{"from": "Büro, Süd <büro@bücher.example>"},
        to=["李雷 <li@example.com>", "LI@example.com"],
        cc=['"O\'Neil, \\"Sam\\"" <sam@example.com>'],
        bcc=["hidden@example.com"],
        reply_to="help@example.com",
        subject="Ihr Angebot 見積もり 🎉 " * 6 + "=?utf-8?q?a=0D=0ABcc:_x@example.com?=",
        text="Grüße\n.\n..two dots\n" + "long " * 400 + "\n",
        html='<p>Grüße <img src="cid:logo"></p>',
        headers={"X-Note": "née", "List-Unsubscribe": f"<https://example.com/{'u' * 200}>"},
        attachments=[
            {"filename": "Angebot ü.pdf", "content": base64.b64encode(data).decode()},
            {"filename": "logo.png", "content": "aGk=", "content_id": "logo"},
        ],
    )
    intent = team.send(channel, payload)
    [envelope], [message] = mail_server.envelopes, mail_server.messages
    assert envelope.mail_from == "büro@xn--bcher-kva.example"
    assert envelope.rcpt_tos == ["li@example.com", "sam@example.com", "hidden@example.com"]
    assert b"hidden@" not in envelope.original_content
    assert max(map(len, envelope.original_content.split(b"\r\n"))) <= 998
    assert message["Subject"] == payload["subject"]
    assert message["To"].addresses[0].display_name == "李雷"
    assert message["Cc"].addresses[0].display_name == 'O\'Neil, "Sam"'
    assert (message["Reply-To"], message["Bcc"]) == ("help@example.com", None)
    assert {name: message[name] for name in payload["headers"]} == payload["headers"]
    assert message.get_body(["plain"]).get_content().replace("\r\n", "\n") == payload["text"]
    assert message.get_body(["html"]).get_content().strip() == payload["html"]
    [attachment] = message.iter_attachments()
    assert (attachment.get_filename(), attachment.get_content()) == ("Angebot ü.pdf", data)
    assert attachment.get_content_type() == "application/pdf"
    assert [part.get_content() for part in message.walk() if part["Content-ID"]] == [b"hi"]
    assert (intent.result["id"], intent.result["message_id"]) == ("Q1", message["Message-ID"])


@pytest.mark.parametrize(
    ("stage", "fault", "state", "copies"),
    [
        ("MAIL", "550 No", "failed", 0),
        ("MAIL", "451 Later", "queued", 0),
        ("MAIL", DROP, "queued", 0),
        ("RCPT", "550 No", "failed", 0),
        ("RCPT", "552 Too many recipients", "queued", 0),
        (".", "552 Too large", "failed", 0),
        ("RCPT", "421 Closing", "queued", 0),
        ("RCPT", STALL, "queued", 0),
        (".", "554 Spam", "failed", 0),
        (".", "451 Later", "queued", 0),
        (".", "251 Forwarded", "accepted", 1),
        (".", DROP, "unknown", 1),
        (".", STALL, "unknown", 1),
        (".", "\x00garbled", "unknown", 1),
        (".", "250 " + "x" * 9000, "unknown", 1),
    ],
    ids=lambda value: str(value)[:20].replace("\x00", ""),
)
def test_the_verdict_follows_the_stage(team, channel, mail_server, stage, fault, state, copies):
    if fault == STALL:
        team.channel(provider="smtp", settings=mail_server.settings, timeout="2s")
    mail_server.faults[stage] = fault
    intent = team.send(channel, email())
    dispatch.drain(channel.id)
    assert (intent.state, len(mail_server.envelopes)) == (state, copies)


def test_a_refused_connection_is_retryable(team):
    settings = {"host": "127.0.0.1", "port": free_port(), "security": "none"}
    assert team.send(team.channel(provider="smtp", settings=settings), email()).state == "queued"


def test_mail_taken_for_some_is_accepted_and_shown_to_support(team, channel, mail_server):
    mail_server.faults["gone@example.com"] = "550 No such mailbox"
    intent = team.send(channel, email(to=["a@example.com", "gone@example.com"]), reference="Q-7")
    assert intent.state == "accepted"
    assert intent.result["refused_recipients"] == {"gone@example.com": "550 No such mailbox"}
    assert b"Q-7" in team.support.browser.get("/?view=partly_refused").content
    assert b"550 No such mailbox" in team.support.browser.get(intent.get_absolute_url()).content


def test_a_recipient_refused_with_552_is_tried_again(team, mail_server):
    channel = team.channel(provider="smtp", settings=mail_server.settings, retry_delay="1h")
    mail_server.faults["b@example.com"] = "552 Too many recipients"
    intent = team.send(channel, email(to=["a@example.com", "b@example.com"]))
    mail_server.faults.clear()
    pass_time(hours=2)
    dispatch.drain(channel.id)
    assert team.app.state(intent) == "accepted"
    assert [e.rcpt_tos for e in mail_server.envelopes] == [["a@example.com", "b@example.com"]]


def test_every_attempt_carries_the_same_bytes(team, channel, mail_server):
    mail_server.faults["."] = DROP
    intent = team.send(channel, email(html="<p>Hi</p>"))
    mail_server.faults.clear()
    team.owner.find(intent, "nothing_found")
    team.owner.decide(intent, "resend_at_risk")
    dispatch.drain(channel.id)
    first, second = mail_server.envelopes
    assert first.original_content == second.original_content


@pytest.mark.parametrize(
    ("security", "without", "password"),
    [("starttls", [], "pässword"), ("tls", [], "password"), ("starttls", ["PLAIN"], "password")],
)
def test_tls_and_sign_in(team, tmp_path, monkeypatch, security, without, password):
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")

    def authenticate(server, session, envelope, mechanism, given):
        return AuthResult(success=tuple(given) == (b"quotes", password.encode()), handled=False)

    options = {"tls_context": context, "require_starttls": True, "auth_required": True}
    if security == "tls":
        options = {"ssl_context": context, "auth_require_tls": False}
    with FakeMailServer(
        authenticator=authenticate, auth_exclude_mechanism=without, **options
    ) as server:
        settings = {**server.settings, "security": security, "username": "quotes"}
        settings["password_env"] = "SMTP_PASSWORD"
        monkeypatch.setenv("SMTP_PASSWORD", password)
        assert (
            team.send(team.channel("a", provider="smtp", settings=settings), email()).state
            == "queued"
        )
        settings["ca_file"] = str(tmp_path / "ca.pem")
        channel = team.channel(provider="smtp", settings=settings)
        assert team.send(channel, email()).state == "accepted"
        monkeypatch.setenv("SMTP_PASSWORD", "wrong")
        assert team.send(channel, email()).state == "failed"
        assert len(server.envelopes) == 1


def test_starttls_never_falls_back_to_plain_text(team, mail_server):
    channel = team.channel(
        provider="smtp", settings={**mail_server.settings, "security": "starttls"}
    )
    assert "STARTTLS" in team.send(channel, email()).result["error"]
    assert mail_server.envelopes == []


@pytest.mark.parametrize(
    ("change", "field"),
    [
        ({"subject": "Hi\r\nBcc: x@example.com"}, "subject"),
        ({"subject": "Hi\u2028there"}, "subject"),
        ({"to": ["a@example.com\nRCPT TO:<x@example.com>"]}, "to[0]"),
        ({"to": ["a@example.com, b@example.com"]}, "to[0]"),
        ({"from": "nobody"}, "from"),
        ({"headers": {"X-A": "b\nBcc: x@example.com"}}, "headers.X-A"),
        ({"headers": {"Bcc": "x@example.com"}}, "headers.Bcc"),
        ({"attachments": [{"filename": "a\r\n", "content": ""}]}, "attachments[0].filename"),
        ({"attachments": [{"filename": "a", "content": "!"}]}, "attachments[0].content"),
        ({"host": "elsewhere.example"}, "host"),
        ({"to": []}, ""),
    ],
)
def test_bad_mail_is_refused_by_field(team, channel, change, field):
    response = team.app.submit(channel, email(**change))
    assert problem(response) == (422, "invalid_payload")
    assert response.json()["field"] == f"payload.{field}".rstrip(".")
    assert not Intent.objects.exists()
