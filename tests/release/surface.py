"""The released surface, and which differences from it would break somebody."""

import json
import subprocess
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

HERE = Path(__file__).parent
FILE = HERE / "surface.json"
WITHIN = " > "
MAY_GROW = ("choices", "takes", "caught as", "keys")


def released():
    return json.loads(FILE.read_text())


def described(python, checkout, *released_file):
    command = [python, HERE / "describe.py", *released_file]
    done = subprocess.run(command, cwd=checkout, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def metrics(text):
    return {
        family.name: {
            "type": family.type,
            "labels": sorted({label for sample in family.samples for label in sample.labels}),
        }
        for family in text_string_to_metric_families(text)
    }


def breaks(old, new):
    """One line for each thing in a section that was removed, changed or made necessary."""
    found = []
    for name, fact in old.items():
        holder = name.rpartition(WITHIN)[0]
        if name in new:
            found += [f"{name}: {change}" for change in _changes(fact, new[name])]
        elif holder not in old or holder in new:
            found.append(f"{name}: is gone")
    for name, fact in new.items():
        is_ours = name in old or name.rpartition(WITHIN)[0] in old
        if is_ours and fact.get("required") and not old.get(name, {}).get("required"):
            found.append(f"{name}: is newly required")
    return found


def _changes(old, new):
    for aspect, was in old.items():
        now = new.get(aspect)
        if aspect == "parameters" and now is not None:
            yield from _signature_changes(was, now)
        elif not _is_kept(aspect, was, now):
            yield f"{aspect} was {was!r}, and is {now!r}"
    if old.get("is") == "class":
        for method in sorted(set(new.get("abstract", ())) - set(old.get("abstract", ()))):
            yield f"subclasses must now define {method}"


def _is_kept(aspect, was, now):
    if aspect in ("required", "abstract"):
        return True
    if aspect in MAY_GROW:
        return all(each in now for each in was) if now else aspect == "choices"
    if aspect.startswith(("max", "min")):
        return now is None or (now >= was if aspect.startswith("max") else now <= was)
    return now == was


def _signature_changes(was, now):
    old, new = _parameters(was), _parameters(now)
    for name, (place, default) in old.items():
        if name not in new:
            yield f"parameter {name} is gone"
        elif new[name][0] != place:
            yield f"parameter {name} was {place}, and is {new[name][0]}"
        elif default and new[name][1] != default:
            yield f"parameter {name} had the default {default}, and has {new[name][1] or 'none'}"
    for name, (_, default) in new.items():
        if name not in old and not default and not name.startswith("*"):
            yield f"parameter {name} is new and has no default"


def _parameters(listed):
    found, is_by_name = {}, False
    for index, text in enumerate(listed):
        name, _, default = text.partition("=")
        if name.startswith("**"):
            found["**"] = ("last", "")
        elif name.startswith("*"):
            is_by_name = True
            found |= {"*": (f"at position {len(found)}", "")} if name != "*" else {}
        elif name != "/":
            only = " only" if "/" in listed[index:] else ""
            place = "by name only" if is_by_name else f"at position {len(found)}{only}"
            found[name] = (place, default)
    return found
