from argparse import ArgumentParser
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from django.conf import settings

from console.management import base
from console.runtime import schema
from console.templatetags.onceward import in_zone
from ledger import history
from ledger.actors import Actor
from ledger.errors import Invalid
from ledger.models import Channel
from reconciliation.imports import columns, confirming, dates, matching, readings, tables, uploads
from reconciliation.models import Finding


class Command(base.Command):
    help = "Import a provider's activity export as evidence. Without --apply it is a dry run."

    def add_arguments(self, parser: ArgumentParser) -> None:
        command = parser.add_subparsers(dest="verb", required=True).add_parser("import")
        command.add_argument("file", type=Path, help="CSV, TSV or XLSX")
        command.add_argument("--channel", required=True)
        command.add_argument("--person", required=True, help="who vouches for the file")
        command.add_argument("--apply", action="store_true", help="record the evidence")
        command.add_argument(
            "--confirm-probable",
            metavar="REASON",
            help="with --apply, take the probable matches as this person's own findings",
        )
        repeatable: dict[str, Any] = {"action": "append", "default": []}
        roles = ", ".join(columns.ROLES)
        command.add_argument(
            "--column", metavar="ROLE=HEADER", help=f"roles: {roles}", **repeatable
        )
        meanings = "accepted, not_accepted or inconclusive"
        command.add_argument("--status", metavar="VALUE=FINDING", help=meanings, **repeatable)
        command.add_argument("--date-order", choices=list(dates.ORDERS), default="")
        command.add_argument("--zone", default=settings.TIME_ZONE, help="for times that state none")

    def handle(self, *, file: Path, channel: str, person: str, apply: bool, **options: Any) -> None:
        reason = options.get("confirm_probable")
        if reason is not None:
            reason = history.words(reason, "--confirm-probable")
            if not apply:
                raise Invalid.about("--confirm-probable", "needs --apply")
        try:
            with file.open("rb") as opened:
                raw = opened.read(tables.MAX_BYTES + 1)
        except OSError as error:
            raise Invalid(f"{file} cannot be read: {error.strerror}") from None
        table = tables.read(raw)
        reading = _reading(table, **options)
        schema.migrate()
        actor = Actor.of(base.person(person))
        received = uploads.receive(base.named(Channel, channel), file.name, raw, actor=actor)
        try:
            run = matching.dry_run(received.channel, table, reading, as_of=received.uploaded_at)
        except dates.AmbiguousDate as question:
            raise Invalid(question.message.replace("date_order", "--date-order")) from None
        self._report(table, reading, run)
        if earlier := uploads.recorded_before(received):
            self.say(
                f"Warning: this very file was already recorded, as import {earlier.id}. If it was "
                f"read wrongly, withdraw it at {earlier.get_absolute_url()}"
            )
        if apply:
            received.save()
            counts = uploads.record_run(received, run, actor=actor)
            self.say(
                f"Recorded evidence for {sum(counts.values())} rows. SHA-256 {received.sha256}"
            )
            if run.probable and reason:
                self.say(str(confirming.confirm(received, actor=actor, reason=reason)))
            elif run.probable:
                self.say(f"Confirm the probable matches at {received.get_confirm_url()}")
        else:
            self.say("This was a dry run. Add --apply to record it.")

    def _report(self, table: tables.Table, reading: readings.Reading, run: matching.DryRun) -> None:
        if run.export:
            self.say(f"Recognised as {run.export.label}, with times in UTC.")
        for role, at in sorted(readings.chosen_columns(table, reading).items()):
            self.say(f"Column {role}: {table.header[at]}")
        for status, (finding, count) in readings.statuses(table, reading).items():
            self.say(f"Status '{status}' means {finding}: {count}")
        if run.period:
            self.say(f"Period: {in_zone(run.period[0])} to {in_zone(run.period[1])}")
        for caution in run.cautions:
            self.say(caution)
        for words, results in run.groups().items():
            self.say(f"{words}: {len(results)}")
        for note, count in run.blind_spots():
            self.say(f"{note} Rows: {count}")
        self.say(f"Lines that match no unknown row: {len(run.unmatched)} of {run.records}")


def _reading(
    table: tables.Table, *, column: list[str], status: list[str], **options: Any
) -> readings.Reading:
    headers = {columns.plain(name): at for at, name in reversed(list(enumerate(table.header)))}
    chosen: dict[str, int | None] = {}
    for role, _, name in (pair.partition("=") for pair in column):
        if role not in columns.ROLES or (name and columns.plain(name) not in headers):
            raise Invalid.about("--column", f"takes a role and one of: {', '.join(table.header)}")
        chosen[role] = headers[columns.plain(name)] if name else None
    meanings = {
        value.casefold(): finding for value, _, finding in (p.rpartition("=") for p in status)
    }
    if not set(meanings.values()) <= set(Finding.values) - {Finding.NOTHING_FOUND}:
        raise Invalid.about("--status", "takes a value and accepted, not_accepted or inconclusive")
    try:
        zone = ZoneInfo(options["zone"])
    except (ValueError, OSError, ZoneInfoNotFoundError):
        raise Invalid.about("--zone", "must be a name such as Europe/London") from None
    findings = {value: Finding(finding) for value, finding in meanings.items()}
    return readings.Reading(chosen, findings, options["date_order"], zone)
