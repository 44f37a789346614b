"""Break the real thing and count: `python -m tests.faults`."""

import argparse
import os
import sys
import tempfile
import time
from pathlib import Path

import django


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.faults", description=__doc__)
    parser.add_argument("--actions", type=int, default=100_000)
    parser.add_argument("--faults", type=int, default=200)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--only", choices=["onceward", "celery"])
    options = vars(parser.parse_args())
    if not 1 <= options["faults"] <= options["actions"]:
        parser.error("--faults must be between 1 and --actions")
    os.environ["DJANGO_SETTINGS_MODULE"] = "tests.settings"
    django.setup()
    from tests.faults import run, subjects

    only, is_broken = options.pop("only"), False
    for name, kind in (("onceward", subjects.Onceward), ("celery", subjects.PlainCelery)):
        if only in (None, name):
            started = time.monotonic()
            with tempfile.TemporaryDirectory() as folder:
                score = run.run(kind, Path(folder), **options)
            print(f"{kind.name}, in {time.monotonic() - started:.0f} s", flush=True)
            for line, count in score.items():
                print(f"  {line:<40}{count:>9,}", flush=True)
            fatal = (*run.BROKEN_PROMISES, "Never finished")
            is_broken |= name == "onceward" and any(score[line] for line in fatal)
    sys.exit(is_broken)


main()
