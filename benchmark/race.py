"""Onceward beside its peers. They take turns, because a shared machine's speed drifts."""

import statistics
from collections import defaultdict
from collections.abc import Sequence

from benchmark import load, report
from benchmark.rig import Rig
from benchmark.subjects import Onceward, Subject

SLOW_SECONDS, SLOW_CONCURRENCY = 0.2, 64


def run(rig: Rig, peers: Sequence[type[Subject]], *, rounds: int, actions: int) -> None:
    figures: defaultdict[tuple[str, str], list[float]] = defaultdict(list)
    kinds = [Onceward, *peers]
    for _ in range(rounds):
        for kind in kinds:
            subject = kind(rig)
            with subject.running():
                for name, value in _measure(subject, actions).items():
                    figures[name, kind.name].append(value)
            subject.drop()

    def compared(words: str, name: str, digits: int = 0) -> list[str]:
        own, *others = (figures[name, kind.name] for kind in kinds)
        best = (min if name == "wait" else max)(others or [own], key=statistics.median)
        return [words, *(report.spread(s, digits) for s in (own, *others)), report.ratio(own, best)]

    names = [kind.name for kind in kinds]
    report.table(
        ["Work", *names, "Onceward to the best peer"],
        [
            compared(f"{actions:,} actions in batches, a second", "batch"),
            compared("Single submissions, a second", "single"),
            compared("Submit and wait, ms added", "wait", 1),
        ],
    )
    report.table(
        ["Cost of one action in a batch", *names],
        [
            [cost, *(f"{statistics.median(figures[cost, name]):,.0f}" for name in names)]
            for cost, who in list(figures)
            if who == Onceward.name and ", " in cost
        ],
    )
    own = {name: samples for (name, who), samples in figures.items() if who == Onceward.name}
    report.table(
        ["Onceward alone", "Figure"],
        [
            ["A 200 ms provider, % of concurrency over latency", report.spread(own["slow"])],
            ["A first submission, ms", report.spread(own["first"], 1)],
            ["A repeat, ms", report.spread(own["repeat"], 1)],
            ["Bytes stored for an action", report.spread(own["bytes"])],
        ],
    )


def _measure(subject: Subject, actions: int) -> dict[str, float]:
    load.warm_up(subject)
    subject.settle()
    found = {"wait": load.added_milliseconds(subject, max(3, actions // 500))}
    found["single"] = load.single_rate(subject, actions // 8)
    subject.settle()
    before, size = subject.costs(), subject.bytes_stored()
    found["batch"] = load.batch_rate(subject, actions)
    subject.settle()
    found |= {name: (used - before[name]) / actions for name, used in subject.costs().items()}
    if isinstance(subject, Onceward):
        found["bytes"] = (subject.bytes_stored() - size) / actions
        subject.set_concurrency(SLOW_CONCURRENCY)
        slow = load.batch_rate(subject, actions // 6, takes=SLOW_SECONDS)
        found["slow"] = 100 * slow / (SLOW_CONCURRENCY / SLOW_SECONDS)
        subject.settle()
        pair = load.first_and_repeat_milliseconds(subject, max(1, actions // 200))
        found["first"], found["repeat"] = pair
    return found
