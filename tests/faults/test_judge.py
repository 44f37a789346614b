"""The judge, on planted records."""

import pytest

from tests.faults import judge
from tests.faults.judge import Attempt, Row, Witness
from tests.faults.providers import Seen

WITNESS = Witness(owners=("owner1", "owner2"), risked_rows={"a"})
TWICE = [Seen(0, "a", 11, True), Seen(0, "a", 21, True)]


def lines(rows, log, witness=WITNESS):
    return set(judge.judge([0], {0: rows}, log, witness)) - set(judge.STATES.values())


def sent_twice(*signatures, **facts):
    return [Row("a", "accepted", [Attempt(10, 13), Attempt(20, 23, signatures)], **facts)]


@pytest.mark.parametrize(
    ("signatures", "is_critical", "line"),
    [
        ((), False, judge.DUPLICATE),
        (("support1",), False, judge.DUPLICATE),
        (("support1", "support2"), False, judge.DUPLICATE),
        (("owner1",), True, judge.DUPLICATE),
        (("owner1", "owner1"), True, judge.DUPLICATE),
        (("owner1",), False, judge.AT_RISK),
        (("support1", "owner1"), True, judge.AT_RISK),
    ],
)
def test_a_second_effect_needs_its_own_decision(signatures, is_critical, line):
    assert lines(sent_twice(*signatures, is_critical=is_critical), TWICE) == {line}


def test_a_decision_that_no_operator_asked_for_authorises_nothing():
    assert lines(sent_twice("owner1"), TWICE, Witness(WITNESS.owners)) == {judge.DUPLICATE}


def test_one_decision_does_not_cover_two_more_effects():
    thrice = [*TWICE, Seen(0, "a", 22, True)]
    assert lines(sent_twice("owner1"), thrice) >= {judge.DUPLICATE, judge.UNCLAIMED}


def test_a_replay_that_the_key_answered_is_no_second_effect():
    assert lines(sent_twice(), [TWICE[0], Seen(0, "a", 21, False)]) == set()


def test_a_second_row_for_one_action_is_a_duplicate():
    rows = [Row("a", "accepted", [Attempt(10, 13)]), Row("b", "accepted", [Attempt(20, 23)])]
    assert lines(rows, [TWICE[0], Seen(0, "b", 21, True)]) == {judge.DUPLICATE}


@pytest.mark.parametrize(
    ("rows", "log", "expected"),
    [
        ([], [], {judge.LOST, judge.UNFINISHED}),
        ([Row("a", "queued")], [], {judge.LOST, judge.UNFINISHED}),
        ([Row("a", "closed")], [], {judge.LOST}),
        ([Row("a", "closed", was_closed_by_a_person=True)], [], set()),
        ([Row("a", "accepted")], [], {judge.FALSE_ACCEPTANCE}),
        ([Row("a", "failed")], TWICE[:1], {judge.FALSE_FAILURE}),
        ([Row("a", "unknown", is_owned=False)], [], {judge.UNOWNED}),
        ([Row("a", "accepted")], TWICE, {judge.DUPLICATE}),
    ],
)
def test_losses_and_false_states(rows, log, expected):
    assert lines(rows, log) == expected
