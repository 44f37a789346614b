"""Random walks through a world, and cutting a failing one down.

Hypothesis mixes constants from every imported module into its draws, so its seeded runs change
with unrelated code. These depend on the seed and the ledger's behaviour alone.
"""

import random

from reconciliation.decisions import approvals
from tests.proofs.promise import Broken
from tests.proofs.world import FATES

PEOPLE = ("support", "owner", "owner2")
LIKELY_FATES = (*FATES, "loses the reply", "loses the request", "declines")


def choices(world, pick):
    """Each move that could matter now, with its weight."""
    states = [row.state for row in world.rows]
    fate, who, how = pick(LIKELY_FATES), pick(PEOPLE), pick(["well", "well", "wrongly"])
    anywhere, has_room = pick(range(len(states))), len(states) < 4
    yield 1.2 * has_room, ("submit", pick([None, None, anywhere]))
    yield 0.8 * (has_room and not world.mail_server), ("submit_again", anywhere)
    yield 0.3, ("repeat", anywhere)
    yield 0.3, ("cancel", anywhere)
    yield 6 if "in_flight" in states and not world.held else 0.5, ("time_passes", pick([10, 90]))
    yield 6 * bool(world.told_failed), ("obey",)
    yield 4 * bool(world.made), ("write", pick([0, 1, 1, 2]))
    yield 2 * bool(world.tabs), ("submit_tab",)
    if world.held:
        yield from [(10, ("call", fate)), (1, ("crash",))]
        yield 5 * world.channels[0].is_callers, ("heartbeat",)
    if world.made:
        yield 3, ("time_passes", 10)
    if "queued" in states:
        yield from [(7, ("work", fate)), (2, ("claim",))]
    if "failed" in states or any(row.bars_twins for row in world.rows):
        eager = 3 if "failed" in states else 0.5
        yield from [(eager, ("hear",)), (2 * eager, ("hear_and_obey",))]
    for place, row in enumerate(world.rows):
        if world.mail_server and has_room:
            yield 1, ("resend" if row.in_doubt else "decide", place, who, "replace")
        yield 4 * row.awaits_approval, ("answer", place)
        if row.state == "unknown":
            yield 6, ("settle", place, how)
            yield 2, ("look", place, how)
            yield 3, ("resend", place, who, pick(["resend_at_risk", "replay"]))
            yield 1, ("decide", place, who, pick(["hold", "hold", "close"]))
            yield 1.5, ("open_tab", place, pick(["evidence", "resend_at_risk"]))
            yield 2, ("plan", pick([None, None, None, "resend_at_risk"]))
            yield 10 * approvals.awaiting().filter(intent=row).exists(), ("approve", who)
            yield 1 * world.channels[0].is_callers, ("caller_finds", place)
        elif row.state == "failed":
            yield 3, ("retry", place, pick([False, True]))
            yield 1, ("plan", None)
        elif row.state == "accepted":
            yield 0.5, ("decide", place, who, "reopen")
        if row.cleared_through or row.is_declared or row.in_doubt:
            yield 0.5 if row.in_doubt else 3, ("withdraw", place, who)
        if row.cleared_through and row.state in ("failed", "queued"):
            yield 2, (pick(["look", "settle"]), place, "well")


def walk(new_world, seed, length, only=None, choices=choices, after=lambda world, pick: None):
    """Returns what it reached. A fault is raised with the fewest moves found that still show it.

    With `only`, it makes just the moves of those names, and ends when none of them is left.
    """
    chance, world, moves = random.Random(seed), new_world(), [("submit", None)]
    is_a_moves_fault = True
    try:
        world.make(moves[0])
        while len(moves) < length:
            offered = choices(world, chance.choice)
            offered = [(w, move) for w, move in offered if w and (not only or move[0] in only)]
            if not offered:
                break
            weights, options = zip(*offered, strict=True)
            moves += chance.choices(options, weights)
            world.make(moves[-1])
            is_a_moves_fault = False
            after(world, chance.choice)
            is_a_moves_fault = True
        world.wind_down()
    except Broken as fault:
        fault.moves = shrink(new_world, moves, str(fault)) if is_a_moves_fault else moves
        fault.add_note("\n".join([f"Seed {seed}, cut down to:", *map(str, fault.moves)]))
        raise
    except Exception as error:
        error.add_note("\n".join([f"Seed {seed}:", *map(str, moves)]))
        raise
    return world.judge.reached


def play(world, moves):
    for move in moves:
        world.make(move)
    world.wind_down()


def shrink(new_world, moves, fault):
    """Drop runs of moves, and then single ones, for as long as the same fault shows."""

    def still_shows(fewer):
        try:
            play(new_world(), fewer)
        except Broken as found:
            return str(found) == fault
        return False

    size = 4
    while True:
        before = len(moves)
        for end in range(before, 1, -size):
            fewer = moves[: max(1, end - size)] + moves[end:]
            moves = fewer if still_shows(fewer) else moves
        if size == 1 and len(moves) == before:
            return moves
        size = 1
