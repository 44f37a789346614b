"""Records a release: `uv run python -m tests.release.record CHECKOUT`, after `uv sync` in there.

This replaces `surface.json`, and adds a folder to `homes/`. Every key and token in a home is made
for these tests.
"""

import argparse
import json
import os
import subprocess
import tempfile
from importlib import import_module
from pathlib import Path

import django

from tests.release import surface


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
    world, make_home = (import_module(f"tests.release.{name}") for name in ("world", "make_home"))
    ask_git = ["git", "-C", checkout, "rev-parse", "--short=7", "HEAD"]
    home = world.HOMES / subprocess.check_output(ask_git, text=True).strip()
    described = surface.described(python, checkout)
    with tempfile.TemporaryDirectory() as folder:
        answers, metrics = make_home.make(Path(folder), (python, checkout / "manage.py"), home)
    archive = ["archive", "--format=zip", "-o", home / "client.zip", "HEAD:client/src"]
    subprocess.run(["git", "-C", checkout, *archive], check=True)
    write(home / "answers.json", answers)
    write(surface.FILE, {**described, "metrics": surface.metrics(metrics)})


if __name__ == "__main__":
    main()
