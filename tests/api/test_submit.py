import base64
import hashlib
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ledger.formats import documents
from ledger.intake import waiting
from ledger.models import History, Intent, Payload
from ledger.sending import dispatch, sweep
from tests.support.endpoint import STALL
from tests.support.mail import email
from tests.support.team import Caller, problem
from tests.support.waiting import eventually, together


def test_waits_for_the_outcome_and_returns_the_providers_answer(team, provider, worker):
    response = team.app.submit(team.channel(), {"lead": 7}, key="k1", wait=True)
    assert response.status_code == 200
    assert "Idempotent-Replayed" not in response
    assert response.json() == {
        "id": str(Intent.objects.get().id),
        "key": "k1",
        "channel": "crm",
        "state": "accepted",
        "next_action": "none",
        "result": {
            "status": 201,
            "id": "effect-1",
            "reply": '{"id": "effect-1"}',
            "json": {"id": "effect-1"},
            "truncated": False,
            "headers": {"content-type": "application/json"},
        },
    }
    assert [effect.json for effect in provider.effects] == [{"lead": 7}]


def test_ten_at_once_give_one_effect_and_ten_identical_bodies(team, provider, worker):
    channel = team.channel()
    assert team.app.token
    responses = together(10, lambda _: team.app.submit(channel, key="k1", wait=True))
    assert len(provider.effects) == 1
    assert {(r.status_code, r.content) for r in responses} == {(200, responses[0].content)}
    assert sum("Idempotent-Replayed" in response for response in responses) == 9


def test_five_submissions_log_four_suppressions(team, provider, worker):
    channel = team.channel()
    receipts = [
        team.app.submit(channel, key="k", wait=True, run_id=f"r{n}").json() for n in range(5)
    ]
    logged = team.app.get(f"/intents/{receipts[0]['id']}/suppressions").json()["items"]
    assert [entry["run_id"] for entry in logged] == ["r1", "r2", "r3", "r4"]
    for entry in logged:
        assert (entry["intent"], entry["key"]) == (receipts[0]["id"], "k")
        assert (entry["outcome"], entry["returned"]) == ("accepted", receipts[0])
        assert entry["caller"].startswith("token:quotes/")
    assert len(provider.effects) == 1


def test_a_repeat_during_a_slow_send_gets_the_same_receipt(team, provider, worker):
    channel = team.channel()
    provider.will(STALL)
    first = team.app.submit(channel, key="k", run_id="call-1").json()
    eventually(lambda: provider.effects)
    again = team.app.submit(channel, key="k", run_id="call-2")
    assert (again.status_code, again.json()["id"]) == (202, first["id"])
    provider.release.set()
    assert team.app.submit(channel, key="k", wait=True).json()["state"] == "accepted"
    assert len(provider.requests) == 1


def test_acceptance_then_a_timeout_is_unknown_and_is_never_resent(team, provider, worker):
    channel = team.channel(timeout="500ms")
    provider.will(STALL)
    for _ in range(3):
        response = team.app.submit(channel, key="k", wait=True)
        sweep.sweep()
        assert response.status_code == 202
        assert response["Location"] == f"/api/v1/intents/{response.json()['id']}"
    eventually(lambda: team.app.state(response.json()["id"]) == "unknown")
    assert team.app.submit(channel, key="k").json()["next_action"] == "do_not_resend"
    assert len(provider.requests) == 1


def test_no_room_for_another_waiter_answers_at_once(team, monkeypatch):
    monkeypatch.setattr(waiting, "MAX_WAITERS_PER_CHANNEL", 0)
    receipt = team.app.submit(team.channel(timeout="15m"), wait=True).json()
    assert (receipt["state"], receipt["next_action"]) == ("queued", "wait")


@pytest.mark.parametrize(
    "change",
    [
        {"to": ["other@example.com"]},
        {"subject": "Another subject"},
        {"attachments": [{"filename": "q.pdf", "content": base64.b64encode(b"two").decode()}]},
    ],
)
def test_other_content_under_one_key_is_refused(team, mail_server, change):
    channel = team.channel(provider="smtp", settings=mail_server.settings)
    first = email(attachments=[{"filename": "q.pdf", "content": base64.b64encode(b"one").decode()}])
    intent = team.send(channel, first, key="k")
    assert problem(team.app.submit(channel, {**first, **change}, key="k")) == (422, "key_reused")
    dispatch.drain(channel.id)
    assert len(mail_server.envelopes) == 1
    assert intent.suppressions.get().outcome == "key_reused"


@pytest.mark.parametrize("field", ["reference", "purpose", "recipient"])
def test_the_hash_covers_the_labels(team, field):
    team.queue(team.channel(), key="k", **{field: "a"})
    assert problem(team.app.submit("crm", key="k", **{field: "b"})) == (422, "key_reused")


def test_order_spacing_quoting_and_times_do_not_make_another_action(team):
    intent = team.queue(team.channel(), {"a": 1, "b": {"c": "é", "d": 2}}, key="k")
    body = """{ "payload": {"b": {"d": 2,\n "c": "\\u00e9"}, "a": 1}, "channel": "crm",
               "expires_at": "2099-01-01T00:00:00Z" }"""
    headers = {"Idempotency-Key": '"k"', "Prefer": "respond-async"}
    assert team.app.request("POST", "/intents", body, **headers).json()["id"] == str(intent.id)


def test_numbers_and_field_order_reach_the_provider_as_written(team, provider):
    channel = team.channel()
    payload = '{"z":10.10,"a":[1e400,-0,0.1000000000000000000000001,' + "9" * 5000 + "]}"
    body = f'{{"channel": "crm", "reference": "r", "payload": {payload}}}'
    team.app.request("POST", "/intents", body, Prefer="respond-async")
    dispatch.drain(channel.id)
    assert provider.effects[0].body == payload.encode()


def test_a_key_is_scoped_to_its_channel(team):
    assert team.queue(team.channel("a"), key="k") != team.queue(team.channel("b"), key="k")


def test_without_a_header_the_key_comes_from_reference_purpose_and_recipients(team):
    team.channel()
    labels = {"key": None, "reference": "r_9d41", "purpose": "quote"}
    first = team.app.submit(
        "crm", recipient=["B@Example.com", "Al <a@example.com>"], **labels
    ).json()
    again = team.app.submit("crm", recipient=["a@example.com ", "b@example.com"], **labels).json()
    assert again["id"] == first["id"]
    # Callers' old keys must keep matching, so the recipe is pinned.
    recipe = b'["r_9d41","quote",["a@example.com","b@example.com"]]'
    assert first["key"] == "v1:" + hashlib.sha256(recipe).hexdigest()
    assert team.app.submit("crm", recipient="c@example.com", **labels).json()["id"] != first["id"]
    assert problem(team.app.submit("crm", key=None)) == (400, "key_required")


def test_a_new_key_for_an_unresolved_action_is_refused_until_its_case_closes(team, provider):
    labels = {"reference": "INV-1", "purpose": "payment", "recipient": "cus_1"}
    intent = team.unknown(**labels)
    for channel in ("crm", team.channel("another-way")):
        refused = team.app.submit(channel, **labels)
        assert problem(refused) == (409, "twin_unresolved")
        assert refused.json()["intent"] == str(intent.id)
    assert team.app.submit("crm", **{**labels, "purpose": "receipt"}).status_code == 202
    team.support.find(intent, "accepted")
    team.support.decide(intent, "mark_accepted")
    assert team.app.submit("crm", **labels).status_code == 202


def test_rows_without_a_reference_have_no_twins(team):
    team.unknown(purpose="ping", recipient="a")
    assert team.app.submit("crm", purpose="ping", recipient="a").status_code == 202


def nested(depth):
    return '{"channel":"crm","payload":' + "[" * depth + "]" * depth + "}"


BAD_BODIES = {
    "empty": (b"", 400, "body"),
    "cut short": (b'{"channel": "crm", "payl', 400, "body"),
    "not UTF-8": (b'{"channel": "crm", "payload": "\xff"}', 400, "body"),
    "a list": (b"[]", 400, "body"),
    "NaN": (b'{"channel": "crm", "payload": NaN}', 400, "body"),
    "a name twice": (b'{"channel": "crm", "payload": {"amount": 1, "amount": 2}}', 400, "amount"),
    "no payload": (b'{"channel": "crm"}', 400, "payload"),
    "numeric channel": (b'{"channel": 7, "payload": 1}', 400, "channel"),
    "unknown channel": (b'{"channel": "nope", "payload": 1}', 404, "channel"),
    "unknown field": (b'{"channel": "crm", "payload": 1, "url": "x"}', 400, "url"),
    "NUL": (b'{"channel": "crm", "payload": {"a": ["\\u0000"]}}', 400, "payload.a[0]"),
    "NUL in a name": (b'{"channel": "crm", "payload": {"\\u0000": 1}}', 400, "payload.\\x00"),
    "surrogate": (b'{"channel": "crm", "payload": 1, "purpose": "\\ud800"}', 400, "purpose"),
    "long label": (
        json.dumps({"channel": "crm", "payload": 1, "run_id": "x" * 256}),
        400,
        "run_id",
    ),
    "no zone": (
        b'{"channel":"crm","payload":1,"expires_at":"2030-01-01T00:00"}',
        400,
        "expires_at",
    ),
    "numeric time": (b'{"channel": "crm", "payload": 1, "expires_at": 5}', 400, "expires_at"),
    "too deep": (nested(65), 400, "payload"),
    "far too deep": (nested(100_000), 400, "body"),
    "too large": (b" " * (documents.MAX_BYTES + 1), 413, "body"),
}


@pytest.mark.parametrize("name", BAD_BODIES)
def test_bad_input_names_its_field_and_records_nothing(team, name):
    team.channel()
    body, status, field = BAD_BODIES[name]
    response = team.app.request("POST", "/intents", body, **{"Idempotency-Key": "k"})
    assert problem(response)[0] == status
    assert response.json()["field"].startswith(field)
    assert [model.objects.count() for model in (Intent, Payload, History)] == [0, 0, 0]


def test_the_deepest_payload_allowed_is_sent(team, provider):
    channel = team.channel()
    headers = {"Idempotency-Key": "k", "Prefer": "respond-async"}
    assert team.app.request("POST", "/intents", nested(64), **headers).status_code == 202
    dispatch.drain(channel.id)
    assert len(provider.effects) == 1


@pytest.mark.parametrize("key", ["", "  ", '""', "k" * 256, "a\x01b"])
def test_bad_keys(team, key):
    assert problem(team.app.submit(team.channel(), key=key, reference="r")) == (400, "invalid_key")


def test_any_json_is_recorded_whole_or_refused_cleanly(team):
    team.channel()
    text = st.text(st.characters(), max_size=20)
    leaves = st.none() | st.booleans() | st.integers() | text
    values = st.recursive(leaves, lambda inner: st.lists(inner) | st.dictionaries(text, inner))

    @settings(max_examples=150)
    @given(values, text, text)
    def submit(payload, reference, recipient):
        response = team.app.submit("crm", [payload], reference=reference, recipient=recipient)
        if response.status_code == 202:
            assert json.loads(Payload.objects.get(pk=response.json()["id"]).body) == [payload]
        else:
            assert problem(response) == (400, "invalid_request")

    submit()


def test_another_services_channels_and_rows_are_not_there(team):
    intent = team.queue(team.channel())
    assert team.outsider
    for stranger in (team.outsider, Caller(team.other_service)):
        assert problem(stranger.submit("crm")) == (404, "not_found")
        assert problem(stranger.get(f"/intents/{intent}")) == (404, "not_found")
        assert problem(stranger.get("/intents?channel=crm")) == (404, "not_found")
        assert stranger.get("/intents").json() == {"items": [], "next_cursor": None}
    assert problem(team.admin.submit("crm")) == (403, "forbidden")
