"""Short turns in rotating order. All subjects stay up, and only one at a time is let run."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

from benchmark import load
from benchmark.rig import Rig
from benchmark.subjects import Subject
from benchmark.works import Work

# Timers that ran out while a subject was stopped all fire as it wakes.
WAKING_SECONDS, CATCHING_UP_SECONDS = 0.2, 0.5


class Turn(NamedTuple):
    figure: float
    # Actions a second, until its background work was done too.
    settled_rate: float
    # For one action, background work included.
    costs: dict[str, float]


class Lineup(ExitStack):
    def add(self, make: Callable[[Rig], Subject]) -> Subject:
        """On a rig of its own, so that no other's vacuum, log or cache counts against it."""
        subject = make(self.enter_context(Rig()))
        self.enter_context(subject.running())
        if subject.commands:
            load.warm_up(subject)
        subject.settle()
        # A stopped database cannot be shut down.
        self.callback(subject.resume)
        subject.suspend()
        return subject


@contextmanager
def awake(subject: Subject) -> Iterator[None]:
    subject.resume()
    time.sleep(WAKING_SECONDS)
    yield
    subject.suspend()


def take(entries: Sequence[tuple[Subject, Work]], *, rounds: int, actions: int) -> list[list[Turn]]:
    """Each entry's turns, one for each round."""
    # After a long stop there is more to catch up on, and not the same for all.
    for subject in {subject for subject, _ in entries}:
        with awake(subject):
            time.sleep(CATCHING_UP_SECONDS)
    turns: list[list[Turn]] = [[] for _ in entries]
    for index in _rotation(len(entries), rounds):
        turns[index].append(_turn(*entries[index], actions))
    return turns


def take_afresh(
    makers: Sequence[Callable[[Rig], Subject]], work: Work, *, rounds: int, actions: int
) -> list[list[Turn]]:
    """A new database for each turn, to see what happens only while its tables are small."""
    turns: list[list[Turn]] = [[] for _ in makers]
    for index in _rotation(len(makers), rounds):
        with Lineup() as lineup:
            turns[index].append(_turn(lineup.add(makers[index]), work, actions))
    return turns


def figures(turns: Sequence[Turn]) -> list[float]:
    return [turn.figure for turn in turns]


def _rotation(entries: int, rounds: int) -> list[int]:
    return [(first + step) % entries for first in range(rounds) for step in range(entries)]


def _turn(subject: Subject, work: Work, actions: int) -> Turn:
    count = work.size(actions)
    with awake(subject):
        measure = work.prepare(subject, count)
        before, started = subject.costs(), time.perf_counter()
        figure = measure()
        subject.settle()
        took, after = time.perf_counter() - started, subject.costs()
    return Turn(figure, count / took, {n: (after[n] - before[n]) / count for n in after})
