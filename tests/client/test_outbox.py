"""The example shop on each database, killed at each step, with its effects counted."""

import json
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.support import mariadb
from tests.support.cluster import PASSWORD, Cluster
from tests.support.server import free_port
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow

ALIASES = ("default", "other")


def databases(engine, folder, stack):
    if engine == "sqlite3":
        return [{"NAME": str(folder / alias)} for alias in ALIASES]
    if engine == "mysql":
        socket = stack.enter_context(mariadb.running("shop_default", "shop_other"))
        return [{"NAME": f"shop_{alias}", "HOST": socket} for alias in ALIASES]
    cluster = stack.enter_context(Cluster())
    with cluster.sql() as sql:
        for alias in ALIASES:
            sql.execute(f"CREATE DATABASE shop_{alias}")
    server = {"HOST": "127.0.0.1", "PORT": cluster.port, "USER": "owner", "PASSWORD": PASSWORD}
    return [{"NAME": f"shop_{alias}", **server} for alias in ALIASES]


@pytest.fixture(scope="module", params=["postgresql", "mysql", "sqlite3"])
def shop(request, live, tmp_path_factory):
    engine = request.param
    with ExitStack() as stack:
        found = databases(engine, tmp_path_factory.mktemp(engine), stack)
        settings = {
            a: {"ENGINE": f"django.db.backends.{engine}", **d}
            for a, d in zip(ALIASES, found, strict=True)
        }
        env = {**live.env, "SHOP_DATABASES": json.dumps(settings)}

        def step(*arguments, ends=0, **more):
            command = [
                sys.executable,
                Path(__file__).with_name("shopping.py"),
                *map(str, arguments),
            ]
            done = subprocess.run(command, env=env | more, capture_output=True, text=True)
            assert done.returncode == ends, done.stderr
            return done.stdout and json.loads(done.stdout)

        step.engine = engine
        # The shops share one ledger, so their orders must not share numbers.
        step("migrate", 1000 * (1 + ["postgresql", "mysql", "sqlite3"].index(engine)))
        yield step


def settled(live):
    for state in ("queued", "in_flight"):
        for channel in ("crm", "quote-mail"):
            path = f"/intents?state={state}&channel={channel}"
            eventually(lambda path=path: not live.app.get(path).json()["items"])


def test_an_action_happens_once_if_and_only_if_its_order_commits(live, client, shop):
    effects, mails = len(live.endpoint.effects), len(live.mail.messages)
    down = {"ONCEWARD_URL": f"http://127.0.0.1:{free_port()}"}
    assert [shop("order", cents) for cents in (1, 100_001)] == [201, 409]
    shop("die_before_the_commit", 2, ends=-9)
    shop("die_after_the_hand_over", 3, ends=-9)
    shop("die_after_the_commit", 4, ends=-9)
    assert shop("order", 5, **down) == 201
    shop("relay", ends=1, **down)
    assert shop("relay") == 0
    settled(live)
    assert sorted(effect.json["cents"] for effect in live.endpoint.effects[effects:]) == [
        1,
        3,
        4,
        5,
    ]
    subjects = [message["Subject"] for message in live.mail.messages[mails:]]
    assert len(set(subjects)) == len(subjects) == 4


def test_savepoints_databases_async_views_relays_at_once_and_a_refusal(live, shop):
    shop("variety", shop.engine)
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(shop, ["relay"] * 2))
    assert shop("task", shop.engine) == 2
    assert shop("refusals") == [["onceward.W002"], True]
    settled(live)
    bodies = [effect.json for effect in live.endpoint.effects if isinstance(effect.json, dict)]
    own = [body["what"] for body in bodies if body.get("tag") == shop.engine]
    assert Counter(what.split()[0] for what in own) == {"kept": 44, "task": 1}
    assert len(set(own)) == len(own)
