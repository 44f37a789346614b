"""Keys that a caller cannot vary, keys from content, and tokens limited to channels."""

import base64

import pytest

from console import tokens
from console.erasure import requests as erasure_requests
from console.models import Token
from ledger.access import payloads
from ledger.models import Intent
from ledger.sending import dispatch
from tests.support.database import pass_time
from tests.support.gate import refused
from tests.support.server import Reply
from tests.support.tabs import Tab, words
from tests.support.team import Caller, problem

POINTERS = ["/params/payment_intent", "/params/amount"]


def refund(amount=4750000, **more):
    return {"params": {"payment_intent": "pi_1", "amount": amount, **more}}


def test_no_rewording_pays_a_refund_twice(team, provider, worker):
    channel = team.channel(criticality="critical", key_from=POINTERS)
    labels = [
        {"key": None},
        {"reference": "INV-1", "purpose": "refund"},
        {"reference": "inv-1", "purpose": "Refund", "key": None},
        {"reference": "INV-1 ", "recipient": "cus_1"},
        {"repeat_within": "1s"},
    ]
    answers = []
    for each in labels:
        answers.append(team.app.submit(channel, refund(), wait=True, **each))
        pass_time(days=400)
    assert len({answer.content for answer in answers}) == 1
    for reworded in (refund("4750000"), refund(4750000.0), refund(reason="again")):
        assert problem(team.app.submit(channel, reworded)) == (422, "key_reused")
    for lacking in (refund(None), refund(""), {"params": []}, ["x"]):
        assert problem(team.app.submit(channel, lacking)) == (422, "invalid_payload")
    refused("UPDATE ledger_intent SET holds_key = false", "duplicate window")
    assert team.app.submit(channel, refund(100), wait=True).json()["state"] == "accepted"
    assert [effect.json["params"]["amount"] for effect in provider.effects] == [4750000, 100]


def test_a_refused_payload_can_be_corrected_under_the_same_values(team, provider):
    channel = team.channel(key_from=POINTERS)
    provider.will(400)
    wrong = team.send(channel, refund(reason="?"))
    assert team.app.submit(channel, refund(reason="?")).json()["id"] == str(wrong.id)
    assert team.send(channel, refund()).state == "accepted"
    assert problem(team.support.retry(wrong)) == (409, "not_retryable")
    assert len(provider.effects) == 1


def test_content_can_be_a_repeat_for_a_while(team, provider):
    channel = team.channel(repeat_within="10m", look_alikes="repeat")
    sent = [team.send(channel, {"n": 1}, key=None), team.send(channel, {"n": 2}, key="own")]
    sent.append(team.unknown(channel, payload={"n": 3}, key=None))

    def repeats():
        again = zip(({"n": 1}, {"n": 2}, {"n": 3}), (None, "own", None), sent, strict=True)
        return [
            team.app.submit(channel, p, key=k).json()["id"] == str(row.id) for p, k, row in again
        ]

    pass_time(minutes=9)
    assert repeats() == [True, True, True]
    pass_time(minutes=2)
    assert repeats() == [False, True, True]
    assert team.send(channel, {"n": 2}, key="own", repeat_within="1s").id != sent[1].id
    assert len(provider.effects) == 5


@pytest.mark.parametrize("asked", ["0s", "31d", "soon", 5])
def test_repeat_within_has_limits(team, asked):
    answer = team.app.submit(team.channel(), repeat_within=asked)
    assert (answer.status_code, answer.json()["field"]) == (400, "repeat_within")


def test_a_limited_token_finds_no_other_channel(team):
    own, other = team.channel(description="Makes a lead."), team.channel("refunds")
    hidden = team.queue(other, key="k")
    team.app.submit(other, key="k")
    item = {"channel": "refunds", "payload": {}, "key": "b"}
    team.app.post("/batches/all/items", items=[item])
    agent = Caller(team.service)
    Tab(team.admin, "/manage/tokens/", "Make the token").submit(
        holder="Service quotes", name="agent", channels="crm"
    )
    agent.token = tokens.rotate(Token.objects.get(name="agent"))
    [listed] = agent.get("/channels").json()["items"]
    assert listed == {
        "name": "crm",
        "provider": "http",
        "description": "Makes a lead.",
        "key_from": [],
        "payload": {},
    }
    for answer in (
        agent.submit(other),
        agent.get(f"/intents/{hidden}"),
        agent.post(f"/intents/{hidden}/cancel", reason="No."),
        agent.get("/batches/all/items"),
    ):
        assert problem(answer) == (404, "not_found")
    assert agent.post("/batches/b/items", items=[item]).json()["items"][0]["status"] == 404
    assert agent.get("/intents").json()["items"] == agent.get("/suppressions").json()["items"] == []
    assert agent.submit(own).status_code == 202


def test_rows_are_found_by_key_and_reference_and_nothing_is_recorded(team):
    channel = team.channel()
    rows = [team.queue(channel, key=f"k 1{'0' * n}", reference=f"Q-1{'0' * n}") for n in range(2)]

    def found(query):
        return [item["id"] for item in team.app.get(f"/intents?{query}").json()["items"]]

    assert found("key=k%201") == found("reference=Q-1") == [str(rows[0].id)]
    assert found("key=k%201&reference=Q-10") == found("key=%20") == found("key=K%201") == []
    assert (len(found("q=Q-1")), Intent.objects.count()) == (2, 2)


def test_a_long_reply_is_json_a_longer_one_is_flagged_and_erasure_takes_all(team, provider):
    channel, long = team.channel(), {"text": "x" * 20_000}
    provider.will(
        Reply(201, long, {"Location": "/leads/7", "Set-Cookie": "a=b"}),
        Reply(201, {"text": "x" * 300_000}),
    )
    whole, cut = (team.send(channel, recipient="cus_1") for _ in range(2))
    result = team.app.row(whole)["result"]
    assert (result["json"], result["truncated"], result["headers"]["location"]) == (
        long,
        False,
        "/leads/7",
    )
    assert "set-cookie" not in result["headers"]
    assert [team.app.row(cut)["result"][name] for name in ("json", "truncated")] == [None, True]
    for answer in (team.auditor.get(f"/intents/{whole}"), team.support.get("/intents")):
        assert ("xxx" in answer.text, "/leads/7" in answer.text) == (False, False)
    erasure_requests.erase_person("cus_1", actor=team.admin.actor, reason="Ticket 1.")
    result = team.app.row(whole)["result"]
    assert (result["json"], "headers" in result) == (None, False)


def test_a_sensitive_payload_is_read_by_nobody_and_goes_when_it_is_used(team, provider):
    channel, link = team.channel(sensitive=True), {"link": "reset/abc123"}
    in_doubt, sent = team.unknown(channel, payload=link), team.send(channel, link, key="k")
    page = team.owner.browser.get(f"/intents/{in_doubt}/message/")
    assert (page.status_code, "sensitive" in words(page)) == (403, True)
    assert (payloads.body(sent), bool(payloads.body(in_doubt))) == (b"", True)
    assert team.app.submit(channel, link, key="k").json()["result"]["id"] == "effect-2"
    assert problem(team.owner.decide(sent, "reopen")) == (409, "not_reopenable")
    team.configure(legal_hold=True)
    team.owner.find(in_doubt, "nothing_found")
    team.owner.decide(in_doubt, "resend_at_risk")
    dispatch.drain(channel.id)
    assert (provider.effects[-1].json, bool(payloads.body(in_doubt))) == (link, True)
    team.configure(legal_hold=False)
    assert payloads.body(in_doubt) == b""
    assert team.channel().sensitive


def test_raw_mail_that_differs_only_in_what_a_retry_rewrites_is_a_repeat(team, mail_server):
    channel = team.channel(provider="smtp", settings=mail_server.settings)

    def written(n, text="Hello"):
        mail = (
            f"Date: {n} Jan 2027 10:00 +0000\r\nMessage-ID: <{n}@example.com>\r\n"
            f"Content-Type: multipart/mixed; boundary=b{n}\r\n\r\n"
            f"--b{n}\r\n\r\n{text}\r\n--b{n}--\r\n"
        )
        raw = base64.b64encode(mail.encode()).decode()
        return {"raw": raw, "from": "a@example.com", "to": ["b@example.com"]}

    first = team.send(channel, written(1), key="k")
    assert team.app.submit(channel, written(2), key="k").json()["id"] == str(first.id)
    assert problem(team.app.submit(channel, written(3, "Bye"), key="k")) == (422, "key_reused")
    assert len(mail_server.envelopes) == 1


@pytest.mark.parametrize("before", [[], POINTERS[:1], POINTERS])
@pytest.mark.parametrize("after", [[], POINTERS[:1], POINTERS])
@pytest.mark.parametrize("name", [{"key": "own"}, {"key": None, "reference": "INV-1"}])
def test_a_retry_is_not_sent_across_a_change_of_key_from(team, provider, before, after, name):
    first = team.send(team.channel(key_from=before), refund(), **name)
    team.channel(key_from=["/params"])
    channel = team.channel(key_from=after)
    again = team.app.submit(channel, refund(), **name)
    recognised = again.json()["awaits_approval"]["intent"] if before and not after else None
    assert (recognised or again.json()["id"]) == str(first.id)
    other = {"params": {"payment_intent": "pi_2", "amount": 5}}
    assert team.send(channel, other, key="other").state == "accepted"
    assert len(provider.effects) == 2


def test_a_look_alike_is_still_one_after_key_from_is_set(team, provider):
    def invented(value):
        return {"key": None, "name": {"by": "invented", "value": value}}

    first = team.send(team.channel(), refund(), **invented("a"))
    second = team.send(team.channel(key_from=POINTERS), refund(), **invented("b"))
    assert (second.awaits, second.resembles, len(provider.effects)) == ("look_alike", first.id, 1)


@pytest.mark.parametrize(
    ("before", "after"), [([], POINTERS), (POINTERS, []), (POINTERS, POINTERS[::-1])]
)
def test_a_reworded_retry_is_asked_about_across_a_change_of_key_from(team, provider, before, after):
    first = team.unknown(team.channel(key_from=before), payload=refund(), key="own")
    second = team.send(team.channel(key_from=after), refund(note="Again"), key="own")
    assert (second.awaits, second.resembles, len(provider.effects)) == ("look_alike", first.id, 1)
