"""Records a release: `uv run python -m tests.release.record CHECKOUT`, after `uv sync` in there.

This replaces `surface.json` and `home/`. Every key and token in `home/` is made for these tests.
"""

import argparse
import json
import os
import tempfile
from importlib import import_module
from pathlib import Path

import django

from tests.release import surface, world


def write(file, sections):
    """One entry on each line, so that a difference reads well."""
    blocks = []
    for section, entries in sections.items():
        lines = [
            f"{json.dumps(name)}:{json.dumps(entry, separators=(',', ':'))}"
            for name, entry in sorted(entries.items())
        ]
        blocks.append(f"{json.dumps(section)}:{{\n" + ",\n".join(lines) + "\n}")
    file.write_text("{\n" + ",\n".join(blocks) + "\n}\n")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path)
    checkout = parser.parse_args().checkout.resolve()
    python = checkout / ".venv/bin/python"
    if not python.exists():
        parser.error(f"run `uv sync --locked` in {checkout} first")
    # These settings drop any variable that names a real database. The helpers need Django set up.
    os.environ["DJANGO_SETTINGS_MODULE"] = "tests.settings"
    django.setup()
    described = surface.described(python, checkout)
    with tempfile.TemporaryDirectory() as folder:
        program = (python, checkout / "manage.py")
        answers, metrics = import_module("tests.release.make_home").make(Path(folder), program)
    write(world.HOME / "answers.json", answers)
    write(surface.FILE, {**described, "metrics": surface.metrics(metrics)})


if __name__ == "__main__":
    main()
