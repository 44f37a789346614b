from collections import Counter

import pytest

from tests.faults import breaking, judge, mix, run, scorecard
from tests.faults.subjects import Onceward

pytestmark = pytest.mark.slow


def test_every_fault_once_with_every_way_in(tmp_path):
    faults = len(breaking.faults(Onceward.PARTS))
    score = run.run(Onceward, tmp_path, actions=270 * faults, faults=faults, seed=1)
    assert {line: score["kept"].get(line) for line in judge.BROKEN_PROMISES} == dict.fromkeys(
        judge.BROKEN_PROMISES
    )
    assert not scorecard.is_broken(score)
    assert {way.split()[0] for way in score["ways"]} == set(mix.WAYS)
    assert all(counts["Requests"] for counts in score["providers"].values())
    assert sum(score["providers"].values(), Counter())["Events"]
    assert score["people"]["Plans run"]
    assert score["callers"]["Callbacks heard"]
    assert "| Actions | 4,050 |" in scorecard.markdown({"Onceward": [{"commit": "", **score}]})
