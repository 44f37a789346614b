"""What goes to Onceward, and what comes back."""

import base64
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal
from uuid import UUID

State = Literal["queued", "in_flight", "accepted", "failed", "unknown", "closed"]
Key = str | int | UUID


@dataclass(frozen=True)
class Receipt:
    id: str
    key: str
    channel: str
    state: State
    next_action: Literal["none", "wait", "do_not_resend", "fix_and_resubmit"]
    result: dict[str, Any] | None
    # Whether Onceward already had it. A retry of this client's own can be the reason.
    replayed: bool = False
    # Everything that the server said. From `get`, that includes attempts, evidence and the case.
    detail: dict[str, Any] = field(default_factory=dict, repr=False, compare=False)
    # Whether an earlier try of this very call went unanswered, and so may be what it replays.
    after_silence: bool = field(default=False, compare=False)

    @classmethod
    def read(cls, answer: dict[str, Any], *, replayed: bool = False) -> "Receipt":
        names = ("id", "key", "channel", "state", "next_action", "result")
        return cls(**{name: answer[name] for name in names}, replayed=replayed, detail=answer)

    @property
    def awaits_approval(self) -> dict[str, Any] | None:
        """While it waits for a person: `why`, and the earlier `intent` that it looks like."""
        return self.detail.get("awaits_approval")

    @property
    def is_pending(self) -> bool:
        """Whether a worker still has it in hand. An unknown row is with a person instead."""
        return self.state in ("queued", "in_flight")


@dataclass(frozen=True)
class Attachment:
    filename: str
    content: bytes = field(repr=False)
    content_type: str | None = None
    content_id: str | None = None

    def as_json(self) -> dict[str, Any]:
        return present({**vars(self), "content": base64.b64encode(self.content).decode()})


@dataclass(frozen=True)
class Item:
    """One submission of a batch."""

    key: Key | None
    channel: str
    payload: Any
    reference: str | None = None
    purpose: str | None = None
    recipient: str | Sequence[str] | None = None
    run_id: str | None = None
    expires_at: datetime | None = None
    follows: str | None = None
    repeat_within: str | None = None
    summary: str | None = None
    amount: Mapping[str, Any] | None = None
    name: Mapping[str, Any] | None = None


@dataclass(frozen=True)
class Channel:
    name: str
    provider: str
    description: str
    # JSON Pointers to the values from which the server makes every key, if it does.
    key_from: list[str]
    # The payload's JSON Schema.
    payload: dict[str, Any] = field(repr=False)


def key_text(key: object, name: str = "key") -> str:
    """Only kinds whose text is the same in every process."""
    if isinstance(key, str):
        return key
    if isinstance(key, bool) or not isinstance(key, int | UUID):
        raise TypeError(f"A {name} is a string, an integer or a UUID, not {type(key).__name__}.")
    return str(key)


def present(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}
