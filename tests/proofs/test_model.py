import re
import subprocess
from pathlib import Path

import pytest
from django.db import connection

from tests.support.waiting import program

MODEL = Path(__file__).with_name("protocol.pml")
GUARDS = sorted(set(re.findall(r"guard\(([A-Z_]+)\)", MODEL.read_text())))
PROPERTIES = r"assertion violated \(+(effects<=|state!=\d+\)\|\||state==\d+\)\|\|)"


def search(folder, definition, *options):
    for command in (
        [program("spin"), f"-D{definition}", "-a", MODEL],
        [program("gcc"), "-w", "-DSAFETY", "-DNOREDUCE", *options, "-o", "pan", "pan.c"],
        ["./pan", "-n", "-w22"],
    ):
        report = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True)
    return report.stdout


@pytest.mark.parametrize("has_keys", [0, 1])
def test_the_properties_hold_in_every_state(tmp_path, has_keys):
    report = search(tmp_path, f"HAS_KEYS={has_keys}")
    assert "errors: 0" in report
    assert not re.search("not completed|too small|out of memory", report)


@pytest.mark.parametrize("guard", GUARDS)
def test_without_a_guard_a_property_fails(tmp_path, guard):
    assert re.search(PROPERTIES, search(tmp_path, f"WITHOUT={guard}"))


def test_the_model_and_the_database_have_the_same_transitions(ledger):
    modelled = {
        f"{a}>{b}" for a, b in re.findall(r"(?<!inline )move\((\w+), (\w+)\)", MODEL.read_text())
    }
    with connection.cursor() as cursor:
        cursor.execute("SELECT ledger_transitions()")
        assert modelled == set(cursor.fetchone()[0])
