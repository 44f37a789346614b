import pytest

from tests.faults import run, subjects
from tests.faults.breaking import FAULTS

pytestmark = pytest.mark.slow


def test_every_fault_once(tmp_path):
    score = run.run(subjects.Onceward, tmp_path, actions=2200, faults=len(FAULTS), seed=1)
    assert [score[line] for line in (*run.BROKEN_PROMISES, "Never finished")] == [0] * 6
    assert min(score["Accepted"], score["Failed"], score["Unknown"]) > 0
