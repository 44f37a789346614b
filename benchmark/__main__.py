"""Measure Onceward: `uv run --group peers python -m benchmark`. Linux only."""

import argparse
import os
import platform
import signal
import sys
from importlib.util import find_spec

import django

PARTS = ("idle", "race", "limit", "growth")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmark", description=__doc__)
    parser.add_argument("--only", choices=PARTS, action="append", help="may be repeated")
    parser.add_argument("--rounds", type=int, default=3, help="default: %(default)s")
    parser.add_argument("--actions", type=int, default=20_000, help="default: %(default)s")
    parser.add_argument("--rows", type=int, default=1_000_000, help="default: %(default)s")
    parser.add_argument("--no-peers", action="store_true", help="measure Onceward alone")
    options = parser.parse_args()
    parts, rounds, actions = options.only or PARTS, options.rounds, options.actions
    if rounds < 1 or actions < 100 or options.rows < 20_000:
        parser.error("it takes at least 1 round, 100 actions and 20,000 rows")
    if "race" in parts and not (options.no_peers or find_spec("dbos")):
        parser.error("the peers are not installed. Use `uv run --group peers`, or --no-peers")
    # So that the servers which it started are stopped.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    os.environ["DJANGO_SETTINGS_MODULE"] = "tests.settings"
    django.setup()
    from benchmark import growth, idle, limit, race, subjects
    from benchmark.rig import Rig

    if "idle" in parts:
        idle.run(rounds=rounds, seconds=30)
    with Rig() as rig:
        with rig.cluster.sql() as sql:
            [version] = sql.execute("SHOW server_version").fetchone()
        print(f"{os.cpu_count()} cores, Python {platform.python_version()}, PostgreSQL {version}\n")
        if "race" in parts:
            peers = () if options.no_peers else subjects.PEERS
            race.run(rig, peers, rounds=rounds, actions=actions)
        if "limit" in parts:
            limit.run(rig, rounds=rounds, actions=actions)
        if "growth" in parts:
            growth.run(rig, rounds=rounds, rows=options.rows, actions=actions)


main()
