"""What a person's answers to a tool's questions show about whether it acted."""

import re

from onceward_client.mcp.upstream import Message

# Only these put a question before the action. "Send a receipt?" may come after it.
_ASKS_PERMISSION = re.compile(
    r"\b(are you sure|really|confirm|proceed|continue|go ahead|approve|authori[sz]e)\b", re.I
)
_NO = ("false", "no", "cancel", "decline", "deny", "reject", "abort")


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
    """The form was declined, or sent back with a no in it."""
    given = [str(value).lower() for value in (answer.get("content") or {}).values()]
    return answer["action"] != "accept" or (bool(given) and all(value in _NO for value in given))
