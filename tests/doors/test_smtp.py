"""The SMTP door, on a real socket, in front of a fake mail server."""

import asyncio
import base64
import json
import logging
import os
import pwd
import re
import smtplib
import socket
import ssl
import subprocess
import tempfile
import threading
from contextlib import suppress
from email.message import EmailMessage
from email.policy import SMTP
from email.utils import make_msgid
from pathlib import Path
from socketserver import StreamRequestHandler, ThreadingTCPServer

import pytest
from django.db import OperationalError

from console import tokens
from console.doors import smtp, smtp_intake, smtp_session, smtp_tls
from console.models import Token
from console.runtime.errors import StartupError
from ledger.intake import recording
from ledger.models import Intent, Suppression
from ledger.providers.kit.email import sameness
from tests.support import database, node
from tests.support.server import free_port, is_listening
from tests.support.smtp_door import PLAIN, send
from tests.support.waiting import eventually, program, together


def built(text="Grüße", cte="8bit", **headers):
    message, logo = EmailMessage(SMTP), make_msgid(domain="example.com")
    for name, value in {"From": "quotes@example.com", "Subject": "Hi", **headers}.items():
        message[name.replace("_", "-")] = value
    message.set_content(text, cte=cte)
    message.add_alternative(f'<img src="cid:{logo[1:-1]}">', "html")
    message.get_payload()[1].add_related(b"png", "image", "png", cid=logo)
    return message.as_bytes()


def test_a_mail_arrives_byte_for_byte_without_its_labels(door):
    head = "Date: Mon, 4 Jan 2027 10:00:00 +0000\r\nMessage-ID: <1@x>\r\nsubject:  Grüße\r\n"
    data = f"{head}\r\n.\r\n..\r\nGrüße {'x' * 2000}\r\n".encode()
    labels = b"Onceward-Key: k-1\r\nOnceward-Reference: Q-7\r\nonceward-purpose: quote\r\n"
    session = door.connect()
    assert {"size", "8bitmime", "smtputf8", "starttls", "auth"} <= session.esmtp_features.keys()
    options = ["SMTPUTF8", "BODY=8BITMIME", "AUTH=<>"]
    reply = send(session, labels + data, ["zoë@example.com"], "", options)
    intent = Intent.objects.get()
    assert reply == f"250 2.0.0 OK queued as {intent.id}"
    assert (intent.key, intent.reference, intent.purpose) == ("k-1", "Q-7", "quote")
    stored = json.loads(intent.payload.body)
    assert stored == {
        "raw": base64.b64encode(data).decode(),
        "from": "<>",
        "to": ["zoë@example.com"],
    }
    data = data.replace(b"x" * 2000, b"")
    intent_id = send(session, data).split()[-1]
    expected = f"Onceward-Intent-Id: {intent_id}\r\n".encode() + data
    assert expected in [envelope.original_content for envelope in door.delivered()]


@pytest.mark.parametrize("header", ["Onceward_Key", "Idempotency_Key", "Onceward_Reference"])
def test_a_retry_is_a_repeat_and_another_mail_under_its_key_is_refused(door, header):
    session, key = door.connect(), {header: "<1042@example.com>"}
    first = send(session, built(**key, Date="Mon, 4 Jan 2027 10:00:00 +0000"))
    noise = {
        "Date": "Mon, 4 Jan 2027 10:05:00 +0000",
        "Received": "by relay",
        "DKIM_Signature": "v=1",
    }
    assert send(session, built(cte="base64", **noise, **key)) == first
    assert re.match(
        f"554 5.6.0 key_reused: .*{first.split()[-1]}", send(session, built("No", **key))
    )
    assert (first[:3], len(door.delivered())) == ("250", 1)
    assert sorted(Suppression.objects.values_list("outcome", flat=True)) == ["key_reused", "queued"]


def test_without_a_key_the_envelope_and_then_the_content_tell_mails_apart(door, team, mail_server):
    team.channel("mail", provider="smtp", settings=mail_server.settings, repeat_within="10m")
    session, named = door.connect(), b"Message-ID: <1@x>\r\n" + PLAIN
    for _ in range(2):
        for data in (named, PLAIN, PLAIN + b"More.\r\n"):
            for to in ("a@example.com", "b@example.com"):
                assert send(session, data, [to]).startswith("250")
    assert len(door.delivered()) == 4
    database.pass_time(minutes=11)
    assert [send(session, data, ["a@example.com"])[:3] for data in (named, PLAIN)] == ["250"] * 2
    assert len(door.delivered()) == 5


def test_one_message_id_may_carry_two_mails(door):
    session, named = door.connect(), b"Message-ID: <1@x>\r\n" + PLAIN
    replies = [send(session, named + text) for text in (b"Opened\r\n", b"Closed\r\n") * 2]
    assert (replies[:2], len(door.delivered())) == (replies[2:], 2)


def test_the_rest_of_a_mails_recipients_continue_it(door):
    session, data = door.connect(), b"Onceward-Key: news\r\n" + PLAIN
    people = [f"{n}@example.com" for n in range(120)]
    for part in (people[:50], people[50:100], people[100:], people[50:100], people[10:60]):
        assert send(session, data, part)[:3] == "250"
    for other in ((data, [people[0], "new@example.com"]), (data + b"PS", ["new@example.com"])):
        assert send(session, *other)[:3] == "554"
    assert sorted(to for sent in door.delivered() for to in sent.rcpt_tos) == sorted(people)


def test_a_mail_that_is_not_going_does_not_get_250(door, team, mail_server):
    session, named = door.connect(), b"Message-ID: <1@x>\r\n" + PLAIN
    team.app.post(f"/intents/{send(session, named).split()[-1]}/cancel", reason="No.")
    assert (send(session, named)[:3], send(session)[:3]) == ("554", "250")
    assert len(door.delivered()) == 1
    mail_server.faults["."] = "554 No"
    send(session, named + b"Other\r\n")
    door.delivered()
    assert send(session, named + b"Other\r\n")[:3] == "451"


def test_mails_that_read_differently_never_compare_the_same():
    broken = b"Content-Transfer-Encoding: base64\r\n\r\n"
    attached = b"Content-Type: message/rfc822\r\n\r\nDate: %d\r\n\r\nHi"
    parts = b"Content-Type: multipart/mixed; boundary=b\r\n\r\n%b\r\n--b\r\n\r\nHi\r\n--b--\r\n%b"
    mails = [PLAIN, b"X-A: 1\r\n" + PLAIN, b"X-A: \xfe\r\n" + PLAIN, b"X-A: \xff\r\n" + PLAIN]
    mails += [broken + b"QQ==!", broken + b"QQ==?", attached % 1, attached % 2]
    mails += [parts % (b"", b""), parts % (b"a", b""), parts % (b"", b"a")]
    mails += [b"Content-Type: message/rfc822\r\n\r\n" * 2000 + end for end in (b"a", b"b")]
    assert len(set(map(sameness.digest, mails))) == len(mails)


def test_one_mail_sent_over_many_connections_at_once_is_one_mail(door):
    sessions = [door.connect() for _ in range(6)]
    replies = together(6, lambda index: send(sessions[index], built(Onceward_Key="k")))
    assert (len(set(replies)), replies[0][:3], len(door.delivered())) == (1, "250", 1)


def test_nothing_is_taken_without_a_live_token_for_that_email_channel(door, team, receiver, caplog):
    caplog.set_level(logging.DEBUG)
    stranger = door.connect(token=None)
    assert send(stranger).startswith("530")
    assert stranger.rcpt("a@example.com")[0] == stranger.docmd("DATA")[0] == 503
    stranger.docmd(team.app.token)
    limited = tokens.create(team.service, channels=[team.channel("crm")])
    for user, password, cause in [
        ("mail", "wrong", "live"),
        ("mail", limited, "channels"),
        ("mail", team.outsider.token, "channels"),
        ("mail", team.auditor.token, "support staff"),
        (team.app.token, team.app.token, "channels"),
        ("crm", limited, "does not send email"),
        ("quotes-callbacks", team.app.token, "callbacks"),
    ]:
        session = door.connect(token=None)
        with pytest.raises(smtplib.SMTPAuthenticationError, match=f"535.*{cause}"):
            session.login(user, password)
        assert send(session).startswith("530")
    # smtplib has tried both mechanisms, so this is the third try.
    assert session.docmd("AUTH PLAIN AGEAYg==")[0] == 535
    assert session.file.read() == b""

    session = door.connect()
    assert session.mail("quotes@example.com")[0] == session.rcpt("a@example.com")[0] == 250
    tokens.revoke(Token.objects.filter(service=team.service).earliest("id"))
    assert session.data(PLAIN)[0] == 530
    assert send(session).startswith("530")
    assert not Intent.objects.exists()
    assert team.app.token.lower() not in caplog.text.lower()


def test_off_loopback_it_needs_a_certificate_and_then_starttls(door, team, monkeypatch):
    with pytest.raises(StartupError, match="needs TLS"):
        smtp.needs_tls("0.0.0.0", None)
    tls = smtp_tls.context("door.test")
    assert smtp.needs_tls("0.0.0.0", tls)
    monkeypatch.setattr(smtp, "needs_tls", lambda *_: True)
    with smtp.running("127.0.0.1", 0, tls) as port:
        session = door.connect(token=None, at=port)
        assert not session.has_extn("auth")
        assert (session.docmd("AUTH LOGIN")[0], send(session)[:3]) == (530, "530")
        session.starttls(context=ssl.create_default_context(cafile=door.authority))
        session.login("mail", team.app.token)
        assert send(session).startswith("250")
        session.quit()
    assert len(door.delivered()) == 1
    monkeypatch.setenv(smtp_tls.CERTIFICATE, str(door.authority))
    with pytest.raises(StartupError, match="unencrypted key"):
        smtp_tls.context()


def test_a_refusal_names_its_cause_and_the_session_goes_on(door, monkeypatch):
    monkeypatch.setattr(smtp_session, "MAX_MAIL_BYTES", 10_000)
    session = door.connect()
    for data, reply in [
        (b"No headers here\r\n", "554 .*whole mail"),
        (PLAIN + b"a\rb\r\n", "554 .*carriage return"),
        ("Onceward-Key: é\r\n".encode() + PLAIN, "554 .*Onceward-Key.*ASCII"),
        (b"Onceward-Key: a\r\nOnceward-Key: b\r\n" + PLAIN, "554 .*twice"),
        (b"Onceward-Reference: \x00\r\n" + PLAIN, "554 .*NUL"),
        (PLAIN + b"line\r\n" * 2000, "552"),
    ]:
        assert re.match(reply, send(session, data, ["refused@example.com"]))
    assert send(session, to=["a@" + "b" * 300]).startswith("553")
    session.rset()
    assert send(session, to=[f"{n}@example.com" for n in range(101)]).startswith("452")
    assert session.data(PLAIN)[0] == 250
    assert [len(envelope.rcpt_tos) for envelope in door.delivered()] == [100]


@pytest.mark.parametrize("error", [OperationalError, RuntimeError])
def test_while_the_ledger_fails_the_client_is_told_to_try_again(door, monkeypatch, error):
    def fail(*_, **__):
        with pytest.raises(RuntimeError, match="no running event loop"):
            asyncio.get_running_loop()
        raise error("a secret")

    session = door.connect()
    with monkeypatch.context() as away:
        away.setattr(recording, "submit", fail)
        replies = [send(session)]
        away.setattr(tokens, "actor_for", fail)
        replies.append(send(session))
        with pytest.raises(smtplib.SMTPAuthenticationError, match=r"\(45[14]"):
            door.connect()
    assert [(reply[:3], "secret" in reply) for reply in replies] == [("451", False)] * 2
    assert (send(session)[:3], len(door.delivered())) == ("250", 1)


def test_the_limits_on_connections_and_time(door, monkeypatch):
    def last_words():
        with socket.create_connection(("127.0.0.1", door.port), 60) as silent:
            return silent.makefile().readlines()[-1]

    signed_in = door.connect()
    for limit, value, words in [
        ("MAX_CONNECTIONS", 1, "Too many"),
        ("SIGN_IN_SECONDS", 0.01, "Timed out"),
        ("COMMAND_SECONDS", 0.01, "Timed out"),
    ]:
        with monkeypatch.context() as lower:
            lower.setattr(smtp_session, limit, value)
            assert re.match(f"421 .*{words}", last_words())
    assert send(signed_in).startswith("250")


def test_stopping_answers_the_mail_that_is_being_recorded(door, monkeypatch):
    entered, release, record = threading.Event(), threading.Event(), smtp_intake.record
    monkeypatch.setattr(smtp, "STOP_SECONDS", 60)
    monkeypatch.setattr(
        smtp_intake, "record", lambda *mail: (entered.set(), release.wait(60), record(*mail))[2]
    )
    running = smtp.running("127.0.0.1", 0)
    port = running.__enter__()
    idle, busy = door.connect(at=port), door.connect(at=port)
    steps = [
        lambda: send(busy)[:3],
        lambda: (entered.wait(60), running.__exit__(None, None, None))[0],
        lambda: (idle.getreply()[0], release.set())[0],
    ]
    assert together(3, lambda index: steps[index]()) == ["250", True, 421]
    assert (is_listening(port), len(door.delivered())) == (None, 1)


def test_nodemailer(door, team, mail_server):
    sent = node.run("nodemailer_send.mjs", door.port, "mail", team.app.token, door.authority)
    first, again, other = json.loads(sent)
    assert first == again == f"250 2.0.0 OK queued as {Intent.objects.get().id}"
    assert other.startswith("554 5.6.0 key_reused")
    [envelope], [message] = door.delivered(), mail_server.messages
    assert envelope.rcpt_tos == ["customer@example.com", "archive@example.com"]
    assert (message["From"], message["Onceward-Key"]) == ("Café Nord <quotes@example.com>", None)
    assert next(message.iter_attachments()).get_content() == b"\x00\xff\n"


EXIM = """
primary_hostname = exim.test
exim_user = {uid}
exim_group = {gid}
spool_directory = {folder}/spool
log_file_path = {folder}/%slog
keep_environment =
tls_advertise_hosts =
begin routers
onceward:
  driver = manualroute
  route_list = * 127.0.0.1
  self = send
  transport = onceward
begin transports
onceward:
  driver = smtp
  port = {port}
  allow_localhost
  hosts_avoid_tls = *
  hosts_require_auth = *
begin retry
* * F,1h,1s
begin authenticators
plain:
  driver = plaintext
  public_name = PLAIN
  client_send = ^mail^{token}
"""


def test_exim_retries_after_a_lost_250_and_there_is_one_mail(door, team):
    acknowledged = []

    class Proxy(StreamRequestHandler):
        def forward(self, onward):
            with suppress(OSError):
                while data := self.connection.recv(65536):
                    onward.sendall(data)

        def handle(self):
            with socket.create_connection(("127.0.0.1", door.port)) as onward:
                threading.Thread(target=self.forward, args=[onward], daemon=True).start()
                for line in onward.makefile("rb"):
                    if b"queued as" in line:
                        acknowledged.append(line)
                        if len(acknowledged) == 1:
                            return self.connection.shutdown(socket.SHUT_RDWR)
                    self.wfile.write(line)

    user = pwd.getpwnam("nobody") if os.geteuid() == 0 else pwd.getpwuid(os.geteuid())
    with (
        tempfile.TemporaryDirectory() as name,
        ThreadingTCPServer(("127.0.0.1", 0), Proxy) as proxy,
    ):
        folder, exim = Path(name), [program("exim4", "exim"), "-C", f"{name}/conf"]
        os.chown(folder, user.pw_uid, user.pw_gid)
        where = {"folder": folder, "port": proxy.server_address[1], "token": team.app.token}
        (folder / "conf").write_text(EXIM.format(uid=user.pw_uid, gid=user.pw_gid, **where))
        threading.Thread(target=proxy.serve_forever, args=[0.02], daemon=True).start()
        try:
            subprocess.run([*exim, "-odf", "customer@example.com"], input=PLAIN, check=True)
            assert len(list(folder.glob("spool/input/*-D"))) == 1
            subprocess.run([*exim, "-qff"], check=True)
        finally:
            proxy.shutdown()
        assert not list(folder.glob("spool/input/*-D"))
    assert acknowledged == [f"250 2.0.0 OK queued as {Intent.objects.get().id}\r\n".encode()] * 2
    assert len(door.delivered()) == 1


@pytest.mark.slow
def test_serve_opens_the_door_and_sigterm_closes_it(installation, mail_server):
    installation.apply({"name": "mail", "provider": "smtp", "settings": mail_server.settings})
    installation.serve("serve", "--smtp-port", str(port := free_port()))
    token = installation.token("--service", "quotes")
    with smtplib.SMTP("127.0.0.1", port, "client.test", timeout=60) as session:
        session.login("mail", token)
        assert send(session).startswith("250")
        assert len(eventually(lambda: mail_server.envelopes)) == 1
        installation.server.terminate()
        assert session.getreply()[0] == 421
    assert installation.server.wait(60) == 0
    assert not re.search(f"Traceback|ERROR|{token}", installation.log.read_text())


@pytest.mark.slow
def test_the_demo_says_how_to_use_its_door(installation):
    installation.serve("demo")
    said = r"SMTP .* port (\d+), no TLS, username (\S+), password (\S+)"
    port, *login = eventually(lambda: re.search(said, installation.log.read_text())).groups()
    with smtplib.SMTP("127.0.0.1", int(port), "client.test", timeout=60) as session:
        session.login(*login)
        intent_id = send(session).split()[-1]
    assert installation.client(token=login[1]).reaches(intent_id, "accepted")
