"""A client that was used before a fork is safe to use after it, in every process."""

import json
import sys
from pathlib import Path

import pytest

from tests.support.live import run

pytestmark = pytest.mark.slow


def calls(live, way, folder):
    done = run(
        live, sys.executable, Path(__file__).with_name("forking.py"), way, folder / "effects"
    )
    return json.loads(done.stdout), (folder / "effects").read_text().split(), done.stderr


@pytest.mark.parametrize("way", ["once", "async", "submit"])
def test_each_child_acts_once_and_gets_its_own_answer(live, way, tmp_path):
    answers, effects, log = calls(live, way, tmp_path)
    orders = [order for order, _ in answers]
    assert sorted(effects) == sorted(orders)
    assert [returned for _, returned in answers] == orders
    assert log == ""
    rows = live.app.get("/intents", params={"limit": 500}).json()["items"]
    assert [row["state"] for row in rows if row["key"] in orders] == ["accepted"] * 40


def test_a_child_of_the_function_does_not_report_for_its_parent(live, tmp_path):
    answers, [order], _ = calls(live, "inside", tmp_path)
    assert answers == [[order, order]] * 2
    [row] = live.app.get("/intents", params={"key": order}).json()["items"]
    assert [attempt["outcome"] for attempt in live.app.row(row["id"])["attempts"]] == ["accepted"]
