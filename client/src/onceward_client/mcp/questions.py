"""What a person's answers to a tool's questions show about whether it acted."""

import re

from onceward_client.mcp.upstream import Message

# Only these put a question before the action. "Continue?" and "Send a receipt?" may come after it.
_ASKS_PERMISSION = re.compile(r"(?i)\bare you sure\b|^\W*((please )?(confirm|approve)|this will)\b")
# A form that is sent back says no only in such a field. An unticked `gift_wrap` still says go.
_PERMISSION_FIELD = re.compile(r"(?i)(is_?)?(sure|confirm(ed)?|approved?|proceed)")
_NO = ("false", "no")


def said_no(dialogue: list[Message]) -> bool:
    """Only yes or no was asked, and every answer was no. A tool may do without other data."""
    schemas = [question.get("requestedSchema") or {} for question in _questions(dialogue)]
    fields = [field for schema in schemas for field in (schema.get("properties") or {}).values()]
    is_yes_or_no = all(f.get("type") == "boolean" or len(f.get("enum") or ()) == 2 for f in fields)
    answers = [each for each in dialogue if isinstance(each, dict) and each.get("action")]
    return is_yes_or_no and bool(answers) and all(map(_is_no, answers))


def asked_permission(dialogue: list[Message]) -> bool:
    return any(_ASKS_PERMISSION.search(str(q.get("message"))) for q in _questions(dialogue))


def _questions(dialogue: list[Message]) -> list[Message]:
    return [each.get("params") or {} for each in dialogue if isinstance(each, dict)]


def _is_no(answer: Message) -> bool:
    return answer["action"] != "accept" or any(
        _PERMISSION_FIELD.fullmatch(name) and str(value).lower() in _NO
        for name, value in (answer.get("content") or {}).items()
    )
