import pytest
from django.test import Client

from console import tokens
from console.api import showing
from console.models import Token
from ledger.sending import dispatch
from tests.support.team import problem


def walk(caller, path):
    items, cursor = [], ""
    while cursor is not None:
        page = caller.get(f"{path}&cursor={cursor}").json()
        items, cursor = items + page["items"], page["next_cursor"]
    return items


def test_lists_page_through_every_row_once_and_filter(team):
    channel = team.channel()
    sent = team.send(channel)
    queued = [str(team.queue(channel).id) for _ in range(7)]
    team.queue(team.channel("other"))
    listed = walk(team.app, "/intents?channel=crm&state=queued&limit=3")
    assert [receipt["id"] for receipt in listed] == queued[::-1]
    assert [r["id"] for r in walk(team.app, "/intents?state=accepted")] == [str(sent.id)]


@pytest.mark.parametrize(
    "query",
    [
        "limit=501",
        "limit=0",
        "state=lost",
        "cursor=!",
        "cursor=WyJ4Il0",
        "cursor=W3t9XQ",
        "channel=%00",
    ],
)
def test_bad_list_arguments(team, query):
    assert problem(team.app.get(f"/intents?{query}")) == (400, "invalid_request")


def test_a_row_shows_its_attempts_and_case(team, provider):
    row = team.app.row(team.unknown())
    [attempt] = row["attempts"]
    assert (attempt["outcome"], attempt["stage"]) == ("unknown", "awaiting_reply")
    assert attempt["address"].startswith(f"{provider.url}/…#")
    assert (row["case"]["owner"], row["case"]["escalated"]) == ("support1", False)
    assert (row["evidence"], row["decisions"], row["closed_reason"]) == ([], [], None)


def test_the_audit_trail_joins_history_and_changes_in_one_order(team):
    team.unknown()
    entries = walk(team.admin, "/audit?limit=2")
    assert entries == team.admin.get("/audit?limit=500").json()["items"]
    assert {"channel_created", "recorded", "case_opened"} <= {entry["event"] for entry in entries}
    assert {entry["source"] for entry in walk(team.support, "/audit?limit=2")} == {"ledger"}
    assert walk(team.outsider, "/audit?") == []


def test_tokens_are_stored_hashed_and_can_be_stopped(team):
    assert problem(Client().get("/api/v1/intents")) == (401, "unauthenticated")
    assert team.app.get("/intents").status_code == team.support.get("/intents").status_code == 200
    assert team.app.token not in str(list(Token.objects.values()))
    tokens.revoke(team.service.tokens.get())
    team.support.holder.is_active = False
    team.support.holder.save()
    assert team.app.get("/intents").status_code == team.support.get("/intents").status_code == 401


def test_every_error_is_a_problem(team):
    assert problem(team.app.get("/nothing")) == (404, "not_found")
    assert problem(team.app.get("/intents/not-an-id")) == (404, "not_found")
    assert problem(team.app.request("DELETE", "/intents")) == (405, "method_not_allowed")
    path = f"/intents/{team.queue(team.channel())}/cancel"
    assert problem(team.app.request("POST", path, b"{")) == (400, "malformed_json")
    assert problem(team.app.post(path, reason="x" * 70_000)) == (413, "too_large")
    for reason in (" ", "\x00", "\ud800", 7):
        assert team.app.post(path, reason=reason).json()["field"] == "reason"


def test_the_openapi_document_is_public_and_describes_submission(ledger):
    document = Client().get("/api/v1/openapi.json").json()
    submit = document["paths"]["/api/v1/intents"]["post"]
    body = submit["requestBody"]["content"]["application/json"]["schema"]
    assert body["required"] == ["channel", "payload"]
    assert set(submit["responses"]) == {"200", "202", "default"}


def test_a_row_that_moves_while_it_is_read_is_shown_whole(team, monkeypatch):
    intent, detail = team.queue(team.channel()), showing.detail

    def sent_meanwhile(*arguments):
        dispatch.drain(intent.channel_id)
        return detail(*arguments)

    monkeypatch.setattr(showing, "detail", sent_meanwhile)
    row = team.app.row(intent)
    assert (row["state"], [each["outcome"] for each in row["attempts"]]) == (
        "accepted",
        ["accepted"],
    )
