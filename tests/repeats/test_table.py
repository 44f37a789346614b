"""One table of what is a repeat, run through every way in under the default settings."""

from contextlib import ExitStack
from typing import NamedTuple

import pytest

from tests.support import database
from tests.support.ways import WAYS


class Case(NamedTuple):
    """A step is a request with what it must be taken for, or something that happens meanwhile."""

    steps: list
    effects: int
    needs: str = ""
    policy: dict = {}


def req(expected, content="A", **options):
    return "send", expected, content, options


def later(**duration):
    return "later", duration


def person(action, row):
    return "person", action, row


FIRST, LOST = req("new"), req("new", fate="lost")
TABLE = {
    "the same name": Case([req("new", own="k"), later(days=29), req("repeat", own="k")], 1),
    "past the duplicate window": Case(
        [req("new", own="k"), later(days=31), req("new", own="k")], 2
    ),
    "the same name with other content": Case(
        [req("new", own="k"), req("refused", "B", own="k")], 1
    ),
    "a new name of the caller's own": Case([req("new", own="k"), req("new", own="l")], 2),
    "an invented name ties its retries": Case(
        [req("new", invented="k"), req("new", "B"), later(days=3), req("repeat", invented="k")], 2
    ),
    "1: A, B, A": Case([req("new", c, is_idempotent=True) for c in "ABAA"], 4, "can_be_idempotent"),
    "1: in doubt, and still the latest write": Case(
        [
            req("new", fate="lost", is_idempotent=True),
            req("repeat", is_idempotent=True),
            req("new", "B", is_idempotent=True),
            req("new", is_idempotent=True),
        ],
        3,
        "can_be_idempotent",
    ),
    "2: in doubt": Case([LOST, later(hours=15), req("repeat"), later(hours=15), req("repeat")], 1),
    "2: in doubt, and not recent": Case([LOST, later(hours=21), req("asked"), req("repeat")], 1),
    "2: fresh keys in a loop": Case(
        [LOST, *(req("repeat", invented=k) for k in "klm")], 1, "wants_the_outcome"
    ),
    "3: refused": Case([req("new", fate="refused"), req("new")], 1),
    "4: the answer goes to one further key": Case(
        [
            req("new", invented="k", fate="lost"),
            person("mark_accepted", 0),
            later(hours=2),
            req("repeat", invented="l"),
            req("repeat", invented="l"),
            req("asked", invented="m"),
        ],
        1,
        "wants_the_outcome",
    ),
    "4: not recent": Case(
        [LOST, person("mark_accepted", 0), later(days=3), req("asked")], 1, "wants_the_outcome"
    ),
    "5: a daily reminder": Case([FIRST, later(hours=24), FIRST, later(hours=24), FIRST], 3),
    "6: at once, with no key": Case([FIRST, later(minutes=9), req("repeat"), req("repeat")], 1),
    "6: a new key": Case([req("new", invented="k"), req("asked", invented="l")], 1, "has_keys"),
    "6: a write in between": Case([FIRST, req("new", "B"), req("asked")], 2),
    "7: ask": Case([FIRST, later(minutes=11), req("asked"), req("repeat")], 1),
    "7: repeat": Case(
        [FIRST, later(hours=1), req("repeat", invented="k"), req("repeat", invented="l")],
        1,
        policy={"look_alikes": "repeat"},
    ),
    "7: send": Case(
        [LOST, req("new", invented="k"), req("new", "B"), req("new", "B")],
        4,
        policy={"look_alikes": "send"},
    ),
    "a shorter repeat_within": Case(
        [req("new", own="k"), later(minutes=2), req("repeat", own="k"), FIRST],
        2,
        policy={"repeat_within": "1m"},
    ),
    "released": Case(
        [
            FIRST,
            later(hours=1),
            req("asked", invented="k"),
            person("release", 1),
            ("perform", "k"),
            ("answered by", "k", 1),
        ],
        2,
    ),
    "the same action": Case(
        [
            FIRST,
            later(hours=1),
            req("asked", invented="k"),
            person("same_action", 1),
            ("answered by", "k", 0),
        ],
        1,
    ),
    "the same action, to a caller with a fresh key": Case(
        [
            req("new", invented="k"),
            req("asked", invented="l"),
            req("repeat", invented="m"),
            person("same_action", 1),
            ("answered by", "n", 0),
            req("asked", invented="o"),
        ],
        1,
        "wants_the_outcome",
    ),
    "declined": Case(
        [
            FIRST,
            later(hours=1),
            req("asked", invented="k"),
            person("decline", 1),
            ("answered by", "k", 1),
        ],
        1,
    ),
    "cancelled while it was asked about": Case(
        [FIRST, later(hours=1), req("asked"), person("cancel", 1), req("asked")], 1
    ),
}


@pytest.mark.parametrize(
    ("way", "case"),
    [
        pytest.param(way, case, id=f"{way.__name__}-{name}")
        for way in WAYS
        for name, case in TABLE.items()
        if not case.needs or getattr(way, case.needs)
    ],
)
def test_the_table(team, mail_server, settings, way, case):
    settings.SEND_FROM_WEB = True
    with ExitStack() as stack:
        way, rows = way(team, mail_server, stack), []
        way.configure(**case.policy)
        for number, (kind, *step) in enumerate(case.steps):
            if kind == "send":
                taken_for, row = way.send(step[1], **step[2])
                assert (number, taken_for) == (number, step[0])
                rows += [row] * (taken_for in ("new", "asked"))
            elif kind == "later":
                database.pass_time(**step[0])
            elif kind == "person":
                decide(team.support, rows[step[1]], step[0])
                way.drain()
            elif kind == "perform":
                way.request("A", step[0], None)
            else:
                assert way.send(invented=step[0]) == ("repeat", rows[step[1]])
        assert way.effects == case.effects


def decide(person, row, action):
    if action == "cancel":
        answer = person.post(f"/intents/{row}/cancel", reason="Not wanted.")
    else:
        if action == "mark_accepted":
            person.find(row, "accepted")
        answer = person.decide(row, action)
    assert answer.status_code < 300, answer.content
