"""The Django backend, in this process, judged by Django's own SMTP backend."""

import base64
import os
import random
import re
import subprocess
import sys
from datetime import timedelta
from email.message import MIMEPart
from email.mime.image import MIMEImage
from email.mime.text import MIMEText
from email.utils import formataddr, make_msgid
from pathlib import Path
from types import SimpleNamespace

import django
import pytest
from celery import Celery
from django.core.exceptions import ImproperlyConfigured
from django.core.mail import EmailMessage, EmailMultiAlternatives
from django.core.mail.backends import smtp
from onceward_client import InvalidRequest, KeyReused, OncewardError, Unreachable
from onceward_client.django import EmailBackend, NotSent

from ledger.models import Intent
from ledger.sending import dispatch
from tests.support import database
from tests.support.gateway import Gateway
from tests.support.hosted import API_KEY, FakePostmark, FakeResend, FakeSendGrid
from tests.support.mail import STALL
from tests.support.manual import manual_settings
from tests.support.server import Server, free_port

PEOPLE = {"from_email": "quotes@example.com", "to": ["customer@example.com"]}
WORDS = ["quote", "Grüße", "見積もり", "🎉", "From ", ".", "a=b", "x" * 90, '"so"', "é" * 40]


@pytest.fixture
def site(team, mail_server):
    """Its `send` does not wait unless it is asked to, and `delivered` sends what is queued."""
    channel = team.channel("mail", provider="smtp", settings=mail_server.settings, sensitive=True)
    with Gateway() as gateway:
        usual = {"url": gateway.url, "token": team.app.token, "channel": "mail"}

        def send(*messages, **options):
            options = usual | {"wait": False, "give_up_after": None} | options
            return EmailBackend(**options).send_messages(messages)

        def delivered():
            dispatch.drain(channel.id)
            return len(mail_server.envelopes)

        yield SimpleNamespace(send=send, delivered=delivered, **usual)


def mail(body="Thank you.", kind=EmailMultiAlternatives, subject="Your quote", **more):
    return kind(subject, body, **PEOPLE | more)


def picture():
    if django.VERSION >= (6, 0):
        (part := MIMEPart()).set_content(b"\x89PNG\n", "image", "png", cid="<logo>")
    else:
        (part := MIMEImage(b"\x89PNG\n", "png"))["Content-ID"] = "<logo>"
    part["Content-Location"] = "logo.png"
    return part


class Encrypted(EmailMessage):
    """Its text comes from an attribute that Django knows nothing of."""

    def __init__(self, *arguments, code="1234", **more):
        super().__init__(*arguments, **more)
        self.code = code

    def pad(self):
        self.last_pad = os.urandom(64)
        return self.last_pad

    def message(self, **options):
        pad, plain = self.pad(), f"{self.body} {self.code}".encode()
        sealed = base64.b64encode(pad + bytes(a ^ b for a, b in zip(plain, pad, strict=False)))
        text = f"-----BEGIN PGP MESSAGE-----\n{sealed.decode()}"
        outer = EmailMessage(self.subject, text, self.from_email, self.to)
        outer.extra_headers = self.extra_headers
        return outer.message(**options)


class SteadilyEncrypted(Encrypted):
    def pad(self):
        return bytes(range(64))


def invitation(method, **more):
    return mail(alternatives=[("BEGIN:VCALENDAR", f"text/calendar; method={method}")], **more)


def samples():
    yield mail(kind=SteadilyEncrypted)
    yield mail(from_email=formataddr(("Café Nord", "quotes@example.com")))
    yield mail(headers={"Reply-To": "Hélène <help@example.com>"})
    yield mail(from_email="bounces@example.com", headers={"From": "Quotes <quotes@example.com>"})
    yield invitation("REQUEST")
    yield mail(cc=[""])
    yield mail(bcc=[None])
    yield mail(to=[], bcc=["a@example.com"], headers={"To": "Customers <list@example.com>"})
    yield mail(headers={"References": " ".join(f"<{n}.{'x' * 50}@example.com>" for n in range(20))})
    yield mail(to=["root"], from_email="webmaster")
    yield mail(to=["Zoë <zoe@bücher.example>", '"a b"@example.com'])


def generated(count):
    chance = random.Random(15)

    def text(most, between=" "):
        return between.join(chance.choices(WORDS, k=chance.randint(1, most)))

    def people(field, least=0):
        names = ["", "Zoë", "O'Neil, Sam", "李雷"]
        numbers = range(chance.randint(least, 2))
        return [formataddr((chance.choice(names), f"{field}{n}@example.com")) for n in numbers]

    for _ in range(count):
        message = mail(
            text(30, chance.choice([" ", "\n", "\r\n"])),
            subject=text(4),
            to=people("to", 1),
            **{field: people(field) for field in ("cc", "bcc", "reply_to")},
            headers={"X-Note": text(2), "List-Unsubscribe": "<https://example.com/stop>"},
        )
        if chance.random() < 0.5:
            message.attach_alternative(f'<p>{text(9)}<img src="cid:logo"></p>', "text/html")
        elif chance.random() < 0.3:
            message.content_subtype = "html"
        attachments = [
            ("Angebot ü.pdf", chance.randbytes(300), "application/pdf"),
            ("notes.txt", text(9, "\n"), None),
            ("empty.bin", b"", None),
            ("earlier.eml", mail(text(3), EmailMessage).message(), "message/rfc822"),
            (picture(),),
        ]
        for attachment in chance.sample(attachments, chance.randint(0, 3)):
            message.attach(*attachment)
        yield message


def as_received(envelope):
    data = re.sub(rb"\AOnceward-Intent-Id: .*\n", b"", envelope.original_content)
    return envelope.mail_from, envelope.rcpt_tos, re.sub(rb"={15}\d+==", b"boundary", data)


@pytest.mark.filterwarnings("ignore:Directly creating")
def test_whatever_djangos_smtp_backend_delivers_arrives_alike(site, mail_server):
    messages = [*samples(), *generated(30)]
    for number, message in enumerate(messages):
        when = "Mon, 04 Jan 2027 10:00:00 +0000"
        message.extra_headers |= {"Date": when, "Message-ID": f"<{number}@example.com>"}
    assert smtp.EmailBackend("127.0.0.1", mail_server.port).send_messages(messages) == len(messages)
    theirs = sorted(map(as_received, mail_server.envelopes))
    mail_server.envelopes.clear()
    assert site.send(*messages) == site.delivered() == len(messages)
    assert sorted(map(as_received, mail_server.envelopes)) == theirs


@pytest.mark.parametrize("kind", [FakeResend, FakePostmark, FakeSendGrid])
def test_everyday_mail_gets_through_a_provider_that_takes_fields(site, team, monkeypatch, kind):
    monkeypatch.setenv("API_KEY", API_KEY)
    messages = [*generated(8), mail(cc=[""]), mail("")]
    # SendGrid would lose its method.
    messages += [] if kind is FakeSendGrid else [invitation("REQUEST")]
    messages.append(with_a_note := mail("<p>Hello</p>", EmailMessage))
    with_a_note.content_subtype = "html"
    with_a_note.attachments.append(MIMEText("A note") if django.VERSION < (6, 0) else picture())
    with kind() as fake:
        monkeypatch.setenv("EVENT_SECRET", fake.event_secret)
        channel = team.channel("hosted", provider=fake.name, settings=fake.settings)
        assert site.send(*messages, channel="hosted") == len(messages)
        with pytest.raises(InvalidRequest, match="bounce address"):
            site.send(mail(headers={"From": "other@example.com"}), channel="hosted")
        dispatch.drain(channel.id)
        assert len(fake.effects) == len(messages)


@pytest.mark.parametrize("labels", [{}, {"Onceward-Key": "k"}, {"onceward-reference": "Q-é"}])
def test_a_mail_that_is_built_again_is_a_repeat(site, mail_server, labels):
    def build(day):
        fresh = {"Date": f"{day} Jan 2027 10:00:00 +0000", "Message-ID": make_msgid(domain="x")}
        headers = labels | fresh | {"Onceward-Purpose": "quote"}
        inner = ("earlier.eml", mail(headers=fresh).message(), "message/rfc822")
        return mail(headers=headers, attachments=[("a.pdf", b"%PDF", None), inner])

    assert site.send(first := build(1)) == site.delivered() == 1
    assert site.send(first, again := build(2)) == (2 if labels else 0)
    assert (again.onceward_receipt.state, again.onceward_receipt.replayed) == ("accepted", True)
    assert (site.delivered(), Intent.objects.get().purpose) == (1, "quote")
    assert [name for name in mail_server.messages[0] if "nceward" in name] == ["Onceward-Intent-Id"]


def look_alikes(**more):
    """Pairs of mails that differ only in what a JSON email has no field for."""
    headers = more.get("headers", {}) | {"From": "quotes@example.com"}
    yield invitation("REQUEST", **more), invitation("CANCEL", **more)
    yield [mail(kind=Encrypted, code=code, **more) for code in ("1", "2")]
    yield [mail("Hi", from_email=f"{name}@example.com", headers=headers) for name in "ab"]


def test_two_different_mails_never_share_a_key(site):
    assert [site.send(*pair) for pair in look_alikes()] == [2, 2, 2]
    # Nobody can tell the second encrypted mail from the first, encrypted again.
    assert (site.delivered(), Intent.objects.filter(awaits="look_alike").count()) == (5, 1)


def test_a_task_that_is_retried_mails_once_whatever_the_repeat_within(site, team, mail_server):
    team.channel("mail", provider="smtp", settings=mail_server.settings, repeat_within="1m")

    @Celery(set_as_current=False).task(shared=False)
    def task():
        return site.send(mail(), repeat_within="1m")

    counts = []
    for task_id in ("first", "first", "second"):
        counts += [task.apply(task_id=task_id).get(), site.delivered()]
        database.pass_time(hours=1)
    assert counts == [1, 1, 0, 1, 1, 2]


def test_a_mail_that_a_retried_task_builds_afresh_is_asked_about(site):
    @Celery(set_as_current=False).task(shared=False, bind=True)
    def task(self):
        run = self.request.retries
        site.send(mail(subject="Your invoice", body="The first."))
        site.send(mail(subject="Your invoice", body="The second."))
        site.send(mail(subject="Reset your password", body=f"https://example.com/{run}"))
        if not run:
            raise self.retry()
        site.send(mail(subject="It has shipped"))

    task.apply().get()
    [asked] = Intent.objects.filter(awaits="look_alike")
    assert asked.resembles == Intent.objects.order_by("id")[2].id
    assert site.delivered() == 4


def test_a_tasks_mail_is_asked_about_when_its_retry_overtakes_it(site):
    @Celery(set_as_current=False).task(shared=False, bind=True)
    def task(self):
        site.send(mail(body=f"https://example.com/{self.request.retries}"))

    for retries in (1, 0):
        task.apply(task_id="one", retries=retries).get()
    assert (site.delivered(), Intent.objects.filter(awaits="look_alike").count()) == (1, 1)


def test_a_mail_stays_a_repeat_when_its_look_alikes_key_is_free_again(site):
    site.send(invitation("REQUEST"))
    site.delivered()
    database.pass_time(minutes=9)
    site.send(invitation("CANCEL"))
    site.delivered()
    database.pass_time(minutes=2)
    assert site.send(invitation("CANCEL"), repeat_within="10m") == 0
    assert site.send(invitation("REQUEST"), repeat_within=timedelta(minutes=10)) == 1
    assert site.delivered() == 3


@pytest.mark.parametrize("header", ["Onceward-Key", "Onceward-Reference"])
def test_a_different_mail_under_a_used_key_raises(site, header):
    for number in range(3):
        first, second = list(look_alikes(headers={header: f"k{number}"}))[number]
        assert site.send(first) == 1
        with pytest.raises(KeyReused):
            site.send(second)
    assert site.delivered() == 3


def by_subject(message):
    return None if message.subject == "Other" else message.subject.replace(" ", "-")


def test_key_is_a_function_or_its_path_and_a_header_comes_first(site):
    assert site.send(mail(), key=by_subject) == site.send(mail(), key=f"{__name__}.by_subject") == 1
    site.send(mail(subject="Other"), mail(headers={"Onceward-Key": "own"}), key=by_subject)
    keys = sorted(key.partition(":")[0] for key in Intent.objects.values_list("key", flat=True))
    assert (keys, site.delivered()) == (["Your-quote", "message1", "own"], 3)


@pytest.mark.parametrize(
    "bad",
    [{"key": "no.such"}, {"key": 3}, {"wait": "no"}, {"give_up_after": 0}, {"repeat_within": -1}],
)
def test_a_bad_setting_is_named(bad):
    backend = EmailBackend(url="http://127.0.0.1:1", token="t", channel="mail", **bad)
    with pytest.raises(OncewardError, match=next(iter(bad)).upper()):
        backend.send_messages([mail()])


def test_on_commit_without_the_outbox_is_an_error_that_names_both_steps():
    with pytest.raises(ImproperlyConfigured, match=r"onceward_client\.outbox.*migrate"):
        EmailBackend(fail_silently=True, on_commit=True)


@pytest.mark.parametrize("limit", [None, 60])
def test_waiting_gives_the_outcome(site, worker, mail_server, limit):
    assert site.send(message := mail(), wait=True, give_up_after=limit) == 1
    assert message.onceward_receipt.state == "accepted"
    mail_server.faults["RCPT"] = "550 No such mailbox"
    for _ in range(2):
        with pytest.raises(NotSent):
            site.send(other := mail("Other"), wait=True, give_up_after=limit)
        assert other.onceward_receipt.state == "failed"


def test_a_slow_provider_is_no_error_once_the_mail_is_recorded(site, monkeypatch, mail_server):
    monkeypatch.setattr("onceward_client.mail_handover._ATTEMPT_SECONDS", 0.2)
    mail_server.faults["."] = STALL
    assert site.send(message := mail(), wait=True, give_up_after=60) == 1
    assert message.onceward_receipt.is_pending


def test_it_gives_up_on_a_server_that_is_down_or_hangs(caplog):
    class Hanging(Server):
        def answer(self, request):
            self.release.wait()

    # But for the limit, these would outlast the test's own.
    options = {"token": "t", "channel": "mail", "timeout": 3600, "retry_for": 3600}
    with Hanging() as hanging:
        for url in (hanging.url, f"http://127.0.0.1:{free_port()}"):
            with pytest.raises(Unreachable):
                EmailBackend(url=url, give_up_after=0.2, **options).send_messages([mail()])
        quiet = EmailBackend(True, url=hanging.url, give_up_after=0.2, **options)
        assert (quiet.send_messages([mail()]), "did not answer" in caplog.text) == (0, True)


def test_allauth_with_the_manuals_settings(site, team, mail_server, tmp_path):
    (settings := tmp_path / "settings.py").write_text(manual_settings("mail"))
    env = {"ONCEWARD_URL": site.url, "ONCEWARD_TOKEN": site.token}
    command = [sys.executable, "-I", Path(__file__).with_name("project.py"), "accounts", settings]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=env, **pipes) as project:

        def post(path):
            print(path, file=project.stdin, flush=True)
            assert project.stdout.readline() == "302\n"

        def warnings_after_signing_up():
            post("/signup/")
            site.delivered()
            return sum("Already Exists" in message["Subject"] for message in mail_server.messages)

        assert [warnings_after_signing_up() for _ in range(3)] == [0, 1, 1]
        third = Intent.objects.get(awaits="look_alike")
        assert team.support.decide(third, "same_action").status_code == 201
        database.pass_time(hours=21)
        assert warnings_after_signing_up() == 2
        post("/password/reset/")
        project.communicate()

    intent = Intent.objects.get(state="queued")
    stored, row = intent.payload.body, intent.get_absolute_url()
    shown = team.owner.browser.get(row).text
    links = set(re.findall(rf'"({re.escape(row.rstrip("/"))}/[^"#]+)"', shown))
    shown += "".join(team.owner.browser.get(link).text for link in links)
    shown += team.owner.get(f"/intents/{intent.id}").text
    assert site.delivered() == 4
    secret = re.search(r"/password/reset/key/(\S+)/", mail_server.messages[-1].get_content())[1]
    assert str(intent.id) in shown
    assert [text for text in (secret, stored[8:200]) if text in shown] == []
    assert Intent.objects.get(id=intent.id).payload.body == ""
