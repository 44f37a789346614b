"""A long run as seeded parts. Each leaves its score in a folder, and one that has is skipped."""

import json
import shutil
import subprocess
import sys
import tempfile
import traceback
from pathlib import Path
from typing import NamedTuple

from tests.faults import peers, run, scorecard, subjects
from tests.support.processes import ROOT

SUBJECTS = {
    "onceward": subjects.Onceward,
    "celery": peers.PlainCelery,
    "celery-late": peers.LateCelery,
}


class Part(NamedTuple):
    subject: str
    seed: str
    actions: int
    faults: int
    broker: str

    @property
    def name(self):
        return "-".join(map(str, self))


def split(subject, *, actions, faults, seed, parts, broker):
    """The brokers take turns, unless one that the subject can use is named."""
    brokers = [b for b in SUBJECTS[subject].BROKERS if b == broker] or SUBJECTS[subject].BROKERS
    for index in range(parts):
        shares = [(index + 1) * n // parts - index * n // parts for n in (actions, faults)]
        yield Part(subject, f"{seed}.{index + 1:02}", *shares, brokers[index % len(brokers)])


def play(part, out):
    """Returns whether the part has a score. Its processes' log is kept beside that."""
    file, options = out / f"{part.name}.json", part._asdict()
    if file.exists():
        return True
    git = ["git", "describe", "--always", "--dirty", "--exclude=*"]
    commit = subprocess.run(git, cwd=ROOT, capture_output=True, text=True).stdout.strip()
    with tempfile.TemporaryDirectory() as folder:
        try:
            score = run.run(SUBJECTS[options.pop("subject")], Path(folder), **options)
        except Exception:
            print(f"{part.name} did not finish:\n{traceback.format_exc()}", file=sys.stderr)
            return False
        finally:
            if (log := Path(folder, "log")).exists():
                shutil.copy(log, out / f"{part.name}.log")
    draft = out / f"{part.name}.draft"
    draft.write_text(json.dumps({"subject": part.subject, "commit": commit, **score}, indent=1))
    draft.rename(file)
    verdict = "a promise was broken" if scorecard.is_broken(score) else "every promise was kept"
    print(f"{part.name}: {verdict}, in {score['run'][run.SECONDS]} s", file=sys.stderr)
    return True


def scores(out):
    """By the name of their subject."""
    found = [json.loads(file.read_text()) for file in sorted(out.glob("*.json"))]
    return {
        kind.name: own
        for subject, kind in SUBJECTS.items()
        if (own := [score for score in found if score["subject"] == subject])
    }
