"""One action and everyone who can touch it, over the real functions and PostgreSQL.

A move is a method's name and its arguments. Any move may be made at any time, and one that makes
no sense just then does nothing, so a walk can be cut down anywhere. Rows are named by their place.
"""

from contextlib import suppress
from dataclasses import replace
from functools import cache
from itertools import count

from django.apps import apps

from ledger import db, transitions
from ledger.actors import Actor
from ledger.errors import Conflict, Forbidden, Invalid, TwinRetried, TwinStandsIn, TwinUnresolved
from ledger.intake import recording, submissions
from ledger.models import Intent
from ledger.providers.kit.verdict import Outcome
from ledger.sending import answers, callers, calls, claims, sweep
from reconciliation.cases import comments, opening, owning
from reconciliation.decisions import approvals, deciding, retrying
from reconciliation.evidence import caller_records, findings, withdrawing
from reconciliation.models import Action, Case, Decision, Evidence, Finding, PlanStep, Replacement
from reconciliation.notifications import callbacks
from reconciliation.plans import control, drafting, running
from tests.proofs import standing
from tests.proofs.promise import Judge
from tests.support import database
from tests.support.endpoint import ACCEPT, LOSE_REPLY, LOSE_REQUEST
from tests.support.mail import DROP, email
from tests.support.tabs import Tab
from tests.support.team import KEYED

# What the provider does with a request: over HTTP, over SMTP, and as a caller would report it.
FATES = {
    "accepts": (ACCEPT, "", Outcome.ACCEPTED),
    "loses the reply": (LOSE_REPLY, DROP, Outcome.UNKNOWN),
    "loses the request": (LOSE_REQUEST, DROP, Outcome.UNKNOWN),
    "declines": (400, "554 No", Outcome.REFUSED),
    "is busy": (429, "451 Later", Outcome.REFUSED),
}
APP = "token:quotes/app"
SETTING = ("ledger_service", "ledger_channel", "ledger_flow", "reconciliation_callback")


@cache
def _emptying():
    models = [m for m in apps.get_models() if m._meta.app_label in ("ledger", "reconciliation")]
    models = [model for model in models if model._meta.managed]
    tables = {model._meta.db_table for model in models} - {
        *SETTING,
        "ledger_servicerole",
        "ledger_contentkey",
    }
    return "".join(f"DELETE FROM {table};" for table in [*sorted(tables), "console_unsealed"])


def channels(team, kind, mail_server=None):
    """Twins are dealt to these in turn."""
    team.provider.honours_keys = kind == "keys"
    if kind == "mail":
        return [team.channel(provider="smtp", settings=mail_server.settings)]
    if kind == "caller":
        return [team.channel("sms", provider="caller", settings={}), team.channel()]
    return [team.channel(**({"guarantee": KEYED} if kind == "keys" else {"criticality": kind}))]


class World:
    def __init__(self, team, channels, receiver, mail_server=None, *, counts_only=False):
        with database.without_triggers() as cursor:
            cursor.execute(_emptying())
        self.team, self.channels, self.receiver = team, channels, receiver
        self.mail_server, self.judge = mail_server, Judge(counts_only=counts_only)
        self.app, self.reach = Actor.parse(APP, service_id=team.service.id), self.judge.reached.add
        self.rows, self.names = [], count()
        # Attempts that are claimed, and those that are made but not yet reported.
        self.held, self.made = [], []
        self.told_failed, self.resubmitted, self.tabs = [], set(), []
        self.was_misled = False

    def make(self, move):
        name, *arguments = move
        if self.rows or name == "submit":
            with suppress(Conflict, Forbidden):
                getattr(self, name)(*arguments)
            self._note_decisions()
            self.rows = self.judge.check()
            if not self.judge.counts_only:
                standing.check_cases(self.rows)

    def row(self, place):
        return self.rows[place % len(self.rows)]

    def person(self, who):
        return getattr(self.team, who).actor

    # The caller

    def submit(self, follows=None):
        named = self.row(follows).id if self.rows and follows is not None else None
        with suppress(Invalid):
            self._record(follows=named)
            self.reach("follows" if named else "a key")

    def submit_again(self, place):
        """The same wish under a new key, as after a crash."""
        self._record(request=self.judge.request_of[str(self.row(place).id)])
        self.reach("a retry under a new key")

    def repeat(self, place):
        row = self.row(place)
        if "replaces" not in row.key:
            receipt, is_repeat = recording.submit(self._again(row), actor=self.app, wait=False)
            is_its_own = receipt["id"] == str(row.id) or row.closed_reason == "same_action"
            self.judge.expect(is_repeat and is_its_own, "a key made two rows")

    def hear(self):
        """Callbacks are delivered now. The caller acts on them in its own time."""
        callbacks.record()
        self.receiver.effects.clear()
        while due := claims.claim(self.receiver.channel.id, worker="test").claims:
            written = [answers.Answer.to(claim, calls.make(claim)) for claim in due]
            answers.write(self.receiver.channel.id, written)
        for heard in (effect.json for effect in self.receiver.effects):
            if heard["type"] == "intent.failed":
                state = Intent.objects.get(id=heard["data"]["id"]).state
                self.judge.expect(state in ("failed", "closed"), f"told failed, but {state}")
                self.told_failed.append(heard["data"]["id"])

    def obey(self):
        """A key that is said to have failed is replaced with a new one, once."""
        failed = self.told_failed.pop(0) if self.told_failed else None
        if failed and failed not in self.resubmitted:
            try:
                self._record(request=self.judge.request_of[failed])
                self.resubmitted.add(failed)
                self.reach("a resubmission")
            except (TwinRetried, TwinUnresolved):
                self.reach("a resubmission refused")

    def hear_and_obey(self):
        self.hear()
        self.obey()

    def cancel(self, place):
        transitions.cancel(self.row(place), actor=self.app, reason="Not wanted.")

    def _submission(self, channel, key, follows):
        payload = email() if channel.provider == "smtp" else {"n": 1}
        body = submissions.SubmissionBody(
            channel=channel.name, payload=payload, reference="R", purpose="refund", follows=follows
        )
        return submissions.prepare(body, channel=channel, key=key)

    def _again(self, row):
        return self._submission(self._channel(row), row.key, row.follows)

    def _channel(self, row):
        return next(channel for channel in self.channels if channel.id == row.channel_id)

    def _record(self, *, follows=None, request=None):
        channel = self.channels[len(self.rows) % len(self.channels)]
        submission = self._submission(channel, f"key-{next(self.names)}", follows)
        receipt, _ = recording.submit(submission, actor=self.app, wait=False)
        self.judge.request_of[receipt["id"]] = request or receipt["id"]

    # Workers, and callers that perform the action themselves

    def claim(self):
        for channel in self.channels:
            for claim in claims.claim(channel.id, worker="test").claims:
                self._hold(str(claim.intent_id), claim.number, claim)
        for row in self.rows:
            if self._channel(row).is_callers and not row.settled_at:
                name = f"claim-{next(self.names)}"
                if callers.claim(self._again(row), claim=name, actor=self.app, wait=False).lease:
                    self._hold(str(row.id), row.attempt_count + 1, name)
        if self.held and len([row for row in self.rows if row.state == "queued"]) > len(self.held):
            self.reach("a twin that waits")

    def _hold(self, row, number, claim):
        self.judge.claimed(row, number)
        self.held.append((row, number, claim))

    def call(self, fate):
        if not self.held:
            return
        row, number, claim = self.held.pop()
        provider, (http, smtp, outcome) = self.team.provider, FATES[fate]
        if isinstance(claim, str):
            has_effect = fate in ("accepts", "loses the reply")
            verdict = callers.verdict_of(outcome, result=None, temporary=fate == "is busy")
        else:
            effects = provider.effects
            if self.mail_server:
                self.mail_server.faults, effects = {".": smtp}, self.mail_server.envelopes
            provider.otherwise, before = http, len(effects)
            verdict = calls.make(claim)
            has_effect = len(effects) > before
        if has_effect:
            self.judge.happened(row, number)
        self.made.append((row, claim, verdict))

    def write(self, times=1):
        """Never, after a crash. Twice, after a commit that went unheard."""
        for row, claim, verdict in [self.made.pop()] * times if self.made else []:
            intent = Intent.objects.get(id=row)
            if isinstance(claim, str):
                callers.report(intent.id, verdict, claim=claim, actor=self.app)
                self.reach("a caller's report")
            else:
                answers.write(intent.channel_id, [answers.Answer.to(claim, verdict)])
            if intent.state == "unknown":
                self.reach("a late answer")

    def work(self, fate):
        self.claim()
        if self.held:
            self.heartbeat()
            self.call(fate)
            self.write()

    def crash(self):
        del self.held[-1:]

    def heartbeat(self):
        for row, _, claim in self.held:
            if isinstance(claim, str):
                callers.heartbeat(Intent.objects.get(id=row), claim=claim, actor=self.app)
                self.reach("a heartbeat")

    def caller_finds(self, place):
        row = self.row(place)
        if self._channel(row).is_callers and self._has_effect(row):
            verdict = callers.verdict_of(Outcome.ACCEPTED, result=None)
            caller_records.found(row, verdict, actor=self.app)

    def time_passes(self, minutes):
        """Every lease ends. A worker notices before it sends, and a caller does not begin."""
        database.pass_time(minutes=minutes)
        self.held = [
            (row, number, replace(claim, lease_ends=0))
            for row, number, claim in self.held
            if not isinstance(claim, str)
        ]
        sweep.sweep()
        owning.escalate_overdue()

    # People

    def _has_effect(self, row):
        return any(effect.row == str(row.id) for effect in self.judge.effects)

    def _finding(self, row, how):
        if how == "badly":
            return Finding.NOTHING_FOUND
        self.was_misled |= how == "wrongly"
        is_there = self._has_effect(row) == (how == "well")
        return Finding.ACCEPTED if is_there else Finding.NOT_ACCEPTED

    def look(self, place, how):
        """Well, badly (the search misses) or wrongly (the opposite of the truth)."""
        row = self.row(place)
        finding = self._finding(row, how)
        findings.record(row, actor=self.person("support"), finding=finding, source="Log", note="")

    def decide(self, place, who, action):
        row = Intent.objects.get(id=self.row(place).id)
        to = [f"other{len(self.rows)}@example.com"] if action == "replace" else None
        said = {"action": Action(action), "reason": "Why.", "version": row.version, "to": to}
        deciding.decide(row, actor=self.person(who), **said)

    def answer(self, place):
        """Truthfully: a wish that has had no effect is released."""
        row, of = self.row(place), self.judge.request_of
        others = [r for r in self.rows if r != row and of[str(r.id)] == of[str(row.id)]]
        is_a_retry = any(r.state != "closed" or r.in_doubt for r in others)
        self.decide(place, "owner", "same_action" if is_a_retry else "release")

    def settle(self, place, how):
        """Look, and have two people mark it as it was found."""
        is_there = self._finding(self.row(place), how) == Finding.ACCEPTED
        self.look(place, how)
        self.decide(place, "support", "mark_accepted" if is_there else "mark_failed")
        self.approve("owner")

    def resend(self, place, who, action):
        self.look(place, "badly")
        self.decide(place, who, action)

    def approve(self, who):
        if decision := approvals.awaiting().last():
            deciding.approve(decision, actor=self.person(who), reason="Agreed.")
            self.reach("an approval")

    def reject(self, who):
        if decision := approvals.awaiting().last():
            approvals.reject(decision, actor=self.person(who), reason="Ring them first.")

    def comment(self, place):
        comments.add(self.row(place), actor=self.person("support2"), text="Wait.")

    def dismiss(self, place):
        opening.dismiss(self.row(place), actor=self.person("support"), reason="Not wanted.")

    def retry(self, place, knowingly):
        row, said = self.row(place), {"actor": self.person("support"), "reason": "Now."}
        try:
            retrying.retry(row, version=row.version, **said)
        except TwinStandsIn as refusal:
            self.reach("a retry refused")
            if knowingly:
                twin = Intent.objects.get(id=refusal.facts["intent"]).id
                retrying.retry(row, version=row.version, despite=twin, **said)
                for each in {self.judge.request_of[str(r)] for r in (row.id, twin)}:
                    self.judge.grants[each] += 1
                self.reach("despite")

    def withdraw(self, place, who):
        row = self.row(place)
        if step := row.evidence.filter(origin="person", withdrawal=None).order_by("id").last():
            withdrawing.withdraw(step, actor=self.person(who), reason="A mistake.")
            if row.state != "unknown" == Intent.objects.get(id=row.id).state:
                self.reach(f"withdrawn from {row.state}")

    def plan(self, step=None):
        author, rows = self.person("support"), Intent.objects.filter(purpose="refund")
        held = {c.intent_id for c in Case.objects.all() if c.is_held(db.now())}
        plan = drafting.draft(rows, step=step and PlanStep(step), actor=author)
        if control.waiting(plan).exists():
            control.submit(plan, actor=author, reason="Outage.", sends_per_second=1000)
            control.approve(plan, actor=self.person("owner"), reason="Agreed.")
            # One turn may send a single row, and how soon the next may go depends on the clock.
            running.advance(plan.id)
            done = set(plan.items.filter(outcome="done").values_list("intent", flat=True))
            self.judge.expect(not done & held, "a plan overruled a hold")
            self.reach("a plan")

    def open_tab(self, place, form):
        row = self.row(place)
        if row.state != "unknown":
            return
        if form == "evidence":
            tab = Tab(self.team.support, row.get_absolute_url(), "Record evidence")
            typed = {"finding": self._finding(row, "well").value, "source": "Log"}
            self.tabs.append((tab, typed, row, "attempt_count"))
            return
        path = f"/intents/{row}/decide/{form}/"
        if 'name="reason"' in (page := self.team.owner.browser.get(path)).text:
            tab = Tab(self.team.owner, path, response=page)
            self.tabs.append((tab, {"reason": "Why."}, row, "version"))

    def submit_tab(self):
        """Twice, as with a double click."""
        if not self.tabs:
            return
        tab, typed, seen, fact = self.tabs.pop(0)
        is_stale = getattr(Intent.objects.get(id=seen.id), fact) != getattr(seen, fact)
        before = Evidence.objects.count() + Decision.objects.count()
        statuses = {tab.submit(**typed).status_code for _ in range(2)}
        added = Evidence.objects.count() + Decision.objects.count() - before
        self.judge.expect(statuses <= {302, 409}, f"a form was answered with {statuses}")
        self.judge.expect(added <= (not is_stale), "a form acted twice, or on what it had not seen")
        self.reach("a stale form" if is_stale else "a fresh form")

    def _note_decisions(self):
        for decision in Decision.objects.filter(status="applied").select_related("evidence"):
            self.reach(decision.action)
            people = {decision.decided_by, decision.reviewed_by} - {""}
            origin = decision.evidence and decision.evidence.origin
            is_risk = decision.action == "resend_at_risk" or (
                decision.action == "replace" and origin
            )
            if is_risk:
                self.judge.expect(people & {"owner1", "owner2"}, "a risk that no owner took")
            is_declared = (decision.action, origin) == ("mark_failed", "person")
            if self.channels[0].is_critical and (is_risk or is_declared):
                self.judge.expect(len(people) == 2, "one person, where it takes two")
        if self.mail_server:
            for new in map(str, Replacement.objects.values_list("intent", flat=True)):
                self.judge.request_of.setdefault(new, new)

    def wind_down(self):
        """Once the provider is well and each case is closed, nothing may be left waiting."""
        for _ in range(2 * len(self.rows) + 2):
            if all(row.settled_at for row in self.rows):
                return
            self.held.clear()
            self.make(("time_passes", 90))
            for place in range(len(self.rows)):
                if self.rows[place].is_unresolved:
                    self.make(("resend", place, "owner", "close"))
                elif self.rows[place].awaits_approval:
                    self.make(("answer", place))
            self.make(("work", "accepts"))
        self.judge.expect(all(row.settled_at for row in self.rows), "a row waits for ever")
