import re
import subprocess
from pathlib import Path

import pytest
from django.db import connection

from tests.support.waiting import program

PROTOCOL, TWINS, CALLERS = MODELS = [
    Path(__file__).with_name(f"{name}.pml") for name in ("protocol", "twins", "callers")
]
GUARDS = [
    pytest.param(model, guard, id=f"{model.stem}-{guard}")
    for model in MODELS
    for guard in sorted(set(re.findall(r"guard\(([A-Z_]+)\)", model.read_text())))
]
# The promise, and not an assertion that only keeps the model honest.
PROPERTIES = (
    r"assertion violated \(+(effects<=|state!=\d+\)\|\||state==\d+\)\|\||allowed>|state\[0\]!=)"
)


def search(folder, model, definition):
    for command in (
        [program("spin"), f"-D{definition}", "-a", model],
        [program("gcc"), "-w", "-DSAFETY", "-DNOREDUCE", "-o", "pan", "pan.c"],
        ["./pan", "-n", "-w22"],
    ):
        report = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True)
    return report.stdout


@pytest.mark.parametrize(
    ("model", "definition"),
    [
        (PROTOCOL, "HAS_KEYS=0"),
        (PROTOCOL, "HAS_KEYS=1"),
        (TWINS, "WITHOUT=0"),
        (CALLERS, "WITHOUT=0"),
    ],
    ids=["no keys", "keys", "twins", "callers"],
)
def test_the_properties_hold_in_every_state(tmp_path, model, definition):
    report = search(tmp_path, model, definition)
    assert "errors: 0" in report
    assert not re.search("not completed|too small|out of memory", report)


@pytest.mark.parametrize(("model", "guard"), GUARDS)
def test_without_a_guard_a_property_fails(tmp_path, model, guard):
    assert re.search(PROPERTIES, search(tmp_path, model, f"WITHOUT={guard}"))


def test_the_model_and_the_database_have_the_same_transitions(ledger):
    modelled = {
        f"{a}>{b}" for a, b in re.findall(r"(?<!inline )move\((\w+), (\w+)\)", PROTOCOL.read_text())
    }
    with connection.cursor() as cursor:
        cursor.execute("SELECT ledger_transitions()")
        assert modelled == set(cursor.fetchone()[0])
