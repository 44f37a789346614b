"""Has Onceward compare the providers' logs with its ledger, and checks what it finds.

Each log gets three planted differences. As a program: python -m tests.faults.comparing FILE...
"""

import csv
import json
import os
import subprocess
import sys
from collections import Counter
from datetime import UTC, datetime
from io import StringIO
from pathlib import Path

import django

PLANTED = "Planted differences that the comparison found"
REAL = "Real differences that the comparison found"


def check(installed, providers, rows):
    """Returns the counts, and by channel each difference that only one side has."""
    states = {row.id: row.state for some in rows.values() for row in some}
    expected, planted, files = {}, {}, []
    for name, provider in providers.items():
        lines = [(seen.effect, seen.tag, seen.at) for seen in provider.log if seen.effect]
        expected[name] = _differences(lines, states)
        planted[name] = _plant(lines, states)
        files.append(_write(installed.folder / f"{name}.csv", lines))
    command = [sys.executable, "-m", __name__, *files]
    root = Path(__file__).parents[2]
    done = subprocess.run(command, env=installed.env, cwd=root, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    counts, disagreements = Counter(), {}
    for name, discrepancies in json.loads(done.stdout).items():
        found = {(each["kind"], each["intent"] or each["provider_id"]) for each in discrepancies}
        counts.update({PLANTED: len(found & planted[name]), REAL: len(found & expected[name])})
        disagreements[name] = sorted(found ^ (expected[name] | planted[name]))
    return counts, disagreements


def _differences(lines, states):
    copies = Counter(tag for _, tag, _ in lines)
    twice = {("twice", tag) for tag, count in copies.items() if count > 1}
    return twice | {("not_in_ledger", tag) for tag in copies if states[tag] in ("failed", "closed")}


def _plant(lines, states):
    """An effect with no row, a second copy of a row, and an accepted row's line removed."""
    copies = Counter(tag for _, tag, _ in lines)
    plain = [line for line in lines if copies[line[1]] == 1 and states[line[1]] == "accepted"]
    (_, copied, at), removed = plain[len(plain) // 3], plain[len(plain) // 2]
    lines.remove(removed)
    lines += [("effect-planted", "", at), ("effect-copied", copied, at)]
    return {("not_in_ledger", "effect-planted"), ("twice", copied), ("not_at_provider", removed[1])}


def _write(path, lines):
    with path.open("w", newline="") as file:
        table = csv.writer(file)
        table.writerow(["id", "onceward_intent", "created", "status"])
        for effect, tag, at in sorted(lines, key=lambda line: line[2]):
            table.writerow([effect, tag, datetime.fromtimestamp(at, UTC).isoformat(), "accepted"])
    return path


def main(*files):
    os.environ["DJANGO_SETTINGS_MODULE"] = "console.settings"
    django.setup()
    from django.core.management import call_command

    found = {}
    for file in map(Path, files):
        options = ["--channel", file.stem, "--person", "support1", "--json"]
        call_command("evidence", "import", str(file), *options, stdout=(printed := StringIO()))
        found[file.stem] = json.loads(printed.getvalue())["discrepancies"]
    print(json.dumps(found))


if __name__ == "__main__":
    main(*sys.argv[1:])
