"""Bodies that would take far more memory than their size, and headers that cannot be read."""

import base64
import io
import json

import pytest
from django.test import Client

from console.api import uploads
from ledger.formats import documents, urlencoded
from ledger.models import Intent
from ledger.providers.kit.transport.web import Response
from tests.support.http_door import FORM, Door
from tests.support.mail import email
from tests.support.team import problem
from tests.support.wsgi import post

ZEROS = b"[" + b"0," * documents.MAX_VALUES + b"0]"
ORDER = {"method": "POST", "path": "/orders"}


@pytest.mark.parametrize(
    ("document", "values"),
    [
        (b'[0, [], {}, [ ], "a,[{"]', 6),
        (b'{"a,": {"b": [1, 2]}, "c": "\\",\\\\", "d": null}', 7),
        (b"[[[[1]]]]", 5),
    ],
)
def test_values_are_counted_exactly(document, values):
    assert not documents.has_too_many_values(document, values)
    assert documents.has_too_many_values(document, values - 1)


def test_every_way_in_refuses_too_many_values_but_not_as_many_commas(team, provider):
    door, names = Door(team), dict.fromkeys(range(documents.MAX_NAMES + 1), 0)
    for path in ("/api/v1/intents", "/api/v1/batches/b/items", "/through/shop/orders"):
        for body, cause in (
            (ZEROS, b"500,000 JSON values"),
            (json.dumps(names).encode(), b"names"),
        ):
            facts = {"token": door.token, "length": len(body), "CONTENT_TYPE": "application/json"}
            status, answer = post(path, io.BytesIO(body), **facts)
            assert (status, cause in answer) == (413, True)
    assert (Intent.objects.count(), uploads.KNOWN.held) == (0, 0)
    assert team.send(door.channel, ORDER | {"body": ZEROS.decode()}).state == "accepted"
    assert Response(200, {}, b'{"a": %b}' % ZEROS).json() == {}


def test_a_row_that_was_stored_with_more_values_is_still_sent(team, provider, monkeypatch):
    channel = Door(team).channel
    with monkeypatch.context() as patch:
        patch.setattr(documents, "has_too_many_values", lambda _: False)
        intent = team.queue(channel, ORDER | {"body": json.loads(ZEROS)})
    team.send(channel, ORDER)
    assert team.app.state(intent) == "accepted"


def test_a_small_body_of_many_values_takes_room_as_a_large_one_does():
    body = b"[" + b"0," * 99_998 + b"0]"
    upload = uploads.Upload(io.BytesIO(body), len(body))
    upload.read(documents.MAX_BYTES, uploads.KNOWN)
    held = uploads.KNOWN.held
    upload.close()
    assert (held, uploads.KNOWN.held) == (100_000 * uploads.BYTES_A_VALUE, 0)


def test_a_payload_that_would_swell_is_refused(team, mail_server, monkeypatch):
    door, swelling = Door(team), {"n" * 900: [0] * 30_000}
    door.configure({"encoding": "form"})
    monkeypatch.setenv("API_KEY", "a-key-for-stripe")
    settings = {"base_url": team.provider.url, "api_key_env": "API_KEY"}
    team.channel("stripe", provider="stripe", settings=settings)
    team.channel("mail", provider="smtp", settings=mail_server.settings)
    for channel, payload, cause in (
        ("shop", ORDER | {"body": swelling}, "once encoded"),
        ("shop", ORDER | {"query": swelling}, "once encoded"),
        ("shop", ORDER | {"body": {"n" * 1001: None}}, "has a name of more"),
        ("stripe", {"path": "/v1/refunds", "params": swelling}, "once encoded"),
        ("mail", email(to=[0] * 30_000), "20,000 values"),
    ):
        response = team.app.submit(channel, payload)
        assert (problem(response), cause in response.text) == ((422, "invalid_payload"), True)
    parts = b"--b" + b"\r\n--b" * (urlencoded.MAX_FIELDS + 2) + b"--"
    assert problem(door(parts, "multipart/form-data; boundary=b")) == (413, "too_large")
    assert Intent.objects.count() == 0


@pytest.mark.parametrize("form", [b"a=1;_method=PUT", b"+%20%5f%4DeTHo%64+=PUT", b"a=&.method=x"])
def test_a_method_override_is_found_in_a_form_that_is_not_decoded(team, form):
    payload = ORDER | {"raw": base64.b64encode(form).decode(), "content_type": FORM}
    assert "_method" in team.app.submit(Door(team).channel, payload).json()["detail"]


@pytest.mark.parametrize(
    "parameters", ["charset*0=a; charset*=b", "x*=b; x*0*=a", "charset*=utf-8''%00"]
)
def test_a_content_type_that_cannot_be_read_is_refused(ledger, parameters):
    for path in ("/api/v1/intents", "/through/crm/x", "/events/crm", "/accounts/login/"):
        kind = f"application/json; {parameters}"
        assert post(path, io.BytesIO(b"{}"), length=2, CONTENT_TYPE=kind)[0] == 400


def test_nor_can_a_parts_header_or_a_cookie_break_a_page(ledger):
    body = b"--b\r\nContent-Disposition: form-data; name*0=a; name*=b\r\n\r\nx\r\n--b--"
    facts = {"length": len(body), "CONTENT_TYPE": "multipart/form-data; boundary=b"}
    assert post("/accounts/login/", io.BytesIO(body), **facts)[0] == 400
    assert Client().get("/", HTTP_COOKIE='sessionid="\\000aaaaaaaaaa"').status_code == 302
