"""The client as a wheel: alone, and as the mail backend of two versions of Django."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.live import mails, run
from tests.support.mail import STALL
from tests.support.manual import blocks, manual_settings, page
from tests.support.processes import ROOT
from tests.support.waiting import eventually, missing, program

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    subprocess.run(
        [program("uv"), "build", "-q", "--wheel", "--out-dir", folder, ROOT / "client"], check=True
    )
    return next(folder.glob("*.whl"))


def environment(folder, python, *requirements):
    if subprocess.run(
        [program("uv"), "venv", "-q", "--no-python-downloads", "--python", python, folder], cwd="/"
    ).returncode:
        missing(f"Python {python}")
    subprocess.run(
        [
            program("uv"),
            "pip",
            "install",
            "-q",
            "--compile-bytecode",
            "--python",
            folder,
            *requirements,
        ],
        check=True,
        cwd="/",
    )
    return folder / "bin/python"


def test_the_wheel_works_alone_and_so_do_the_manuals_examples(live, client, wheel, tmp_path):
    python = environment(tmp_path / "venv", sys.executable, wheel)
    assert subprocess.run([python, "-c", "import django"], capture_output=True).returncode == 1
    email, batch, *_ = blocks(page("clients.md"), "python")
    assert run(live, python, "-c", email).stdout == "accepted none\n"
    assert run(live, python, "-c", batch).stdout == "100 recorded\n"


@pytest.mark.parametrize(
    ("python", "django"),
    [(sys.executable, "django~=5.2.0"), (">=3.12", "django>=6,<7")],
    ids=["5.2", "6"],
)
def test_the_django_backend(live, client, wheel, tmp_path, python, django):
    python = environment(tmp_path / "venv", python, wheel, django, "celery")
    project = Path(__file__).with_name("project.py")

    def do(what):
        done = run(live, python, "-I", project, what, f"{what} {tmp_path.name}")
        return json.loads(done.stdout), mails(live, f"{what} {tmp_path.name}"), done.stderr

    counts, [message], _ = do("rich")
    assert (counts, live.mail.envelopes[-1].rcpt_tos) == (
        [1, 1],
        ["a@example.com", "b@example.com", "c@example.com"],
    )
    assert [message[n] for n in ("Cc", "Reply-To", "X-Quote", "Onceward-Reference")] == [
        "b@example.com",
        "help@example.com",
        "1042",
        None,
    ]
    parts = [part.get_content() for part in message.walk() if not part.is_multipart()]
    assert [part.strip() for part in parts] == ["Grüße", '<img src="cid:logo">', "Für Sie", b"png"]

    counts, sent, logged = do("twice")
    assert (counts, len(sent), "was not sent again" in logged) == ([0, 1], 2, True)

    again, sent, _ = do("forwarded")
    assert (again, len(sent)) == (0, 1)

    databases = {"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": f"{tmp_path}/db"}}
    (tmp_path / "example.py").write_text(
        f"INSTALLED_APPS = []\nDATABASES = {databases!r}\n{manual_settings('quote-mail')}"
    )
    arguments = (f"example {tmp_path.name}", "", "a@example.com", ["b@example.com"])
    send = (
        "import django; from django.core import mail, management as m; django.setup();"
        f"m.call_command('migrate'); mail.send_mail{arguments!r};"
        "m.call_command('onceward_relay', '--once')"
    )
    run(live, python, "-c", send, PYTHONPATH=str(tmp_path), DJANGO_SETTINGS_MODULE="example")
    assert len(eventually(lambda: mails(live, f"example {tmp_path.name}"))) == 1

    live.mail.faults["."] = STALL
    tries, sent, _ = do("task")
    assert (tries > 1, len(sent)) == (True, 1)
