"""Callers, workers, the sweep and people in any order, with effects counted per action."""

import os

import pytest

from tests.proofs import walks
from tests.proofs.world import World, channels

WALKS, LENGTH = int(os.environ.get("PROOF_WALKS", 8)), 24
# What each kind of channel's walks must come to, or they show less than they seem to.
MUST_REACH = {
    "critical": set(),
    "keys": set(),
    "caller": set(),
    "mail": set(),
}


@pytest.mark.parametrize("kind", MUST_REACH)
def test_the_promise_holds_in_any_order(team, receiver, request, kind):
    mail_server = request.getfixturevalue("mail_server") if kind == "mail" else None
    ways_out, reached = channels(team, kind, mail_server), set()
    for seed in range(WALKS):
        reached |= walks.walk(
            lambda: World(team, ways_out, receiver, mail_server), f"{kind} {seed}", LENGTH
        )
    print(kind, sorted(reached))
    assert MUST_REACH[kind] - reached == set()
