import json
import time
from argparse import ArgumentParser
from datetime import datetime
from decimal import Decimal
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from django.core.management.base import CommandError

from console.management import base
from console.runtime import schema
from console.templatetags.onceward import in_zone
from ledger import history
from ledger.actors import Actor
from ledger.errors import Invalid, printable
from ledger.formats import money
from ledger.models import Channel
from reconciliation.comparisons import daily
from reconciliation.comparisons.comparing import Comparison
from reconciliation.files import amounts, columns, dates, readings, tables
from reconciliation.imports import confirming, matching, uploads
from reconciliation.models import DiscrepancyKind, Finding, Import

# Of each kind. `--json` lists them all.
MOST_LISTED = 20
PROGRESS_SECONDS = 2
_HOW_TO_NAME_A_COLUMN = "Use --column identifier=HEADER, or provider_id, recipient or about."


class Command(base.Command):
    help = "Compare a provider's records with the ledger, and record them as evidence."

    def add_arguments(self, parser: ArgumentParser) -> None:
        verbs = parser.add_subparsers(dest="verb", required=True)
        listing = verbs.add_parser("compare", help="with the records that the provider's API lists")
        command = verbs.add_parser("import", help="with an export. Without --apply it is a dry run")
        for verb in (listing, command):
            verb.add_argument("--channel", required=True)
            verb.add_argument("--person", required=True, help="who vouches for it")
            verb.add_argument("--json", action="store_true", help="print the comparison as JSON")
            verb.add_argument("--check", action="store_true", help="exit with 1 on a discrepancy")
        command.add_argument("file", type=Path, help="CSV, TSV or XLSX")
        command.add_argument("--apply", action="store_true", help="record it, and open cases")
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
        command.add_argument("--zone", help="for times that state none")
        command.add_argument("--decimal-mark", choices=list(amounts.MARKS), default="")

    def handle(self, *, verb: str, channel: str, person: str, **options: Any) -> None:
        self._is_json, self._told_at = options["json"], time.monotonic()
        if verb == "compare":
            schema.migrate()
            actor = Actor.of(base.person(person))
            file, comparison = daily.compare_now(base.named(Channel, channel), actor=actor)
            self._report_comparison(comparison)
        else:
            file, comparison = self._import(channel, person, **options)
        if self._is_json:
            self.stdout.write(json.dumps(_document(file, comparison), indent=2))
        if options["check"] and (count := len(comparison.differences)):
            raise CommandError(f"Discrepancies: {count}", returncode=1)
        if options["check"] and (count := comparison.figures["amounts_not_compared"]):
            raise CommandError(f"Rows whose line has no readable amount: {count}", returncode=1)

    def say(self, text: str) -> None:
        """With `--json`, standard output holds nothing else."""
        if self._is_json:
            self.stderr.write(text, style_func=str)
        else:
            super().say(text)

    def _progress(self, stage: str, done: int, total: int) -> None:
        if time.monotonic() - self._told_at >= PROGRESS_SECONDS:
            self._told_at = time.monotonic()
            self.stderr.write(f"{stage}: {done:,} of {total:,}", style_func=str)

    def _import(
        self, channel: str, person: str, *, file: Path, apply: bool, **options: Any
    ) -> tuple[Import, Comparison]:
        reason = options.get("confirm_probable")
        if reason is not None:
            reason = history.validate_text(reason, "--confirm-probable")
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
        # The file is in hand, so the database need not keep it until it is recorded.
        received = uploads.receive(base.named(Channel, channel), file.name, raw, actor=actor)
        received.content = raw = b""
        try:
            run = matching.dry_run(
                received.channel,
                table,
                reading,
                as_of=received.uploaded_at,
                progress=self._progress,
            )
        except Invalid as question:
            if (field := question.facts.get("field")) == "identifier":
                raise Invalid(f"{question.message} {_HOW_TO_NAME_A_COLUMN}") from None
            if field not in ("date_order", "decimal_mark"):
                raise
            option = f"--{field.replace('_', '-')}"
            raise Invalid(question.message.replace(field, option)) from None
        self._report(table, reading, run)
        if earlier := uploads.recorded_before(received):
            self.say(
                f"Warning: this very file was already recorded, as import {earlier.id}. If it was "
                f"read wrongly, withdraw it at {earlier.get_absolute_url()}"
            )
        if not apply:
            self.say("This was a dry run. Add --apply to record it.")
            return received, run.comparison
        received.save()
        counts = uploads.record_run(received, run, actor=actor)
        self.say(f"Recorded evidence for {sum(counts.values())} rows. SHA-256 {received.sha256}")
        self.say(f"The result is at {received.get_absolute_url()}")
        if run.probable and reason:
            self.say(str(confirming.confirm(received, actor=actor, reason=reason)))
        elif run.probable:
            self.say(f"Confirm the probable matches at {received.get_confirm_url()}")
        return received, run.comparison

    def _report(self, table: tables.Table, reading: readings.Reading, run: matching.DryRun) -> None:
        if run.export:
            zone = readings.zone_of(table, reading)
            self.say(f"Recognised as {run.export.label}, with times in {zone}.")
        chosen = readings.chosen_columns(table, reading)
        for role, at in sorted(chosen.items()):
            self.say(f"Column {role}: {table.header[at]}")
        for status, (finding, count) in readings.statuses(table, reading).items():
            if "status" in chosen:
                self.say(f"Status '{status}' means {finding}: {count}")
        for caution in run.cautions:
            self.say(caution)
        if run.results:
            self.say(f"Rows in doubt: {len(run.results)}")
            for words, results in run.groups().items():
                self.say(f"  {words}: {len(results)}")
        for note, count in run.coverage_gaps():
            self.say(f"  {note} Rows: {count}")
        self._report_comparison(run.comparison)

    def _report_comparison(self, comparison: Comparison) -> None:
        figures = comparison.figures
        if period := [in_zone(datetime.fromisoformat(each)) for each in figures["period"]]:
            self.say(f"Period: {period[0]} to {period[1]}")
        for caution in figures["cautions"]:
            self.say(caution)
        self.say(f"Lines: {figures['lines']}. Matched rows: {figures['matched']}")
        if unseen := figures["rows_out_of_sight"]:
            self.say(f"Accepted rows of that time that the file could not have shown: {unseen}")
        for sums in figures["sums"]:
            ledger, provider = (
                money.in_words(Decimal(sums[side]), sums["currency"])
                for side in ("ledger", "provider")
            )
            self.say(f"Sum in the ledger: {ledger}. At the provider: {provider}")
        for kind in DiscrepancyKind:
            found = [each for each in comparison.differences if each.kind == kind]
            self.say(f"{kind.label}: {len(found)}")
            for each in found[:MOST_LISTED]:
                facts = [
                    each.line and f"line {each.line}",
                    each.provider_id,
                    each.record and printable(each.record.recipient),
                    each.theirs and f"{each.theirs} at the provider",
                    each.intent and f"row {each.intent}",
                    each.ours and f"{each.ours} in the ledger",
                ]
                why = f". {each.words}" if kind == DiscrepancyKind.TWICE else ""
                self.say(f"  {', '.join(str(fact) for fact in facts if fact)}{why}")
            if len(found) > MOST_LISTED:
                self.say(f"  and {len(found) - MOST_LISTED:,} more, which --json lists")


def _document(file: Import, comparison: Comparison) -> dict[str, Any]:
    discrepancies = [
        {
            "kind": each.kind,
            "intent": each.intent,
            "line": each.line,
            "provider_id": each.provider_id or None,
            "provider_amount": each.theirs and each.theirs.as_json(),
            "ledger_amount": each.ours and each.ours.as_json(),
        }
        for each in comparison.differences
    ]
    own = {"import": file.id, "channel": file.channel.name, "sha256": file.sha256}
    return {**own, **comparison.figures, "discrepancies": discrepancies}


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
        zone = ZoneInfo(options["zone"]) if options["zone"] else None
    except (ValueError, OSError, ZoneInfoNotFoundError):
        raise Invalid.about("--zone", "must be a name such as Europe/London") from None
    findings = {value: Finding(finding) for value, finding in meanings.items()}
    return readings.Reading(chosen, findings, options["date_order"], zone, options["decimal_mark"])
