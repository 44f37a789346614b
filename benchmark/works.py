"""What a subject can be given to do in a turn."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from benchmark import load
from benchmark.subjects import Subject

Measure = Callable[[], float]
SLOW_SECONDS = 0.2


class Work(NamedTuple):
    words: str
    # Its actions in a turn, from those in a turn of batches.
    size: Callable[[int], int]
    # Does what must not be measured, and returns what must.
    prepare: Callable[[Subject, int], Measure]
    is_time: bool = True

    @property
    def digits(self) -> int:
        return 1 if self.is_time else 0


def _batch(subject: Subject, count: int, **payload: float) -> Measure:
    return partial(load.rate, subject, load.batches(count, **payload), count, 1)


def _single(subject: Subject, count: int) -> Measure:
    return partial(load.rate, subject, load.singles(count), count, load.CALLERS)


def _wait(subject: Subject, count: int) -> Measure:
    return partial(load.added_milliseconds, subject, load.singles(count, wait=True))


def _through(subject: Subject, count: int) -> Measure:
    return partial(load.added_milliseconds, subject, load.sdk_calls(count))


def _once(subject: Subject, count: int) -> Measure:
    return partial(load.once_milliseconds, subject, count)


def _first(subject: Subject, count: int) -> Measure:
    return partial(load.answer_milliseconds, subject, load.singles(count), effects=count)


def _repeat(subject: Subject, count: int) -> Measure:
    requests = load.singles(count)
    load.rate(subject, requests, count, 1)
    subject.settle()
    return partial(load.answer_milliseconds, subject, requests, effects=0)


def _calls(actions: int) -> int:
    return 1 + max(5, actions // 250)


WORKS = {
    "batch": Work("Batches, actions a second", lambda n: n, _batch, is_time=False),
    "single": Work("Single submissions, a second", lambda n: n // 4, _single, is_time=False),
    "wait": Work("Submit and wait, ms added", _calls, _wait),
    "through": Work("`/through/`, ms added", _calls, _through),
    "once": Work("`once`, ms added", _calls, _once),
    "first": Work("A first submission, ms", _calls, _first),
    "repeat": Work("A repeat, ms", _calls, _repeat),
}
SLOW = Work("A 200 ms provider", lambda n: n, partial(_batch, takes=SLOW_SECONDS), is_time=False)
