"""Which decisions a row's record allows, and who must agree. Nothing here writes."""

from collections.abc import Mapping
from datetime import datetime
from uuid import UUID

from ledger import replay_cover, twins
from ledger.errors import Conflict, ReconciliationRequired
from ledger.models import Intent
from ledger.states import State
from reconciliation.errors import Expired, NotInDoubt, NotReopenable, NotReplaceable, ProofRequired
from reconciliation.models import Action, Evidence, Finding, Origin, Status
from reconciliation.models.evidence import Resemblance

RESENDS = (Action.REPLAY, Action.RESEND_AT_RISK)
AT_RISK = (Action.RESEND_AT_RISK, Action.REPLACE)
# These may overtake a resend that is still waiting for a worker.
STOPS_A_RESEND = (Action.HOLD, Action.CLOSE, Action.MARK_ACCEPTED)
# Onceward does not know these endpoints' words, so a success from one can be a mistake.
JUDGED_BY_STATUS = ("http", "webhook", "api", "caller")


def counts(intent: Intent, step: Evidence) -> bool:
    return (
        step.after_attempt == intent.attempt_count
        and step.id > intent.case.disregard_evidence_through
        and not step.is_withdrawn
    )


def standing_evidence(intent: Intent) -> Evidence | None:
    """The latest step that counts, unless it is too weak to displace an earlier one.

    `buckets` and the database's gate have the same rule in SQL.
    """
    standing = None
    for step in intent.evidence.all():
        if counts(intent, step) and (standing is None or _displaces(step, standing)):
            standing = step
    return standing


def _displaces(step: Evidence, standing: Evidence) -> bool:
    if step.origin == Origin.PERSON:
        return True
    if step.origin == Origin.IMPORT and standing.finding == Finding.ACCEPTED:
        return step.finding == Finding.ACCEPTED
    return step.is_conclusive or not (standing.is_conclusive or standing.origin == Origin.PERSON)


def is_contradicted(intent: Intent) -> bool:
    """Whether its record says both that it was accepted and that it may not have been."""
    if not (intent.in_doubt or intent.cleared_through):
        return False
    steps = [step for step in intent.evidence.all() if counts(intent, step)]
    found = {step.finding for step in steps}
    if intent.withdrawn_through == intent.attempt_count and not any(
        step.is_a_persons_word for step in steps
    ):
        return True
    standing = standing_evidence(intent)
    is_disputed = Finding.NOT_ACCEPTED in found or (standing and not standing.is_conclusive)
    return Finding.ACCEPTED in found and bool(is_disputed)


def has_probable_match(intent: Intent) -> bool:
    """Whether a file probably shows it, and nobody has confirmed that or found otherwise."""
    if intent.state != State.UNKNOWN:
        return False
    steps = [step for step in intent.evidence.all() if counts(intent, step)]
    compared = (Resemblance.PROBABLE, Resemblance.CONTESTED)
    said = [s.resemblance for s in steps if s.resemblance in compared or s.origin == Origin.PERSON]
    return said[-1:] == [Resemblance.PROBABLE] and not any(step.is_conclusive for step in steps)


def check(intent: Intent, action: Action, now: datetime) -> Evidence | None:
    """Raise unless the action is allowed now. Returns the evidence that it must cite."""
    if action == Action.REOPEN:
        _check_reopen(intent, now)
        return None
    if action == Action.REPLACE:
        _check_replace(intent, now)
        if not may_have_arrived(intent):
            return None
    else:
        _check_state(intent, action)
    if action == Action.HOLD:
        return None
    evidence = standing_evidence(intent)
    if evidence is None:
        raise ReconciliationRequired(
            "Nothing has been checked since the latest attempt. Record what you checked first."
        )
    _check_finding(action, evidence)
    if action in (*RESENDS, Action.MARK_FAILED):
        refuse_if_found_accepted(intent)
    if action in RESENDS:
        twins.refuse_unresolved(intent.service_id, intent.twin_hash, besides=intent.id)
    if action in RESENDS and intent.has_expired(now):
        raise Expired("The caller said that this is no longer worth sending.")
    if action == Action.REPLAY:
        replay_cover.require(intent, now)
    return evidence


def may_have_arrived(intent: Intent) -> bool:
    """In doubt, or out of it on one person's word. That word must not lower the bar for a send."""
    return intent.in_doubt or (intent.is_declared and not provider_proved_acceptance(intent))


def needs_approval(
    intent: Intent, action: Action, evidence: Evidence | None, *, by_owner: bool
) -> bool:
    if action in AT_RISK:
        return may_have_arrived(intent) and (intent.channel.is_critical or not by_owner)
    if action == Action.MARK_FAILED:
        return intent.channel.is_critical and evidence is not None and evidence.is_a_persons_word
    return False


def refuse_unattended(intent: Intent, now: datetime) -> None:
    """What a person may weigh on one row, and a plan or a policy may not."""
    refuse_if_held(intent, now)
    if any(decision.status == Status.AWAITING_APPROVAL for decision in intent.decisions.all()):
        raise Conflict("A request about it is waiting for approval.")
    if is_contradicted(intent):
        raise Conflict(
            "Its record is contradicted. Withdraw what is wrong, or decide it by itself."
        )
    if has_probable_match(intent):
        raise Conflict("An export probably shows it. Confirm that, or decide it by itself.")


def refuse_if_held(intent: Intent, now: datetime) -> None:
    """A person may overrule a hold on one row. A plan, which has not read it, may not."""
    if hasattr(intent, "case") and intent.case.is_held(now):
        raise Conflict("Someone has put it on hold.")


def refuse_if_stood_in_for(intent: Intent, stand_ins: Mapping[UUID, UUID]) -> None:
    """Likewise, a person may retry a row whose twin may have taken its place. A plan may not."""
    if intent.id in stand_ins:
        raise Conflict("The caller has submitted the same action under another key.")


def is_found_accepted(intent: Intent) -> bool:
    try:
        refuse_if_found_accepted(intent)
    except ProofRequired:
        return True
    return False


def refuse_if_found_accepted(intent: Intent) -> None:
    """Nothing goes again, by any route or by a plain retry, against such a finding."""
    if any(step.several_matches and not step.is_withdrawn for step in intent.evidence.all()):
        raise ProofRequired("The provider's records show it more than once already.")
    standing = standing_evidence(intent)
    if standing and standing.finding == Finding.ACCEPTED:
        raise ProofRequired("The latest finding is that the provider accepted it.")


def provider_proved_acceptance(intent: Intent) -> bool:
    answered = (replay_cover.proves_acceptance(intent, a) for a in intent.attempts.all())
    reported = (
        step.origin == Origin.CALLER and step.after_attempt > intent.withdrawn_through
        for step in intent.evidence.all()
    )
    return any(answered) or any(reported) or _is_in_the_providers_records(intent)


def _is_in_the_providers_records(intent: Intent) -> bool:
    return any(
        step.finding == Finding.ACCEPTED and step.origin in (Origin.LOOK_UP, Origin.EVENT)
        for step in intent.evidence.all()
    )


def _check_state(intent: Intent, action: Action) -> None:
    if intent.state == State.UNKNOWN:
        return
    if intent.state == State.QUEUED and intent.in_doubt and action in STOPS_A_RESEND:
        return
    # A row that was closed or failed on a person's word can turn out to have been accepted.
    was_judged = intent.in_doubt or intent.cleared_through
    is_open_to_correction = intent.state not in (State.ACCEPTED, State.IN_FLIGHT)
    if action == Action.MARK_ACCEPTED and was_judged and is_open_to_correction:
        return
    raise NotInDoubt(f"This row is {intent.state}, so there is nothing of that kind to decide.")


def _check_finding(action: Action, evidence: Evidence) -> None:
    if action == Action.MARK_ACCEPTED and evidence.finding != Finding.ACCEPTED:
        raise ProofRequired("It needs a finding that the provider accepted it.")
    if action == Action.MARK_FAILED and evidence.finding != Finding.NOT_ACCEPTED:
        raise ProofRequired(
            "It needs proof that the provider did not accept it. An empty search is not proof."
        )


def require_replaceable(intent: Intent) -> None:
    if intent.channel.adapter.payload_kind != "email":
        raise NotReplaceable("Only an email can be sent to another address.")
    if intent.erased_at:
        raise NotReplaceable("Its content has been erased.")
    if intent.is_sensitive or intent.channel.sensitive:
        raise NotReplaceable("Its content is sensitive, so nobody may send it elsewhere.")
    if hasattr(intent, "replaced_by"):
        raise NotReplaceable("This row has already been replaced.")


def _check_replace(intent: Intent, now: datetime) -> None:
    require_replaceable(intent)
    if intent.state == State.IN_FLIGHT or (intent.state == State.QUEUED and intent.in_doubt):
        raise NotReplaceable("An attempt is open or waiting. Let it end, or hold the case.")
    if intent.has_expired(now):
        raise Expired("The caller said that this is no longer worth sending.")


def _check_reopen(intent: Intent, now: datetime) -> None:
    is_bare = intent.channel.provider in JUDGED_BY_STATUS
    is_proven = _is_in_the_providers_records if is_bare else provider_proved_acceptance
    if intent.state != State.ACCEPTED or is_proven(intent):
        raise NotReopenable(
            "Only an acceptance that rests on a person's word, a caller's report or a bare HTTP "
            "status can be reopened."
        )
    if not intent.has_payload or intent.window_has_passed(now):
        raise NotReopenable("Its content has been erased, or its duplicate window has passed.")
