"""What a guarded function returned, on its way into the ledger and back."""

import json
from typing import Any

from onceward_client import values
from onceward_client.errors import ResultNotKept
from onceward_client.shapes import Receipt

# The server keeps less than this. Sending far more could only cost the report its delivery.
LARGEST_BYTES = 1024 * 1024
_MARK = "onceward_result_not_kept"
NOT_KEPT = {_MARK: True}


def to_store(value: Any, *, can_restore: bool) -> Any:
    """Never raises, since the action has happened whatever it returned."""
    try:
        # A Decimal goes as text, because a JSON number would come back as a float.
        text = json.dumps(values.as_json(value), default=str)
        if len(text) > LARGEST_BYTES:
            return NOT_KEPT
        stored = json.loads(text)
        # People can still read it, but a repeat must not return a value of another type.
        return stored if can_restore or stored == value else {**NOT_KEPT, "as_json": stored}
    except Exception:
        return NOT_KEPT


def stored_in(receipt: Receipt) -> Any:
    result = receipt.result or {}
    stored = result.get("json")
    if result.get("erased"):
        why = "it has been erased"
    elif result.get("truncated"):
        why = "it was too large"
    elif isinstance(stored, dict) and _MARK in stored:
        why = "it was too large, or not plain JSON"
    elif stored is None and (result.get("declared") or result.get("reply") != "null"):
        why = "it was settled without one"
    else:
        return stored
    raise ResultNotKept(
        f"This was done earlier (intent {receipt.id}), and was not done again. "
        f"Its result was not kept: {why}.",
        receipt,
    )
