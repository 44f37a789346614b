"""The demo's earlier weeks: real transitions with no sends, dated by moving stored times back.

This goes around the database's gate, so it runs only in the demo's own home, before any worker.
"""

from datetime import timedelta

from django.apps import apps
from django.conf import settings
from django.contrib.auth.models import User
from django.db import connection, models, transaction

from console.demo.agent import TextMessage
from console.runtime.errors import StartupError
from ledger import db
from ledger.actors import Actor
from ledger.providers.kit.verdict import Outcome
from ledger.sending import callers
from reconciliation import settling
from reconciliation.evidence import caller_records
from reconciliation.inbox import reading

# Hours ago, minutes in doubt, the agent's repeats meanwhile, and whether it took a person.
CASES = (
    (410, 95, 2, True),
    (340, 70, 1, True),
    (265, 12, 1, False),
    (150, 48, 3, True),
    (98, 6, 1, False),
    (50, 31, 2, True),
    (20, 24, 3, True),
    (11, 4, 1, False),
    (4, 17, 2, True),
)
FOUND = "The SMS provider's log shows it as delivered."


def stage() -> None:
    if not settings.DEMO:
        raise StartupError("only the demo has a staged past")
    hours_after = [hours for hours, *_ in CASES[1:]] + [0]
    for number, ((hours, minutes, repeats, by_hand), then) in enumerate(
        zip(CASES, hours_after, strict=True)
    ):
        message = TextMessage(1010 + number)
        intent = message.claim()
        message.report_doubt(intent, "send_sms raised TimeoutError")
        for _ in range(repeats):
            message.ask_again()
        _move_back(timedelta(minutes=minutes))
        intent.refresh_from_db()
        owner = Actor.of(User.objects.get(cases__intent=intent))
        reading.mark_read(owner, through=db.now())
        if by_hand:
            saw = settling.Observation.FOUND_IT
            settling.settle(intent, saw, actor=owner, reason=FOUND, version=intent.version)
        else:
            verdict = callers.verdict_of(Outcome.ACCEPTED, result={"sid": f"SM{number}"})
            caller_records.found(intent, verdict, actor=message.actor)
        _move_back(timedelta(hours=hours - then, minutes=-minutes))


@transaction.atomic
def _move_back(by: timedelta) -> None:
    updates = ["SET LOCAL session_replication_role = replica"]
    for model in (each for each in apps.get_models() if each._meta.managed):
        times = [f.column for f in model._meta.fields if isinstance(f, models.DateTimeField)]
        if moves := ", ".join(f'"{name}" = "{name}" - %(by)s::interval' for name in times):
            updates.append(f"UPDATE {model._meta.db_table} SET {moves}")
    with connection.cursor() as cursor:
        cursor.execute(";".join(updates), {"by": f"{by.total_seconds()} seconds"})
