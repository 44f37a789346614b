"""A row in plain words: how it stands, and what to do next."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import NamedTuple

from django.db.models import prefetch_related_objects
from django.utils import timezone

from console.pages.common import seen
from console.templatetags.onceward import in_zone
from ledger import twins
from ledger.errors import Conflict
from ledger.models import Attempt, Intent
from ledger.models.attempt import PARTLY_REFUSED
from ledger.states import State
from reconciliation.decisions import gate
from reconciliation.errors import NotInDoubt, NotReopenable, NotReplaceable
from reconciliation.models import Action, Case, Decision, Evidence, Finding, Status
from reconciliation.models.evidence import Resemblance


class Option(NamedTuple):
    action: Action
    obstacle: str


@dataclass
class Row:
    intent: Intent

    @classmethod
    def many(cls, intents: Sequence[Intent]) -> list["Row"]:
        """With what a list shows of them, in a fixed number of queries. Load each with its case."""
        prefetch_related_objects(intents, "channel")
        with_cases = [intent for intent in intents if hasattr(intent, "case")]
        prefetch_related_objects(with_cases, "case__owner", "evidence", "decisions")
        attempts = Attempt.objects.filter(PARTLY_REFUSED, intent__in=[i.id for i in intents])
        refused = dict(attempts.values_list("intent", "refused_recipients"))
        rows = [cls(intent) for intent in intents]
        for row in rows:
            row.refused_recipients = refused.get(row.intent.id) or {}
        return rows

    @cached_property
    def case(self) -> Case | None:
        return self.intent.case if self.intent.case_is_open else None

    @cached_property
    def evidence(self) -> Evidence | None:
        return gate.standing_evidence(self.intent) if hasattr(self.intent, "case") else None

    @property
    def seen_owner(self) -> str:
        """For the Take button, which must not take a case from someone who has just taken it."""
        return json.dumps(seen.of_a_case(self.intent))

    @cached_property
    def is_contradicted(self) -> bool:
        return self.case is not None and gate.is_contradicted(self.intent)

    @cached_property
    def probable_match(self) -> Evidence | None:
        if not (self.case and gate.has_probable_match(self.intent)):
            return None
        return [s for s in self.intent.evidence.all() if s.resemblance == Resemblance.PROBABLE][-1]

    @property
    def is_found_accepted(self) -> bool:
        """It was marked failed, and a later check says otherwise."""
        is_failed = self.intent.state == State.FAILED
        return is_failed and self.evidence is not None and self.evidence.finding == Finding.ACCEPTED

    @property
    def is_dismissed(self) -> bool:
        if self.intent.state != State.FAILED or self.is_found_accepted:
            return False
        failure = getattr(self.intent, "failure", None)
        return bool(failure and failure.dismissed_at)

    @property
    def is_disputed(self) -> bool:
        """It stands as accepted, and a later check says otherwise."""
        is_accepted, latest = self.intent.state == State.ACCEPTED, self.evidence
        if not (is_accepted and latest and latest.finding == Finding.NOT_ACCEPTED):
            return False
        return latest.recorded_at > (self.intent.settled_at or latest.recorded_at)

    @cached_property
    def awaiting_approval(self) -> Decision | None:
        decisions = self.intent.decisions.all()
        return next((d for d in decisions if d.status == Status.AWAITING_APPROVAL), None)

    @cached_property
    def refused_recipients(self) -> dict[str, str]:
        return self.intent.refused_recipients

    @cached_property
    def next_step(self) -> str:
        intent, now = self.intent, timezone.now()
        match intent.state:
            case State.UNKNOWN:
                return self._next_step_in_doubt(now)
            case State.QUEUED if intent.waits_for_its_caller:
                return "Wait for its caller"
            case State.QUEUED:
                return "Wait: one resend is allowed" if intent.in_doubt else "Wait for a worker"
            case State.IN_FLIGHT:
                return "Wait for the answer"
            case State.FAILED if self.is_dismissed:
                return "None"
            case State.FAILED:
                return "Mark accepted" if self.is_found_accepted else "Fix the cause, then retry"
        return "Contact the refused recipients" if self.refused_recipients else "None"

    def _next_step_in_doubt(self, now: datetime) -> str:
        if self.awaiting_approval:
            return f"Awaiting approval: {self.awaiting_approval.get_action_display().lower()}"
        if self.case and (until := self.case.held_until) and self.case.is_held(now):
            return f"On hold until {in_zone(until)}"
        if self.evidence is None:
            return "Reconcile: no retry yet"
        if len({step.finding for step in self.intent.evidence.all()}) > 1 and self.is_contradicted:
            return "Resolve the contradiction"
        if self.probable_match:
            return "Check the probable match"
        return {
            Finding.ACCEPTED: "Mark accepted",
            Finding.NOT_ACCEPTED: "Mark failed",
        }.get(Finding(self.evidence.finding), "Decide without proof")

    @property
    def sentence(self) -> str:
        intent = self.intent
        match intent.state:
            case State.UNKNOWN if self.awaiting_approval:
                return "It may have happened. Nothing is sent until the request below is answered."
            case State.UNKNOWN if intent.channel.is_callers and not self.evidence:
                return "Its caller began this and may have done it. Reconcile before deciding."
            case State.UNKNOWN if self.evidence:
                return "The provider may have accepted this. Evidence is recorded: now decide."
            case State.UNKNOWN:
                return "The provider may have accepted this. Reconcile before deciding."
            case State.QUEUED if intent.waits_for_its_caller:
                return "This waits for its caller to come back and perform it. No worker will."
            case State.IN_FLIGHT if intent.channel.is_callers:
                return "Its caller is performing this now."
            case State.QUEUED if intent.in_doubt:
                return "A decision allowed one more attempt, which is waiting for a worker."
            case State.QUEUED if twins.unresolved(intent.service_id, intent.twin_hash).exists():
                return "The provider has not taken this. It waits until its twin is settled."
            case State.QUEUED:
                return f"The provider has not taken this. It is due at {in_zone(intent.due_at)}."
            case State.IN_FLIGHT:
                return "This is being sent now."
            case State.FAILED if self.is_found_accepted:
                return "This was marked failed, but the latest finding is that it was accepted."
            case State.FAILED if twins.stand_ins([intent], even_failed=False):
                return "The provider did not accept this, but the action has another row."
            case State.FAILED:
                return "The provider did not accept this, so a retry cannot duplicate it."
            case State.ACCEPTED if self.is_disputed:
                return "This stands as accepted, but the latest finding is that it was not."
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

    def options(self) -> list[Option]:
        """The decisions that belong to this state, each with what stands in its way."""
        options = []
        for action in Action:
            try:
                gate.check(self.intent, action, timezone.now())
                options.append(Option(action, ""))
            except (NotInDoubt, NotReopenable, NotReplaceable):
                continue
            except Conflict as refusal:
                options.append(Option(action, refusal.message))
        return options
