"""Greeting a mail server, signing in with a token, and recipients who are deferred."""

import json
import socket
from datetime import UTC, datetime
from urllib.parse import parse_qsl
from uuid import uuid4

import pytest
from aiosmtpd.smtp import AuthResult
from pydantic import ValidationError

from ledger.providers.kit.provider import Call
from ledger.providers.kit.transport.deadline import Deadline
from ledger.providers.smtp import Smtp
from ledger.sending import channel_checks
from tests.support.mail import FakeMailServer, email
from tests.support.server import Reply, Server

OAUTH = {"username": "a@example.com", "oauth_client_id": "app", "oauth_client_secret_env": "SECRET"}


@pytest.mark.parametrize(
    ("machine", "setting", "greeting"),
    [
        ("3f2a9c", None, "[127.0.0.1]"),
        ("app.example.com", None, "app.example.com"),
        ("3f2a9c", "out.example.com", "out.example.com"),
    ],
)
def test_the_greeting_is_never_a_short_name(
    team, mail_server, monkeypatch, machine, setting, greeting
):
    monkeypatch.setattr(socket, "gethostname", lambda: machine)
    settings = {**mail_server.settings, "ehlo_name": setting}
    team.send(team.channel(provider="smtp", settings=settings), email())
    assert (mail_server.greetings, len(mail_server.envelopes)) == ([greeting], 1)


def test_all_wait_for_a_deferred_recipient_until_the_last_attempt(mail_server):
    def send(will_retry):
        body = json.dumps(email(cc="later@example.com")).encode()
        now, deadline = datetime.now(UTC), Deadline.after(30)
        call = Call(uuid4(), "key", None, "", now, body, deadline, will_retry=will_retry)
        return Smtp(**mail_server.settings).send(call)

    mail_server.faults["later@example.com"] = "450 Greylisted"
    waiting = send(will_retry=True)
    assert (waiting.outcome, waiting.temporary, mail_server.envelopes) == ("refused", True, [])
    assert send(will_retry=False).refused_recipients == {"later@example.com": "450 Greylisted"}
    mail_server.faults["later@example.com"] = "550 Gone"
    assert send(will_retry=True).outcome == "accepted"
    assert [envelope.rcpt_tos for envelope in mail_server.envelopes] == [
        ["customer@example.com"]
    ] * 2


class Tokens(Server):
    def answer(self, request):
        if dict(parse_qsl(request.body.decode())) != {
            "grant_type": "client_credentials",
            "client_id": "app",
            "client_secret": "s3cret & more",
            "scope": "https://outlook.office365.com/.default",
        }:
            return Reply(401, {"error": "invalid_client"})
        self.valid = uuid4().hex * 18
        return Reply(200, {"access_token": self.valid, "expires_in": 3599})


class Exchange(FakeMailServer):
    def __init__(self, tokens):
        self.tokens = tokens
        super().__init__(auth_require_tls=False, auth_exclude_mechanism=["PLAIN", "LOGIN"])

    async def auth_XOAUTH2(self, server, arguments):
        expected = f"user=a@example.com\x01auth=Bearer {self.tokens.valid}\x01\x01"
        if await server.challenge_auth("") == expected.encode():
            return AuthResult(success=True)
        await server.challenge_auth('{"status": "401"}')
        return AuthResult(success=False, handled=False)


def test_xoauth2_keeps_its_token_and_replaces_a_revoked_one(team, monkeypatch):
    monkeypatch.setenv("SECRET", "s3cret & more")
    with Tokens() as tokens, Exchange(tokens) as server:
        settings = {**server.settings, **OAUTH, "oauth_token_url": tokens.url}
        channel = team.channel(provider="smtp", settings=settings, retry_delay="1h")
        assert [team.send(channel, email()).state for _ in range(2)] == ["accepted"] * 2
        assert len(tokens.requests) == 1
        tokens.valid = "another"
        assert [team.send(channel, email()).state for _ in range(2)] == ["queued", "accepted"]
        monkeypatch.setenv("SECRET", "wrong")
        assert team.send(channel, email()).state == "queued"
        assert "401 invalid_client" in channel_checks.run(channel)[0].words
        assert len(server.envelopes) == 3


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"oauth_token_url": None}, "XOAUTH2 needs"),
        ({"password_env": "PASSWORD"}, "no password_env"),
        ({"oauth_token_url": "http://login.example.com/"}, "must be https"),
        ({"security": "none"}, "starttls or tls"),
        ({"ehlo_name": "a\r\nRSET"}, "ehlo_name"),
    ],
)
def test_unsafe_or_partial_settings_are_refused(change, cause):
    settings = {"host": "example.com", "port": 587, "oauth_token_url": "https://example.com/"}
    with pytest.raises(ValidationError, match=cause):
        Smtp(**settings | OAUTH | change)


def test_a_deferred_recipient_holds_a_row_back_only_while_it_has_attempts(team, mail_server):
    mail_server.faults["later@example.com"] = "450 Greylisted"
    settings = mail_server.settings
    channel = team.channel(provider="smtp", settings=settings, max_attempts=3, retry_delay="0s")
    intent = team.send(channel, email(cc="later@example.com"))
    assert (intent.state, intent.attempt_count, len(mail_server.envelopes)) == ("accepted", 3, 1)
