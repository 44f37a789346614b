"""The manual, checked against the code."""

import re
import subprocess
import tomllib
from xml.etree import ElementTree

import httpx
import pytest
from django.test import Client

from console.api import problems
from console.config.specs import ChannelSpec, Configuration
from ledger import errors, providers
from ledger.formats import durations
from ledger.providers.kit.email.mail import Email
from ledger.states import STATE_TABLE
from tests.support import days
from tests.support.manual import blocks, page
from tests.support.processes import ROOT
from tests.support.waiting import program

PAGES = [
    *(ROOT / name for name in ("README.md", "CHANGELOG.md", "CONTRIBUTING.md", "SECURITY.md")),
    *sorted((ROOT / "docs").rglob("*.md")),
]


@pytest.mark.parametrize("name", providers.names())
def test_the_provider_tables(name):
    kind, text = providers.get(name), page("providers.md")
    table = text.partition("## Settings")[2].partition("## Payloads")[0]
    rows = re.findall(rf"(?m)^\|[^|]*`{name}`[^|]*\| (.*) \|", table)
    assert rows
    assert set(kind.model_fields) <= set(re.findall(r"`(\w+)`", " ".join(rows)))
    if guarantee := kind.documented:
        cells = [
            guarantee.terms.key_retention and durations.in_words(guarantee.terms.key_retention),
            "Yes" if guarantee.terms.concurrent_safe else "No",
            "Yes" if "look_up" in vars(kind) else "No",
            durations.in_words(guarantee.look_up_lag) if guarantee.look_up_lag else None,
            "Yes" if "parse_event" in vars(kind) else "No",
        ]
        assert f"| `{name}` | {' | '.join(map(str, cells))} |" in text
        assert all(fact.source.startswith("https://") for _, fact in guarantee.facts)


def test_the_state_table():
    for state, meaning, retry in STATE_TABLE:
        assert f"| `{state}` | {meaning} | {retry} |" in page("rules.md")


def test_the_state_diagram_and_its_corrections_are_the_databases_transitions():
    listed = re.search(r"(?s)FUNCTION ledger_transitions\(\).*?ARRAY\[(.*?)\]", page("gate.sql"))
    corrections = re.findall(r"(?m)^\| `(\w+)` \| `(\w+)` \|", page("rules.md"))
    drawn = arrows(ElementTree.fromstring(page("images/states.svg")))
    assert sorted(drawn + corrections) == sorted(re.findall(r"'(\w+)>(\w+)'", listed[1]))


def arrows(picture):
    """By the boxes that each line's ends touch, so that this reads what a reader sees."""

    def state_at(point):
        x, y = map(int, point.split(","))
        for box, name in picture.iterfind("{*}g"):
            left, top, width, height = (int(box.get(n)) for n in ("x", "y", "width", "height"))
            if left <= x <= left + width and top <= y <= top + height:
                return name.text
        pytest.fail(f"An arrow ends at {point}, where there is no state.")

    lines = [line.get("points").split() for line in picture.iterfind("{*}polyline")]
    return [(state_at(points[0]), state_at(points[-1])) for points in lines]


def test_troubleshooting_quotes_the_products_messages():
    files = [
        p for top in ("console", "ledger", "reconciliation") for p in ROOT.glob(f"{top}/**/*.py")
    ]
    source = "".join(path.read_text() for path in [*files, *ROOT.glob("templates/**/*.html")])
    # A long message is written as several literals, one on each line.
    source = re.sub(r'"\n\s*f?"', "", source)
    symptoms = " ".join(re.findall(r"(?m)^\| (.*?) \|", page("troubleshooting.md")))
    quoted = [part for quote in re.findall(r'"(.*?)"', symptoms) for part in quote.split("…")]
    assert quoted
    assert [part for part in quoted if part.strip() not in source] == []


def test_each_error_code_has_the_products_status():
    rows = re.findall(r"(?m)^\| (\d{3}) \| (.*?) \|", page("api.md"))
    codes = {code: int(status) for status, cell in rows for code in re.findall(r"`(\w+)`", cell)}
    assert codes.pop("unauthenticated") == problems.unauthenticated().status_code
    assert codes == {code: problems.status_of_code(code) for code in codes}


def test_the_configuration_example_and_every_field():
    text = page("configuration.md")
    example = tomllib.loads(blocks(page("setup.md"), "toml")[0])
    assert Configuration.model_validate(example).channels
    assert [name for name in ChannelSpec.model_fields if name not in text] == []
    assert Email.model_validate_json(blocks(page("providers.md"), "json")[0]).attachments


def test_every_route_and_error_code(ledger):
    text = page("api.md")
    for path, methods in Client().get("/api/v1/openapi.json").json()["paths"].items():
        written = re.sub(r"\{\w+_id\}", "{id}", path.removeprefix("/api/v1"))
        assert all(f"`{method.upper()} {written}`" in text for method in methods), path
    kinds = errors.Refusal.__subclasses__()
    kinds += [narrower for kind in kinds for narrower in kind.__subclasses__()]
    assert {kind.code for kind in kinds if f"`{kind.code}`" not in text} == set()


def test_the_alerts_example_and_the_conformance_table():
    assert Configuration.model_validate(
        tomllib.loads(blocks(page("alerts.md"), "toml")[0])
    ).services
    named = re.findall(r"`(tests/\S+)::(\w+)`", page("governance.md"))
    assert len(named) >= 7
    assert all(f"def {test}(" in (ROOT / path).read_text() for path, test in named)


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)
def test_links_lead_somewhere(path):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", path.read_text()):
        linked = path.parent / target if target else path
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", linked.read_text())
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


def test_the_readmes_story(tmp_path):
    with days.demo(tmp_path) as installation:
        tell_the_story(installation, installation.inbox, installation.client(token="demo-token"))


def tell_the_story(installation, inbox, app):
    curl = program("curl")
    commands = blocks((ROOT / "README.md").read_text(), "sh")[1].replace("curl ", f"{curl} -s ")
    commands = commands.replace("http://127.0.0.1:8001", inbox).replace(
        "http://127.0.0.1:8000", installation.url
    )
    printed = subprocess.run(commands, shell=True, capture_output=True, text=True).stdout
    intent = re.search(r'"id":"([^"]+)"', printed)[1]
    assert app.reaches(intent, "unknown")["next_action"] == "do_not_resend"
    subprocess.run(commands.partition("\n")[2], shell=True, check=True)
    assert httpx.get(inbox).text.count(f'<tr id="{intent}"') == 1
