"""400 submissions to a provider that takes requests and loses its replies for a while."""

import pytest

from tests.support.endpoint import ACCEPT, LOSE_REPLY, LOSE_REQUEST, FakeEndpoint
from tests.support.processes import Installation
from tests.support.team import KEYED
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow

ROWS, PAUSE_AFTER, CONCURRENCY = 400, 5, 16


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    with Installation(tmp_path_factory.mktemp("outage")) as installed:
        installed.apply()
        installed.serve()
        with installed.sql() as sql:
            yield installed, installed.client(), sql


def outage(running, provider, name, **spec):
    installed, app, sql = running
    installed.apply({"name": name, "retry_delay": "1s", "concurrency": CONCURRENCY, **spec})
    items = [{"key": str(n), "channel": name, "payload": n} for n in range(ROWS)]
    recorded = app.post(f"/batches/{name}/items", json={"items": items}).json()["items"]
    ids = {receipt["id"] for receipt in recorded}

    def count(condition):
        query = f"SELECT count(*) FROM ledger_intent WHERE id = ANY(%s::uuid[]) AND {condition}"
        return sql.execute(query, [list(ids)]).fetchone()[0]

    return ids, count


def test_with_the_pause_on_few_rows_become_unknown(running):
    with FakeEndpoint() as provider:
        provider.otherwise = LOSE_REPLY
        ids, count = outage(
            running, provider, "paused", settings={"url": provider.url}, pause_after=PAUSE_AFTER
        )
        eventually(lambda: count("state = 'unknown'") >= PAUSE_AFTER)
        provider.otherwise = ACCEPT
        eventually(lambda: count("state IN ('accepted', 'unknown')") == ROWS, 180)
        [probes] = running[2].execute("SELECT max(probes) FROM ledger_flow").fetchone()
        assert count("state = 'unknown'") <= PAUSE_AFTER + CONCURRENCY + probes
        assert provider.copies == dict.fromkeys(ids, 1)


@pytest.mark.parametrize("by", ["look-ups", "replay"])
def test_with_the_pause_off_every_row_is_settled_with_no_person(running, by):
    with FakeEndpoint() as provider:
        provider.will(*[ACCEPT] * 50, *[LOSE_REPLY] * 60)
        spec = {"settings": {"url": provider.url, "status_url": f"{provider.url}/status/{{key}}"}}
        if by == "replay":
            provider.honours_keys = True
            provider.will(*[LOSE_REQUEST] * 20)
            spec = {"settings": {"url": provider.url}, "guarantee": KEYED, "auto_replay": True}
        ids, count = outage(running, provider, by, **spec)
        eventually(lambda: count("state = 'accepted'") == ROWS, 180)
        assert count("id IN (SELECT intent_id FROM reconciliation_case)") > 40
        by_people = (
            "SELECT intent_id FROM reconciliation_decision WHERE decided_by NOT LIKE 'policy:%%'"
        )
        assert count(f"id IN ({by_people})") == 0
        assert provider.copies == dict.fromkeys(ids, 1)
