"""Break the real thing and count: `python -m tests.faults`."""

import argparse
import multiprocessing
import os
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import django


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.faults", description=__doc__)
    parser.add_argument("--actions", type=int, default=100_000, help="over all parts")
    parser.add_argument("--faults", type=int, default=200, help="over all parts. 0: a calm run")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--only", choices=["onceward", "celery", "celery-late"], action="append")
    parser.add_argument("--parts", type=int, default=1, help="each has a database of its own")
    parser.add_argument("--jobs", type=int, default=1, help="parts that run side by side")
    parser.add_argument("--broker", choices=["postgresql", "redis"], help="default: each in turn")
    parser.add_argument("--out", type=Path, help="the folder for the scores. Default: a new one")
    parser.add_argument("--sum", type=Path, metavar="FOLDER", help="only print its scorecard")
    options = vars(parser.parse_args())
    if options["faults"] and not options["parts"] <= options["faults"] <= options["actions"] / 100:
        parser.error("--faults must be 0, or between --parts and a hundredth of --actions")
    if options["actions"] < 2000 * options["parts"]:
        parser.error("each part needs 2,000 actions, so that every way in has some")
    os.environ["DJANGO_SETTINGS_MODULE"] = "tests.settings"
    django.setup()
    from tests.faults import parts, scorecard

    only, jobs, out, summed = (options.pop(name) for name in ("only", "jobs", "out", "sum"))
    out, have_finished = summed or out or Path(tempfile.mkdtemp(prefix="onceward-faults-")), []
    if not summed:
        out.mkdir(parents=True, exist_ok=True)
        print(f"Scores and logs go to {out}", file=sys.stderr)
        work = [part for name in only or parts.SUBJECTS for part in parts.split(name, **options)]
        with ProcessPoolExecutor(jobs, multiprocessing.get_context("fork")) as pool:
            have_finished = list(pool.map(partial(parts.play, out=out), work))
    if not (scores := parts.scores(out)):
        sys.exit(f"{out} holds no scores.")
    print(scorecard.markdown(scores))
    sys.exit(not all(have_finished) or any(map(scorecard.is_broken, scores.get("Onceward", []))))


main()
