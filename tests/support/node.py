"""Running a script against the npm packages in tests/node."""

import subprocess

from tests.support.processes import ROOT
from tests.support.waiting import missing, program

FOLDER = ROOT / "tests" / "node"


def command(script, *arguments):
    if not (FOLDER / "node_modules").is_dir():
        missing("tests/node/node_modules (run `npm ci` there)")
    return [program("node"), str(FOLDER / script), *map(str, arguments)]


def run(script, *arguments):
    done = subprocess.run(command(script, *arguments), capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    return done.stdout
