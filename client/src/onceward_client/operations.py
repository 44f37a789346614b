"""Each operation, once, as steps that the sync and the async client both carry out."""

import hashlib
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import date
from itertools import islice
from typing import Any, TypedDict, Unpack
from urllib.parse import quote, urlencode
from uuid import UUID

import simplejson

from onceward_client import subjects
from onceward_client.calls import Policy, Steps, call, read_row
from onceward_client.connections import Request
from onceward_client.errors import Refused, refusal
from onceward_client.shapes import Attachment, Channel, Item, Key, Receipt, key_text, present

ITEMS_IN_A_CALL, BYTES_IN_A_CALL = 1000, 20 * 1024 * 1024


class Labels(TypedDict, total=False):
    """Give a key, or a reference from which Onceward makes one."""

    key: Key | None
    reference: str | None
    purpose: str | None
    recipient: str | Sequence[str] | None
    run_id: str | None
    expires_at: date | None
    follows: str | None
    repeat_within: str | None
    summary: str | None
    amount: Mapping[str, Any] | None
    name: Mapping[str, Any] | None


def submit(
    policy: Policy, channel: str, payload: Any, *, wait: bool = True, **labels: Unpack[Labels]
) -> Steps[Receipt]:
    """Record an action and, unless `wait` is false, wait for its first attempt."""
    fields: dict[str, Any] = {"channel": channel, "payload": payload, **present(dict(labels))}
    key = key_text(fields.pop("key")) if "key" in fields else None
    headers = {} if wait else {"Prefer": "respond-async"}
    headers |= {} if key is None else key_header(key)
    asking = Request("POST", "/intents", encode(fields), headers)
    answer = yield from call(policy, asking, subjects.Submission.of(fields, key))
    receipt = Receipt.read(answer.document, replayed=answer.replayed)
    return replace(receipt, after_silence=answer.after_silence)


def send_email(
    policy: Policy,
    channel: str,
    *,
    sender: str,
    to: str | Sequence[str],
    subject: str,
    text: str | None = None,
    html: str | None = None,
    cc: str | Sequence[str] | None = None,
    bcc: str | Sequence[str] | None = None,
    reply_to: str | Sequence[str] | None = None,
    headers: Mapping[str, str] | None = None,
    attachments: Iterable[Attachment] = (),
    wait: bool = True,
    **labels: Unpack[Labels],
) -> Steps[Receipt]:
    """`submit`, for an email."""
    email = {"from": sender, "to": to, "subject": subject, "text": text, "html": html}
    extras = {"cc": cc, "bcc": bcc, "reply_to": reply_to, "headers": dict(headers or {})}
    extras["attachments"] = [attachment.as_json() for attachment in attachments]  # type: ignore[misc]
    payload = present(email) | {name: value for name, value in extras.items() if value}
    return (yield from submit(policy, channel, payload, wait=wait, **labels))


def get(policy: Policy, intent_id: str) -> Steps[Receipt]:
    """The row as it stands."""
    return Receipt.read((yield from read_row(policy, intent_id)))


def find(
    policy: Policy,
    *,
    key: Key | None = None,
    reference: Key | None = None,
    channel: str | None = None,
) -> Steps[list[Receipt]]:
    """The rows with this key or reference, newest first. It records nothing."""
    given = present({"key": key, "reference": reference})
    filters = {name: key_text(value, name) for name, value in given.items()}
    if not filters or not all(value.strip() for value in filters.values()):
        raise ValueError("Give a key or a reference that is not blank.")
    # A server that cannot list channels ignores these filters, and would answer with every row.
    yield from request(policy, "GET", "/channels?limit=1")
    rows = yield from _pages(policy, "/intents", filters | present({"channel": channel}))
    return [Receipt.read(row) for row in rows]


def channels(policy: Policy) -> Steps[list[Channel]]:
    """The channels that this token can use."""
    names = ("name", "provider", "description", "key_from", "payload")
    rows = yield from _pages(policy, "/channels", {})
    return [Channel(**{name: row[name] for name in names}) for row in rows]


def wait(policy: Policy, intent_id: str, *, timeout: float = 60) -> Steps[Receipt]:
    """The row once it is settled or unknown, or as it stands when the time is up."""
    give_up_at, pause = time.monotonic() + timeout, 0.05
    while (receipt := (yield from get(policy, intent_id))).is_pending:
        if (left := give_up_at - time.monotonic()) <= 0:
            break
        yield min(pause := min(pause * 1.5, 2), left)
    return receipt


def cancel(policy: Policy, intent_id: str, *, reason: str) -> Steps[Receipt]:
    """Close a row that has certainly not left."""
    asking = Request("POST", f"/intents/{quote(intent_id, '')}/cancel", encode({"reason": reason}))
    return Receipt.read((yield from call(policy, asking, subjects.Row(intent_id))).document)


def submit_batch(
    policy: Policy, key: Key, items: Iterable[Item], *, resume: bool = True
) -> Steps[list[Receipt | Refused]]:
    """One outcome for each item. `resume` skips those that the batch has already recorded."""
    path = f"/batches/{quote(key_text(key), '')}/items"
    # An item with no key is keyed by its reference.
    listed = [i if i.key is None else replace(i, key=key_text(i.key)) for i in items]
    recorded = (yield from _checkpoint(policy, path)) if resume else {}
    skipped = [_if_unchanged(item, recorded.get((item.channel, item.key))) for item in listed]
    fresh = [vars(item) for item, receipt in zip(listed, skipped, strict=True) if not receipt]
    expected = (subjects.Submission.of(item, item["key"]) for item in fresh)
    answers: list[Receipt | Refused] = []
    for chunk in _chunks([encode(present(item) | {"payload": item["payload"]}) for item in fresh]):
        body = b'{"items":[%b],"resume":%b}' % (b",".join(chunk), encode(bool(recorded)))
        asking = Request("POST", path, body)
        try:
            batch = yield from call(policy, asking, subjects.Batch([*islice(expected, len(chunk))]))
        except Refused as refused:
            # Raising would say that nothing was sent, and hide the receipts so far.
            if not answers:
                raise
            answers += [refused] * len(chunk)
            continue
        answers += [
            refusal(answer)
            if "code" in answer
            else Receipt.read(answer, replayed=answer["replayed"])
            for answer in batch.document["items"]
        ]
    rest = iter(answers)
    return [receipt or next(rest) for receipt in skipped]


def request(policy: Policy, method: str, path: str, body: Any = None) -> Steps[Any]:
    """Any other route of the API. Only a GET is retried."""
    asking = Request(method, path, None if body is None else encode(body))
    policy = policy if method == "GET" else Policy(0)
    return (yield from call(policy, asking, subjects.Subject())).document


def _if_unchanged(item: Item, receipt: Receipt | None) -> Receipt | None:
    """An item whose hash differs is sent again, so that the server judges it."""
    if receipt is None:
        return None
    body = simplejson.dumps(
        item.payload, default=_as_text, separators=(",", ":"), ensure_ascii=False
    ).encode(errors="surrogatepass")
    is_same = hashlib.sha256(body).hexdigest() == receipt.detail.get("payload_sha256")
    return receipt if is_same else None


def _checkpoint(policy: Policy, path: str) -> Steps[dict[tuple[str, Key | None], Receipt]]:
    try:
        items = yield from _pages(policy, path, {})
    except Refused as refused:
        if refused.code != "not_found":
            raise
        return {}
    return {
        (item["channel"], item["key"]): Receipt.read(item, replayed=True)
        for item in items
        if "code" not in item
    }


def _pages(policy: Policy, path: str, filters: dict[str, str]) -> Steps[list[dict[str, Any]]]:
    rows: list[dict[str, Any]] = []
    cursor: str | None = ""
    while cursor is not None:
        query = urlencode({**filters, "limit": 500, "cursor": cursor})
        asking = Request("GET", f"{path}?{query}")
        page = (yield from call(policy, asking, subjects.Page(filters))).document
        rows += page["items"]
        cursor = page["next_cursor"]
    return rows


def key_header(key: str) -> dict[str, str]:
    if not (key.isascii() and key.isprintable()):
        raise refusal({"code": "invalid_key", "status": 400, "detail": "must be printable ASCII"})
    return {"Idempotency-Key": simplejson.dumps(key)}


def _chunks(items: list[bytes]) -> Iterator[list[bytes]]:
    chunk: list[bytes] = []
    size = 0
    for item in items:
        if chunk and (len(chunk) == ITEMS_IN_A_CALL or size + len(item) > BYTES_IN_A_CALL):
            yield chunk
            chunk, size = [], 0
        chunk.append(item)
        size += len(item)
    yield from [chunk] if chunk else []


def encode(document: Any) -> bytes:
    """A Decimal is written digit for digit."""
    return simplejson.dumps(document, allow_nan=False, default=_as_text).encode()


def _as_text(value: object) -> str:
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, UUID):
        return str(value)
    raise TypeError(f"A {type(value).__name__} cannot be sent as JSON.")
