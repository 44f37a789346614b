"""The layout's own rules, where import-linter cannot see them."""

import ast
import re
import subprocess
import sys
from pkgutil import resolve_name

import pytest

from ledger.moved import MOVED
from tests.support.processes import ROOT

PACKAGES = ("console", "ledger", "reconciliation")


def sources(*folders, pattern="*.py"):
    found = (path for folder in folders for path in (ROOT / folder).rglob(pattern))
    return [path for path in found if "migrations" not in path.parts]


def test_an_old_path_gives_the_same_thing_as_the_new_one():
    for old, new in MOVED.items():
        was, now = resolve_name(old), resolve_name(new)
        if new.startswith(f"{old}."):
            names = [name for name in vars(now) if not name.startswith("_")]
            defined = [n for n in names if getattr(vars(now)[n], "__module__", "") == new]
            assert [getattr(was, n) for n in defined] == [getattr(now, n) for n in defined] != []
        else:
            assert was is now


@pytest.mark.parametrize(
    "line",
    [
        "from console.audit import proofs; proofs.verify_pack",
        "import ledger.providers.kit.web as web; web.Request",
        "from ledger.providers.kit.mail import Email",
    ],
)
def test_an_old_path_works_as_a_programs_first_import(line):
    subprocess.run([sys.executable, "-c", line], cwd=ROOT, check=True)


def test_the_project_uses_only_new_paths():
    gone = {old.replace(":", ".") for old, new in MOVED.items() if not new.startswith(f"{old}.")}
    for path in sources(*PACKAGES, "tests", "benchmark", "docs"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom):
                named = {node.module, *(f"{node.module}.{alias.name}" for alias in node.names)}
                assert not named & gone, path


def test_each_package_says_what_it_holds_and_may_import():
    for path in sources(*PACKAGES, pattern="__init__.py"):
        assert "\n\n" in ast.get_docstring(ast.parse(path.read_text())), path


def test_one_module_reads_payloads():
    reads = re.compile(r"payload(\.|__)body|Payload\.objects\.get|FROM ledger_payload")
    files = sources(*PACKAGES) + sources("ledger", pattern="*.sql")
    readers = {"payloads.py", "bodies.sql", "payload_size.sql"}
    assert {f.name for f in files if reads.search(f.read_text())} == readers


def test_templates_name_their_routes_and_keep_their_lines_short():
    for path in sources("templates", pattern="*.html"):
        text = path.read_text()
        assert max(map(len, text.splitlines())) <= 140, path
        # The demo's inbox is served by its provider, not by Django.
        assert path.name == "inbox.html" or not re.search(r'(href|action|src|hx-\w+)="/', text)


def test_the_architecture_page_names_real_files():
    named = re.findall(r"`([\w/]+/\w+\.(?:py|sql))`", (ROOT / "docs/architecture.md").read_text())
    assert len(named) > 15
    assert [name for name in named if not (ROOT / name).exists()] == []
