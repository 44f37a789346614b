"""The benchmark still runs. It checks its own effects, and nothing here is timed."""

import pytest

from benchmark import limit, load, look_ups, pages, turns
from benchmark.rig import Rig
from benchmark.seeding import Seeded
from benchmark.subjects import EveryWayIn
from benchmark.works import WORKS
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def rig():
    with Rig() as running:
        yield running


@pytest.fixture(scope="module")
def seeded(rig):
    return Seeded(rig, 400)


def test_the_seeded_ledger_verifies_and_takes_work(rig, seeded):
    before = rig.effects()
    assert len(seeded.unknown) == 20
    with seeded.running():
        load.batch_rate(seeded, 300)
        load.single_rate(seeded, 50)
    assert rig.effects() == before + 350
    assert "intact" in seeded.installed.run("audit", "verify").stdout


def test_every_measured_page_opens_on_the_seeded_ledger(seeded):
    with seeded.running(), seeded.signed_in("support1") as browser:
        for path in pages.PAGES.values():
            assert browser.get(path if isinstance(path, str) else path(seeded, 0)).is_success
    *_, too_soon = look_ups.watch(seeded, limit=5, seconds=5)
    assert too_soon == 0
    assert seeded.ask("SELECT count(*) FROM reconciliation_evidence WHERE origin = 'look_up'")


def test_pgbench_can_run_the_ledgers_own_statements(rig, capsys):
    limit.run(rig, rounds=1, actions=128)
    assert "| 32 |" in capsys.readouterr().out


def test_a_subject_does_every_work_in_its_turns_and_is_stopped_between_them():
    with turns.Lineup() as lineup:
        own = lineup.add(EveryWayIn)
        taken = turns.take([(own, work) for work in WORKS.values()], rounds=1, actions=100)
        roots = [own.rig.postmaster(), *own.processes["web"], *own.processes["workers"]]
        family = [p for root in roots for p in (root, *root.children(recursive=True))]
        eventually(lambda: {p.status() for p in family} <= {"stopped", "zombie"})
        assert all(turn.costs["Write-ahead log, bytes"] > 0 for [turn] in taken)
        with turns.awake(own):
            assert own.ask("SELECT count(*) FROM console_unsealed") == 0
            assert own.ask("SELECT bool_and(is_indexed) FROM ledger_searchtext")


def test_each_fresh_turn_has_a_ledger_of_its_own():
    made = []

    def make(rig):
        made.append(EveryWayIn(rig))
        return made[-1]

    [taken] = turns.take_afresh([make], WORKS["batch"], rounds=2, actions=100)
    assert len(taken) == len({id(subject.rig) for subject in made}) == 2
    assert all(turn.costs["Write-ahead log, bytes"] > 0 for turn in taken)
