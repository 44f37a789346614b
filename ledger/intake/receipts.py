"""What a caller is told about its intent."""

import hashlib
from typing import Any, Literal, NamedTuple, NotRequired
from uuid import UUID

import orjson
from typing_extensions import TypedDict

from ledger import db
from ledger.access import content
from ledger.actors import Actor
from ledger.models import Intent, Suppression
from ledger.models.fields import Result
from ledger.states import Awaits, State

NextAction = Literal["none", "wait", "do_not_resend", "fix_and_resubmit"]

# The provider's own words, and addresses that may be blind copies.
_CONTENT = ("reply", "reply_base64", "json", "headers", "refused_recipients")


class AwaitsApproval(TypedDict):
    why: str
    intent: str | None


class Receipt(TypedDict):
    id: str
    key: str
    channel: str
    state: str
    next_action: NextAction
    result: dict[str, Any] | None
    awaits_approval: NotRequired[AwaitsApproval]


class Progress(NamedTuple):
    receipt: Receipt
    outcome_is_near: bool


def of(intent: Intent) -> Receipt:
    receipt = _receipt(
        intent.id, intent.key, intent.channel.name, intent.state, intent.in_doubt, intent.result
    )
    return _with_awaits_approval(receipt, intent.awaits, intent.resembles)


def is_pending(receipt: Receipt) -> bool:
    """Whether an outcome can come without a person."""
    return receipt["state"] in (State.QUEUED, State.IN_FLIGHT) and "awaits_approval" not in receipt


def listed(intent: Intent, actor: Actor) -> Receipt:
    """A receipt for a list. A person gets no reply there, since each reading must be logged."""
    receipt = of(intent)
    if actor.person and intent.result:
        receipt["result"] = without_content(receipt["result"] or {})
    return receipt


def readable(actor: Actor, receipt: Receipt) -> Receipt:
    """A submitter's receipt, without the reply if that is a person who may not read it."""
    result = receipt["result"]
    if not (actor.person and result and has_content(result)):
        return receipt
    if content.is_shown(actor, intent := Intent.objects.get(id=receipt["id"])):
        return with_reply_for(actor, intent, receipt)
    return {**receipt, "result": without_content(result)}


def with_reply_for(actor: Actor, intent: Intent, receipt: Receipt) -> Receipt:
    result = receipt["result"] or {}
    reply = result.get("reply", "")
    if (shown := content.reply_for(actor, intent, reply)) == reply:
        return receipt
    return {**receipt, "result": _with_json(without_content(result) | {"reply": shown})}


def without_content(result: dict[str, Any]) -> dict[str, Any]:
    kept = {name: value for name, value in result.items() if name not in _CONTENT}
    return kept | {"reply": ""} | ({"json": None} if "json" in result else {})


def has_content(result: dict[str, Any]) -> bool:
    return any(result.get(name) for name in _CONTENT)


def digest(receipt: Receipt) -> str:
    """Of the very bytes that a caller is sent."""
    return hashlib.sha256(orjson.dumps(receipt)).hexdigest()


def returned(repeat: Suppression) -> dict[str, Any]:
    """What a repeat was answered. Its result is given only while the row still has the same one."""
    if not repeat.next_action:
        return {"code": repeat.outcome}
    receipt: Any = {**of(repeat.intent), "state": repeat.outcome, "next_action": repeat.next_action}
    return (
        dict(receipt) if digest(receipt) == repeat.returned_sha256 else {**receipt, "result": None}
    )


def of_new(row: dict[str, Any], channel: str) -> Receipt:
    receipt = _receipt(row["id"], row["key"], channel, State.QUEUED, False, None)
    return _with_awaits_approval(receipt, row["awaits"], row.get("resembles"))


def of_accepted(intent_id: UUID, key: str, channel: str, result: str) -> Receipt:
    """`result` is as it is stored, so that a repeat gets the same bytes."""
    return _receipt(intent_id, key, channel, State.ACCEPTED, False, Result.read(result))


def fetch(intent_id: UUID) -> Progress:
    [row] = db.run("receipt", id=intent_id)
    result = Result.read(row["result"])
    receipt = _receipt(row["id"], row["key"], row["channel"], row["state"], row["in_doubt"], result)
    receipt = _with_awaits_approval(receipt, row["awaits"], row["resembles"])
    return Progress(receipt, row["outcome_is_near"])


def _with_awaits_approval(receipt: Receipt, awaits: str, resembles: UUID | None) -> Receipt:
    if awaits and receipt["state"] == State.QUEUED:
        earlier = str(resembles) if awaits == Awaits.LOOK_ALIKE else None
        receipt["awaits_approval"] = {"why": str(awaits), "intent": earlier}
    return receipt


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
        "result": _with_json(result),
    }


def _with_json(result: dict[str, Any] | None) -> dict[str, Any] | None:
    """The reply parsed, with its own digits. A result with no `truncated` keeps its old bytes."""
    if result is None or "truncated" not in result:
        return result
    try:
        orjson.loads(result["reply"])
    except orjson.JSONDecodeError:
        return {**result, "json": None}
    return {**result, "json": None if result["truncated"] else orjson.Fragment(result["reply"])}
