"""The benchmark still runs. It checks its own effects, and nothing here is timed."""

import pytest

from benchmark import growth, limit, load
from benchmark.rig import Rig

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def rig():
    with Rig() as running:
        yield running


def test_the_seeded_ledger_verifies_and_takes_work(rig):
    ledger, before = growth.Seeded(rig, 2000), rig.effects()
    assert len(ledger.unknown) == 100
    with ledger.running():
        load.batch_rate(ledger, 1500)
        load.single_rate(ledger, 50)
    assert rig.effects() == before + 1550
    assert "intact" in ledger.installed.run("audit", "verify").stdout


def test_pgbench_can_run_the_ledgers_own_statements(rig, capsys):
    limit.run(rig, rounds=1, actions=128)
    assert "| 32 |" in capsys.readouterr().out
