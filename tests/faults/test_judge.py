"""The judge, on planted records."""

import pytest

from tests.faults import judge
from tests.faults.judge import Attempt, Row, Witness
from tests.faults.meanings import Meanings
from tests.faults.providers import Seen

TWICE = [Seen(0, "a", 11, "first"), Seen(0, "a", 21, "second")]
TWO_ROWS = [Row("a", "accepted", [Attempt(10)]), Row("b", "accepted", [Attempt(20)])]
EACH_ONCE = [TWICE[0], Seen(0, "b", 21, "second")]


def lines(rows, log, meant=1, risked=("a",), refused=()):
    witness = Witness({0: meant}, ("owner1", "owner2"), set(risked), set(refused))
    return set(judge.judge({0: rows}, log, witness)) - {judge.MEANT, judge.DONE}


def sent_twice(*signatures, **facts):
    return [Row("a", "accepted", [Attempt(10), Attempt(20, signatures)], **facts)]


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
    assert lines(sent_twice("owner1"), TWICE, risked=()) == {judge.DUPLICATE}


def test_one_decision_does_not_cover_two_more_effects():
    thrice = [*TWICE, Seen(0, "a", 22, "third")]
    assert lines(sent_twice("owner1"), thrice) >= {judge.DUPLICATE, judge.UNCLAIMED}


def test_a_replay_or_a_put_that_changed_nothing_is_no_second_effect():
    assert lines(sent_twice(), [TWICE[0], Seen(0, "a", 21, None)]) == set()
    assert lines(TWO_ROWS, [TWICE[0], EACH_ONCE[1]._replace(changed_something=False)]) == set()


def test_effects_are_counted_against_what_was_meant():
    assert lines(TWO_ROWS, EACH_ONCE, meant=2) == set()
    assert lines(TWO_ROWS, EACH_ONCE, meant=1) == {judge.DUPLICATE}
    assert lines(TWO_ROWS[:1], TWICE[:1], meant=2) == {judge.LOST}
    assert lines(TWO_ROWS[:1], TWICE[:1], meant=0) == {judge.DUPLICATE}


def test_one_row_sent_twice_is_not_two_actions():
    assert lines(sent_twice(), TWICE, meant=2) == {judge.DUPLICATE, judge.LOST}


def test_one_case_or_refusal_accounts_for_one_action():
    assert lines([Row("a", "failed")], [], refused=["a"]) == {judge.REFUSED}
    assert lines([Row("a", "failed", is_owned=True)], [], meant=2) == {judge.OWNED, judge.LOST}


@pytest.mark.parametrize(
    ("rows", "log", "expected"),
    [
        ([], [], {judge.LOST}),
        ([Row("a", "queued")], [], {judge.LOST, judge.UNFINISHED}),
        ([Row("a", "closed")], [], {judge.LOST}),
        ([Row("a", "failed")], [], {judge.LOST}),
        ([Row("a", "closed", is_owned=True)], [], {judge.OWNED}),
        ([Row("a", "accepted")], [], {judge.FALSE_ACCEPTANCE, judge.LOST}),
        ([Row("a", "failed")], TWICE[:1], {judge.FALSE_FAILURE}),
        ([Row("a", "unknown")], TWICE[:1], {judge.UNOWNED, judge.UNFINISHED}),
        ([Row("a", "accepted", is_past_a_limit=True)], TWICE[:1], {judge.PAST_A_LIMIT}),
        ([Row("a", "accepted")], TWICE, {judge.DUPLICATE}),
    ],
)
def test_losses_and_false_states(rows, log, expected):
    assert lines(rows, log) == expected


def test_people_release_only_the_first_row_of_a_second_action():
    meanings, rows = Meanings(), [11, 12, 21, 22]
    meanings.began[0] = [10, 20]
    assert [at for at in rows if meanings.is_a_second_action(0, at, rows)] == [21]
