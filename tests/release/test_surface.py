"""Whatever the latest release's manual offered to programs is still offered. Additions are free."""

import sys

import pytest

from tests.release import intended, surface
from tests.support.processes import ROOT

RELEASED = surface.released()


@pytest.fixture(scope="module")
def today():
    return surface.described(sys.executable, ROOT, surface.FILE)


# A metric shows its labels only where there are figures, so the upgrade test checks those.
@pytest.mark.parametrize("section", [name for name in RELEASED if name != "metrics"])
def test_nothing_released_is_removed_or_changed(today, section):
    assert RELEASED[section]
    if broken := intended.others(surface.breaks(RELEASED[section], today[section])):
        pytest.fail("\n".join([f"Broken since the release, in {section}:", *broken]), pytrace=False)


def test_each_intended_difference_has_its_upgrade_step():
    changelog = (ROOT / "CHANGELOG.md").read_text()
    assert [area for area in intended.CHANGES if f"\n| {area} |" not in changelog] == []


def takes(text):
    return {"f": {"parameters": text.split()}}


@pytest.mark.parametrize(
    ("old", "new", "is_broken"),
    [
        ({"a": {}}, {}, True),
        ({"a": {}}, {"a": {}, "a > b": {}, "c": {}, "c > d": {"required": True}}, False),
        ({"a": {}}, {"a": {}, "a > b": {"required": True}}, True),
        ({"a": {}}, {"a": {"required": True}}, True),
        ({"a": {"required": True}}, {"a": {}}, False),
        ({"a": {"always": True}}, {"a": {}}, True),
        ({"a": {"gives": ["string"]}}, {"a": {"gives": ["null", "string"]}}, True),
        ({"a": {"takes": ["string"]}}, {"a": {"takes": ["null", "string"]}}, False),
        ({"a": {"choices": ["x", "y"]}}, {"a": {"choices": ["x", "z"]}}, True),
        ({"a": {"maximum": 5}}, {"a": {"maximum": 4}}, True),
        ({"a": {"default": 5}}, {"a": {"default": 6}}, True),
        ({"a": {"is": "class"}}, {"a": {"is": "class", "abstract": ["send"]}}, True),
        (takes("a * b c=1"), takes("a d=2 * e=3 c=1 b=4 **more"), False),
        (takes("a b"), takes("b a"), True),
        (takes("a b"), takes("a * b"), True),
        (takes("a"), takes("a /"), True),
        (takes("a"), takes("a * b"), True),
        (takes("a=1"), takes("a=2"), True),
        (takes("*rest"), takes("a=1 *rest"), True),
        (takes("a"), {"f": {}}, True),
    ],
)
def test_what_counts_as_a_break(old, new, is_broken):
    assert bool(surface.breaks(old, new)) == is_broken
