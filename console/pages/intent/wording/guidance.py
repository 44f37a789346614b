"""A row's standing in plain words."""

import json
from functools import cached_property

from console.pages.common import seen
from console.templatetags.onceward import in_zone
from ledger import limits, transitions
from ledger.intake import names
from ledger.models import Event
from ledger.states import Awaits, ClosedReason, State
from reconciliation.models import CaseKind, Cause, DiscrepancyKind, Finding
from reconciliation.standing import steps
from reconciliation.standing.known import Standing

_WHY_IT_WAITS: dict[str, str] = {
    Awaits.LOOK_ALIKE: "Looks like a repeat",
    Awaits.AMOUNT: "Needs approval",
    Awaits.BUDGET: "Past its budget",
}
_WHY_BY_FINDING: dict[str, str] = {
    Finding.ACCEPTED: "Found at the provider",
    Finding.NOT_ACCEPTED: "Found not sent",
    Finding.NOTHING_FOUND: "Nothing found",
    Finding.INCONCLUSIVE: "Could not tell",
}
_WHY_BY_CAUSE: dict[str, str] = {
    Cause.UNCLEAR_ANSWER: "Unclear answer",
    Cause.OWN_ERROR: "Unclear answer",
    Cause.RESTORED: "Restored from a backup",
}
_WHY_BY_KIND: dict[str, str] = {
    CaseKind.FAILED: "Not sent",
    CaseKind.DISPUTED: "Disputed",
    CaseKind.UNDONE: "Undone",
    CaseKind.PARTLY_REFUSED: "Partly refused",
    CaseKind.AWAITING_CALLER: "Awaiting its caller",
    CaseKind.DISCREPANCY: "Discrepancy",
}
_NEXT_BY_KIND: dict[str, str] = {
    CaseKind.DISPUTED: "Reopen it, or withdraw the finding",
    CaseKind.UNDONE: "Put it right, then say what was done",
    CaseKind.PARTLY_REFUSED: "Contact the refused recipients",
    CaseKind.AWAITING_CALLER: "Have its caller ask again, or cancel it",
    CaseKind.DISCREPANCY: "Find out why, then explain it",
}


class Row(Standing):
    @property
    def seen_owner(self) -> str:
        """For the Take button, which must not take a case from someone who has just taken it."""
        return json.dumps(seen.of_a_case(self))

    @property
    def is_an_unnamed_tool(self) -> bool:
        return self.intent.channel.is_callers and self.intent.key.startswith(names.UNNAMED)

    @property
    def is_misstated(self) -> bool:
        return limits.is_misstated(self.intent)

    @cached_property
    def refused_recipients(self) -> dict[str, str]:
        return self.intent.refused_recipients

    @cached_property
    def later_events(self) -> set[str]:
        """Whether it was undone, and whether it bounced."""
        return {entry.event for entry in self.entries} & {Event.UNDONE, Event.BOUNCED}

    @property
    def is_undone(self) -> bool:
        return Event.UNDONE in self.later_events or DiscrepancyKind.UNDONE in self.discrepancies

    @cached_property
    def no_retry(self) -> str:
        return str(steps.obstacle(lambda: transitions.check_retry(self.intent, self.now)) or "")

    @property
    def gist(self) -> str:
        """What the action was, unless its title has said so."""
        intent = self.intent
        return next(
            (t for t in (intent.summary, intent.purpose) if t and t not in intent.title), ""
        )

    @cached_property
    def why(self) -> str:
        """Why it needs a person, in a few words."""
        if self.case is None:
            return ""
        if self.intent.awaits_approval:
            return _WHY_IT_WAITS[self.intent.awaits]
        if self.case.kind == CaseKind.UNKNOWN and self.evidence:
            return _WHY_BY_FINDING[self.evidence.finding]
        return _WHY_BY_KIND.get(self.case.kind) or _WHY_BY_CAUSE.get(self.case.cause, "No answer")

    @cached_property
    def next_step(self) -> str:
        intent, case = self.intent, self.case
        if self.request:
            return f"Awaiting approval: {self.request.get_action_display().lower()}"
        if intent.state == State.IN_FLIGHT:
            return "Wait for the answer"
        if case and case.held_until and self.hold:
            return f"On hold until {in_zone(case.held_until)}"
        if intent.awaits_approval:
            is_look_alike = intent.awaits == Awaits.LOOK_ALIKE
            return "Say if it is the same action" if is_look_alike else "Approve or decline"
        if case and case.kind in _NEXT_BY_KIND:
            return _NEXT_BY_KIND[case.kind]
        if intent.waits_for_its_caller:
            return "Wait for its caller"
        if intent.state == State.QUEUED:
            return "Wait: one resend is allowed" if intent.in_doubt else "Wait for a worker"
        if case is None:
            return "None"
        if intent.state == State.UNKNOWN:
            return self._next_step_in_doubt()
        if self.is_found_accepted:
            return "Mark accepted"
        return "It cannot be retried: dismiss it" if self.no_retry else "Fix the cause, then retry"

    def _next_step_in_doubt(self) -> str:
        if self.evidence is None:
            return "Check whether it arrived"
        if len({step.finding for step in self.record}) > 1 and self.is_contradicted:
            return "Withdraw the wrong finding"
        if self.probable_match:
            return "Check the probable match"
        return {
            Finding.ACCEPTED: "Mark accepted",
            Finding.NOT_ACCEPTED: "Mark failed",
        }.get(Finding(self.evidence.finding), "Choose whether to send it again")

    @property
    def sentence(self) -> str:
        intent = self.intent
        match intent.state:
            case State.UNKNOWN if self.request:
                return "It may have happened. Nothing is sent until the request below is answered."
            case State.UNKNOWN if intent.channel.is_callers and not self.evidence:
                return "Its caller began this and may have done it. Check before anything is sent."
            case State.UNKNOWN if self.acceptance:
                return "A check found that the provider accepted this. Nothing can be sent."
            case State.UNKNOWN if self.evidence:
                return "The provider may have accepted this. It has been checked, so now decide."
            case State.UNKNOWN:
                return "The provider may have accepted this. Check before anything is sent."
            case State.QUEUED if intent.awaits:
                return f"{intent.get_awaits_display()}, so nothing is sent until a person answers."
            case State.CLOSED if intent.closed_reason == ClosedReason.SAME_ACTION:
                return "A person said that an earlier row is the same action. Nothing was sent."
            case State.QUEUED if intent.waits_for_its_caller:
                return "This waits for its caller to come back and perform it. No worker will."
            case State.IN_FLIGHT if intent.channel.is_callers:
                return "Its caller is performing this now."
            case State.QUEUED if intent.in_doubt:
                return "A decision allowed one more attempt, which is waiting for a worker."
            case State.QUEUED if intent.channel.flow.may_hold_repeats:
                return "It may have been sent before a restore. If the provider has it, cancel it."
            case State.QUEUED if self.unresolved_twins:
                return "The provider has not taken this. It waits until its twin is settled."
            case State.QUEUED:
                return f"The provider has not taken this. It is due at {in_zone(intent.due_at)}."
            case State.IN_FLIGHT:
                return "This is being sent now."
            case State.FAILED if self.is_found_accepted:
                return "This was marked failed, but a finding says that it was accepted."
            case State.FAILED if intent.refusal_was_handed:
                return "The provider did not accept this, and its caller was told so."
            case State.FAILED if self.no_retry:
                return "The provider did not accept this, and it can no longer be retried."
            case State.FAILED if self.stand_in:
                return "The provider did not accept this, but the action has another row."
            case State.FAILED:
                return "The provider did not accept this, so a retry cannot duplicate it."
            case _ if self.case and self.case.kind == CaseKind.DISCREPANCY:
                return "The ledger and the provider's own records differ about this."
            case State.ACCEPTED if self.is_disputed:
                return "This stands as accepted, but a later finding is that it was not."
            case State.ACCEPTED if self.is_undone:
                return "The provider took this, and later said that it failed."
            case State.ACCEPTED if Event.BOUNCED in self.later_events:
                return "The provider took this, and it bounced."
            case State.ACCEPTED if self.refused_recipients:
                return "The provider took this for some recipients and refused the others."
            case State.ACCEPTED if (intent.result or {}).get("declared"):
                return "A person found that the provider took this. Delivery is a separate fact."
            case State.ACCEPTED if intent.channel.is_callers:
                return "Its caller reported that it did this. That is the caller's word."
            case State.ACCEPTED:
                return "The provider took this. Delivery is a separate fact."
        why = intent.get_closed_reason_display()
        if intent.in_doubt:
            return f"{why}. It will not be sent again, but the provider may have taken it."
        return f"{why}. The provider never took it, and it will not be sent."
