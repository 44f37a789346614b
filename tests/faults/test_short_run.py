from collections import Counter

import pytest

from tests.faults import breaking, comparing, mix, run, scorecard
from tests.faults.subjects import Onceward

pytestmark = pytest.mark.slow


def test_every_fault_once_with_every_way_in(tmp_path):
    faults = len(breaking.faults(Onceward.PARTS))
    score = run.run(Onceward, tmp_path, actions=200 * faults, faults=faults, seed=1)
    assert (score["kept"], score["disagreements"]) == ({}, {})
    assert not scorecard.is_broken(score)
    assert {way.split()[0] for way in +score["ways"]} == set(mix.WAYS)
    assert score["compared"][comparing.PLANTED] == 3 * len(mix.CHANNELS)
    assert sum(score["providers"].values(), Counter())["Events"]
    assert score["people"]["Plans run"]
    assert score["callers"]["Callbacks heard"]
    assert f"| Faults | {faults} |" in scorecard.markdown({"Onceward": [{"commit": "", **score}]})
