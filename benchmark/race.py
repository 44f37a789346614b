"""Onceward beside its peers. They take turns, because a shared machine's speed drifts."""

import statistics
from collections.abc import Sequence

from benchmark import paired, report, turns, works
from benchmark.subjects import GUARDS, EveryWayIn, Subject
from benchmark.turns import Lineup, figures
from benchmark.works import WORKS

SLOW_CONCURRENCY, SLOW_ROUNDS = 64, 3


def run(peers: Sequence[type[Subject]], *, rounds: int, actions: int) -> None:
    size = {"rounds": rounds, "actions": actions}
    print(
        f"{rounds} rounds. A turn is {actions:,} actions in batches, "
        f"{WORKS['single'].size(actions):,} single submissions, "
        f"or {WORKS['wait'].size(actions) - 1} timed calls. Figures are medians, with the lowest "
        "and highest. Comparisons are made within rounds, and have 95% intervals.\n"
    )
    with Lineup() as lineup:
        own = lineup.add(EveryWayIn)
        others = [lineup.add(kind) for kind in peers]
        guards = [lineup.add(kind) for kind in GUARDS if peers]
        _throughput([own, *others], **size)
        _added(own, ["wait", "through"], others, **size)
        _added(own, ["once"], guards, **size)
        _alone(own, **size)


def _throughput(subjects: Sequence[Subject], **size: int) -> None:
    names = [subject.name for subject in subjects]
    batch, single = (
        turns.take([(subject, WORKS[work]) for subject in subjects], **size)
        for work in ("batch", "single")
    )
    rows = {
        WORKS["batch"].words: [figures(each) for each in batch],
        "The same, until sealed and indexed": [[t.settled_rate for t in each] for each in batch],
        WORKS["single"].words: [figures(each) for each in single],
    }
    lines = []
    for words, (own, *others) in rows.items():
        lines.append([words, *map(report.spread, [own, *others])])
        if others:
            # Over the whole run: the best of each round would be partly the luckiest.
            lines[-1].append(f"{paired.ratio(own, max(others, key=statistics.median)):.2f}")
    report.table(["Work", *names, *(["Ratio to the best peer"] if names[1:] else [])], lines)
    report.table(
        ["Cost of one action in a batch", *names],
        [
            [cost, *(f"{statistics.mean(t.costs[cost] for t in each):,.0f}" for each in batch)]
            for cost in batch[0][0].costs
        ],
    )


def _added(own: Subject, ways: Sequence[str], peers: Sequence[Subject], **size: int) -> None:
    """Peers have only the first of these ways in, and each of Onceward's is set beside that."""
    entries = [(own, WORKS[way]) for way in ways] + [(peer, WORKS[ways[0]]) for peer in peers]
    times = [figures(each) for each in turns.take(entries, **size)]
    others, lines = times[len(ways) :], []
    for way, mine in zip(ways, times, strict=False):
        lines.append([WORKS[way].words, *(report.spread(each, 1) for each in [mine, *others])])
        if others:
            best = min(others, key=statistics.median)
            lines[-1] += [
                f"{paired.ratio(mine, best):.2f}",
                f"{paired.difference(mine, best):+.1f}",
            ]
    compared = ["Ratio to the best peer", "Difference, ms"] if peers else []
    report.table(["Work", own.name, *(peer.name for peer in peers), *compared], lines)


def _alone(own: EveryWayIn, *, rounds: int, actions: int) -> None:
    entries = [(own, WORKS["first"]), (own, WORKS["repeat"])]
    first, repeat = map(figures, turns.take(entries, rounds=rounds, actions=actions))
    with turns.awake(own):
        own.set_concurrency(SLOW_CONCURRENCY)
    [slow] = turns.take([(own, works.SLOW)], rounds=min(rounds, SLOW_ROUNDS), actions=actions)
    shares = [100 * rate * works.SLOW_SECONDS / SLOW_CONCURRENCY for rate in figures(slow)]
    report.table(
        ["Onceward alone", "Figure"],
        [
            [f"{works.SLOW.words}, % of concurrency over latency", report.spread(shares)],
            [WORKS["first"].words, report.spread(first, 1)],
            [WORKS["repeat"].words, report.spread(repeat, 1)],
            ["Ratio of a repeat to a first", f"{paired.ratio(repeat, first):.2f}"],
        ],
    )
