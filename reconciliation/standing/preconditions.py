"""What a row's record allows, whoever asks. Each function raises the reason why not."""

from ledger import replay_cover, twins
from ledger.errors import Conflict, NotRetryable, ReconciliationRequired, TwinStandsIn
from ledger.states import Awaits, State
from reconciliation.errors import (
    Expired,
    NoLookUp,
    NotAwaitingApproval,
    NotFailed,
    NotInDoubt,
    NotReopenable,
    NotReplaceable,
    ProofRequired,
    TooEarly,
)
from reconciliation.models import ANSWERS, Action, CaseKind, Evidence, Finding
from reconciliation.standing.known import Standing

# These may overtake a resend that is still waiting for a worker.
STOPS_A_RESEND = (Action.CLOSE, Action.MARK_ACCEPTED)
# Onceward does not know these endpoints' words, so a success from one can be a mistake.
JUDGED_BY_STATUS = ("http", "webhook", "api", "caller")
DISMISSABLE = (CaseKind.FAILED, CaseKind.UNDONE, CaseKind.PARTLY_REFUSED, CaseKind.DISCREPANCY)


def decision(known: Standing, action: str) -> None:
    if action == Action.HOLD:
        _hold(known)
    elif action in ANSWERS:
        _answer(known, action)
    elif action == Action.REOPEN:
        _reopen(known)
    elif action == Action.REPLACE:
        _replace(known)
    else:
        _state(known, action)
        _finding(known, action)
    if action in (Action.REPLAY, Action.RESEND_AT_RISK):
        twins.refuse_unresolved(known.unresolved_twins)
        unexpired(known)
    if action == Action.REPLAY:
        replay_cover.require(known.intent, known.now)


def cited(known: Standing, action: str) -> Evidence | None:
    needs_none = action in (Action.HOLD, Action.REOPEN, *ANSWERS)
    is_plain = action == Action.REPLACE and not known.may_have_arrived
    return None if needs_none or is_plain else known.evidence


def open_case(known: Standing) -> None:
    if known.case is None:
        raise NotInDoubt(f"This row is {known.intent.state} and has no open case.")


def evidence(known: Standing) -> None:
    state = known.intent.state
    if state == State.IN_FLIGHT:
        raise TooEarly("An attempt is open. Check again when it has ended.")
    if state != State.ACCEPTED:
        _once_in_doubt(known)


def denial(known: Standing) -> None:
    """For a finding of "not accepted"."""
    if known.now < (settles_at := replay_cover.settles_at(known.intent)):
        raise TooEarly(
            "The provider may still be working on this request, so its absence proves nothing "
            "yet. Check again once the channel's settle time has passed.",
            not_before=settles_at,
        )


def look_up(known: Standing) -> None:
    if not known.intent.channel.adapter.has_look_up:
        raise NoLookUp("This channel's provider has no records that Onceward can ask.")
    if not known.intent.has_payload:
        raise NoLookUp("This row's content has been erased.")
    _once_in_doubt(known)


def dismissal(known: Standing) -> None:
    if known.case is None or known.case.kind not in DISMISSABLE:
        state = known.intent.get_state_display().lower()
        raise NotFailed(f"This row is {state}, and has no case that can be dismissed.")
    if known.is_found_accepted:
        raise ProofRequired("A finding says that it was accepted. Mark it so, or withdraw that.")


def not_found_accepted(known: Standing) -> None:
    """Nothing goes again, by any route or by a plain retry, against such a finding."""
    if known.is_shown_by_a_discrepancy:
        raise ProofRequired("The provider's records show it. Explain that discrepancy first.")
    if (step := known.acceptance) and step.several_matches:
        raise ProofRequired("The provider's records show it more than once already.")
    if step:
        raise ProofRequired(
            f"{step.recorded_by} found that the provider accepted it. That stands until it is "
            "withdrawn."
        )


def unexpired(known: Standing) -> None:
    if known.intent.has_expired(known.now):
        raise Expired("The caller said that this is no longer worth sending.")


def retry_once_failed(known: Standing, *, is_unattended: bool = False) -> None:
    """For a row in doubt: what would stop its retry if it were marked failed."""
    unexpired(known)
    if known.intent.refusal_was_handed:
        raise NotRetryable("Its caller was handed a refusal, so only the caller can send it again.")
    if known.later_twin if is_unattended else known.stand_in:
        raise TwinStandsIn("The caller has submitted the same action under another key.")


def safe_to_automate(known: Standing) -> None:
    """What a person may weigh on one row, and a plan or a policy may not."""
    if known.hold:
        raise Conflict("Someone has put it on hold.")
    if known.request:
        raise Conflict("A request about it is waiting for approval.")
    if known.is_contradicted:
        raise Conflict(
            "Its record is contradicted. Withdraw what is wrong, or decide it by itself."
        )
    if known.probable_match:
        raise Conflict("An export probably shows it. Confirm that, or decide it by itself.")


def _once_in_doubt(known: Standing) -> None:
    if CaseKind.UNKNOWN not in known.cases:
        raise NotInDoubt(f"This row is {known.intent.state} and has never been in doubt.")


def _state(known: Standing, action: str) -> None:
    intent = known.intent
    if intent.state == State.UNKNOWN:
        return
    if intent.state == State.QUEUED and intent.in_doubt and action in STOPS_A_RESEND:
        return
    # A row that was closed or failed on a person's word can turn out to have been accepted.
    was_judged = intent.in_doubt or intent.cleared_through
    is_open_to_correction = intent.state not in (State.ACCEPTED, State.IN_FLIGHT)
    if not (action == Action.MARK_ACCEPTED and was_judged and is_open_to_correction):
        raise NotInDoubt(f"This row is {intent.state}, so there is nothing of that kind to decide.")


def _finding(known: Standing, action: str) -> None:
    if action in (Action.REPLAY, Action.RESEND_AT_RISK, Action.MARK_FAILED):
        not_found_accepted(known)
    if known.evidence is None:
        raise ReconciliationRequired(
            "Nothing has been checked since the latest attempt. Record what you checked first."
        )
    if action == Action.MARK_ACCEPTED and known.evidence.finding != Finding.ACCEPTED:
        raise ProofRequired("It needs a finding that the provider accepted it.")
    if action == Action.MARK_FAILED and known.evidence.finding != Finding.NOT_ACCEPTED:
        raise ProofRequired(
            "It needs proof that the provider did not accept it. An empty search is not proof."
        )


def _answer(known: Standing, action: str) -> None:
    intent = known.intent
    if not intent.awaits_approval:
        raise NotAwaitingApproval(f"This row is {intent.state}, and does not wait for approval.")
    if action == Action.SAME_ACTION and intent.awaits != Awaits.LOOK_ALIKE:
        raise NotAwaitingApproval("It does not wait because it looks like an earlier row.")
    if action == Action.RELEASE:
        unexpired(known)


def _hold(known: Standing) -> None:
    open_case(known)
    if known.intent.state == State.IN_FLIGHT:
        raise NotInDoubt("An attempt is open, and a hold cannot stop it.")


def _replace(known: Standing) -> None:
    intent = known.intent
    if intent.channel.adapter.payload_kind != "email":
        raise NotReplaceable("Only an email can be sent to another address.")
    if intent.service_id != intent.channel.service_id:
        raise NotReplaceable("It went by another service's channel, which only that one may use.")
    if intent.erased_at:
        raise NotReplaceable("Its content has been erased.")
    if intent.is_sensitive or intent.channel.sensitive:
        raise NotReplaceable("Its content is sensitive, so nobody may send it elsewhere.")
    if hasattr(intent, "replaced_by"):
        raise NotReplaceable("This row has already been replaced.")
    if intent.state == State.IN_FLIGHT or (intent.state == State.QUEUED and intent.in_doubt):
        raise NotReplaceable("An attempt is open or waiting. Let it end, or hold the case.")
    unexpired(known)
    if intent.state != State.ACCEPTED:
        not_found_accepted(known)
    if known.may_have_arrived:
        _finding(known, Action.REPLACE)


def _reopen(known: Standing) -> None:
    intent = known.intent
    is_bare = intent.channel.provider in JUDGED_BY_STATUS
    if intent.state != State.ACCEPTED or (
        known.is_in_the_providers_records if is_bare else known.is_proven
    ):
        raise NotReopenable(
            "Only an acceptance that rests on a person's word, a caller's report or a bare HTTP "
            "status can be reopened."
        )
    if not intent.has_payload or intent.window_has_passed(known.now):
        raise NotReopenable("Its content has been erased, or its duplicate window has passed.")
