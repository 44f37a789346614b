"""Callers, workers, the sweep and people in any order, with effects counted per action."""

import os

import pytest

from tests.proofs import walks
from tests.proofs.world import World, channels

WALKS, LENGTH = int(os.environ.get("PROOF_WALKS", 12)), 24
# What each kind of channel's walks must come to, or they show less than they seem to.
EVERYWHERE = {"queued", "accepted", "failed", "unknown", "closed", "a plan", "a second effect"}
MUST_REACH = {
    "critical": {
        *("in_flight", "a twin that waits", "a resubmission", "a resubmission refused", "follows"),
        *("a retry refused", "despite", "an approval", "a permit to risk", "hold", "a stale form"),
        *("reopen", "withdrawn from accepted", "withdrawn from failed"),
        *("a retry under a new key", "release", "same_action"),
    },
    "keys": {"a permit to replay"},
    "caller": {"a caller's report", "a heartbeat", "a late answer"},
    "mail": {"replace"},
}


@pytest.mark.parametrize("kind", MUST_REACH)
def test_the_promise_holds_in_any_order(team, receiver, request, kind):
    mail_server = request.getfixturevalue("mail_server") if kind == "mail" else None
    ways_out, reached = channels(team, kind, mail_server), set()
    for seed in range(WALKS):
        reached |= walks.walk(
            lambda: World(team, ways_out, receiver, mail_server), f"{kind} {seed}", LENGTH
        )
    assert (EVERYWHERE | MUST_REACH[kind]) - reached == set()
