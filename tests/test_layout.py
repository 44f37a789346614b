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


def imports_of(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_no_migration_imports_code_that_may_change():
    found = {
        (path.name, name)
        for path in ROOT.glob("*/migrations/*.py")
        for name in imports_of(path)
        if name.split(".")[0] in (*PACKAGES, "onceward_client") and ".migrations." not in name
    }
    # Django's record of a field names the function for its default. No migration calls it.
    assert found <= {("0005_plain_names.py", "ledger.db")}


def test_one_module_reads_payloads():
    reads = re.compile(
        r"payload(\.|__)body|Payload\.objects\.get|Payload.*values.*body|FROM ledger_payload"
    )
    files = sources(*PACKAGES) + sources("ledger", pattern="*.sql")
    readers = {"bodies.sql", "payload_size.sql", "caller_wrote_to.sql"}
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


def test_nothing_imports_from_a_test_module_or_a_conftest():
    """Shared helpers live in tests/support, and shared fixtures in the nearest conftest.py."""
    files = [path for path in sources("tests", "docs") if "node_modules" not in path.parts]
    found = [
        (str(path.relative_to(ROOT)), name)
        for path in files
        for name in imports_of(path)
        if re.search(r"(^|\.)(test_\w+|conftest)(\.|$)", name)
    ]
    assert found == []
