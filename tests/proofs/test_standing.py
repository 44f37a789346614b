"""Along the stateful walks, what is offered works, and what is not is refused twice over."""

import os
from functools import partial

import pytest

from reconciliation.decisions import approvals
from tests.proofs import standing, walks
from tests.proofs.world import World, channels

WALKS, LENGTH = int(os.environ.get("PROOF_WALKS", 4)), 18
PEOPLE = ("support", "support2", "owner")
BOTH_WAYS = {
    "critical": ("retry", "cancel", "dismiss", "approve", "reject", "hold", "resend_at_risk"),
    "keys": ("replay", "mark_accepted", "mark_failed", "close", "reopen"),
    "caller": ("retry", "record_evidence", "escalate"),
    "mail": ("replace",),
}


def among_colleagues(world, pick):
    yield from walks.choices(world, pick)
    for place, row in enumerate(world.rows):
        is_asked = approvals.awaiting().filter(intent=row).exists()
        yield 8 * is_asked, ("reject", "owner")
        yield 0.5 + 4 * is_asked, ("comment", place)
        yield 2 * (row.state == "failed"), ("dismiss", place)
        yield 1.5 * (row.state in ("failed", "unknown")), ("decide", place, "support2", "hold")
        yield 3 * row.is_unresolved, ("resend", place, "support", "resend_at_risk")
        yield 4 * (row.state == "unknown"), ("look", place, "well")
        yield 1 * row.is_declared, ("look", place, "wrongly")


def check(tried, world, pick):
    for row in world.rows:
        standing.check(world, row, pick(PEOPLE), tried)


@pytest.mark.parametrize("kind", BOTH_WAYS)
def test_pages_the_api_and_the_database_agree(team, receiver, request, kind):
    mail_server = request.getfixturevalue("mail_server") if kind == "mail" else None
    ways_out, reached, tried = channels(team, kind, mail_server), set(), set()
    for seed in range(WALKS):
        reached |= walks.walk(
            lambda: World(team, ways_out, receiver, mail_server),
            f"standing {kind} {seed}",
            LENGTH,
            choices=among_colleagues,
            after=partial(check, tried),
        )
    wanted = {f"{step} {how}" for step in BOTH_WAYS[kind] for how in ("open", "refused")}
    assert wanted - reached == set()
