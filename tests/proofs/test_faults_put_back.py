"""With a twin rule taken out of the code and the database, random walks find a duplicate."""

import pytest
from django.db import connection

from ledger.intake.deduplication import repeats
from reconciliation.notifications import callbacks
from tests.proofs import walks
from tests.proofs.promise import UNAUTHORISED, Broken
from tests.proofs.world import World, channels

pytestmark = pytest.mark.slow


@pytest.fixture
def always(ledger):
    """Makes a function of the database's return a constant, until the test ends."""
    originals = []

    def replace(name, value):
        with connection.cursor() as cursor:
            cursor.execute("SELECT pg_get_functiondef(%s::regproc)", [name])
            originals.append(cursor.fetchone()[0])
            heading = originals[-1].partition("$function$")[0]
            cursor.execute(f"{heading} $$ BEGIN RETURN {value}; END $$")

    yield replace
    with connection.cursor() as cursor:
        for original in originals:
            cursor.execute(original)


@pytest.fixture
def shortest(team, receiver):
    """Walks until an effect is unauthorised, and returns the moves that it was cut down to."""
    ways_out = channels(team, "critical")

    def walk_on(names):
        for seed in range(200):
            walks.walk(lambda: World(team, ways_out, receiver, counts_only=True), seed, 7, names)

    def find(*names):
        with pytest.raises(Broken, match=UNAUTHORISED) as found:
            walk_on({"work", *names})
        return [name for name, *_ in found.value.moves]

    return find


def test_a_caller_is_told_failed_about_a_row_that_a_plan_sent_again(always, monkeypatch, shortest):
    always("ledger_twin_bar", "NULL")
    always("ledger_waited_behind", "NULL")
    always("ledger_stand_in", "NULL")
    monkeypatch.setattr(repeats, "_look_alike", lambda *_: repeats.Ruling(repeats.Kind.NEW))
    monkeypatch.setattr(callbacks, "_failures_that_no_longer_hold", lambda entries: [])
    monkeypatch.setattr(callbacks, "take_back_failures", lambda intent_ids: None)
    moves = shortest("plan", "hear_and_obey")
    assert {"plan", "hear_and_obey"} <= set(moves)
    assert len(moves) <= 7


def test_a_second_key_goes_while_the_first_is_unknown(always, shortest):
    always("ledger_twin_is_clear", "true")
    moves = shortest("submit", "claim", "call")
    assert moves.count("submit") == 2
    assert len(moves) <= 7


def test_a_twin_goes_after_the_row_that_it_waited_behind(always, shortest):
    always("ledger_waited_behind", "NULL")
    moves = shortest("submit_again")
    assert "submit_again" in moves
    assert len(moves) <= 5


def test_a_declined_row_is_retried_after_a_new_key_was_paid(always, shortest):
    always("ledger_stand_in", "NULL")
    moves = shortest("retry", "hear_and_obey")
    assert moves.index("hear_and_obey") < moves.index("retry")
    assert len(moves) <= 7
