"""The layout's own rules, where import-linter cannot see them."""

import ast
import re

from tests.support.processes import ROOT

PACKAGES = ("console", "ledger", "reconciliation")


def sources(*folders, pattern="*.py"):
    found = (path for folder in folders for path in (ROOT / folder).rglob(pattern))
    return [path for path in found if "migrations" not in path.parts]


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
