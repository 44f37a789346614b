"""The text of the named statements in `sql/`."""

import re
from functools import cache
from pathlib import Path


@cache
def text_of(statement: str) -> str:
    """`{name}` in a statement stands for another, as a subquery."""
    text = (Path(__file__).parents[1] / "sql" / f"{statement}.sql").read_text(encoding="utf-8")
    return re.sub(r"\{([a-z_]+)\}", lambda named: f"(\n{text_of(named[1])})", text)
