import re
import subprocess
from functools import cache
from pathlib import Path

import pytest
from django.db import connection

from tests.support.waiting import program

PROTOCOL, TWINS, CALLERS, LOOK_ALIKES = MODELS = [
    Path(__file__).with_name(f"{name}.pml")
    for name in ("protocol", "twins", "callers", "look_alikes")
]
GUARDS = [
    pytest.param(model, guard, id=f"{model.stem}-{guard}")
    for model in MODELS
    for guard in sorted(set(re.findall(r"guard\(([A-Z_]+)\)", model.read_text())))
]
# The promise, and not an assertion that only keeps the model honest.
PROPERTIES = (
    r"assertion violated \(+(effects<=|state!=\d+\)\|\||state==\d+\)\|\||allowed>|state\[0\]!="
    r"|effects\[|guessed\[|is_heard\[)"
)
# The guard to remove is chosen at run time, since compiling takes longer than most searches do.
WRAPPER = """
hidden byte without = c_expr {{ CHOSEN }};
#define WITHOUT without
#define HAS_KEYS {has_keys:d}
#include "{model}"
"""


@pytest.fixture(scope="module")
def search(tmp_path_factory):
    @cache
    def compiled(model, has_keys):
        folder = tmp_path_factory.mktemp(model.stem)
        (folder / "model.pml").write_text(WRAPPER.format(model=model, has_keys=has_keys))
        flags = ["-w", "-DSAFETY", "-DNOREDUCE", '-DCHOSEN=atoi(getenv("WITHOUT"))']
        run(folder, program("spin"), "-a", "model.pml")
        run(folder, program("gcc"), *flags, "-o", "pan", "pan.c")
        return folder

    def report(model, *, has_keys=True, without=None):
        number = re.search(rf"#define {without} (\d+)", model.read_text())[1] if without else "0"
        return run(compiled(model, has_keys), "./pan", "-n", "-w22", env={"WITHOUT": number})

    return report


def run(folder, *command, env=None):
    return subprocess.check_output(command, cwd=folder, env=env, text=True)


@pytest.mark.parametrize(
    ("model", "has_keys"),
    [(PROTOCOL, False), (PROTOCOL, True), (TWINS, True), (CALLERS, True), (LOOK_ALIKES, False)],
    ids=["no keys", "keys", "twins", "callers", "look-alikes"],
)
def test_the_properties_hold_in_every_state(search, model, has_keys):
    report = search(model, has_keys=has_keys)
    assert "errors: 0" in report
    assert not re.search("not completed|too small|out of memory", report)


@pytest.mark.parametrize(("model", "guard"), GUARDS)
def test_without_a_guard_a_property_fails(search, model, guard):
    assert re.search(PROPERTIES, search(model, without=guard))


def test_the_model_and_the_database_have_the_same_transitions(ledger):
    modelled = {
        f"{a}>{b}" for a, b in re.findall(r"(?<!inline )move\((\w+), (\w+)\)", PROTOCOL.read_text())
    }
    with connection.cursor() as cursor:
        cursor.execute("SELECT ledger_transitions()")
        assert modelled == set(cursor.fetchone()[0])
