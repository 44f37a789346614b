"""Doing for many threads at once what each would otherwise do alone.

A thread that comes alone goes at once. Those that come while a group is at work form the next.
"""

import threading
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from ledger import db

# A group that is stuck, say behind a lock, holds up the next for no longer than this.
PATIENCE_SECONDS = 0.25

Item = TypeVar("Item")
Result = TypeVar("Result")


@dataclass
class _Group(Generic[Item, Result]):
    items: list[Item] = field(default_factory=list)
    results: Sequence[Result] = ()
    error: BaseException | None = None
    done: threading.Event = field(default_factory=threading.Event)


class GroupCommit(Generic[Item, Result]):
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._open: dict[Hashable, _Group[Item, Result]] = {}
        self._latest: dict[Hashable, _Group[Item, Result]] = {}

    def join(
        self, kind: Hashable, item: Item, do: Callable[[list[Item]], Sequence[Result]]
    ) -> Result:
        """The first thread of a group calls its `do` for all. They share any error."""
        with self._lock:
            group = self._open.get(kind) or self._open.setdefault(kind, _Group())
            place, ahead = len(group.items), self._latest.get(kind)
            group.items.append(item)
        if place:
            db.release()
            group.done.wait()
        else:
            try:
                self._await_turn(kind, ahead)
                group.results = do(group.items)
            except BaseException as error:
                group.error = error
            with self._lock:
                if self._latest.get(kind) is group:
                    del self._latest[kind]
            group.done.set()
        if group.error:
            raise group.error
        return group.results[place]

    def _await_turn(self, kind: Hashable, ahead: _Group[Item, Result] | None) -> None:
        """Let others join until it is this group's turn."""
        try:
            if ahead:
                db.release()
                ahead.done.wait(PATIENCE_SECONDS)
        finally:
            with self._lock:
                self._latest[kind] = self._open.pop(kind)
