import pytest

from ledger.sending import dispatch
from tests.support.database import pass_time
from tests.support.team import Caller, problem
from tests.support.waiting import together


def items(count):
    return [{"key": f"k{n}", "channel": "crm", "payload": {"n": n}} for n in range(count)]


def test_a_caller_that_dies_after_57_can_ask_or_send_everything_again(team, provider):
    channel = team.channel(concurrency=1)
    team.app.post("/batches/run/1/items", items=items(57))
    dispatch.drain(channel.id)
    assert team.app.get("/batches/run/1").json() == {
        "recorded": 57,
        "refused": 0,
        "states": {"accepted": 57},
    }
    answers = team.app.post("/batches/run/1/items", items=items(100)).json()["items"]
    assert [answer["replayed"] for answer in answers] == [True] * 57 + [False] * 43
    dispatch.drain(channel.id)
    assert [effect.json["n"] for effect in provider.effects] == list(range(100))
    listed = team.app.get("/batches/run/1/items").json()["items"]
    assert [(item["key"], item["state"]) for item in listed] == [
        (f"k{n}", "accepted") for n in range(100)
    ]
    assert len(team.app.get("/suppressions?limit=500").json()["items"]) == 57
    page = team.support.browser.get(
        team.support.browser.get("/batches/").context["batches"].items[0].get_absolute_url()
    )
    assert "100 of 100" in page.text


def test_the_same_items_at_once_in_any_order_make_one_effect_each(team, provider):
    channel = team.channel()
    assert team.app.token
    answers = together(
        6, lambda n: team.app.post(f"/batches/b{n % 3}/items", items=items(80)[:: (-1) ** n])
    )
    assert sum(not item["replayed"] for answer in answers for item in answer.json()["items"]) == 80
    dispatch.drain(channel.id)
    assert sorted(effect.json["n"] for effect in provider.effects) == list(range(80))


def test_a_bad_item_sinks_no_other_and_can_be_corrected(team):
    team.channel()
    good, other = items(2)
    sent = [
        good,
        {**other, "payload": "\x00"},
        7,
        {**good, "payload": 2},
        good,
        {**good, "key": " "},
    ]
    sent += [{**good, "channel": "nope"}, {"channel": "crm", "payload": 1}]
    for _ in range(2):
        answers = team.app.post("/batches/b/items", items=sent).json()["items"]
    assert [answer.get("code") for answer in answers] == [
        None,
        "invalid_request",
        "invalid_request",
        "key_reused",
        None,
        "invalid_key",
        "not_found",
        "key_required",
    ]
    assert team.app.get("/batches/b").json() == {
        "recorded": 1,
        "refused": 5,
        "states": {"queued": 1},
    }
    team.app.post("/batches/b/items", items=[other])
    listed = team.app.get("/batches/b/items").json()["items"]
    assert [item.get("status") or item["key"] for item in listed] == [
        "k0",
        "k1",
        400,
        400,
        404,
        400,
    ]


def test_limits_and_scope(team):
    team.channel()
    assert problem(team.app.post("/batches/b/items", items=items(1001))) == (400, "invalid_request")
    assert problem(team.app.get("/batches/b")) == (404, "not_found")
    assert team.support.post("/batches/b/items", items=items(1000)).status_code == 200
    assert team.app.get("/batches/b").json()["recorded"] == 1000
    assert team.outsider
    stranger = Caller(team.other_service)
    assert problem(stranger.get("/batches/b")) == (404, "not_found")
    assert (
        stranger.post("/batches/b/items", items=items(1)).json()["items"][0]["code"] == "not_found"
    )
    assert team.admin.get("/batches/b").json()["field"] == "service"
    assert team.admin.get("/batches/b?service=quotes").json()["recorded"] == 1000


@pytest.mark.parametrize(
    ("key_from", "option", "later"),
    [
        ([], {}, {"days": 31}),
        (["/a"], {}, {"days": 31}),
        ([], {"repeat_within": "1m"}, {"hours": 1}),
    ],
)
def test_a_resumed_batch_asks_about_a_sent_item_whose_key_is_free(
    team, provider, key_from, option, later
):
    channel = team.channel()

    def post(*payloads, **more):
        pairs = zip(items(2), payloads, strict=False)
        listed = [item | option | {"payload": payload} for item, payload in pairs]
        answers = team.app.post("/batches/run/items", items=listed, **more).json()["items"]
        dispatch.drain(channel.id)
        return answers

    [first] = post({"a": 1, "b": 2})
    assert post({"b": 2, "a": 1}, resume=True)[0]["replayed"]
    team.channel(key_from=key_from)
    pass_time(**later)
    for _ in range(2):
        again, _ = post({"b": 2, "a": 1}, {"a": 2}, resume=True)
        assert again["awaits_approval"] == {"why": "look_alike", "intent": first["id"]}
    assert [effect.json["a"] for effect in provider.effects] == [1, 2]
    assert team.support.decide(again["id"], "release").status_code < 300
    dispatch.drain(channel.id)
    assert len(provider.effects) == 3
