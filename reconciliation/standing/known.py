"""All that is known about an action now, whoever is asking."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from typing import Any, Self
from uuid import UUID

from django.db.models import Q, prefetch_related_objects
from django.utils import timezone

from ledger import db, replay_cover, twins
from ledger.db.compiled import Compiled, array_param
from ledger.models import Event, History, Intent
from ledger.states import Awaits, State
from reconciliation.models import (
    SENDS,
    Action,
    Case,
    CaseKind,
    Decision,
    Discrepancy,
    DiscrepancyKind,
    Evidence,
    Finding,
    Origin,
    Status,
)
from reconciliation.models.evidence import Resemblance

_OF_THESE = Q(intent__in=array_param("ids", "uuid"))
# By the property that holds them.
_SOURCES: dict[str, Compiled[Any]] = {
    "_cases": Compiled(Case.objects.filter(_OF_THESE).select_related("owner")),
    "record": Compiled(Evidence.objects.filter(_OF_THESE)),
    "decisions": Compiled(Decision.objects.filter(_OF_THESE)),
    "_discrepancies": Compiled(Discrepancy.objects.filter(_OF_THESE)),
    "entries": Compiled(History.objects.filter(_OF_THESE).order_by("id")),
}


def _read(name: str, intents: Sequence[Intent]) -> dict[UUID, list[Any]]:
    by_id = {intent.id: intent for intent in intents}
    found: dict[UUID, list[Any]] = {intent_id: [] for intent_id in by_id}
    for each in _SOURCES[name](size=len(by_id), ids=db.array(by_id)):
        each.intent = by_id[each.intent_id]
        found[each.intent_id].append(each)
    return found


@dataclass
class Standing:
    """Each fact is read once. To act on one, make it under the row's lock."""

    intent: Intent
    now: datetime = field(default_factory=timezone.now)

    @classmethod
    def of_many(cls, intents: Sequence[Intent], now: datetime | None = None) -> list[Self]:
        """In a fixed number of queries, but for what is known of attempts and twins."""
        prefetch_related_objects(intents, "channel")
        standings = {intent.id: cls(intent, now or timezone.now()) for intent in intents}
        for name in ("_cases", "record", "decisions", "_discrepancies"):
            for intent_id, found in _read(name, [s.intent for s in standings.values()]).items():
                vars(standings[intent_id])[name] = found
        return [standings[intent.id] for intent in intents]

    @cached_property
    def entries(self) -> list[History]:
        """Its stored history, oldest first."""
        return self._own("entries")

    @property
    def comments(self) -> list[History]:
        """Newest first."""
        return [entry for entry in reversed(self.entries) if entry.event == Event.COMMENTED]

    # Cases, holds and requests

    @cached_property
    def _cases(self) -> list[Case]:
        return self._own("_cases")

    @cached_property
    def cases(self) -> dict[str, Case]:
        """By kind, open or not."""
        return {case.kind: case for case in self._cases}

    @cached_property
    def case(self) -> Case | None:
        return next((case for case in self.cases.values() if not case.closed_at), None)

    @cached_property
    def dismissal(self) -> Case | None:
        """The latest case that a person ended by saying why, while that describes the row."""
        settled_at = self.intent.settled_at
        ended = [
            (case.dismissed_at, case)
            for case in self.cases.values()
            if settled_at and case.dismissed_at and case.dismissed_at >= settled_at
        ]
        return max(ended, key=lambda pair: pair[0])[1] if ended else None

    @cached_property
    def decisions(self) -> list[Decision]:
        return self._own("decisions")

    @cached_property
    def request(self) -> Decision | None:
        return next((d for d in self.decisions if d.status == Status.AWAITING_APPROVAL), None)

    @cached_property
    def hold(self) -> Decision | None:
        """The decision that holds it now."""
        is_held = any(case.is_held(self.now) for case in self.cases.values())
        return self._applied(Action.HOLD)[-1] if is_held else None

    @cached_property
    def rejected_by(self) -> str:
        """Who rejected a request or a plan to send it, unless an owner has agreed to one since."""
        return next((case.rejected_by for case in self.cases.values() if case.rejected_by), "")

    @cached_property
    def rejection(self) -> Decision | None:
        """The latest rejected request, unless the row has been sent or settled on since."""
        for decision in reversed(self.decisions):
            if decision.status == Status.REJECTED:
                return decision
            if decision.status == Status.APPLIED and decision.action in SENDS:
                break
        return None

    @cached_property
    def submitters(self) -> set[str]:
        """Its caller, and whoever made the person's token that submitted it."""
        recorded = (entry for entry in self.entries if entry.event == Event.RECORDED)
        makers = (entry.detail.get("made_by") for entry in recorded)
        return {self.intent.caller, *filter(None, makers)}

    # Findings

    @cached_property
    def record(self) -> list[Evidence]:
        """Every step, oldest first, whether it counts or not."""
        return self._own("record")

    @cached_property
    def findings(self) -> list[Evidence]:
        """The steps that a decision may cite."""
        return [
            step
            for step in self.record
            if step.after_attempt == self.intent.attempt_count
            and step.id > self.intent.disregard_evidence_through
            and not step.is_withdrawn
            # Nothing was checked by a file that could not have shown the row.
            and step.resemblance != Resemblance.OUT_OF_SIGHT
        ]

    @cached_property
    def _discrepancies(self) -> list[Discrepancy]:
        return self._own("_discrepancies")

    @cached_property
    def unexplained(self) -> set[str]:
        """The kinds of its discrepancies that nobody has explained."""
        return {each.kind for each in self._discrepancies if each.is_unexplained}

    @cached_property
    def discrepancies(self) -> set[str]:
        """Their kinds, explained or not. An explanation does not change the provider's records."""
        return {each.kind for each in self._discrepancies if not each.is_retracted}

    @property
    def is_shown_by_a_discrepancy(self) -> bool:
        return bool(self.unexplained & {DiscrepancyKind.TWICE, DiscrepancyKind.NOT_IN_LEDGER})

    @cached_property
    def acceptance(self) -> Evidence | None:
        """The finding that bars every send. Only its withdrawal or a reopening lifts that."""
        reopened = [decision.decided_at for decision in self._applied(Action.REOPEN)]
        for step in reversed(self.record):
            is_taken_back = any(step.recorded_at <= at for at in reopened)
            is_yes = step.finding == Finding.ACCEPTED and not is_taken_back
            if (is_yes or step.several_matches) and not step.is_withdrawn:
                return step
        return None

    @cached_property
    def evidence(self) -> Evidence | None:
        """What a decision cites: a yes, or else the latest finding that is not weaker.

        `buckets` has the same rule in SQL, and a test holds the two equal.
        """
        steps = self.findings
        found = [step for step in steps if step.finding == Finding.ACCEPTED]
        weighty = [step for step in steps if step.is_conclusive or step.origin == Origin.PERSON]
        return (found or weighty or steps)[-1] if steps else None

    @property
    def key_evidence(self) -> list[Evidence]:
        """For whoever decides, newest first: all that people found, and any yes, even withdrawn."""
        return [
            step
            for step in reversed(self.record)
            if step == self.evidence
            or step.finding == Finding.ACCEPTED
            or (step in self.findings and (step.is_conclusive or step.origin == Origin.PERSON))
        ]

    @cached_property
    def is_contradicted(self) -> bool:
        """Whether its record says both that it was accepted and that it was not."""
        intent = self.intent
        if not (intent.in_doubt or intent.cleared_through):
            return False
        is_reopened = intent.withdrawn_through == intent.attempt_count
        if is_reopened and not any(step.is_a_persons_word for step in self.findings):
            return True
        return {Finding.ACCEPTED, Finding.NOT_ACCEPTED} <= {step.finding for step in self.findings}

    @cached_property
    def probable_match(self) -> Evidence | None:
        """A file's line that is probably this row, if nobody has confirmed it or looked since."""
        if self.intent.state != State.UNKNOWN or any(s.is_conclusive for s in self.findings):
            return None
        compared = (Resemblance.PROBABLE, Resemblance.CONTESTED)
        said = [s for s in self.findings if s.resemblance in compared or s.origin == Origin.PERSON]
        return said[-1] if said and said[-1].resemblance == Resemblance.PROBABLE else None

    @property
    def is_found_accepted(self) -> bool:
        """It was marked failed, and a check says otherwise."""
        return self.intent.state == State.FAILED and self.acceptance is not None

    @property
    def is_disputed(self) -> bool:
        return self.case is not None and self.case.kind == CaseKind.DISPUTED

    @cached_property
    def is_in_the_providers_records(self) -> bool:
        return any(
            step.finding == Finding.ACCEPTED and step.origin in (Origin.LOOK_UP, Origin.EVENT)
            for step in self.record
        )

    @cached_property
    def is_proven(self) -> bool:
        """Whether the provider itself has said that it accepted it."""
        intent = self.intent
        answered = (replay_cover.proves_acceptance(intent, a) for a in intent.attempts.all())
        reported = (
            step.origin == Origin.CALLER and step.after_attempt > intent.withdrawn_through
            for step in self.record
        )
        return self.is_in_the_providers_records or any(reported) or any(answered)

    @property
    def may_have_arrived(self) -> bool:
        """In doubt, or out of it on one person's word, which must not lower the bar for a send."""
        return self.intent.in_doubt or (self.intent.is_declared and not self.is_proven)

    def acceptance_rests_on(self, step: Evidence) -> bool:
        """Whether it would be accepted on nobody's word without this step."""
        others = (s for s in self.findings if s.finding == Finding.ACCEPTED and s.id != step.id)
        return self.intent.is_declared and not self.is_proven and not any(others)

    def closing_rests_on(self, step: Evidence) -> bool:
        """Whether it was closed in doubt, and without this step nothing was checked."""
        intent, closings = self.intent, self._applied(Action.CLOSE)
        if not (intent.state == State.CLOSED and intent.in_doubt and closings) or intent.erased_at:
            return False
        is_cited = closings[-1].evidence_id == step.id
        has_others = any(each.id != step.id for each in self.findings)
        is_replaced = bool(self._applied(Action.REPLACE))
        return (is_cited or step in self.findings) and not (has_others or is_replaced)

    def failure_rests_on(self, step: Evidence) -> bool:
        """Whether it would have been marked failed with no finding of "not accepted" left."""
        if self.intent.state in (State.ACCEPTED, State.CLOSED) or not self.intent.cleared_through:
            return False
        by_id = {each.id: each for each in self.record}
        proven = {
            each.after_attempt
            for each in self.record
            if each.finding == Finding.NOT_ACCEPTED and not each.is_withdrawn and each.id != step.id
        }
        cited = [by_id[d.evidence_id] for d in self._applied(Action.MARK_FAILED) if d.evidence_id]
        return max((each.after_attempt for each in cited), default=0) not in proven

    # Twins

    @cached_property
    def unresolved_twins(self) -> list[Intent]:
        """The first few that are in doubt and have an open case."""
        intent = self.intent
        return twins.unresolved(intent.service_id, intent.twin_hash, besides=intent.id)

    @cached_property
    def stand_in(self) -> UUID | None:
        """The twin that a retry might duplicate."""
        return twins.stand_ins([self.intent], even_failed=False).get(self.intent.id)

    @cached_property
    def copy(self) -> Intent | None:
        """For a row that was not sent: another that carries the same content."""
        intent = self.intent
        if intent.awaits == Awaits.LOOK_ALIKE:
            other_id = intent.resembles
        else:
            other_id = self.stand_in if intent.state in (State.FAILED, State.CLOSED) else None
        if other_id is None:
            return None
        other = Intent.objects.get(id=other_id)
        contents = {row.content_hash or row.fingerprint for row in (intent, other)}
        return other if len(contents) == 1 else None

    @cached_property
    def later_twin(self) -> UUID | None:
        """As `stand_in`, or a newer twin that failed too, which a plan retries in its place."""
        return twins.stand_ins([self.intent]).get(self.intent.id)

    @staticmethod
    def read_later_twins(standings: Sequence["Standing"]) -> None:
        found = twins.stand_ins([known.intent for known in standings])
        for known in standings:
            known.later_twin = found.get(known.intent.id)

    def _own(self, name: str) -> list[Any]:
        return _read(name, [self.intent])[self.intent.id]

    def _applied(self, action: Action) -> list[Decision]:
        return [d for d in self.decisions if d.action == action and d.status == Status.APPLIED]
