"""Group commit: one thread runs the work of all the threads that arrived together.

A thread that arrives alone runs at once. Those that arrive while a group is running form the next.
Without it, single submissions are a fifth slower.
"""

import threading
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from ledger import db

# A group that is stuck, say behind a lock, holds up the next for no longer than this.
TIMEOUT_SECONDS = 0.25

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
        self, key: Hashable, item: Item, run_all: Callable[[list[Item]], Sequence[Result]]
    ) -> Result:
        """Add an item to the open group for `key`, and return its result.

        The group's first thread calls its `run_all` for every item. They share any error.
        """
        with self._lock:
            group = self._open.get(key) or self._open.setdefault(key, _Group())
            index, ahead = len(group.items), self._latest.get(key)
            group.items.append(item)
        if index:
            db.release()
            group.done.wait()
        else:
            try:
                self._wait_then_close(key, ahead)
                group.results = run_all(group.items)
            except BaseException as error:
                group.error = error
            with self._lock:
                if self._latest.get(key) is group:
                    del self._latest[key]
            group.done.set()
        if group.error:
            raise group.error
        return group.results[index]

    def _wait_then_close(self, key: Hashable, ahead: _Group[Item, Result] | None) -> None:
        """Keep the group open to others until the one ahead of it has finished."""
        try:
            if ahead:
                db.release()
                ahead.done.wait(TIMEOUT_SECONDS)
        finally:
            with self._lock:
                self._latest[key] = self._open.pop(key)
