"""What testing a channel's settings found."""

from typing import Literal, NamedTuple


class Check(NamedTuple):
    result: Literal["ok", "warning", "failed"]
    words: str
