from datetime import timedelta
from io import StringIO

import pytest
from auditlog.models import LogEntry
from django.contrib.auth.models import User
from django.core.management import CommandError, call_command

from ledger.formats import durations
from ledger.models import Service
from tests.support.database import pass_time
from tests.support.tabs import Tab, words

SIX_MINUTES = (
    "quotes will keep content for 6 minutes after a row settles, instead of for ever. "
    "2 rows are older than that."
)


def form(team):
    return Tab(team.admin, f"/manage/services/{team.service.id}/")


def kept_for():
    return Service.objects.get().content_retention


@pytest.fixture
def old_rows(team):
    channel = team.channel()
    team.send(channel), team.send(channel), team.unknown(channel)
    pass_time(days=1)


def test_a_shorter_retention_is_said_in_words_and_asked_about(team, old_rows):
    tab = form(team)
    assert "whole number" in words(tab.submit(content_retention="6m"))
    assert "100 years" in words(tab.submit(content_retention="9" * 9, content_retention_unit="y"))
    asked = tab.submit(content_retention="6", content_retention_unit="m", alert_backlog="7")
    assert SIX_MINUTES in words(asked)
    assert kept_for() is None
    assert "5 minutes" in words(tab.after(asked).submit(content_retention="5"))
    assert kept_for() is None
    assert tab.after(asked).submit().status_code == 302
    assert (kept_for(), Service.objects.get().alerting.backlog) == (timedelta(minutes=6), 7)

    assert form(team).submit(content_retention="1", content_retention_unit="y").status_code == 302
    assert (kept_for(), form(team).fields["content_retention_unit"]) == (durations.YEAR, ["y"])
    assert form(team).submit(content_retention="").status_code == 302
    assert kept_for() is None


def test_ending_a_hold_asks_and_an_older_question_ends_none(team, old_rows):
    tab = form(team)
    stale = tab.after(tab.submit(content_retention="6", content_retention_unit="m"))
    team.configure(content_retention="1h", legal_hold=True)
    assert stale.submit().status_code == 409
    assert "its legal hold ends. 2 rows are older" in words(form(team).submit(legal_hold=None))
    assert Service.objects.get().legal_hold


def test_apply_says_the_same_and_asks_at_a_terminal(team, old_rows, tmp_path, monkeypatch):
    def apply(retention, *flags):
        service = f'name = "quotes"\nowners = ["owner1"]\ncontent_retention = "{retention}"'
        (file := tmp_path / "onceward.toml").write_text(f"[[services]]\n{service}")
        call_command("apply", file, *flags, stdout=(printed := StringIO()))
        return printed.getvalue()

    assert SIX_MINUTES in apply("6m", "--dry-run")
    monkeypatch.setattr("sys.stdin", StringIO())
    with pytest.raises(CommandError, match="--yes"):
        apply("6m")
    terminal = StringIO("no\nyes\n")
    terminal.isatty = lambda: True
    monkeypatch.setattr("sys.stdin", terminal)
    with pytest.raises(CommandError, match="Nothing was saved"):
        apply("6m")
    assert kept_for() is None
    assert "for 1 year after" in apply("1y")
    assert "180 days after a row settles, instead of 1 year. No row" in apply("6mo")
    apply("6m")
    apply("5m", "--yes")
    assert kept_for() == timedelta(minutes=5)
    assert "will keep" not in apply("5m")


def test_the_form_keeps_an_active_owner_and_discards_no_reader(team):
    User.objects.filter(username="owner2").update(is_active=False)
    for owners in ([], ["owner2"]):
        assert "at least one active owner" in words(form(team).submit(owners=owners))
    assert "Tick the box to let" in words(form(team).submit(readers=["owner1"]))
    assert form(team).submit(readers=["owner1"], only_readers="on").status_code == 302
    assert not Service.objects.get().members_read_content


def test_saving_a_service_unchanged_logs_nothing(team):
    team.configure(content_retention="90s")
    form(team).submit()
    User.objects.filter(username="support2").update(is_active=False)
    logged = LogEntry.objects.count()
    assert form(team).submit().status_code == 302
    assert LogEntry.objects.count() == logged
