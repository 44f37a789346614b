"""`onceward-ops`: the queue from a terminal, with a person's token."""

import argparse
import json
import sys
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any
from urllib.parse import quote, urlencode

from onceward_client import Client, OncewardError

FINDINGS = ("accepted", "not_accepted", "nothing_found", "inconclusive")
ACTIONS = (
    *("mark_accepted", "mark_failed", "replay", "resend_at_risk", "hold", "close", "reopen"),
    *("release", "decline", "same_action"),
)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="onceward-ops", epilog="Set ONCEWARD_URL and ONCEWARD_TOKEN."
    )
    commands = parser.add_subparsers(dest="command", required=True)

    def command(name: str, words: str, *, takes_id: bool = True) -> argparse.ArgumentParser:
        added = commands.add_parser(name, help=words, description=words)
        added.add_argument("--json", action="store_true", help="for scripts")
        if takes_id:
            added.add_argument("id")
        return added

    unknown = command("unknown", "list unknown rows, the nearest deadline first", takes_id=False)
    unknown.add_argument("--channel", default="")
    unknown.add_argument("--limit", type=int, default=100, help="the newest this many, up to 500")
    command("show", "show one row")
    evidence = command("evidence", "record what you checked")
    evidence.add_argument("finding", choices=FINDINGS)
    evidence.add_argument("--source", required=True)
    evidence.add_argument("--note", default="")
    evidence.add_argument("--after-attempt", type=int, help="the latest attempt that `show` listed")
    withdraw = command("withdraw", "take back a piece of a row's evidence")
    withdraw.add_argument("evidence", help="its id, as `show` printed it")
    withdraw.add_argument("--reason", required=True)
    decide = command("decide", "decide, on the latest evidence")
    decide.add_argument("action", choices=ACTIONS)
    decide.add_argument("--reason", required=True)
    decide.add_argument("--version", type=int, required=True, help="as `show` printed it")
    for answer in ("approve", "reject"):
        command(answer, f"{answer} a decision, by its id").add_argument("--reason", required=True)
    return parser


def main(arguments: Sequence[str] | None = None) -> None:
    given = _parser().parse_args(arguments)
    try:
        with Client(retry_for=5) as client:
            answer, text = _run(client, given)
    except OncewardError as error:
        if given.json and hasattr(error, "problem"):
            print(json.dumps(error.problem))
        sys.exit(f"onceward-ops: {_plain(error)}")
    print(json.dumps(answer, indent=2) if given.json else text)


def _run(client: Client, given: argparse.Namespace) -> tuple[Any, str]:
    if given.command == "unknown":
        return _unknown(client, given.channel, given.limit)
    if given.command == "show":
        row = client.get(given.id).detail
        return row, _row(row)
    path = quote(given.id, "")
    body = {name: v for name, v in vars(given).items() if name not in ("command", "json", "id")}
    if given.command == "evidence":
        step = client.request("POST", f"/intents/{path}/evidence", body)
        return step, f"Recorded. The row is at version {client.get(given.id).detail['version']}."
    if given.command == "withdraw":
        route = f"/intents/{path}/evidence/{quote(body.pop('evidence'), '')}/withdraw"
        return client.request("POST", route, body), "Withdrawn. It no longer counts."
    route = (
        f"/intents/{path}/decisions"
        if given.command == "decide"
        else f"/decisions/{path}/{given.command}"
    )
    decision = client.request("POST", route, body)
    return decision, f"Decision {decision['id']}: {decision['action']} is {decision['status']}."


def _unknown(client: Client, channel: str, limit: int) -> tuple[Any, str]:
    query = urlencode({"state": "unknown", "channel": channel, "limit": limit})
    page = client.request("GET", f"/intents?{query}")
    rows = [row for item in page["items"] if (row := client.get(item["id"]).detail)["case"]]
    rows.sort(key=lambda row: row["case"]["due_at"])
    lines = [
        [
            r["id"],
            r["channel"],
            r["reference"],
            r["recipient"],
            r["case"]["owner"],
            _when(r["case"]["due_at"]),
        ]
        for r in rows
    ]
    text = _table(["ID", "CHANNEL", "REFERENCE", "RECIPIENT", "OWNER", "REVIEW DUE"], lines)
    if page["next_cursor"]:
        print(f"These are the newest {limit}. There are more.", file=sys.stderr)
    return rows, text if rows else "No rows are unknown."


def _row(row: dict[str, Any]) -> str:
    facts = [
        [name, row[name]] for name in ("state", "version", "channel", "reference", "recipient")
    ]
    if case := row["case"]:
        facts += [["owner", case["owner"]], ["review due", _when(case["due_at"])]]
    lists = {
        "attempts": ("number", "claimed_at", "outcome", "status", "error"),
        "evidence": ("id", "recorded_at", "recorded_by", "finding", "source", "note", "withdrawn"),
        "decisions": ("id", "decided_at", "decided_by", "action", "status", "reason"),
    }
    parts = [_table(["INTENT", row["id"]], facts)]
    for name, columns in lists.items():
        lines = [[_when(e[c]) if c.endswith("_at") else e[c] for c in columns] for e in row[name]]
        parts += [_table([name.upper(), *(c.upper() for c in columns[1:])], lines)] if lines else []
    return "\n\n".join(parts)


def _table(header: list[str], lines: list[list[Any]]) -> str:
    cells = [[_plain(cell) for cell in line] for line in [header, *lines]]
    widths = [min(max(map(len, column)), 40) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in cells)


def _plain(value: object) -> str:
    """Other people's text must not drive the terminal."""
    return "".join(
        c if c.isprintable() else " " for c in str("-" if value in (None, "") else value)
    )


def _when(moment: str) -> str:
    return datetime.fromisoformat(moment).astimezone(UTC).strftime("%d/%m/%Y %H:%M UTC")
