"""Callers, workers, the sweep and people in any order, over the real functions and PostgreSQL."""

from collections import Counter
from dataclasses import replace

import pytest
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from ledger.models import Attempt, Intent
from ledger.sending import answers, calls, claims, sweep
from reconciliation.models import Case, Decision
from tests.support import database
from tests.support.endpoint import ACCEPT, LOSE_REPLY, LOSE_REQUEST
from tests.support.team import KEYED, Team

ANY = st.integers(0, 5)
BEHAVIOUR = st.sampled_from([LOSE_REPLY, LOSE_REQUEST, LOSE_REPLY, 400, 429, 500, ACCEPT])
ACTIONS = ["resend_at_risk", "replay", "mark_failed", "mark_accepted", "hold", "reopen", "close"]


class Ledger(RuleBasedStateMachine):
    def __init__(self, provider, has_keys, reached):
        super().__init__()
        database.empty()
        provider.effects.clear()
        provider.honours_keys = has_keys
        self.team, self.provider, self.reached = Team(provider), provider, reached
        self.channel = self.team.channel(**({"guarantee": KEYED} if has_keys else {}))
        self.ids, self.claims, self.answers = {}, [], []

    def some(self, index):
        return list(self.ids.values())[index % len(self.ids)]

    @initialize(behaviour=BEHAVIOUR)
    def begin(self, behaviour):
        self.submit("a")
        self.work(behaviour)

    @rule(key=st.sampled_from("ab"))
    def submit(self, key):
        intent = self.team.app.submit("crm", key=key).json()["id"]
        assert self.ids.setdefault(key, intent) == intent

    @rule()
    def claim(self):
        self.claims += claims.claim(self.channel.id, worker="test").claims

    @precondition(lambda self: self.claims)
    @rule(behaviour=BEHAVIOUR)
    def call(self, behaviour):
        self.provider.otherwise, claim = behaviour, self.claims.pop()
        self.answers.append(answers.Answer.to(claim, calls.make(claim)))

    @precondition(lambda self: self.answers)
    @rule(times=st.integers(0, 2))
    def write(self, times):
        """Never, after a crash. Twice, after a commit that went unheard."""
        for answer in [self.answers.pop()] * times:
            answers.write(self.channel.id, [answer])

    @rule(behaviour=BEHAVIOUR)
    def work(self, behaviour):
        self.claim()
        if self.claims:
            self.call(behaviour)
            self.write(1)

    @rule(minutes=st.sampled_from([10, 90]))
    def time_passes(self, minutes):
        database.pass_time(minutes=minutes)
        self.claims = [replace(claim, lease_ends=0) for claim in self.claims]
        sweep.sweep()

    @rule(
        index=ANY, looks=st.sampled_from(["badly", "well", "not"]), action=st.sampled_from(ACTIONS)
    )
    def support_decides(self, index, looks, action):
        self.decide(self.team.support, self.some(index), looks, action)

    @rule(index=ANY, looks=st.sampled_from(["badly", "well"]), action=st.sampled_from(ACTIONS[:3]))
    def an_owner_decides(self, index, looks, action):
        self.decide(self.team.owner, self.some(index), looks, action)

    def decide(self, person, intent, looks, action):
        truth = "accepted" if self.provider.copies[intent] else "not_accepted"
        if looks != "not":
            person.find(intent, truth if looks == "well" else "nothing_found")
        assert person.decide(intent, action).status_code in (201, 202, 403, 409)

    @rule()
    def approve(self):
        if decision := Decision.objects.filter(needs_approval=True).last():
            answer = self.team.owner.post(f"/decisions/{decision.id}/approve", reason="Agreed.")
            assert answer.status_code in (200, 409)

    @rule(index=ANY)
    def retry(self, index):
        assert self.team.support.retry(self.some(index)).status_code in (200, 202, 409)

    @invariant()
    def the_promise_holds(self):
        risked = Attempt.objects.filter(permit__route="risk").values_list("intent", flat=True)
        risks, copies = Counter(risked), self.provider.copies
        owned = set(Case.objects.filter(closed_at=None).values_list("intent", flat=True))
        intents = list(Intent.objects.all())
        assert {str(intent.id) for intent in intents} == set(self.ids.values())
        for intent in intents:
            effects = copies[str(intent.id)]
            assert effects <= 1 + risks[intent.id]
            assert effects or intent.state != "accepted"
            assert not effects or intent.in_doubt or intent.state in ("accepted", "in_flight")
            assert (intent.id in owned) == intent.case_is_open
            self.reached |= {intent.state, "a resend" if risks[intent.id] else intent.state}


@pytest.mark.parametrize("has_keys", [False, True])
def test_the_promise_holds_in_any_order(ledger, provider, has_keys):
    reached = set()
    run_state_machine_as_test(
        lambda: Ledger(provider, has_keys, reached),
        settings=settings(max_examples=20, stateful_step_count=25, phases=[Phase.generate]),
    )
    assert reached >= {"queued", "accepted", "unknown", "failed", "a resend"}
