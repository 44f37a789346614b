"""The door in this process: what is sent, what is answered, and what counts as a repeat."""

import json
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import Mock

import pytest
from django.db import OperationalError
from django.test import Client

from console import tokens
from console.erasure import rows as erasure_rows
from ledger.formats import documents
from ledger.intake import outcomes, recording, waiting
from ledger.models import Intent, OwedAnswer, Suppression
from ledger.sending import dispatch
from reconciliation import sweep
from tests.support import database
from tests.support.apis import basic
from tests.support.endpoint import LOSE_REPLY, STALL
from tests.support.hosted import API_KEY, FakeStripe
from tests.support.http_door import FORM, JSON, ORDER, Door, row
from tests.support.server import Reply, free_port
from tests.support.team import KEYED, problem
from tests.support.waiting import eventually, together


@pytest.fixture
def door(team, worker, settings):
    """As under `serve`. The SDKs' own tests leave the sending to a worker."""
    settings.SEND_FROM_WEB = True
    return Door(team)


@pytest.fixture
def fake_stripe(door, monkeypatch):
    monkeypatch.setenv("API_KEY", API_KEY)
    with FakeStripe() as fake:
        settings = {"base_url": fake.url, "api_key_env": "API_KEY"}
        key_from = ["/params/charge", "/params/amount"]
        door.team.channel("shop", provider="stripe", settings=settings, key_from=key_from)
        yield fake


def is_replay(response):
    return response.get("Idempotent-Replayed") == "true"


# What is sent.


def test_the_request_reaches_the_provider_without_the_token(door, provider):
    to = "PUT /orders/caf%C3%A9%207?notify=true&tag=a&tag=b"
    assert door(to=to, **{"If-Match": '"v3"', "Cookie": "a=b"}).status_code == 201
    [sent] = provider.effects
    assert (f"{sent.method} {sent.target}", sent.body) == (to, ORDER)
    assert (sent.headers["If-Match"], sent.headers["Cookie"]) == ('"v3"', None)
    assert door.token not in str(sent.headers)


@pytest.mark.parametrize("encoding", ["json", "form"])
def test_bodies_arrive_as_they_were_written(door, provider, encoding):
    door.configure({"encoding": encoding})
    bodies = [
        (ORDER, JSON),
        (b"null", JSON),
        (b'{"a": 1}', "application/merge-patch+json"),
        (b"To=%2B1555&n=007&m=1&m=2&b%5Bc%5D=true&d%5B%5D=x&empty=", FORM),
        (b"a=1&b=2&a=3", FORM),
        (b"a=%E9&bare", FORM),
        (b"\x00\xff", "image/png"),
    ]
    for body, kind in bodies:
        assert door(body, kind, to="POST /").status_code == 201
    assert [(e.body, e.headers["Content-Type"]) for e in provider.effects] == bodies


def test_a_multipart_upload_is_the_same_under_a_new_boundary(door, provider):
    def upload(boundary):
        part = 'Content-Disposition: form-data; name="file"\r\n\r\nText'
        body = f"--{boundary}\r\n{part}\r\n--{boundary}--\r\n"
        return body.encode(), f"multipart/form-data; boundary={boundary}"

    provider.will(LOSE_REPLY)
    assert row(door(*upload("one"))) == row(door(*upload("two")))
    [sent] = provider.effects
    assert (sent.body, sent.headers["Content-Type"]) == upload(sent.headers.get_boundary())


def test_who_gets_in(door, team, provider):
    for credentials in (f"AC1:{door.token}", f"{door.token}:"):
        assert (
            door(
                to=f"POST /orders?as={len(credentials)}", Authorization=basic(credentials)
            ).status_code
            == 201
        )
    for header in ("", "Basic !", basic("AC1:wrong"), "Bearer wrong"):
        assert problem(door(Authorization=header)) == (401, "unauthenticated")
    limited = tokens.create(team.service, channels=[team.channel("crm")])
    assert problem(door(Authorization=f"Bearer {limited}")) == (404, "not_found")
    assert problem(door(Authorization=f"Bearer {team.owner.token}")) == (403, "forbidden")
    other_kind = Client().post("/through/crm/x", headers={"Authorization": f"Bearer {limited}"})
    assert "not an api or stripe channel" in other_kind.json()["error"]["message"]
    assert len(provider.requests) == 2


def test_bad_input_names_its_cause_and_records_nothing(door, provider):
    for response, code, cause in [
        (door(to="DELETE /orders/7"), "invalid_payload", "not among those allowed"),
        (door(to="PUT /orders/%2E%2E"), "invalid_payload", "only dots"),
        (door(b"", to="GET /customers/7"), "invalid_payload", "not among those allowed"),
        (door(to="GET /orders/7"), "invalid_payload", "with GET"),
        (door(to="PUT /orders/%00"), "invalid_request", "NUL"),
        (door(b"{"), "malformed_json", "is not JSON"),
        (door(b"x", ""), "invalid_request", "Content-Type"),
        (door(key=" "), "invalid_key", "Idempotency-Key"),
        (door(**{"Content-Encoding": "gzip"}), "invalid_payload", "Content-Encoding"),
        (door(**{"If-None-Match": "*"}), "invalid_payload", "If-None-Match"),
        (door(f"note=see+{door.token}", FORM), "invalid_request", "holds the Onceward token"),
        (door(b"", to=f"GET /orders/7?k=a{door.token}"), "invalid_request", "query: holds"),
        (door(b"x" * (documents.MAX_BYTES + 1)), "too_large", "25 MiB"),
        (Client().post("/through/shop"), "not_found", "Nothing matches"),
    ]:
        assert problem(response)[1] == response.json()["error"]["code"] == code
        assert cause in response.json()["error"]["message"]
    assert (provider.requests, Intent.objects.count()) == ([], 0)


def test_a_get_is_passed_on_unrecorded(door, provider, monkeypatch):
    def get():
        return door(b"", to="GET /orders/7?expand=a")

    monkeypatch.setenv("SHOP_KEY", "the-shops-secret")
    door.configure({"secret_headers": {"Authorization": "SHOP_KEY"}})
    provider.status_of = lambda request: Reply(404, b"No the-shops-secret", {"Set-Cookie": "a=b"})
    response = get()
    assert (response.status_code, response.content) == (404, b"No [secret]")
    assert not response.has_header("Set-Cookie")
    assert [request.target for request in provider.requests] == ["/orders/7?expand=a"]
    provider.status_of = lambda request: Reply(200, b"half", {"Content-Length": 8})
    assert problem(get()) == (502, "reply_incomplete")
    provider.status_of = lambda request: Reply(999)
    assert problem(get()) == (502, "bad_reply")
    provider.status_of = lambda request: None
    assert problem(get()) == (502, "no_answer")
    monkeypatch.setattr(waiting, "MAX_WAITERS_PER_CHANNEL", 0)
    assert problem(get()) == (503, "unavailable")
    assert Intent.objects.count() == 0


def test_nothing_is_sent_unless_the_row_commits(door, provider, monkeypatch):
    monkeypatch.setattr(recording.receipts, "of_new", Mock(side_effect=OperationalError))
    assert problem(door()) == (503, "unavailable")
    assert (provider.requests, Intent.objects.count()) == ([], 0)


def test_an_outcome_is_given_even_if_the_database_goes_away_after_it(door, provider, monkeypatch):
    monkeypatch.setattr(recording, "give_answer", Mock(side_effect=OperationalError))
    assert (door().status_code, len(provider.effects)) == (201, 1)


# Keys.


@pytest.mark.parametrize("encoding", ["json", "form"])
def test_key_from_is_the_same_by_every_way_in(door, team, provider, encoding):
    door.configure({"encoding": encoding}, key_from=["/body/order/id", "/query/shop"])
    payload = {"method": "POST", "path": "/orders", "query": {"shop": 2}}
    first = team.app.submit("shop", {**payload, "body": {"order": {"id": 7}}}, wait=True).json()
    bodies = {"json": (b'{"order": {"id": 7}}', JSON), "form": (b"order[id]=7", FORM)}
    for body in bodies.values():
        response = door(*body, to="POST /orders?shop=2")
        assert (row(response), response.status_code) == (
            first["id"],
            201,
        )
    assert "payload.body.order.id" in door(b"{}", to="POST /orders?shop=2").json()["message"]
    assert len(provider.effects) == 1


def test_stripes_form_is_the_apis_payload(door, team, fake_stripe):
    def refund(body=b"amount=1850&charge=ch_1", to="POST /v1/refunds", **headers):
        return door(body, FORM, to=to, **headers)

    assert problem(refund(**{"Stripe-Account": "acct_2"})) == (422, "invalid_payload")
    assert problem(refund(to="DELETE /v1/refunds")) == (422, "invalid_payload")
    assert problem(refund(to="POST /v1/payouts")) == (422, "invalid_payload")
    assert "two values" in refund(to="POST /v1/refunds?amount=1").json()["message"]
    first = refund()
    assert team.app.submit("shop", FakeStripe.payload).json()["id"] == row(first)
    as_json = door(json.dumps(FakeStripe.payload["params"]), to="POST /v1/refunds")
    assert as_json.content == first.content
    assert [effect.id for effect in fake_stripe.effects] == [first.json()["id"]]


def test_content_is_the_key_when_there_is_none(door, team, provider):
    door.configure(repeat_within="10m")
    first, again = door(b'{"a":1,"b":2}', key=None), door(b'{"b": 2, "a": 1}', key=None)
    payload = {"method": "POST", "path": "/orders", "body": {"a": 1, "b": 2}}
    assert row(first) == row(again) == team.app.submit("shop", payload, key=None).json()["id"]
    database.pass_time(minutes=11)
    assert row(door(b'{"a":1,"b":2}', key=None)) != row(first)
    assert len(provider.effects) == 2


# Answers.


@pytest.mark.parametrize(
    ("status", "kind", "body"),
    [
        (202, "text/csv", b"x" * 256 * 1024),
        (200, "application/pdf", b"%PDF\x00\xff"),
        (404, "text/html", b"<p>No</p>"),
        (422, "application/problem+json", b'{"why": 1.10}'),
    ],
    ids=["largest", "binary", "refused", "a problem"],
)
def test_the_providers_reply_is_given_whole(door, provider, status, kind, body):
    headers = {"Content-Type": kind, "Request-Id": "r1", "Idempotent-Replayed": "true"}
    provider.will(Reply(status, body, headers))
    first, again = door(key="k"), door(key="k")
    for response in (first, again):
        assert (response.status_code, response["Content-Type"]) == (status, kind)
        assert (response.content, response["Request-Id"]) == (body, "r1")
        assert "sandbox" in response["Content-Security-Policy"]
    assert (is_replay(first), is_replay(again), len(provider.requests)) == (False, True, 1)


def test_a_2xx_that_says_no_reaches_its_caller_and_every_repeat(door, team, provider):
    provider.will(Reply(200, {"ok": False, "error": "ratelimited"}))
    first, again = door(), door()
    for response in (first, again):
        assert (response.status_code, response.json()["error"]) == (200, "ratelimited")
        assert (response["Onceward-State"], row(response)) == ("unknown", row(first))
    assert (is_replay(again), len(provider.requests)) == (True, 1)
    team.owner.find(row(first), "not_accepted")
    team.owner.decide(row(first), "mark_failed")
    assert (door().status_code, len(provider.effects)) == (201, 1)


def test_no_reply_is_handed_on_that_is_cut_or_could_hide_an_earlier_attempt(door, team, provider):
    provider.will(Reply(200, b'{"ok": fa', {"Content-Length": 99}))
    assert problem(door(b"{}")) == (504, "outcome_unknown")
    intent = door.lost()
    provider.will(Reply(200, {"ok": False}))
    team.owner.find(intent, "nothing_found")
    team.owner.decide(intent, "resend_at_risk")
    dispatch.drain(door.channel.id)
    eventually(lambda: len(provider.requests) == 3 and team.app.state(intent) == "unknown")
    assert problem(door()) == (504, "outcome_unknown")


def test_a_cut_reply_is_an_error_that_cannot_be_retried_into_a_second(door, provider):
    provider.will(Reply(200, b"x" * (256 * 1024 + 1)))
    for response in (door(), door()):
        assert problem(response) == (502, "reply_incomplete")
        assert response["Onceward-State"] == "accepted"
    assert len(provider.requests) == 1


@pytest.mark.parametrize(
    ("decided", "answer"), [({"result": {"id": "o_9"}}, {"id": "o_9"}), ({}, {"id": "o_1"})]
)
def test_a_persons_acceptance(door, provider, decided, answer):
    door.settle(door.lost(), **decided)
    response = door()
    assert (response.status_code, response.json(), len(provider.effects)) == (200, answer, 1)


def test_failures_with_no_reply(door):
    door.settle(door.lost(key="k"), "not_accepted", "mark_failed")
    assert problem(door(key="k")) == (424, "not_accepted")
    door.configure({"base_url": f"http://127.0.0.1:{free_port()}"}, max_attempts=1)
    response = door(b"{}")
    assert problem(response) == (424, "not_accepted")
    assert "Nothing was sent" in response.json()["message"]


def test_an_erased_reply(door, team, provider):
    team.configure(content_retention="7d")
    door(key="k")
    database.pass_time(days=8)
    assert erasure_rows.apply_retention() == 1
    response = door(key="k")
    assert (problem(response), response.json()["state"]) == ((410, "reply_erased"), "accepted")
    assert len(provider.effects) == 1


def test_a_waiting_row_is_pending_and_goes_once(door, team, provider):
    team.owner.post("/channels/shop/pause", reason="Wait.")
    first, second, other = door(), door(), door(b"{}", key="k")
    assert problem(first) == problem(second) == (504, "outcome_pending")
    team.app.post(f"/intents/{row(other)}/cancel", reason="No.")
    assert problem(door(b"{}", key="k")) == (410, "closed")
    team.owner.post("/channels/shop/resume", reason="Go.")
    dispatch.drain(door.channel.id)
    last = door()
    assert (last.status_code, row(last), len(provider.effects)) == (201, row(first), 1)


# The same content under another key.


def test_racing_callers_are_not_all_given_one_reply(door, provider):
    provider.will(STALL)
    with ThreadPoolExecutor(5) as pool:
        answers = [pool.submit(door) for _ in range(5)]
        eventually(lambda: waiting._waiters._waiting.total() == 5)
        provider.release.set()
    assert sorted(answer.result().status_code for answer in answers) == [201, 201, 504, 504, 504]
    assert (len(provider.effects), Intent.objects.filter(awaits="look_alike").count()) == (1, 1)


def test_shoppers_who_send_stripe_the_same_each_get_their_own(door, team, fake_stripe):
    team.channel(
        "shop", provider="stripe", settings={"base_url": fake_stripe.url, "api_key_env": "API_KEY"}
    )

    def start(more=b""):
        return door(b"amount=1000&currency=usd" + more, FORM, to="POST /v1/payment_intents")

    first = [start(), start()]
    fake_stripe.will(Reply(429, {"error": {"type": "rate_limit_error"}}))
    answers = [*first, *(start() for _ in range(6))]
    assert len(set(map(row, answers))) == 8
    assert [answer.status_code for answer in answers] == [200, 200, 504, *[200] * 5]
    assert [start(b"&customer=cus_1").status_code for _ in range(2)] == [200, 504]


def test_onceward_key_is_the_callers_own_and_is_not_sent_on(door, provider):
    answers = [door(**{"Onceward-Key": key}) for key in "aba"]
    assert [is_replay(answer) for answer in answers] == [False, False, True]
    assert [effect.headers["Onceward-Key"] for effect in provider.effects] == [None, None]
    assert OwedAnswer.objects.count() == 0


def test_racing_keys_make_one_effect_of_a_lost_reply(door, provider):
    provider.otherwise = LOSE_REPLY
    answers = together(6, lambda _: door())
    assert {problem(response) for response in answers} == {(504, "outcome_unknown")}
    assert (len(set(map(row, answers))), sum(map(is_replay, answers))) == (1, 5)
    assert (len(provider.effects), Suppression.objects.count()) == (1, 5)


def test_only_the_same_request_is_a_repeat(door, provider):
    earlier = row(door(key="earlier"))
    database.pass_time(days=1)
    intent = door.lost()
    assert row(door(b'{"total": 19.90, "order": 7}')) == row(door(key=None)) == intent
    assert row(door(key="earlier")) == earlier
    others = [door(b"{}"), door(to="POST /orders?a=1"), door(to="PUT /orders/7")]
    assert ([r.status_code for r in others], len(provider.effects)) == ([201] * 3, 5)


def test_a_key_that_was_given_an_answer_keeps_naming_that_row(door, provider):
    door.settle(intent := door.lost())
    assert row(door(key="second")) == intent
    database.pass_time(days=20)
    assert row(door(key="second")) == intent
    assert problem(door(b"{}", key="second")) == (422, "key_reused")
    assert (len(provider.effects), Suppression.objects.count()) == (1, 3)


def test_closed_in_doubt_is_never_sent_again(door, provider):
    door.configure(repeat_within="1m")
    door.settle(door.lost(), "nothing_found", "close")
    assert problem(door()) == (410, "closed_in_doubt")
    database.pass_time(days=4000)
    assert (problem(door()), len(provider.effects)) == ((504, "awaiting_approval"), 1)


@pytest.mark.parametrize("why", ["look_alike", "limit"])
def test_a_released_row_that_is_refused_has_a_case_at_once(team, door, provider, why):
    if why == "limit":
        door.configure(amount_at="/body/total", approve_above=10)
    else:
        door()
    asked = door(key="second")
    assert problem(asked) == (504, "awaiting_approval")
    provider.will(422)
    assert team.owner.decide(row(asked), "release").status_code == 201
    eventually(Intent.objects.filter(state="failed").exists)
    assert team.support.row(row(asked))["case"]["kind"] == "failed"
    assert door(key="second").status_code == 422
    assert team.support.row(row(asked))["case"] is None
    assert len(provider.effects) == (why == "look_alike")


def test_a_request_that_dies_unanswered_is_still_owed_its_answer(door, provider, monkeypatch):
    def die(*_, **__):
        raise SystemExit

    provider.will(LOSE_REPLY)
    with monkeypatch.context() as patch:
        patch.setattr(outcomes, "_stop_awaiting", die)
        with pytest.raises(SystemExit):
            door()
    dispatch.drain(door.channel.id)
    eventually(Intent.objects.filter(state="unknown").exists)
    assert (problem(door()), len(provider.effects)) == ((504, "outcome_unknown"), 1)


def test_a_refusal_that_a_dead_door_never_handed_over_gets_a_case(
    team, door, provider, monkeypatch
):
    provider.will(422)
    monkeypatch.setattr(outcomes, "hand_refusal", Mock(side_effect=SystemExit))
    with pytest.raises(SystemExit):
        door()
    intent = Intent.objects.get(state="failed")
    sweep.sweep()
    assert team.support.row(intent)["case"] is None
    database.pass_time(minutes=2)
    sweep.sweep()
    assert team.support.row(intent)["case"]["kind"] == "failed"


def test_a_caller_that_gave_up_and_came_back_waits_for_its_first_request(door, provider):
    provider.will(lambda connection: provider.release.wait())
    with ThreadPoolExecutor(2) as pool:
        first = pool.submit(door)
        eventually(lambda: provider.effects)
        second = pool.submit(door)
        eventually(lambda: waiting._waiters._waiting.total() == 2)
        provider.release.set()
    assert problem(second.result()) == (504, "outcome_unknown")
    assert (row(second.result()), len(provider.effects)) == (row(first.result()), 1)


def test_with_no_room_to_wait_a_repeat_is_pending(door, provider, monkeypatch):
    monkeypatch.setattr(waiting, "MAX_WAITERS_PER_CHANNEL", 1)
    provider.will(STALL)
    with ThreadPoolExecutor(1) as pool:
        first = pool.submit(door)
        eventually(lambda: provider.effects and waiting._waiters._waiting.total())
        second = door()
        provider.release.set()
    assert (first.result().status_code, problem(second)) == (201, (504, "outcome_pending"))
    assert Intent.objects.count() == 1


def test_a_put_that_was_made_again_is_not_retried_over_later_writes(team, door):
    door.configure(settle_time="0s")
    to = "PUT /orders/7"
    team.provider.will(500)
    first = row(door(to=to))
    door(to="PUT /orders/8")
    second = door(to=to)
    assert second.status_code < 300
    assert door(b'{"locked": false}', to=to).status_code < 300
    door.settle(first, "not_accepted", "mark_failed")
    refused = team.support.retry(first)
    assert problem(refused) == (409, "twin_stands_in")
    assert refused.json()["intent"] == row(second)
    assert len(team.provider.effects) == 3


@pytest.mark.parametrize("refusals", [0, 1])
def test_a_put_that_was_made_again_is_not_replayed_over_later_writes(team, door, refusals):
    door.configure(guarantee=KEYED)
    to = "PUT /orders/7"
    team.provider.will(500)
    first = row(door(to=to))
    door(to="PUT /orders/8")
    for _ in range(refusals):
        team.provider.will(422)
        assert door(to=to).status_code == 422
    assert door(to=to).status_code < 300
    assert door(b'{"locked": false}', to=to).status_code < 300
    team.support.find(first, "nothing_found")
    assert problem(team.support.decide(first, "replay")) == (409, "replay_not_covered")
    assert len(team.provider.effects) == 3
