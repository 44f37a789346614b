"""What a guarded function returned, on its way into the ledger and back."""

import json
import sys
from collections.abc import Callable
from typing import Any, get_args, get_type_hints

from onceward_client import values
from onceward_client.errors import ResultNotKept
from onceward_client.shapes import Receipt

# The server keeps less than this. Sending far more could only cost the report its delivery.
LARGEST_BYTES = 1024 * 1024
_MARK = "onceward_result_not_kept"
NOT_KEPT = {_MARK: True}


def pydantic_adapter(function: Callable[..., Any]) -> Any:
    """For a function that is declared to return Pydantic models. None for any other."""

    def has_a_model(kind: Any) -> bool:
        return hasattr(kind, "model_validate") or any(map(has_a_model, get_args(kind)))

    try:
        declared = get_type_hints(function)["return"]
        return sys.modules["pydantic"].TypeAdapter(declared) if has_a_model(declared) else None
    except Exception:
        return None


def to_store(value: Any, *, can_restore: bool, adapter: Any = None) -> Any:
    """Never raises, since the action has happened whatever it returned."""
    try:
        if adapter:
            text = adapter.dump_json(value, by_alias=True, round_trip=True, warnings=False).decode()
            can_restore = adapter.validate_json(text) == value
        else:
            # A Decimal goes as text, because a JSON number would come back as a float.
            text = json.dumps(values.as_json(value), default=str)
        if len(text) > LARGEST_BYTES:
            return NOT_KEPT
        stored = json.loads(text)
        # People can still read it, but a repeat must not return a value of another type.
        return stored if can_restore or stored == value else {**NOT_KEPT, "as_json": stored}
    except Exception:
        return NOT_KEPT


def stored_in(receipt: Receipt, adapter: Any = None) -> Any:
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
        try:
            return adapter.validate_json(json.dumps(stored)) if adapter else stored
        except ValueError:
            why = "it does not fit the function's return type"
    raise ResultNotKept(
        f"This was done earlier (intent {receipt.id}), and was not done again. "
        f"Its result was not kept: {why}.",
        receipt,
    )
