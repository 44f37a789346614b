"""What names a call to a wrapped tool."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

# A model makes up a new one for each try.
_INVENTED = re.compile(r"idempoten(cy|t)[_-]?(key|token|id)", re.IGNORECASE)


def stated(tool: str, arguments: dict[str, Any], paths: Sequence[str]) -> dict[str, Any]:
    """The submission's `name` and `may_differ`. `paths` are those of the tool's `--key`."""
    invented = dict(_invented(arguments, "/arguments"))
    chosen = {path: _at(arguments, path) for path in paths}
    name: dict[str, Any] = {"by": "nothing"}
    if chosen and all(value not in (None, "") for value in chosen.values()):
        name = {"by": "arguments", "value": [tool, chosen]}
    elif any(invented.values()):
        name = {"by": "invented", "value": [tool, invented]}
    return {"name": name, "may_differ": list(invented) or None}


def problem_with(path: str, schema: dict[str, Any]) -> str | None:
    """Why a `--key` names no argument. A schema that lists no fields may have any."""
    inner = schema
    for step in [path] if path in _fields(schema, schema) else path.split("."):
        if not (known := _fields(inner, schema)):
            break
        if step not in known:
            return f"no argument {path!r}. It has: {', '.join(known)}."
        inner = known[step]
    return None


def _fields(schema: Any, root: dict[str, Any], depth: int = 8) -> dict[str, Any]:
    if not (isinstance(schema, dict) and depth):
        return {}
    parts = [part for word in ("allOf", "anyOf", "oneOf") for part in schema.get(word, ())]
    if (reference := schema.get("$ref", "")).startswith("#/"):
        parts.append(_walk(root, reference.split("/")[1:]))
    fields = dict(schema.get("properties", {}))
    for part in parts:
        fields |= _fields(part, root, depth - 1)
    return fields


def _at(arguments: dict[str, Any], path: str) -> Any:
    return arguments[path] if path in arguments else _walk(arguments, path.split("."))


def _walk(value: Any, steps: Sequence[str]) -> Any:
    for step in steps:
        value = value.get(step) if isinstance(value, dict) else None
    return value


def _invented(fields: dict[str, Any], pointer: str) -> Iterator[tuple[str, Any]]:
    for name, value in fields.items():
        inner = f"{pointer}/{name.replace('~', '~0').replace('/', '~1')}"
        if _INVENTED.fullmatch(name):
            yield inner, value
        elif name and isinstance(value, dict):
            yield from _invented(value, inner)
