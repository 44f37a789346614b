"""What `http`, `api` and `webhook` take as proof, in a reply and at the status URL."""

import pytest

from ledger.sending import channel_checks
from reconciliation.evidence import look_ups
from reconciliation.models import LookUpTurn
from tests.support.server import Reply

TESTS = {"accepted_when": {"/ok": True}, "refused_when": {"/ok": False}}
PAYLOAD = {"method": "POST", "path": "/leads"}


@pytest.fixture(params=["http", "api", "webhook"])
def channel_with(request, team, provider, monkeypatch):
    monkeypatch.setenv("HOOK_SECRET", "whsec_" + "c2Vj" * 8)
    address = {
        "webhook": {"url": provider.url, "secret_env": "HOOK_SECRET"},
        "http": {"url": provider.url},
        "api": {"base_url": provider.url, "allowed": ["POST /leads"]},
    }[request.param]
    return lambda **settings: team.channel(
        provider=request.param, settings=address | settings, pause_after=0, retry_delay="1h"
    )


def test_a_2xx_body_proves_only_what_the_channel_lists(team, provider, channel_with):
    channel = channel_with(**TESTS)
    answers = [
        (Reply(200, {"ok": True}), "accepted"),
        (b'HTTP/1.0 200 OK\r\n\r\n{"ok": true}', "accepted"),
        (Reply(200, {"ok": False}), "failed"),
        (Reply(200, {"ok": 1}), "unknown"),
        (Reply(200, {"ok": 0}), "unknown"),
        (Reply(200, {"ok": "true"}), "unknown"),
        (Reply(200, {}), "unknown"),
        (Reply(204), "unknown"),
        (Reply(200, b"<html>"), "unknown"),
        (Reply(200, b"[" * 100_000), "unknown"),
        (Reply(200, b'{"ok": true, "ok": false}'), "unknown"),
        (Reply(200, {"ok": False}, {"Content-Length": 99}), "unknown"),
        (Reply(200, {"ok": True}, {"Content-Length": 99}), "unknown"),
        (Reply(500, {"ok": False}), "unknown"),
        (Reply(500, {"ok": True}), "unknown"),
    ]
    for answer, state in answers:
        provider.will(answer)
        assert team.send(channel, PAYLOAD).state == state, answer
    assert len(provider.requests) == len(answers)


def test_a_body_that_says_both_or_only_fails_to_say_no_is_unknown(team, provider, channel_with):
    provider.will(Reply(200, {"ok": True, "error": "no"}), Reply(200, {"ok": True}))
    both = channel_with(accepted_when={"/ok": True}, refused_when={"/error": ["no", "never"]})
    assert team.send(both, PAYLOAD).state == "unknown"
    only_no = channel_with(refused_when={"/ok": False})
    assert team.send(only_no, PAYLOAD).state == "unknown"
    assert channel_checks.run(only_no)[-1].result == "warning"


def test_an_id_is_read_where_the_channel_says_with_its_digits(team, provider, channel_with):
    channel = channel_with(id_at="/a~1b/0/ts")
    provider.will(Reply(200, b'{"id": "no", "a/b": [{"ts": 1503435956.000240}]}'), Reply(200, {}))
    assert team.send(channel, PAYLOAD).result["id"] == "1503435956.000240"
    assert team.send(channel, PAYLOAD).state == "unknown"


def test_with_no_tests_a_2xx_that_says_no_is_somebodys_case(team, provider, channel_with):
    channel = channel_with()
    for answer, state in (
        (Reply(200, {"ok": False, "error": "ratelimited"}), "unknown"),
        (Reply(207, {}), "unknown"),
        (Reply(200, b'{"data": null, "err', {"Content-Length": 99}), "unknown"),
        (Reply(200, b"", {"Content-Length": 99}), "unknown"),
        (Reply(200, {"errors": [], "error": None}), "accepted"),
        (Reply(204), "accepted"),
    ):
        provider.will(answer)
        row = team.app.row(team.send(channel, PAYLOAD))
        assert (row["state"], bool(row["case"])) == (state, state == "unknown"), answer
    assert len(provider.requests) == 6


def test_a_test_can_ask_whether_something_is_present(team, provider, channel_with):
    present, absent = {"present": True}, {"present": False}
    channel = channel_with(
        accepted_when={"/data": present, "/errors": absent},
        refused_when={"/data": absent, "/errors": present},
    )
    for body, state in (
        ({"data": {"status": "declined"}}, "accepted"),
        ({"data": {"id": 1}, "errors": []}, "accepted"),
        ({"data": None, "errors": [{}]}, "failed"),
        ({"data": {"id": 1}, "errors": [{}]}, "unknown"),
        ({"errors": False}, "unknown"),
        (b"<html>", "unknown"),
    ):
        provider.will(Reply(200, body))
        assert team.send(channel, PAYLOAD).state == state, body


def test_a_record_is_proof_only_with_a_listed_yes(team, provider, channel_with, monkeypatch):
    status_url = provider.url + "/status/{key}"
    channel = channel_with(status_url=status_url, accepted_statuses=["In Transit"], **TESTS)
    proofs = [{}, {"status": "Sent"}, {"state": "in transit"}, {"status": "paid", "ok": True}]
    words = ("not_sent", "unsent", "not accepted", "pending", "", None, 200, True, ["sent"], {})
    doubts = [{"status": word} for word in words]
    doubts += [{"status": "ok", "state": "void"}, {"Status": "rejected"}, {"ok": False}, {"ok": 1}]
    doubts += [{"error": "No such request"}, {"success": False}]
    for fields in (*proofs, *doubts):
        intent = team.unknown(channel, payload=PAYLOAD)
        record = Reply(200, {"id": "r1", **fields})
        monkeypatch.setattr(provider, "status_of", lambda _, record=record: record)
        LookUpTurn.objects.all().delete()
        look_ups.check_now(intent, actor=team.support.actor)
        expected = ("accepted", "accepted") if fields in proofs else ("unknown", "inconclusive")
        assert (team.app.state(intent), intent.evidence.get().finding) == expected, fields
    assert set(provider.copies.values()) == {1}
