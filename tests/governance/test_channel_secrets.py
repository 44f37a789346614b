"""A channel's address beyond its host, and its header values, are shown nowhere."""

import io
import json
import logging
import re
import zipfile
from importlib import import_module

import pytest
from auditlog.models import LogEntry
from django.core.management import call_command
from django.db import connection
from django.test import Client

from console.audit import pack, pack_check, sealing, verifying
from ledger import db, providers, reencryption, replay_cover, secret_store
from ledger.access import channel_settings
from ledger.errors import ReplayNotCovered
from ledger.formats import urls
from ledger.models import Attempt, Channel, Intent
from ledger.sending import dispatch
from tests.support import stored
from tests.support.database import without_triggers
from tests.support.endpoint import by_request
from tests.support.gate import refused
from tests.support.mail import email
from tests.support.routes import API, PAGES
from tests.support.server import Reply
from tests.support.tabs import Tab, words
from tests.support.team import KEYED

MARK = "Pl4nted"
PATH = f"/services/T01/{MARK}Path?token={MARK}Query"


def quoting(status):
    def reply(request):
        quoted = {"target": request.target, "key": request.headers["X-Api-Key"]}
        return Reply(status, {"id": "1", **quoted}, {"Location": request.target})

    return by_request(reply)


def as_a_release_recorded(address):
    with without_triggers() as sql:
        sql.execute(
            "UPDATE ledger_attempt SET destination_id = (SELECT ledger_add_destination("
            "account, %s, guarantee) FROM ledger_destination WHERE id = destination_id)",
            [address],
        )
    migration = import_module("console.migrations.0011_format_3")
    migration.conceal_paths(None, connection.schema_editor())


def packed(tmp_path):
    with (path := tmp_path / "pack.zip").open("wb") as out:
        pack.write(out, pack.Scope(), by="auditor1")
    pack_check.verify_pack(path)
    with zipfile.ZipFile(path) as files:
        return {name: files.read(name).decode() for name in files.namelist()}


def everything_shown(person, ids):
    browser = person.browser
    bearer = Client(headers={"Authorization": f"Bearer {person.token}"})
    routes = [*PAGES, *(f"/api/v1{route[4:]}" for route in API if route.startswith("GET"))]
    for route in routes:
        names = re.findall(r"[<{](\w+)[>}]", route)
        if set(names) <= set(ids) and not route.startswith("/accounts/"):
            path = re.sub(r"[<{](\w+)[>}]", lambda found: str(ids[found[1]]), route)
            response = (bearer if route.startswith(("/api", "/metrics")) else browser).get(path)
            assert response.status_code < 500
            yield path, response.getvalue().decode()
            if route in PAGES:
                export = browser.get(path, {"format": "csv"})
                yield f"{path} as CSV", export.getvalue().decode()


@pytest.mark.usefixtures("content_keys")
def test_a_planted_secret_is_on_no_page_answer_export_pack_or_log(team, tmp_path, caplog):
    caplog.set_level(logging.INFO)
    url, headers = team.provider.url + PATH, f"X-Api-Key: {MARK}Header"
    new = Tab(team.admin, "/manage/channels/new/?provider=http")
    assert new.submit(name="crm", url=url, headers=headers, status_url=f"{url}/{{key}}").url
    service = Tab(team.admin, f"/manage/services/{team.service.id}/")
    assert service.submit(url=url, secret_value="whsec_" + "c" * 44, route_0_channel="crm").url
    channel = Channel.objects.get(name="crm")
    team.provider.will(quoting(200), quoting(404), quoting(500))
    rows = [team.send(channel, {"n": n}) for n in range(3)]
    assert [row.state for row in rows] == ["accepted", "failed", "unknown"]
    team.support.post(f"/intents/{rows[2].id}/look-up")
    team.provider.otherwise = quoting(404)
    dispatch.drain(Channel.objects.get(name="quotes-callbacks").id)
    assert MARK not in str(list(Attempt.objects.values())) + str(list(LogEntry.objects.values()))

    sealed = {"settings": ["None", json.dumps(channel.settings)]}
    LogEntry.objects.log_create(channel, action=LogEntry.Action.CREATE, changes=sealed)
    sealing.seal()
    assert stored.holding(connection.connection, MARK) == ["auditlog_logentry"]
    for _ in range(2):
        secret_store.rekey()
        while reencryption.step():
            pass
    assert stored.holding(connection.connection, MARK) == []
    for edit in ("changes = changes - 'settings'", "object_repr = 'another'"):
        refused(f"UPDATE auditlog_logentry SET {edit} WHERE changes ? 'settings'", "not allowed")
    (file := tmp_path / "onceward.toml").write_text(
        '[[channels]]\nname = "crm"\nservice = "quotes"\nprovider = "http"\n'
        f'settings = {{ url = "{url}2", headers = {{ X-Api-Key = "{MARK}Second" }} }}'
    )
    call_command("apply", file, "--dry-run", stdout=(printed := io.StringIO()))
    call_command("channel", "check", "crm", stdout=printed)
    assert "X-Api-Key from … (hidden " in printed.getvalue()
    shown = [("commands", printed.getvalue()), *packed(tmp_path).items()]
    shown += [("test", team.admin.browser.post("/channels/crm/").text)]
    shown += [(row, team.owner.get(f"/intents/{row.id}").text) for row in Intent.objects.all()]
    shown += [("sent", request.body.decode()) for request in team.provider.requests]
    ids = {"name": "crm", "channel_id": channel.id, "service_id": team.service.id}
    team.service.roles.filter(user=team.owner2.holder).update(user=team.admin.holder)
    shown += everything_shown(team.admin, ids | {"intent_id": rows[2].id})
    assert [place for place, text in [*shown, ("log", caplog.text)] if MARK in text] == []
    assert sum(f"{team.provider.url}/…" in text for _, text in shown) > 8
    assert verifying.verify(by="auditor1").problem == ""
    assert json.loads(dict(shown)["withheld.jsonl"])["channel"] == "crm"


def test_a_form_keeps_what_it_hides_until_that_is_typed_over(team, receiver):
    settings = {"url": team.provider.url + PATH, "headers": {"A": "first", "B": "second"}}
    path = f"/manage/channels/{team.channel(settings=settings).id}/"
    stale, tab = Tab(team.admin, path), Tab(team.admin, path)
    [url], [headers] = tab.fields["url"], tab.fields["headers"]
    assert "type all of it" in words(tab.submit(url=url.replace("127.0.0.1", "localhost")))
    assert tab.submit(headers=f"{headers}\nB: changed\nC: new").status_code == 302
    refused = stale.submit(timeout="5s")
    assert (refused.status_code, "changed" in refused.text.partition("<textarea")[2]) == (
        409,
        False,
    )
    assert stale.after(refused).submit().status_code == 302
    changed = {"A": "first", "B": "changed", "C": "new"}
    assert Channel.objects.get(name="crm").settings == settings | {"headers": changed}

    service = f"/manage/services/{team.service.id}/"
    Tab(team.admin, service).submit(url=receiver.url + PATH)
    assert Tab(team.admin, service).submit(legal_hold="on").status_code == 302
    assert Channel.objects.get(name="quotes-callbacks").settings["url"] == receiver.url + PATH


@pytest.mark.parametrize("by", ["this version", "a release"])
@pytest.mark.parametrize("provider_name", ["http", "resend"])
@pytest.mark.parametrize("first", ["/first", PATH.partition("?")[0]])
def test_replay_cover_notices_a_change_of_path(team, monkeypatch, provider_name, by, first):
    def channel_at(path):
        url = team.provider.url + path
        if provider_name == "http":
            return team.channel(settings={"url": url}, guarantee=KEYED)
        return team.channel(provider="resend", settings={"base_url": url, "api_key_env": "KEY"})

    def is_counted(channel):
        return Intent.objects.filter(replay_cover.certainly_covered(channel, db.now())).exists()

    monkeypatch.setenv("KEY", "re_0123456789")
    intent = team.unknown(channel := channel_at(first), payload=email())
    if by == "a release":
        as_a_release_recorded(team.provider.url + first)
    assert replay_cover.of(intent).ends_at > db.now()
    assert MARK not in team.app.get(f"/intents/{intent.id}").text
    assert is_counted(channel)
    assert not is_counted(channel_at("/second"))
    with pytest.raises(ReplayNotCovered, match="address has changed"):
        replay_cover.of(Intent.objects.get())


def test_every_setting_that_is_an_address_is_concealed():
    def addresses(model):
        for name, info in model.model_fields.items():
            if "check_url" in repr([info.annotation, info.metadata]):
                yield name

    names = {name for each in providers.names() for name in addresses(providers.get(each))}
    settings = dict.fromkeys(names, f"https://example.com/{MARK}")
    settings["oauth"] = {"token_url": f"https://example.com?{MARK}"}
    assert len(names) > 3
    assert MARK not in str(channel_settings.concealed(settings))


@pytest.mark.parametrize(
    ("path", "is_kept"),
    [
        ("/v1/payment_intents", True),
        ("/2010-04-01/Accounts", True),
        ("/hooks/catch/1234567/3abc9xy/", False),
        ("/bot123:AAbbCC", False),
        ("/correct-horse-battery", False),
    ],
)
def test_a_reply_keeps_a_path_of_ordinary_words(path, is_kept):
    assert (path not in urls.credentials_in(f"https://example.com{path}")) is is_kept
