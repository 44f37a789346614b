"""Parameters as Stripe's API takes them: `shipping[address][city]=Oslo`."""

import re
from collections.abc import Iterator
from typing import Any

from ledger.formats import urlencoded

_NAME = re.compile(r"([^\[\]]+)((?:\[[^\[\]]+\]){0,20})(\[\])?")
# Short enough for any JSON reader to keep every digit.
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,14}")


def flatten(params: Any) -> Iterator[tuple[str, str]]:
    return urlencoded.within(_flatten(params, ""))


def _flatten(value: Any, name: str) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _flatten(item, urlencoded.inner_name(name, key))
    elif value is not None:
        yield name, str(value).lower() if isinstance(value, bool) else str(value)


def params_from_form(body: bytes) -> dict[str, Any]:
    """The `params` that are sent as this form. Raises ValueError, naming the cause.

    Whole numbers and booleans become what a caller would write in JSON, so that a key made from
    `/params/amount` is the same whichever way a request comes in. Metadata stays text.
    """
    tree: dict[str, Any] = {}
    for name, value in urlencoded.pairs(body, strict=False):
        _set_field(tree, name, value)
    return {name: _typed(name, value) for name, value in tree.items()}


def _set_field(tree: dict[str, Any], name: str, value: str) -> None:
    if not (found := _NAME.fullmatch(name)):
        raise ValueError(f"has the field {name[:80]!a}, which is not named as a[b][0][c] is")
    steps = [found[1], *re.findall(r"\[([^\]]+)\]", found[2])]
    branch: Any = tree
    for step in steps if found[3] else steps[:-1]:
        branch = branch.setdefault(step, {}) if isinstance(branch, dict) else None
    last = str(len(branch or ())) if found[3] else steps[-1]
    # With two amounts, Onceward and Stripe might each read a different one.
    if not isinstance(branch, dict) or last in branch:
        raise ValueError(f"gives {name[:80]!a} two values")
    branch[last] = value


def _typed(name: str, value: Any) -> Any:
    if name == "metadata":
        return value
    if isinstance(value, str):
        words = {"true": True, "false": False}
        return int(value) if _INTEGER.fullmatch(value) else words.get(value, value)
    typed = {key: _typed(key, item) for key, item in value.items()}
    indexes = [str(index) for index in range(len(typed))]
    return [typed[index] for index in indexes] if typed.keys() == set(indexes) else typed
