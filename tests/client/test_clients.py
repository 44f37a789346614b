"""Each way in, against a running server whose provider loses acknowledgements."""

import asyncio
import json
import re
import sqlite3
import subprocess
import sys
from contextlib import closing
from decimal import Decimal
from pathlib import Path

import httpx
import mcp
import onceward_client as onceward
import pytest
from django.core.mail import EmailMessage
from onceward_client import operations
from onceward_client.django import EmailBackend

from tests.support.endpoint import LOSE_REPLY
from tests.support.mail import DROP, STALL
from tests.support.manual import blocks, page
from tests.support.processes import ROOT
from tests.support.server import Reply, Server, free_port, is_listening
from tests.support.waiting import eventually, missing, program


class Proxy(Server):
    """Passes each request on, and loses the replies to the first few."""

    def __init__(self, target, losses):
        super().__init__()
        self.target, self.losses = target, list(losses)

    def answer(self, request):
        passed = httpx.request(
            request.method,
            self.target + request.target,
            content=request.body,
            headers=dict(request.headers),
        )
        if self.losses and request.method == "POST":
            return self.losses.pop(0)
        kept = {
            name: v
            for name in ("Content-Type", "Idempotent-Replayed")
            if (v := passed.headers.get(name))
        }
        return Reply(passed.status_code, passed.content, kept)


@pytest.fixture
def client(live):
    live.mail.faults.clear()
    with onceward.Client(live.installed.url, live.app.token) as opened:
        yield opened


def mails(live, subject):
    return [message for message in live.mail.messages if subject in message["Subject"]]


def run(live, *command, **env):
    done = subprocess.run(
        command, env={**live.env, **env}, cwd=live.installed.folder, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done


def test_unknown_is_a_result_and_refusals_have_names(live, client):
    live.endpoint.will(LOSE_REPLY)
    receipt = client.submit("crm", {"amount": Decimal("10.10")}, key='a "key"', reference="INV-1")
    assert (receipt.state, receipt.next_action, receipt.key) == (
        "unknown",
        "do_not_resend",
        'a "key"',
    )
    assert live.endpoint.effects[-1].body == b'{"amount":10.10}'
    assert client.wait(receipt.id) == client.get(receipt.id) == receipt
    for refusal, call in (
        (onceward.KeyReused, lambda: client.submit("crm", 2, key=receipt.key)),
        (onceward.TwinUnresolved, lambda: client.submit("crm", 2, reference="INV-1")),
        (onceward.KeyRequired, lambda: client.submit("crm", 2)),
        (onceward.InvalidRequest, lambda: client.submit("quote-mail", 2, key="k")),
        (onceward.NotFound, lambda: client.submit("nope", 2, key="k")),
        (onceward.Conflict, lambda: client.cancel(receipt.id, reason="No.")),
        (onceward.Unauthenticated, lambda: onceward.Client(live.installed.url, "x").get("1")),
        (
            onceward.Unreachable,
            lambda: onceward.Client(f"http://127.0.0.1:{free_port()}", "x", retry_for=0).get("1"),
        ),
    ):
        with pytest.raises(refusal):
            call()
    live.endpoint.will(Reply(429, headers={"Retry-After": "3600"}))
    waiting = client.submit("crm", 3, key="later")
    assert client.wait(waiting.id, timeout=0.2).is_pending
    assert client.cancel(waiting.id, reason="Withdrawn.").state == "closed"


def test_a_proxy_that_drops_oncewards_replies_causes_no_duplicate(live):
    async def asynchronously(url):
        async with onceward.AsyncClient(url, live.app.token) as client:
            return await client.submit("crm", 1, key="async")

    for send in (
        lambda url: onceward.Client(url, live.app.token).submit("crm", 1, key="sync"),
        lambda url: asyncio.run(asynchronously(url)),
    ):
        with Proxy(
            live.installed.url, [None, Reply(502), b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\n{"]
        ) as proxy:
            receipt = send(proxy.url)
        assert (receipt.state, len(proxy.requests), live.endpoint.copies[receipt.id]) == (
            "accepted",
            4,
            1,
        )


def test_a_try_that_went_unanswered_is_never_reported_as_not_sent(live):
    revoked = {"code": "unauthenticated", "status": 401}
    refusal = Reply(401, revoked, {"Content-Type": "application/problem+json"})
    with Proxy(live.installed.url, [None, refusal]) as proxy, pytest.raises(onceward.Unreachable):
        onceward.Client(proxy.url, live.app.token).submit("crm", 1, key="revoked")
    with Proxy(live.installed.url, [None]) as proxy:
        backend = EmailBackend(url=proxy.url, token=live.app.token, channel="quote-mail")
        live.mail.faults.clear()
        message = EmailMessage("Lost reply", "Hi", "a@example.com", ["b@example.com"])
        assert [backend.send_messages([message]) for _ in range(2)] == [1, 0]
    assert len(mails(live, "Lost reply")) == 1


def test_a_batch_resumes_from_its_checkpoint(live, client):
    items = [onceward.Item(f"i{n}", "crm" if n != 60 else "nope", {"n": n}) for n in range(100)]
    client.submit_batch("run/1", items[:57])
    with Proxy(live.installed.url, [None]) as proxy:
        outcomes = onceward.Client(proxy.url, live.app.token).submit_batch("run/1", items)
    assert len(proxy.requests[-1].json["items"]) == 43
    assert isinstance(outcomes.pop(60), onceward.NotFound)
    assert [outcome.key for outcome in outcomes] == [f"i{n}" for n in range(100) if n != 60]
    eventually(lambda: all(live.endpoint.copies[outcome.id] for outcome in outcomes))
    assert {live.endpoint.copies[outcome.id] for outcome in outcomes} == {1}
    [edited] = client.submit_batch("run/1", [onceward.Item("i0", "crm", "new")], resume=False)
    assert isinstance(edited, onceward.KeyReused)


def test_a_batch_that_is_refused_halfway_keeps_its_receipts(live, monkeypatch):
    monkeypatch.setattr(operations, "_chunks", lambda items: ([item] for item in items))
    items = [onceward.Item("small", "crm", 1), onceward.Item("large", "crm", "x" * (26 << 20))]
    with onceward.Client(live.installed.url, live.app.token) as client:
        small, large = client.submit_batch("halfway", items)
    assert (live.app.reaches(small.id, "accepted")["key"], large.code) == ("small", "too_large")


def test_an_agent_that_retries_rewords_and_restarts_causes_one_effect(live, client):
    [example] = json.loads(blocks(page("clients.md"), "json")[0])["mcpServers"].values()
    server = mcp.StdioServerParameters(
        command=example["command"], env={**example["env"], **live.env}
    )

    async def session(*calls):
        async with mcp.Client(server) as agent:
            tools = {tool.name for tool in (await agent.list_tools()).tools}
            assert tools == {"send_email", "submit_action", "get_action"}
            return [(await agent.call_tool(*call)).structured_content for call in calls]

    def attempt(n):
        worded = {
            "to": ["Agent <a@example.com>", "A@example.com"][n % 2],
            "purpose": ["Quote note", "quote_note"][n % 2],
        }
        return "send_email", {
            "subject": f"Agent try {n}",
            "text": "Hi",
            "reference": "Q-9",
            **worded,
        }

    live.mail.faults["."] = DROP
    answers = asyncio.run(session(*map(attempt, range(5)))) + asyncio.run(
        session(*map(attempt, range(5, 10)))
    )
    assert {(answer["outcome"], answer["id"]) for answer in answers} == {
        ("unknown", answers[0]["id"])
    }
    assert "with a person" in answers[9]["message"]
    assert len(mails(live, "Agent try")) == 1
    refund = {"channel": "crm", "reference": "INV-9", "purpose": "refund", "recipient": "cus_1"}
    calls = [("submit_action", {**refund, "payload": {"amount": n}}) for n in (1, 1, 2)]
    later = asyncio.run(session(*calls, ("get_action", {"id": answers[0]["id"]})))
    assert [answer["outcome"] for answer in later] == [
        "done_now",
        "done_earlier",
        "done_earlier",
        "unknown",
    ]


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    subprocess.run(
        [program("uv"), "build", "-q", "--wheel", "--out-dir", folder, ROOT / "client"], check=True
    )
    return next(folder.glob("*.whl"))


def environment(folder, python, *requirements):
    if subprocess.run(
        [program("uv"), "venv", "-q", "--no-python-downloads", "--python", python, folder], cwd="/"
    ).returncode:
        missing(f"Python {python}")
    subprocess.run(
        [
            program("uv"),
            "pip",
            "install",
            "-q",
            "--compile-bytecode",
            "--python",
            folder,
            *requirements,
        ],
        check=True,
        cwd="/",
    )
    return folder / "bin/python"


def test_the_wheel_works_alone_and_so_do_the_manuals_examples(live, client, wheel, tmp_path):
    python = environment(tmp_path / "venv", sys.executable, wheel)
    assert subprocess.run([python, "-c", "import django"], capture_output=True).returncode == 1
    email, batch, _ = blocks(page("clients.md"), "python")
    assert run(live, python, "-c", email).stdout == "accepted none\n"
    assert run(live, python, "-c", batch).stdout == "100 recorded\n"


@pytest.mark.parametrize(
    ("python", "django"),
    [(sys.executable, "django~=5.2.0"), (">=3.12", "django>=6,<7")],
    ids=["5.2", "6"],
)
def test_the_django_backend(live, client, wheel, tmp_path, python, django):
    python = environment(tmp_path / "venv", python, wheel, django, "celery")
    project = Path(__file__).with_name("project.py")

    def do(what):
        done = run(live, python, "-I", project, what, f"{what} {tmp_path.name}")
        return json.loads(done.stdout), mails(live, f"{what} {tmp_path.name}"), done.stderr

    counts, [message], _ = do("rich")
    assert (counts, live.mail.envelopes[-1].rcpt_tos) == (
        [1, 1],
        ["a@example.com", "b@example.com", "c@example.com"],
    )
    assert [message[n] for n in ("Cc", "Reply-To", "X-Quote", "Onceward-Reference")] == [
        "b@example.com",
        "help@example.com",
        "1042",
        None,
    ]
    parts = [part.get_content() for part in message.walk() if not part.is_multipart()]
    assert [part.strip() for part in parts] == ["Grüße", '<img src="cid:logo">', b"png", "Für Sie"]

    counts, sent, logged = do("twice")
    assert (counts, len(sent), "was not sent again" in logged) == ([0, 1], 2, True)

    again, sent, _ = do("forwarded")
    assert (again, len(sent)) == (0, 1)

    (tmp_path / "example.py").write_text(blocks(page("clients.md"), "python")[2])
    arguments = (f"example {tmp_path.name}", "", "a@example.com", ["b@example.com"])
    send = f"from django.core import mail; mail.send_mail{arguments!r}"
    run(live, python, "-c", send, PYTHONPATH=str(tmp_path), DJANGO_SETTINGS_MODULE="example")
    assert len(mails(live, f"example {tmp_path.name}")) == 1

    live.mail.faults["."] = STALL
    tries, sent, _ = do("task")
    assert (tries > 1, len(sent)) == (True, 1)


def test_every_shell_example_in_the_manual(live, client):
    live.endpoint.will(LOSE_REPLY, LOSE_REPLY)
    decided, imported = (
        client.submit("orders", 1, key=key, reference=f"\x1b[2J{key}") for key in "ab"
    )
    (live.installed.folder / "activity.csv").write_text(f"key,status\n{imported.id},sent\n")
    token = live.installed.token("--person", "support1")
    shown = run(
        live, "sh", "-ec", blocks(page("clients.md"), "sh")[0], ID=decided.id, ONCEWARD_TOKEN=token
    ).stdout
    assert re.search(rf"{decided.id} +orders", shown)
    assert ("mark_accepted is applied" in shown, "\x1b" in shown) == (True, False)
    listed = json.loads(
        run(
            live, "onceward-ops", "unknown", "--channel", "orders", "--json", ONCEWARD_TOKEN=token
        ).stdout
    )
    assert [row["id"] for row in listed] == [imported.id]
    example = live.app.post(
        "/intents", content=blocks(page("api.md"), "json")[0].replace("2027", "2099")
    )
    assert example.json()["state"] == "accepted"
    for name in ("outages.md", "governance.md"):
        run(live, "sh", "-ec", "".join(blocks(page(name), "sh")))
    assert client.get(imported.id).detail["evidence"][0]["finding"] == "accepted"
    assert client.get(example.json()["id"]).detail["erased_at"]


def test_callbacks_are_signed_stable_and_counted_once_by_the_example_receiver(
    live, client, tmp_path
):
    port = free_port()
    command = [sys.executable, ROOT / "client/examples/receiver.py", str(port)]
    with (
        subprocess.Popen(command, cwd=tmp_path, env=live.env) as receiver,
        Proxy(f"http://127.0.0.1:{port}", [None]) as proxy,
    ):
        try:
            eventually(lambda: is_listening(port))
            example = blocks(page("clients.md"), "toml")[0].replace(
                "https://quotes.example.com", proxy.url
            )
            (tmp_path / "callback.toml").write_text(example)
            live.installed.run("apply", tmp_path / "callback.toml")
            live.endpoint.will(LOSE_REPLY)
            receipt = client.submit("crm", 1, key="told")
            owner = live.installed.client("--person", "owner1")
            owner.post(
                f"/intents/{receipt.id}/evidence", json={"finding": "accepted", "source": "Log"}
            )
            version = owner.row(receipt.id)["version"]
            decision = {"action": "mark_accepted", "reason": "x", "version": version}
            assert owner.post(f"/intents/{receipt.id}/decisions", json=decision).status_code == 201
            told = "/intents?channel=quotes-callbacks"
            eventually(
                lambda: [r["state"] for r in live.app.get(told).json()["items"]] == ["accepted"] * 2
            )
        finally:
            receiver.kill()
            live.installed.apply()
    assert (len(proxy.requests), len({r.headers["webhook-id"] for r in proxy.requests})) == (3, 2)
    with closing(sqlite3.connect(tmp_path / "outcomes.db")) as stored:
        rows = stored.execute("SELECT intent, state FROM outcomes ORDER BY version").fetchall()
    assert rows == [(receipt.id, "unknown"), (receipt.id, "accepted")]
