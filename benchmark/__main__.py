"""Measure Onceward: `uv run --group peers python -m benchmark`. Linux only."""

import argparse
import os
import platform
import signal
import sys
from importlib.util import find_spec
from pathlib import Path

import django

# Each part's rounds and actions, unless the flags give others.
PARTS = {
    "idle": (3, 0),
    "race": (12, 2000),
    "storage": (1, 20_000),
    "limit": (3, 20_000),
    "pages": (1, 0),
    "look-ups": (1, 0),
    "growth": (3, 20_000),
    "month-end": (1, 0),
    "outbox": (1, 10_000),
    "calls": (15, 100),
    "upgrade": (1, 0),
    "versus": (9, 1000),
}
NEED_A_CHECKOUT = {"upgrade", "versus"}
WORKS = ("batch", "single", "wait", "through", "once", "first", "repeat")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmark", description=__doc__)
    add = parser.add_argument
    add("--only", choices=PARTS, action="append", help="may be repeated")
    add("--rounds", type=int, help="default: 12 in race, 9 in versus, otherwise 3")
    add("--actions", type=int, help="in a round. Default: 2000 in race, 1000 in versus, else 20000")
    add("--rows", type=int, default=1_000_000, help="default: %(default)s")
    add("--no-peers", action="store_true", help="measure Onceward alone")
    add(
        "--checkout",
        type=Path,
        action="append",
        help="for versus, storage, pages and upgrade: another one",
    )
    add(
        "--work", choices=WORKS, action="extend", nargs="+", help="for versus. Default: the first 3"
    )
    add("--fresh", action="store_true", help="for versus: a new ledger for each turn")
    add("--reuse", action="store_true", help="set reuse_connections on the channel")
    options = parser.parse_args()
    checkouts = [path.resolve() for path in options.checkout or []]
    parts = options.only or [part for part in PARTS if checkouts or part not in NEED_A_CHECKOUT]

    def size(part: str) -> dict[str, int]:
        rounds, actions = PARTS[part]
        return {"rounds": options.rounds or rounds, "actions": options.actions or actions}

    least = ((options.rounds, 1), (options.actions, 100), (options.rows, 20_000))
    if any(given is not None and given < floor for given, floor in least):
        parser.error("it takes at least 1 round, 100 actions and 20,000 rows")
    if "race" in parts and not (options.no_peers or all(map(find_spec, ("dbos", "effect_ledger")))):
        parser.error("the peers are not installed. Use `uv run --group peers`, or --no-peers")
    has_checkouts = checkouts and all((each / "manage.py").exists() for each in checkouts)
    if NEED_A_CHECKOUT & set(parts) and not has_checkouts:
        parser.error("that part needs --checkout, with a folder that holds Onceward's manage.py")
    # So that the servers which it started are stopped.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    os.environ["DJANGO_SETTINGS_MODULE"] = "tests.settings"
    django.setup()
    from benchmark import (
        calls,
        growth,
        idle,
        limit,
        look_ups,
        month_end,
        outbox,
        pages,
        race,
        storage,
        subjects,
        upgrade,
        versus,
    )
    from benchmark.rig import Rig
    from tests.support.cluster import Cluster

    subjects.Onceward.reuses_connections = options.reuse
    with Cluster() as cluster, cluster.sql() as sql:
        [version] = sql.execute("SHOW server_version").fetchone()
    print(f"{os.cpu_count()} cores, Python {platform.python_version()}, PostgreSQL {version}\n")
    if "idle" in parts:
        idle.run(rounds=size("idle")["rounds"], seconds=30)
    if "race" in parts:
        race.run(() if options.no_peers else subjects.PEERS, **size("race"))
    if "storage" in parts:
        storage.run(checkouts, actions=size("storage")["actions"])
    if "calls" in parts:
        calls.run(**size("calls"))
    if "limit" in parts:
        with Rig() as rig:
            limit.run(rig, **size("limit"))
    if "pages" in parts:
        with Rig() as rig:
            pages.run(rig, checkouts, rows=options.rows)
    if "look-ups" in parts:
        with Rig() as rig:
            look_ups.run(rig, unknown=options.rows // 20)
    if "growth" in parts:
        with Rig() as rig:
            growth.run(rig, rows=options.rows, **size("growth"))
    if "month-end" in parts:
        with Rig() as rig:
            month_end.run(rig, rows=options.rows)
    if "outbox" in parts:
        with Rig() as rig:
            outbox.run(rig, actions=size("outbox")["actions"])
    if "upgrade" in parts:
        with Rig() as rig:
            upgrade.run(rig, checkouts[0], rows=options.rows)
    if "versus" in parts:
        versus.run(checkouts, options.work or WORKS[:3], fresh=options.fresh, **size("versus"))


main()
