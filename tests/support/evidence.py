"""Importing a provider's log as evidence, and withdrawing evidence."""

from ledger import db
from reconciliation.files import readings, tables
from reconciliation.imports import matching, uploads


def withdraw(person, intent, step):
    return person.post(f"/intents/{intent}/evidence/{step}/withdraw", reason="The wrong row.")


def dry_run(channel, text):
    return matching.dry_run(channel, tables.read(text.encode()), readings.Reading(), as_of=db.now())


def imported(team, channel, text, **reading):
    (file := uploads.receive(channel, "log.csv", text.encode(), actor=team.support.actor)).save()
    uploads.record(file, readings.Reading(**reading), actor=team.support.actor)
    return file
