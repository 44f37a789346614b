"""What reconciliation does when the ledger reports a change, in the ledger's own transaction."""

from ledger import doubt_hook
from ledger.actors import WORKER
from ledger.models import Intent
from reconciliation import callbacks, cases, failures
from reconciliation.decisions import approvals, gate
from reconciliation.evidence import findings, look_up_schedule


def on_change(change: doubt_hook.Change) -> None:
    match change.kind:
        case doubt_hook.Kind.BECAME_UNKNOWN:
            cases.open_for(change.intent_ids)
            look_up_schedule.start(change.intent_ids)
        case doubt_hook.Kind.ACCEPTED_AFTER_DOUBT:
            approvals.lapse(change.intent_ids, actor=WORKER, reason="The row was accepted.")
            cases.close(change.intent_ids)
        case doubt_hook.Kind.LATE_ANSWER:
            assert change.attempt is not None
            findings.record_late_answer(change.attempt, previous_state=change.previous_state)
        case doubt_hook.Kind.ABOUT_TO_RETRY:
            for intent in Intent.objects.filter(id__in=change.intent_ids):
                gate.refuse_if_found_accepted(intent)
        case doubt_hook.Kind.NO_LONGER_FAILED:
            callbacks.take_back_failures(change.intent_ids)
        case doubt_hook.Kind.BECAME_FAILED:
            failures.open_for(change.intent_ids, by=change.by)
        case doubt_hook.Kind.LEFT_FAILED:
            failures.close(change.intent_ids)
