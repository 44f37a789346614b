"""What a caller is told about its intent."""

from typing import Any, Literal, NamedTuple
from uuid import UUID

import orjson
from typing_extensions import TypedDict

from ledger import db
from ledger.models import Intent
from ledger.states import State

NextAction = Literal["none", "wait", "do_not_resend", "fix_and_resubmit"]


class Receipt(TypedDict):
    id: str
    key: str
    channel: str
    state: str
    next_action: NextAction
    result: dict[str, Any] | None


class Progress(NamedTuple):
    receipt: Receipt
    outcome_is_near: bool


def of(intent: Intent) -> Receipt:
    return _receipt(
        intent.id, intent.key, intent.channel.name, intent.state, intent.in_doubt, intent.result
    )


def of_new(intent_id: UUID, key: str, channel: str) -> Receipt:
    return _receipt(intent_id, key, channel, State.QUEUED, False, None)


def fetch(intent_id: UUID) -> Progress:
    [row] = db.run("receipt", id=intent_id)
    result = row["result"] and orjson.loads(row["result"])
    receipt = _receipt(row["id"], row["key"], row["channel"], row["state"], row["in_doubt"], result)
    return Progress(receipt, row["outcome_is_near"])


def _receipt(
    intent_id: UUID,
    key: str,
    channel: str,
    state: str,
    in_doubt: bool,
    result: dict[str, Any] | None,
) -> Receipt:
    next_action: NextAction = "none"
    if in_doubt:
        next_action = "do_not_resend"
    elif state in (State.QUEUED, State.IN_FLIGHT):
        next_action = "wait"
    elif state == State.FAILED:
        next_action = "fix_and_resubmit"
    return {
        "id": str(intent_id),
        "key": key,
        "channel": channel,
        "state": str(state),
        "next_action": next_action,
        "result": result,
    }
