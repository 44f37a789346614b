import base64
import io
import threading

import pytest
from auditlog.models import LogEntry
from django.core.management import CommandError, call_command

from console.config import file as config_file
from console.config.specs import Configuration
from ledger import replay_cover, secret_store, tasks
from ledger.errors import Invalid, ReplayNotCovered
from ledger.models import Channel, ChannelTest, Intent, Secret, Service
from ledger.providers.kit.environment import NotConfigured, secret
from ledger.sending import calls, channel_checks, claims
from ledger.workers import heartbeats
from tests.support.apis import FakeShop
from tests.support.tabs import Tab, words
from tests.support.team import KEYED

VALUE = "hunter2_sesame"


@pytest.fixture
def command(ledger, monkeypatch):
    monkeypatch.setattr("console.runtime.schema.migrate", lambda: None)

    def run(*arguments, typed=""):
        monkeypatch.setattr("sys.stdin", io.StringIO(typed))
        call_command("secret", *arguments, stdout=(out := io.StringIO()))
        return out.getvalue()

    return run


@pytest.fixture
def crm(team, provider):
    secret_store.put("CRM_KEY", VALUE)
    settings = {"url": provider.url, "secret_headers": {"X-Key": "CRM_KEY"}}
    return team.channel(settings=settings, guarantee=KEYED)


def last_key(provider):
    return provider.requests[-1].headers["X-Key"]


def test_a_variable_comes_before_a_file_and_a_file_before_the_store(command, monkeypatch, tmp_path):
    command("set", "A_KEY", typed="stored\r\n")
    assert secret("A_KEY") == "stored"
    monkeypatch.setenv("A_KEY_FILE", str(tmp_path / "key"))
    with pytest.raises(NotConfigured, match="does not exist"):
        secret("A_KEY")
    for text in ("filed", "changed"):
        (tmp_path / "key").write_text(f"{text}\n")
        assert secret("A_KEY") == text
    monkeypatch.setenv("A_KEY", "variable")
    assert secret("A_KEY") == "variable"
    assert "comes first" in command("set", "A_KEY", typed="again")


def test_the_commands_and_the_tables_never_hold_a_value(command, crm, team):
    said = command("set", "CRM_KEY", typed=VALUE) + command("list")
    assert "CRM_KEY" in said
    assert "crm" in said
    kept = [list(model.objects.values()) for model in (Secret, LogEntry)]
    assert VALUE not in said + str(kept) + team.admin.browser.get("/manage/secrets/").text
    assert Secret.objects.get().sealed not in str(kept[1])
    assert LogEntry.objects.filter(object_repr="CRM_KEY").count() == 2
    assert team.admin.browser.get("/audit/").status_code == 200
    assert "Still named by: crm" in command("remove", "CRM_KEY")
    for arguments, typed in [
        (["remove", VALUE], ""),
        (["set", "A_KEY"], " \n"),
        (["set", "A_KEY"], f"{VALUE}\nmore"),
        (["set", "A_KEY", VALUE], VALUE),
        (["set", f"A_KEY={VALUE}"], VALUE),
        (["set", "ONCEWARD_STORE_KEY"], VALUE),
    ]:
        with pytest.raises(CommandError) as refused:
            command(*arguments, typed=typed)
        assert VALUE not in str(refused.value)
    assert not Secret.objects.exists()


def test_the_key_can_be_changed_and_a_wrong_one_sends_nothing(
    command, crm, team, content_keys, monkeypatch
):
    monkeypatch.setenv("ONCEWARD_STORE_KEY", "first")
    command("rekey")
    monkeypatch.setenv("ONCEWARD_STORE_KEY", "second")
    monkeypatch.setenv("ONCEWARD_STORE_OLD_KEYS", "first")
    sealed = Secret.objects.get().sealed
    command("rekey")
    monkeypatch.delenv("ONCEWARD_STORE_OLD_KEYS")
    assert secret("CRM_KEY") == VALUE
    Secret.objects.update(sealed=sealed)
    assert "cannot be read" in command("list")
    with pytest.raises(CommandError, match="No key opens CRM_KEY"):
        command("rekey")
    assert team.send(crm).state == "queued"
    assert team.provider.requests == []
    monkeypatch.setenv("ONCEWARD_STORE_OLD_KEYS", "first")
    assert secret("CRM_KEY") == VALUE


def test_the_order_of_a_channels_settings_does_not_end_replay_cover(team, provider):
    headers = {"Authorization": "FIRST_KEY", "X-Key": "SECOND_KEY"}
    for name in headers.values():
        secret_store.put(name, f"the value of {name}")
    settings = {"url": provider.url, "secret_headers": headers}
    in_doubt = team.unknown(team.channel(settings=settings, guarantee=KEYED))
    settings["secret_headers"] = dict(reversed(headers.items()))
    Channel.objects.filter(id=in_doubt.channel_id).update(settings=settings)
    assert replay_cover.of(Intent.objects.get(id=in_doubt.id))


def test_a_changed_secret_is_used_at_once_and_ends_replay_cover(crm, team, provider):
    in_doubt = team.unknown(crm)
    assert last_key(provider) == VALUE
    assert replay_cover.of(in_doubt)
    secret_store.put("CRM_KEY", "the-next-one")
    assert team.send(crm).state == "accepted"
    assert last_key(provider) == "the-next-one"
    with pytest.raises(ReplayNotCovered, match="has changed"):
        replay_cover.of(in_doubt)


def test_the_audit_of_a_channel_or_its_service_has_its_secrets_and_no_others(crm, team):
    secret_store.put("CRM_KEY", "the-next-one")
    secret_store.put("OTHER_KEY", "nothing-names-it")
    for query in (f"channel={crm.name}", f"service={team.service.name}"):
        entries = team.auditor.get(f"/audit?kind=changes&{query}").json()["items"]
        found = [(e["event"], e["subject"]) for e in entries if e["event"].startswith("secret")]
        assert found == [("secret_changed", "CRM_KEY"), ("secret_created", "CRM_KEY")]


def test_a_call_uses_the_secret_that_its_claim_recorded(crm, team, provider):
    team.queue(crm)
    [claim] = claims.claim(crm.id, worker="test").claims
    secret_store.put("CRM_KEY", "the-next-one")
    calls.make(claim)
    assert last_key(provider) == VALUE
    assert VALUE not in repr(claim)


@pytest.mark.parametrize("typed", [VALUE, "SESAME_123", "p@ss word!"])
def test_a_secret_typed_in_place_of_its_name_is_not_printed_back(team, provider, typed):
    smtp = {"host": "127.0.0.1", "port": 587, "username": "me", "password_env": typed}
    channel = {"name": "mail", "service": "quotes", "provider": "smtp", "settings": smtp}
    for file in ({"channels": [channel]}, {"people": [{"username": "a", "password_env": typed}]}):
        with pytest.raises((Invalid, ValueError), match="password_env") as refused:
            config_file.apply(Configuration.model_validate(file))
        error = refused.value
        shown = error if isinstance(error, Invalid) else Invalid.from_pydantic(error)
        assert typed not in shown.message
    for path, fields in [
        ("channels/new/?provider=smtp", smtp),
        ("channels/new/?provider=smtp", {**smtp, "port": "none"}),
        ("channels/new/?provider=http", {"url": provider.url, "secret_headers": f"A: {typed}"}),
        ("services/new/", {"owners": "owner1", "url": provider.url, "secret_env": typed}),
    ]:
        page = Tab(team.admin, f"/manage/{path}", "Save").submit(name="new", **fields)
        assert page.status_code == 400
        assert typed not in page.text


def test_a_password_field_stores_keeps_and_replaces(team, provider):
    new = Tab(team.admin, "/manage/channels/new/?provider=http", "Save")
    fields = {"name": "crm", "service": "quotes", "criticality": "low", "url": provider.url}
    fields |= {"secret_header": "X-Key", "secret_header_value": VALUE}
    refused = new.submit(**fields, timeout="soon")
    assert "Type it again" in refused.text
    assert VALUE not in refused.text
    assert not Secret.objects.exists()
    assert new.submit(**fields).status_code == 302
    crm = Channel.objects.get()
    other = team.channel("other", settings=crm.settings)
    for typed, expected in [("", VALUE), ("second-key", "second-key"), ("third-key", "third-key")]:
        tab = Tab(team.admin, f"/manage/channels/{crm.id}/", "Save")
        assert tab.submit(secret_header_value=typed).status_code == 302
        team.send(crm)
        assert last_key(provider) == expected
    team.send(other)
    assert last_key(provider) == VALUE
    assert [str(each) for each in Secret.objects.all()] == ["CRM_X_KEY", "CRM_X_KEY_2"]


def test_api_keys_and_a_callbacks_secret_can_be_typed(team, provider):
    tab = Tab(team.admin, "/manage/channels/new/?provider=resend", "Save")
    fields = {"name": "2nd.mail", "service": "quotes", "criticality": "low"}
    assert "API key: Is required" in words(tab.submit(**fields))
    assert tab.submit(**fields, api_key_value=VALUE).status_code == 302
    assert Channel.objects.get().adapter.secrets() == [VALUE]
    signing = "whsec_" + base64.b64encode(b"c" * 32).decode()
    tab = Tab(team.admin, f"/manage/services/{team.service.id}/", "Save")
    assert "is not whsec_" in words(tab.submit(url=provider.url, secret_value=VALUE))
    assert tab.submit(url=provider.url, secret_value=signing).status_code == 302
    assert Channel.objects.get(name="quotes-callbacks").adapter.secrets() == [signing]


def test_an_oauth_client_secret_can_be_typed_kept_and_replaced(team):
    order = {"method": "PUT", "path": "/orders/7", "body": {"n": 1}}
    with FakeShop() as shop:
        new = Tab(team.admin, "/manage/channels/new/?provider=api", "Save")
        fields = {"name": "shop", "service": "quotes", "criticality": "low", "base_url": shop.url}
        client = f"token_url: {shop.url}/token\nclient_id: onceward"
        fields |= {"allowed": "PUT /orders/*", "oauth": client}
        assert "OAuth client secret: Is required" in words(new.submit(**fields))
        for mistake in (
            {"oauth": ""},
            {"timeout": "soon"},
            {"oauth": f"{client}\nclient_secret: {VALUE}"},
            {"oauth": f"{client}\nclient_secret_env: {VALUE}", "oauth_value": ""},
        ):
            refused = new.submit(**{**fields, "oauth_value": VALUE, **mistake})
            assert (refused.status_code, VALUE in refused.text) == (400, False)
        assert "OAuth: token_url: " in words(new.submit(**fields | {"oauth": "client_id: a"}))
        assert not Secret.objects.exists()
        assert new.submit(**fields, oauth_value=VALUE).status_code == 302
        channel = Channel.objects.get()
        assert team.send(channel, order).state == "queued"
        for typed in ("shop-secret-1", ""):
            tab = Tab(team.admin, f"/manage/channels/{channel.id}/", "Save")
            assert tab.submit(oauth_value=typed).status_code == 302
            assert team.send(channel, order).state == "accepted"
    kept = [list(model.objects.values()) for model in (Channel, LogEntry)]
    assert "shop-secret-1" not in tab.page.text + str(kept)
    assert [str(each) for each in Secret.objects.all()] == ["SHOP_CLIENT_SECRET"]


@pytest.mark.parametrize("has_one", [False, True])
def test_a_secret_is_asked_for_again_with_the_question_on_retention(team, provider, has_one):
    old, new = ("whsec_" + base64.b64encode(each * 32).decode() for each in (b"a", b"b"))
    path = f"/manage/services/{team.service.id}/"
    if has_one:
        Tab(team.admin, path, "Save").submit(url=provider.url, secret_value=old)
    before, tab = list(Secret.objects.values()), Tab(team.admin, path, "Save")
    asked = tab.submit(url=provider.url, secret_value=new, content_retention="30")
    assert ("enter it again" in words(asked), new in asked.text) == (True, False)
    # Left empty, it must not pass for "keep the old one".
    skipped = tab.after(asked).submit()
    assert (skipped.status_code, "is required" in words(skipped)) == (400, True)
    assert (list(Secret.objects.values()), Service.objects.get().content_retention) == (
        before,
        None,
    )
    assert tab.after(asked).submit(secret_value=new).status_code == 302
    assert Service.objects.get().content_retention.days == 30
    assert Channel.objects.get().adapter.secrets() == [new]


def test_the_secrets_page_stores_and_removes(team, monkeypatch):
    tab = Tab(team.admin, "/manage/secrets/", "Store")
    monkeypatch.setenv("HIDDEN_KEY", "x")
    assert tab.submit(name="HIDDEN_KEY", value=VALUE).status_code == 400
    assert tab.submit(name="A_KEY", value=VALUE).status_code == 302
    assert secret("A_KEY") == VALUE
    tabs = [Tab(team.admin, "/manage/secrets/A_KEY/remove/", "Remove") for _ in range(2)]
    assert [each.submit().status_code for each in tabs] == [302, 302]
    assert not Secret.objects.exists()


def test_a_channels_test_reports_what_a_worker_sees(team, provider, monkeypatch):
    monkeypatch.setenv("WEB_ONLY", VALUE)
    channel = team.channel(settings={"url": provider.url, "secret_headers": {"A": "WEB_ONLY"}})
    assert "No worker answered" in words(team.admin.browser.post(channel.get_absolute_url()))

    def on_a_worker(task, test_id):
        with monkeypatch.context() as elsewhere:
            elsewhere.delenv("WEB_ONLY")
            thread = threading.Thread(target=tasks.check_channel, args=[test_id])
            thread.start()
            thread.join()

    monkeypatch.setattr(channel_checks.wakeups, "job_after_commit", on_a_worker)
    heartbeats.beat(heartbeats.WORKER)
    said = words(team.admin.browser.post(channel.get_absolute_url()))
    assert "The secret WEB_ONLY is not set" in said
    assert "No worker answered" not in said
    assert not ChannelTest.objects.exists()
