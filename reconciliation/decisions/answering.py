"""Answering many rows that wait for approval, and sending a suppressed look-alike."""

from collections.abc import Sequence
from functools import partial
from uuid import UUID

from django.db import transaction

from ledger import db, history, transitions
from ledger.access import payloads, roles
from ledger.actors import Actor
from ledger.errors import Conflict, Forbidden, Invalid, ReconciliationRequired, Refusal
from ledger.formats import documents
from ledger.intake import recording, retirement, submissions
from ledger.models import Intent, Suppression
from ledger.providers.kit.email.readdressing import without_its_id
from reconciliation.decisions import deciding
from reconciliation.errors import NotSendable
from reconciliation.models import ANSWERS, Action, Decision
from reconciliation.standing import steps
from reconciliation.standing.known import Standing
from reconciliation.standing.steps import Role


@transaction.atomic
def answer_all(
    intent_ids: Sequence[UUID], *, action: Action, actor: Actor, reason: str
) -> dict[UUID, Decision | Refusal]:
    """Each row passes the checks of a single decision, and one refusal does not stop the others."""
    if action not in ANSWERS:
        raise Invalid.about("action", f"must be one of {', '.join(ANSWERS)}")
    reason, rows = (
        history.validate_text(reason),
        Standing.of_many(transitions.lock_all(intent_ids), db.now()),
    )
    outcomes: dict[UUID, Decision | Refusal] = {}
    for service_id in sorted({known.intent.service_id for known in rows}):
        roles.require_member(actor, service_id)
        theirs = [known for known in rows if known.intent.service_id == service_id]
        choice = deciding.Choice(action, reason, Role.of(actor, theirs[0].intent.service))
        for known in theirs:
            if refusal := steps.obstacle(partial(steps.require, known, action, choice.role)):
                outcomes[known.intent.id] = refusal
        passed = [known for known in theirs if known.intent.id not in outcomes]
        ids = [known.intent.id for known in passed]
        outcomes |= zip(ids, deciding.make(passed, choice), strict=True)
    return outcomes


def require_sendable(repeat: Suppression, role: Role) -> None:
    earlier = repeat.intent
    if not role.is_member or (earlier.channel.is_critical and not role.is_owner):
        raise Forbidden("This takes a member of the service, and an owner on a critical channel.")
    if not repeat.is_look_alike:
        raise NotSendable("It had the row's own name, so it is the same action.")
    if earlier.in_doubt or not earlier.settled_at:
        raise ReconciliationRequired("The row that it looks like must be settled first.")
    if not earlier.has_payload:
        raise NotSendable("Its content is no longer kept. Have its caller send it under a key.")


@transaction.atomic
def send_look_alike(repeat: Suppression, *, actor: Actor, reason: str) -> Intent:
    """As a new row of its caller's, which this person releases. Asked again, it gives that row."""
    earlier = repeat.intent = transitions.lock(repeat.intent_id)
    roles.require_member(actor, earlier.service_id)
    reason = history.validate_text(reason)
    require_sendable(repeat, Role.of(actor, earlier.service))
    if sent := sent_for(repeat):
        return sent
    if retired := retirement.what_is_retired(earlier.channel, actor):
        raise retirement.refusal(retired)
    payload = documents.load(payloads.body(earlier))
    is_mail = earlier.channel.adapter.payload_kind == "email"
    body = submissions.SubmissionBody(
        channel=earlier.channel.name,
        # A mailbox may drop a second mail with the first one's Message-ID.
        payload=without_its_id(payload) if is_mail else payload,
        reference=earlier.reference,
        purpose=earlier.purpose,
        recipient=earlier.recipient.split(", "),
        run_id=repeat.run_id,
        summary=None if earlier.gist_is_content else earlier.summary,
        follows=earlier.id,
    )
    submission = submissions.prepare(body, channel=earlier.channel, key=_key(repeat))
    caller = Actor.parse(repeat.caller, service_id=earlier.service_id)
    if not (new_id := recording.record_for_approval(submission, earlier, caller)):
        raise Conflict("Another row has the key that this one would have.")
    new = Intent.objects.get(id=new_id)
    deciding.decide(new, actor=actor, action=Action.RELEASE, reason=reason, version=new.version)
    return Intent.objects.get(id=new_id)


def sent_for(repeat: Suppression) -> Intent | None:
    return Intent.objects.filter(
        channel=repeat.channel_id, key=_key(repeat), holds_key=True
    ).first()


def _key(repeat: Suppression) -> str:
    return f"look-alike-{repeat.id}:{repeat.intent_id}"
