"""Reconciliation's handler for `ledger.doubt_hook`. It runs in the ledger's transaction."""

from ledger import doubt_hook
from ledger.actors import WORKER
from reconciliation.cases import opening
from reconciliation.decisions import approvals
from reconciliation.evidence import findings, look_up_schedule, provider_events
from reconciliation.notifications import callbacks


def on_change(change: doubt_hook.Change) -> None:
    match change.kind:
        case doubt_hook.Kind.MOVED:
            approvals.lapse(change.intent_ids, actor=WORKER, reason="The row changed its state.")
            opening.sync(change.intent_ids, by=change.by)
            provider_events.record_late_failures(change.intent_ids)
        case doubt_hook.Kind.BECAME_UNKNOWN:
            look_up_schedule.start(change.intent_ids)
        case doubt_hook.Kind.LATE_ANSWER:
            assert change.attempt is not None
            findings.record_late_answer(change.attempt, previous_state=change.previous_state)
        case doubt_hook.Kind.NO_LONGER_FAILED:
            callbacks.take_back_failures(change.intent_ids)
