import base64
import json

import pytest

from ledger.sending.calls import MAX_REPLY_BYTES
from tests.support.hosting import on_all_but
from tests.support.server import Reply

OK = b"HTTP/1.1 200 OK\r\n"
CHUNKED = OK + b"Transfer-Encoding: chunked\r\n\r\n"


def result_of(team, answer, **settings):
    team.provider.will(answer)
    intent = team.send(team.channel(settings={"url": team.provider.url, **settings}))
    assert len(team.provider.requests) == 1
    return team.app.row(intent)["result"]


def test_a_reply_is_whole_up_to_the_limit(team):
    body = json.dumps({"id": "x" * (MAX_REPLY_BYTES - 10)}).encode()
    assert len(body) == MAX_REPLY_BYTES == 256 * 1024
    result = result_of(team, Reply(200, body))
    assert (result["reply"].encode(), result["truncated"]) == (body, False)
    assert "reply_base64" not in result


@pytest.mark.parametrize("characters", [100_000, 1_000_000])
def test_a_longer_one_is_cut_between_characters_and_says_so(team, characters):
    result = result_of(team, Reply(200, "€".encode() * characters))
    assert (result["reply"], result["truncated"]) == ("€" * (MAX_REPLY_BYTES // 3), True)
    assert "reply_base64" not in result


@pytest.mark.parametrize(
    ("answer", "reply", "truncated"),
    [
        (OK + b"Content-Length: 2\r\n\r\nab", "ab", False),
        (OK + b"Content-Length: 3\r\n\r\nab", "ab", True),
        (CHUNKED + b"2\r\nab\r\n0\r\n\r\n", "ab", False),
        (CHUNKED + b"2\r\nab\r\n", "ab", True),
        (OK + b"\r\nab", "ab", False),
        (b"HTTP/1.1 204 Done\r\n\r\n", "", False),
    ],
)
def test_a_body_is_truncated_if_the_connection_ended_first(team, answer, reply, truncated):
    result = result_of(team, answer)
    assert (result["reply"], result["truncated"]) == (reply, truncated)


@pytest.mark.parametrize("body", [b"a\0b", b"caf\xe9", b"\xff" * MAX_REPLY_BYTES], ids=len)
def test_what_is_not_text_is_kept_exact(team, body):
    result = result_of(team, Reply(200, body))
    assert (base64.b64decode(result["reply_base64"]), result["truncated"]) == (body, False)


def test_only_harmless_headers_are_kept_and_no_part_holds_a_secret(team, monkeypatch):
    monkeypatch.setenv("KEY", "s3cret/value")
    headers = {
        "Location": "/leads/7?key=s3cret%2Fvalue",
        "X-Request-Id": "req_1",
        "ETag": "x" * 5000,
        "Link": "a\x01b",
        "Set-Cookie": "session=1",
        "Authorization": "Bearer another",
        "X-Unheard-Of": "1",
    }
    answer = Reply(201, b"\xff s3cret/value s3cret\\/value", headers)
    result = result_of(team, answer, secret_headers={"X-Key": "KEY"})
    assert result["headers"] == {
        "content-type": "application/json",
        "location": "/leads/7?key=[secret]",
        "x-request-id": "req_1",
    }
    assert base64.b64decode(result["reply_base64"]) == b"\xff [secret] [secret]"
    assert "s3cret" not in str(result)


@on_all_but()
def test_hosted_providers_give_the_same_facts(hosted):
    result = hosted.send().result
    assert result["truncated"] is False
    assert "content-type" in result["headers"]
