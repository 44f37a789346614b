"""The judge: the provider's effects for one action, and what authorised each.

A request is one wish for the action: a key that the caller chose unprompted, a `follows` or a
replacement. A retry under a new key belongs to its first request. A request may
have one effect, and one more for each resend at risk and each `despite`.
"""

from collections import Counter
from dataclasses import dataclass

from ledger.models import Attempt, Intent
from reconciliation.models import Case, Evidence

UNAUTHORISED = "a second effect that nobody authorised"


class Broken(AssertionError):
    pass


def require(condition, otherwise):
    if not condition:
        raise Broken(otherwise)


@dataclass(frozen=True)
class Effect:
    row: str
    number: int


class Judge:
    def __init__(self, *, counts_only=False):
        """With `counts_only`, nothing short of an unauthorised effect is a fault."""
        self.counts_only, self.reached = counts_only, set()
        self.request_of, self.grants = {}, Counter()
        # `_repeats` are the attempts that were claimed in spite of an earlier effect.
        self.effects, self._repeats, self._unsettled = [], set(), {}

    def expect(self, condition, otherwise):
        require(condition or self.counts_only, otherwise)

    def claimed(self, row, number):
        """An attempt is judged at its claim, on what the ledger could know then."""
        attempt = Attempt.objects.select_related("permit", "intent").get(intent=row, number=number)
        request, action = self.request_of[row], attempt.intent.twin_hash
        others = {name for name, its in self._unsettled.items() if its == action} - {row}
        self.expect(not others, "a row went while its twin was in flight or in doubt")
        if attempt.permit:
            self.reached.add(f"a permit to {attempt.permit.route}")
            self.grants[request] += attempt.permit.route == "risk"
        # A second key is a request of its own only once the first is settled.
        if any(
            (self.request_of[effect.row] == request or effect.row in others)
            and not self._is_denied(effect)
            for effect in self.effects
        ):
            self._repeats.add(Effect(row, number))
        self._unsettled[row] = action

    def happened(self, row, number):
        effect, request = Effect(row, number), self.request_of[row]
        self.grants[request] -= effect in self._repeats
        require(self.grants[request] >= 0, UNAUTHORISED)
        if self.effects:
            self.reached.add("a second effect")
        self.effects.append(effect)

    def check(self):
        """After every move. Returns the rows, oldest first."""
        rows = {str(row.id): row for row in Intent.objects.filter(purpose="refund")}
        self.expect(rows.keys() == self.request_of.keys(), "a row was lost, or made by nobody")
        owned = Case.objects.open().of_doubt().filter(owner__isnull=False)
        in_doubt = {row.id for row in rows.values() if row.is_unresolved}
        self.expect(
            in_doubt == set(owned.values_list("intent", flat=True)), "doubt without an owner"
        )
        flying = [row.twin_hash for row in rows.values() if row.state == "in_flight"]
        self.expect(len(flying) == len(set(flying)), "two twins are in flight")
        for name, row in rows.items():
            own = [effect for effect in self.effects if effect.row == name]
            if row.state == "accepted":
                self.expect(own or row.is_declared, "accepted, with no effect")
            elif not (row.in_doubt or row.state == "in_flight"):
                self.expect(all(map(self._was_once_denied, own)), f"{row.state}, with an effect")
            self.reached.add(row.state)
        self._unsettled = {
            name: row.twin_hash
            for name, row in rows.items()
            if row.is_unresolved or row.state == "in_flight"
        }
        return [rows[name] for name in self.request_of]

    def _findings(self, effect):
        steps = Evidence.objects.filter(intent=effect.row, after_attempt__gte=effect.number)
        return steps.order_by("id")

    def _was_once_denied(self, effect):
        """On a row that is out of doubt. Withdrawing the denial must bring the doubt back."""
        denials = self._findings(effect).filter(finding="not_accepted")
        is_closed = Intent.objects.filter(id=effect.row, state="closed").exists()
        return (denials if is_closed else denials.filter(withdrawal=None)).exists()

    def _is_denied(self, effect):
        """Whether a person's wrong finding, which still stands, hides it from the ledger."""
        row = Intent.objects.get(id=effect.row)
        if row.state == "accepted" or row.cleared_through < effect.number:
            return False
        latest = self._findings(effect).filter(withdrawal=None).last()
        return row.state != "failed" or latest is None or latest.finding != "accepted"
