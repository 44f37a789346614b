"""What the Django outbox adds to a request, and how soon it empties after an outage."""

import subprocess
import sys

from benchmark.rig import Rig
from benchmark.subjects import Onceward
from tests.support.processes import ROOT


def run(rig: Rig, *, actions: int) -> None:
    subject = Onceward(rig)
    with subject.running():
        installed = subject.installed
        env = installed.env | {
            "ONCEWARD_URL": installed.url,
            "ONCEWARD_TOKEN": installed.client().token,
        }
        env.pop("DJANGO_SETTINGS_MODULE", None)
        command = [
            sys.executable,
            "-m",
            "benchmark.outbox_project",
            rig.new_database(),
            str(actions),
        ]
        subprocess.run(command, env=env, cwd=ROOT, check=True)
