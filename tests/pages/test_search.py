import base64
from urllib.parse import quote

import pytest

from console.erasure import requests as erasure_requests
from console.queries import searching
from ledger.intake import search_index
from ledger.models import Channel, Intent, SearchText
from ledger.sending import dispatch
from tests.support.database import pass_time
from tests.support.mail import email

RAW = b"Subject: =?utf-8?q?Gr=C3=BC=C3=9Fe?=\r\nMessage-Id: <Raw.1@shop.example>\r\n\r\nHello\r\n"


def found(person, text):
    return set(Intent.objects.filter(searching.anything(text, person.actor)))


@pytest.fixture
def mailer(team, mail_server):
    return team.channel("mail", provider="smtp", settings=mail_server.settings)


@pytest.fixture
def wanted(team, mailer):
    """What each search should find."""
    order = team.queue(
        team.channel(),
        key="a",
        reference="ORD-2026-004417",
        recipient="Zoë.O'Neil@example.org",
        summary="100% ÄRGER refund",
    )
    own = email(bcc=["hidden@elsewhere.example"], headers={"Message-ID": "<Own.7@shop.example>"})
    mail = team.queue(mailer, own, key="b", recipient="cus_81")
    raw = {"raw": base64.b64encode(RAW).decode(), "from": "a@b.example", "to": ["raw@c.example"]}
    raw = team.queue(mailer, raw, key="c", recipient="cus_82")
    return {
        **{key: {order} for key in ("4417", "2026-004417", "17", "o'neil@ex", "0% ärger", "%")},
        **{key: {mail} for key in ("dden@else", "Jo <customer@example.com>", "your  QUOTE")},
        **{key: {mail} for key in ("<Own.7@shop.example>", "Own.7@shop.example")},
        **{key: {raw} for key in ("raw@c.example", "grüße", "<Raw.1@shop.example>")},
        f"<{raw.id}@b.example>": {raw},
        "us_8": {mail, raw},
        **{key: set() for key in ("4418", "4_17", "\\'&", "Thank you", " ", "<>")},
    }


def test_any_part_is_found_before_and_after_indexing_however_many_match(team, wanted, monkeypatch):
    def answers():
        return {text: found(team.support, text) for text in wanted}

    assert (search_index.is_behind(), answers()) == (True, wanted)
    search_index.catch_up()
    assert (search_index.is_behind(), answers()) == (False, wanted)
    monkeypatch.setattr(searching, "FEW", 1)
    for many in (100, 1):
        monkeypatch.setattr(searching, "MANY", many)
        assert answers() == wanted
    assert len(team.support.browser.get("/?q=dden@else").context["rows"]) == 1
    assert '"b"' in team.app.get("/intents?q=dden@else").text


def test_content_is_searched_only_by_those_who_may_read_it(team, mailer, wanted):
    probes = ("your quote", "hidden@", "own.7")
    assert [found(team.auditor, text) for text in probes] == [set()] * 3
    for text in ("4417", "0% ärger", "Own.7@shop.example"):
        assert found(team.auditor, text) == wanted[text]
    Channel.objects.filter(id=mailer.id).update(sensitive=True)
    assert not any(found(team.support, text) for text in (*probes, "Own.7@shop.example"))
    secret = team.queue(mailer, email(headers={"Message-ID": "<s@t.example>"}), recipient="cus_9")
    assert secret.search_text.content.strip() == ""


def test_erasure_leaves_only_the_reference(team, mailer):
    mail = team.queue(mailer, email(), reference="ORD-004417", recipient="cus_81")
    dispatch.drain(mailer.id)
    search_index.catch_up()
    erasure_requests.erase_person("cus_81", actor=team.admin.actor, reason="They asked.")
    assert SearchText.objects.values_list("labels", "content").get() == ("ord-004417", "")
    assert [found(team.support, text) for text in ("4417", "us_81", "r quote")] == [
        {mail},
        set(),
        set(),
    ]


@pytest.mark.parametrize("key", ["retry-50%_of-4417", "Retry-50%_OF-4417"])
def test_a_key_is_found_by_its_start_in_any_case_even_once_released(team, key):
    channel = team.channel()
    first = team.send(channel, key=key, repeat_within="1s")
    team.send(channel, key="retry-50xxof-4417")
    pass_time(minutes=1)
    second = team.send(channel, key=key, repeat_within="1s")
    assert first != second
    for text in ("retry-50%_", "RETRY-50%_OF-4417"):
        assert found(team.support, text) == {first, second}
    listed = team.app.get(f"/intents?key={quote(key)}").json()["items"]
    assert {row["id"] for row in listed} == {str(first), str(second)}
