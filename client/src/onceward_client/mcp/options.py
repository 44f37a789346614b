"""The command line of `onceward-mcp`."""

import argparse
import math
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Wrapping:
    channel: str
    command: list[str] = field(repr=False)
    url: str | None = field(repr=False)
    headers: dict[str, str] = field(repr=False)
    keys: dict[str, list[str]]
    passed: list[str]
    refusals: list[tuple[str, re.Pattern[str]]]
    timeout: float
    wait_for: float


def read(arguments: Sequence[str] | None) -> Wrapping | None:
    """What to wrap, or None for the plain server."""
    parser = argparse.ArgumentParser(
        prog="onceward-mcp",
        description="Serve Onceward's tools to an agent over stdio: send_email, submit_action, "
        "get_action, and one for each of the token's channels.",
        epilog="Set ONCEWARD_URL and ONCEWARD_TOKEN. send_email also needs "
        "ONCEWARD_EMAIL_CHANNEL and ONCEWARD_EMAIL_FROM.",
    )
    words = "serve another MCP server in its place, with its writing tools guarded"
    wrap = parser.add_subparsers(dest="mode").add_parser("wrap", help=words, description=words)
    wrap.add_argument("--channel", required=True, help="a channel whose provider is `caller`")
    for flag, kind, shape, says in (
        ("--key", _key, "TOOL=ARG,ARG", "the arguments that name an action, such as a.b"),
        ("--pass", str, "TOOL", "a tool that needs no guard"),
        ("--refused", _refusal, "TOOL[=REGEX]", "the tool's errors that prove it did nothing"),
        ("--header", _header, "NAME=VARIABLE", "an HTTP header, read from the environment"),
    ):
        wrap.add_argument(flag, type=kind, metavar=shape, help=says, action="append", default=[])
    wrap.add_argument(
        "--timeout", type=_seconds, default=120, help="seconds for the server to answer (120)"
    )
    wrap.add_argument(
        "--wait-for", type=_seconds, default=40, help="seconds to wait for a turn (40)"
    )
    wrap.add_argument(
        "command",
        nargs="+",
        metavar="COMMAND",
        help="after --, the server's command, or the URL of a streamable HTTP server",
    )
    given = parser.parse_args(arguments)
    if not given.mode:
        return None
    keys, passed = dict(given.key), getattr(given, "pass")
    url = given.command[0] if given.command[0].startswith(("http://", "https://")) else None
    if len(keys) < len(given.key):
        wrap.error("--key names one tool twice")
    if both := keys.keys() & passed:
        wrap.error(f"{min(both)} has both --key and --pass")
    if url and given.command[1:]:
        wrap.error("nothing may follow a URL")
    if given.header and not url:
        wrap.error("--header is for a server that is given as a URL")
    return Wrapping(
        channel=given.channel,
        command=given.command,
        url=url,
        headers=dict(given.header),
        keys=keys,
        passed=passed,
        refusals=given.refused,
        timeout=given.timeout,
        wait_for=given.wait_for,
    )


def _key(text: str) -> tuple[str, list[str]]:
    tool, _, listed = text.partition("=")
    names = [name.strip() for name in listed.split(",")]
    if not (tool and all(names)):
        raise argparse.ArgumentTypeError("must be TOOL=ARG or TOOL=ARG,ARG")
    return tool, names


def _refusal(text: str) -> tuple[str, re.Pattern[str]]:
    tool, has_pattern, pattern = text.partition("=")
    if has_pattern and not pattern:
        raise argparse.ArgumentTypeError("has an empty regular expression")
    try:
        return tool, re.compile(pattern)
    except re.error as error:
        raise argparse.ArgumentTypeError(f"is not a regular expression: {error}") from None


def _header(text: str) -> tuple[str, str]:
    name, _, variable = text.partition("=")
    if not (name and os.environ.get(variable)):
        raise argparse.ArgumentTypeError("must be NAME=VARIABLE, for a variable that is set")
    return name, os.environ[variable].strip()


def _seconds(text: str) -> float:
    try:
        if 0 < float(text) < math.inf:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError("must be a number of seconds above 0")
