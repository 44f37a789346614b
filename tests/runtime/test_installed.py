"""Installed outside the checkout, as a user would."""

import os
import pwd
import subprocess
import sys
import tempfile
from pathlib import Path

import httpx
import pytest

from tests.support.processes import ROOT, Installation
from tests.support.waiting import eventually, missing, program

pytestmark = pytest.mark.slow


def uv(*arguments):
    subprocess.run([program("uv"), "--quiet", *arguments], check=True, cwd="/")


@pytest.fixture
def folder():
    # Not under pytest's own folder, which an ordinary user could not enter.
    with tempfile.TemporaryDirectory() as name:
        Path(name).chmod(0o755)
        yield Path(name)


def install(folder, requirement, python=sys.executable, *options):
    uv("venv", "--python", python, folder / "venv")
    uv("pip", "install", *options, "--python", folder / "venv", requirement)
    return Installation(folder, [folder / "venv/bin/onceward"])


def test_the_demo_from_a_wheel_as_an_ordinary_user(folder):
    uv("build", "--wheel", "--out-dir", folder, ROOT)
    python = sys.executable
    if os.geteuid() == 0:
        # Root's own Python may lie below root's home.
        python = "/usr/bin/python3"
        if subprocess.run(f"{python} -c 'import tomllib'", shell=True).returncode:
            missing("A system Python of 3.11 or newer")
    # That user cannot write the bytecode, and each process would compile Django for itself.
    with install(folder, next(folder.glob("*.whl")), python, "--compile-bytecode") as installed:
        if os.geteuid() == 0:
            nobody = pwd.getpwnam("nobody")
            installed.as_user = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
            installed.env["HOME"] = str(installed.home)
            installed.home.mkdir()
            os.chown(installed.home, nobody.pw_uid, nobody.pw_gid)
        installed.serve("demo")
        eventually(lambda: "support1" in installed.log.read_text())
        assert httpx.get(f"{installed.url}/static/console.css").status_code == 200
        app = installed.client(token="demo-token")
        assert "unknown" in {receipt["state"] for receipt in app.get("/intents").json()["items"]}
        installed.server.terminate()
        assert installed.server.wait(60) == 0
        assert [path.name for path in installed.home.rglob("*")] == ["demos"]


def test_serve_from_a_git_url(folder, provider):
    if not (ROOT / ".git").exists():
        missing("A git checkout")
    with install(folder, f"git+file://{ROOT}") as installed:
        installed.env["FIRST"] = "a long enough password"
        installed.run("admin", "create", "admin0", "--password-env", "FIRST")
        installed.apply({"name": "crm", "settings": {"url": provider.url}})
        installed.serve()
        assert installed.client().submit("crm").json()["state"] == "accepted"
        assert httpx.get(f"{installed.url}/accounts/login/").status_code == 200
        assert installed.client("--person", "admin0").get("/audit").json()["items"]
