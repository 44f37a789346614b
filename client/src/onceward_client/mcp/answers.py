"""What `wrap` tells an agent about a guarded call, as the body of a JSON-RPC response."""

import json
from typing import Any

from onceward_client import errors
from onceward_client.mcp.upstream import Message

UNKNOWN = "It is unknown whether this happened. It is with a person. Do not try it another way."
_DONE_EARLIER = (
    "The tool was not called: this was done earlier. The result below is that of the first call, "
    "and nothing that you changed since was used."
)
_IF_HARMLESS = " If this tool only reads, whoever set it up can let it through with --pass."
_OUTCOMES = {
    errors.InDoubt: "unknown",
    errors.StillWaiting: "pending",
    errors.AwaitingApproval: "pending",
}


def of_error(tool: Message, error: errors.OncewardError) -> Message:
    if isinstance(error, errors.ResultNotKept):
        # Without the promised structure, only an error gets through an agent's own checks.
        return said(
            "done_earlier", f"The tool was not called. {error}", is_error="outputSchema" in tool
        )
    if isinstance(error, errors.NoResult):
        return said(_OUTCOMES.get(type(error), "not_done"), f"The tool was not called. {error}")
    if isinstance(error, errors.Unreachable):
        return said(
            "pending",
            "Onceward did not answer, so this call did nothing. An earlier one may have. "
            "Call again later with the same arguments. Do not do it by any other means.",
        )
    return said("not_done", f"Nothing was done for this call. {error}")


def of_repeat(tool: Message, stored: Any, *, is_named: bool) -> Message:
    if isinstance(stored, dict) and "task" in stored and "content" not in stored:
        return {"result": {**stored, "_meta": {"onceward/outcome": "done_earlier"}}}
    if not (isinstance(stored, dict) and isinstance(stored.get("content"), list)):
        # A person who marks a row accepted may give any JSON, which need not fit the tool's schema.
        stored = {"content": [_text(json.dumps(stored))], "isError": "outputSchema" in tool}
    words = _DONE_EARLIER + ("" if is_named else _IF_HARMLESS)
    return noted({"result": stored}, "done_earlier", words, is_first=True)


def as_result(answer: Message) -> Message:
    """A protocol error has no room for words to the model, so it becomes the tool's error."""
    return answer.get("result") or {
        "content": [_text(answer.get("error", {}).get("message", ""))],
        "isError": True,
    }


def noted(answer: Message, outcome: str, words: str, *, is_first: bool = False) -> Message:
    result = as_result(answer)
    own = result.get("content") or []
    content = [_text(words), *own] if is_first else [*own, _text(words)]
    meta = {**(result.get("_meta") or {}), "onceward/outcome": outcome}
    return {"result": {**result, "resultType": "complete", "content": content, "_meta": meta}}


def said(outcome: str, words: str, *, is_error: bool = True) -> Message:
    return noted({"result": {"isError": is_error}}, outcome, words)


def _text(text: str) -> Message:
    return {"type": "text", "text": text}
