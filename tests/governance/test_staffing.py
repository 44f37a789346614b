"""Who a service needs, and what `apply` may do to edits made in the browser."""

from io import StringIO

import pytest
from django.contrib.auth.models import User
from django.core.management import CommandError, call_command

from ledger import secret_store
from ledger.access import roles
from ledger.models import Channel, Service
from tests.support.accounts import CHOSEN, edit
from tests.support.factories import PASSWORD
from tests.support.tabs import Tab, words

SERVICE = '[[services]]\nname = "quotes"\nowners = ["owner1"]\n'
FILE = f"""
[[people]]
username = "support1"
email = "support1@example.com"
password_env = "PASSWORD"
active = true

{SERVICE}support = ["support1"]
alerts = [{{ channel = "mail", from = "Alerts <alerts@example.com>" }}]

[[channels]]
name = "mail"
service = "quotes"
provider = "smtp"
settings = {{ host = "mail.example.com", port = 587 }}

[[channels]]
name = "crm"
service = "quotes"
provider = "http"
settings = {{ url = "https://crm.example.com/leads", secret_headers = {{ Key = "CRM_KEY" }} }}
"""


@pytest.fixture
def apply(team, tmp_path, monkeypatch):
    monkeypatch.setenv("PASSWORD", PASSWORD)
    secret_store.put("CRM_KEY", "the first key")

    def run(text, *flags):
        (file := tmp_path / "onceward.toml").write_text(text)
        call_command("apply", file, *flags, stdout=(printed := StringIO()), stderr=printed)
        return printed.getvalue()

    run(FILE)
    return run


def service_form(team):
    return Tab(team.admin, f"/manage/services/{team.service.id}/")


def channel_form(team, change=""):
    return Tab(team.admin, f"/manage/channels/{Channel.objects.get(name='crm').id}/{change}")


@pytest.mark.parametrize("route", ["their page", "the service's page", "active", "support"])
def test_one_of_two_people_can_go_and_the_admin_is_told_what_that_strands(team, apply, route):
    settings = {"url": team.provider.url, "secret_headers": {"Key": "CRM_KEY"}}
    channel = team.channel(criticality="critical", settings=settings)
    rows = [team.unknown(channel, payload={"n": n}) for n in range(2)]
    for row, asker in zip(rows, (team.support, team.owner), strict=True):
        asker.find(row, "nothing_found")
        asker.decide(row, "resend_at_risk")
    if route == "their page":
        edit(team, team.support, active=None)
    elif route == "the service's page":
        service_form(team).submit(support=[])
    files = {"active": 'people = [{username = "support1", active = false}]', "support": SERVICE}
    told = apply(files[route]) if route in files else words(team.admin.browser.get("/"))
    for said in (
        "1 request is withdrawn, because support1",
        "2 open cases are given back",
        "quotes has only one active person",
        "1 request is waiting that nobody can approve",
    ):
        assert said in told
    assert team.support.get(f"/intents/{rows[0].id}").status_code in (401, 404)
    assert [row.decisions.get().status for row in rows] == ["withdrawn", "awaiting_approval"]
    assert {team.owner.row(row)["case"]["owner"] for row in rows} == {"owner1"}

    assert service_form(team).submit(legal_hold="on").status_code == 302
    assert channel_form(team).submit(secret_header_value="the second key").status_code == 302
    assert (Service.objects.get().legal_hold, secret_store.read("CRM_KEY")) == (
        True,
        "the second key",
    )
    assert "only one active person" in apply(SERVICE + 'record_retention = "5y"')
    service_form(team).submit(support=["support2"])
    assert "nobody can approve" not in words(team.admin.browser.get("/"))


def test_a_channel_becomes_critical_only_with_two_people(team, apply):
    edit(team, team.support, active=None)
    assert "needs two people" in words(channel_form(team).submit(criticality="critical"))
    assert not Channel.objects.filter(criticality="critical").exists()


@pytest.mark.parametrize(
    "text",
    [
        'people = [{username = "owner1", active = false}]',
        'services = [{name = "quotes", owners = []}]',
        'people = [{username = "x", active = false}]\n' + SERVICE.replace("owner1", "x"),
    ],
)
def test_apply_never_removes_a_last_owner(team, apply, text):
    with pytest.raises(CommandError, match="last owner of quotes: owner1"):
        apply(text, "--yes")
    assert roles.people(team.service.id, roles.OWNER) == [team.owner.holder]


def test_one_file_can_replace_a_last_owner(team, apply):
    apply('people = [{username = "owner1", active = false}]\n' + SERVICE.replace("1", "2"))
    assert roles.people(team.service.id, roles.OWNER) == [team.owner2.holder]


def test_a_service_that_has_no_owner_already_can_be_edited(team, apply):
    team.service.roles.all().delete()
    assert service_form(team).submit(legal_hold="on").status_code == 302
    assert "Warning: quotes has no active owner" in apply("")


def change_own_password(team):
    new = {"old_password": PASSWORD, "new_password1": CHOSEN, "new_password2": CHOSEN}
    return team.support.browser.post("/accounts/password/", new)


EDITS = {
    "remove support2 as support": lambda t: service_form(t).submit(
        support=["support1", "support2"]
    ),
    "add support1 as support": lambda t: service_form(t).submit(support=[]),
    "Backlog from 7 to 25": lambda t: service_form(t).submit(alert_backlog="7"),
    "Retired from no to yes": lambda t: service_form(t).submit(
        url="https://example.com/", secret_value="whsec_" + "c" * 44
    ),
    "Active from no to yes": lambda t: edit(t, t.support, active=None),
    "Removed from auditors": lambda t: edit(t, t.support, auditor="on"),
    "Password changed": change_own_password,
    "Criticality from critical to": lambda t: channel_form(t).submit(criticality="critical"),
    "URL from https://crm.example.com/…": lambda t: channel_form(t).submit(
        url="https://crm.example.com/new"
    ),
    "crm: add it. This": lambda t: channel_form(t, "delete/").submit(),
    "crm: add it": lambda t: channel_form(t, "rename/").submit(name="leads"),
}


@pytest.mark.parametrize("change", EDITS)
def test_apply_undoes_an_edit_only_when_told_to(team, apply, change):
    assert EDITS[change](team).status_code == 302
    with pytest.raises(CommandError, match="--yes"):
        apply(FILE)
    [line, *_] = (line for line in apply(FILE, "--dry-run").splitlines() if change in line)
    assert "This undoes" in line
    assert line in apply(FILE, "--yes")
    assert apply(FILE).count("\n") == 1


def test_apply_asks_at_a_terminal_and_only_for_what_it_printed(team, apply, monkeypatch):
    def answer():
        if (said := answers.pop(0)) == "yes, slowly":
            edit(team, team.support, email="new@example.com")
        return said[:3]

    answers, terminal = ["no", "yes, slowly", "yes"], StringIO()
    terminal.isatty, terminal.readline = lambda: True, answer
    monkeypatch.setattr("sys.stdin", terminal)
    edit(team, team.support, admin="on")
    for refusal in ("Nothing was saved", "another edit meanwhile"):
        with pytest.raises(CommandError, match=refusal):
            apply(FILE)
        assert User.objects.get(username="support1").is_superuser
    assert "Admin from yes to no. This undoes admin1's edit" in apply(FILE)
    assert not User.objects.get(username="support1").is_superuser


def test_an_apply_that_undoes_nothing_does_not_ask(team, apply):
    assert service_form(team).submit(legal_hold="on").status_code == 302
    assert channel_form(team).submit(secret_header_value="new", timeout="20s").status_code == 302
    edit(team, team.owner2, admin="on")
    assert "Max attempts from 8 to 3." in apply(FILE + 'timeout = "20s"\nmax_attempts = 3')
    # The file has taken the edit over, so the timeout is its own to change. The hold is not.
    assert "Timeout from 20 seconds to 10 seconds." in apply(FILE)
    with pytest.raises(CommandError, match="Legal hold from yes to no"):
        apply(FILE.replace(SERVICE, SERVICE + "legal_hold = false\n"))
