import json
import logging
import sys
from datetime import timedelta
from io import StringIO

import pytest
from auditlog.models import LogEntry
from django.contrib.auth.models import User
from django.core.management import CommandError, call_command

from console import tokens
from console.logs import JsonFormatter
from ledger.access import roles
from ledger.models import Channel

FILE = """\
# Café
[[people]]
username = "support1"
email = "support1@example.com"
password_env = "SUPPORT1_PASSWORD"

[[people]]
username = "owner1"

[[services]]
name = "quotes"
support = ["support1"]
owners = ["owner1"]

[[channels]]
name = "crm"
service = "quotes"
provider = "http"
settings = { url = "https://crm.example.com/leads" }
"""


@pytest.fixture
def apply(ledger, tmp_path, monkeypatch):
    monkeypatch.setenv("SUPPORT1_PASSWORD", "first password")

    def run(text, *options, encoding="utf-8"):
        (tmp_path / "onceward.toml").write_bytes(text.encode(encoding))
        call_command("apply", str(tmp_path / "onceward.toml"), *options, stdout=StringIO())

    return run


def test_apply_is_safe_to_repeat_and_updates(apply):
    apply(FILE)
    logged = LogEntry.objects.count()
    apply(FILE)
    assert LogEntry.objects.count() == logged
    assert User.objects.get(username="support1").check_password("first password")
    assert "md5" not in str(list(LogEntry.objects.values()))
    channel = Channel.objects.get()
    assert (channel.timeout, channel.lease) == (timedelta(seconds=10), timedelta(seconds=30))
    apply(FILE.replace('["support1"]', "[]") + 'timeout = "1m"\nduplicate_window = "forever"\n')
    channel = Channel.objects.get()
    assert (channel.lease, channel.duplicate_window) == (timedelta(seconds=80), None)
    assert roles.people(channel.service_id, roles.SUPPORT) == []


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
def test_a_file_saved_on_windows(apply, encoding):
    apply(FILE.replace("\n", "\r\n"), encoding=encoding)
    assert Channel.objects.get().settings == {"url": "https://crm.example.com/leads"}


WRONG = [
    (FILE + 'timeout = "soon"', "channels[0].timeout"),
    (FILE + "timeout = 10", "channels[0].timeout"),
    (FILE + 'lease = "10s"', "channels[0].lease"),
    (FILE + 'timeout = "1s"\nlease = "1500ms"', "channels[0].lease"),
    (FILE + 'duplicate_window = "23h"', "channels[0].duplicate_window"),
    (FILE + "max_attempts = 0", "channels[0].max_attempts"),
    (FILE + 'timeuot = "1s"', "channels[0].timeuot"),
    (FILE + 'guarantee = { key_retention = "1h" }', "channels[0].guarantee"),
    (FILE.replace('"http"', '"pigeon"'), "channels[0].provider"),
    (FILE.replace("https://", "ftp://"), "channels[0].settings.url"),
    (FILE.replace("https://", "https://user:hunter2@"), "channels[0].settings.url"),
    (FILE.replace('leads"', 'leads", ca_file = "\\u0000"'), "channels[0].settings.ca_file"),
    (FILE.replace('leads"', 'leads", secret_headers = { A = "UNSET" }'), "secret_headers.A"),
    (FILE.replace('leads"', 'leads", secret_headers = { A = "DATABASE_URL" }'), "secret_headers.A"),
    (FILE.replace('service = "quotes"', 'service = "other"'), "channels[0].service"),
    (FILE.replace('["owner1"]', "[]"), "services[0].owners"),
    (FILE.replace('["owner1"]', '["ghost"]'), "services[0].owners"),
    (FILE.replace('["support1"]', '["owner1"]') + 'criticality = "critical"', "criticality"),
    (FILE.replace('"owner1"\n', '"support1"\n'), "people[1].username"),
    (FILE.replace("SUPPORT1_PASSWORD", "UNSET"), "people[0].password_env"),
    (FILE.replace("password_env", "password"), "people[0].password"),
    (FILE + "[[", "line 20|end of document"),
]


@pytest.mark.parametrize(("text", "field"), WRONG, ids=[field for _, field in WRONG])
def test_a_wrong_file_is_one_line_naming_the_field_and_changes_nothing(apply, text, field):
    with pytest.raises(CommandError, match=field.replace("[", r"\[")) as refused:
        apply(text)
    assert "\n" not in str(refused.value)
    assert "hunter2" not in str(refused.value)
    assert not User.objects.exists()


def test_secrets_may_live_only_where_the_server_runs(apply):
    apply(FILE.replace('leads"', 'leads", secret_headers = { A = "UNSET" }'), "--skip-secret-check")
    assert Channel.objects.exists()


def test_a_token_is_the_last_line(apply):
    apply(FILE)
    printed = StringIO()
    call_command("token", "create", "--person", "owner1", stdout=printed)
    assert tokens.actor_for(printed.getvalue().splitlines()[-1]).name == "owner1"
    with pytest.raises(CommandError, match="no service named 'ghost'"):
        call_command("token", "create", "--service", "ghost")


def test_the_models_and_the_migrations_agree(ledger):
    printed = StringIO()
    call_command("makemigrations", "--check", "--dry-run", stdout=printed)
    assert "No changes" in printed.getvalue()


def test_a_json_log_line_has_no_exception_text():
    try:
        raise ValueError("a " + "payload")
    except ValueError:
        record = logging.LogRecord("ledger", 40, "", 0, "Row %s", (7,), sys.exc_info())
    [line] = JsonFormatter().format(record).splitlines()
    logged = json.loads(line)
    assert (logged["level"], logged["message"][:5]) == ("ERROR", "Row 7")
    assert logged["message"].endswith("ValueError")
    assert "a payload" not in line
