"""Hands the queue's rows to the people, often to two at once. It only reads the database."""

import random
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import httpx
import psycopg

from tests.faults import mix, records
from tests.faults.people import OWNERS, REJECTS, SUPPORT, Person, Refused
from tests.support import stored

# How often two people take one row, a failed row is retried, and a plan resends at risk.
RACES, RETRIES, HASTY_PLANS = 0.25, 0.7, 0.3
LOOK_SECONDS, PLAN_SECONDS = 0.5, 15
# More than a plan's trial of ten.
PLAN_ROWS = 14
# On a channel with records and no automatic replay, a person steps in after this many look-ups.
LOOK_UPS_FIRST = 3

UNKNOWN = """
    SELECT i.id::text, h.name, c.owner_id IS NOT NULL AND c.closed_at IS NULL,
        a.ended_at + h.settle_time < now(), l.done,
        EXISTS (SELECT FROM reconciliation_evidence e WHERE e.intent_id = i.id
            AND e.after_attempt = i.attempt_count AND e.finding IN ('accepted', 'not_accepted')
            -- The policy still replays after a late 429, or late word that nothing left.
            AND NOT (h.auto_replay AND e.origin = 'late_answer' AND e.finding = 'not_accepted'
                AND coalesce(a.status, 429) = 429))
    FROM ledger_channel h
    JOIN ledger_intent i ON i.channel_id = h.id AND i.state = 'unknown'
    JOIN ledger_attempt a ON a.intent_id = i.id AND a.number = i.attempt_count
    LEFT JOIN reconciliation_case c ON c.intent_id = i.id AND c.kind = 'unknown'
    LEFT JOIN reconciliation_lookup l ON l.intent_id = i.id
    WHERE NOT h.is_reserved
"""
FAILED = """
    SELECT i.id::text, h.name, i.version FROM reconciliation_case c
    JOIN ledger_intent i ON i.id = c.intent_id JOIN ledger_channel h ON h.id = i.channel_id
    WHERE c.kind = 'failed' AND c.closed_at IS NULL AND NOT h.is_reserved
"""
WAITING = f"""
    SELECT i.id::text, i.awaits, {records.CONTENT}, extract(epoch FROM i.created_at)::float8,
        ARRAY(SELECT extract(epoch FROM o.created_at)::float8 FROM ledger_intent o
            WHERE o.service_id = i.service_id
              AND coalesce(o.content_hash, o.fingerprint) = coalesce(i.content_hash, i.fingerprint))
    FROM reconciliation_case c JOIN ledger_intent i ON i.id = c.intent_id
    JOIN ledger_payload p ON p.intent_id = i.id WHERE c.kind = 'approval' AND c.closed_at IS NULL
"""
PLANS = """
    SELECT id, status, run_through, ARRAY(
        SELECT intent_id::text FROM reconciliation_planitem
        WHERE plan_id = p.id AND outcome = 'waiting')
    FROM reconciliation_plan p WHERE status IN ('awaiting_approval', 'running', 'paused')
"""


class Desk(ExitStack):
    def __init__(self, seed, cluster, installed, tokens, inboxes, meanings):
        super().__init__()
        self.cluster, self.dice = cluster, random.Random(seed)
        self.installed, self.meanings = installed, meanings
        self.people = {
            name: Person(name, installed.url, tokens[name], inboxes=inboxes, dice=self.dice)
            for name in (*SUPPORT, *OWNERS)
        }
        for person in self.people.values():
            self.callback(person.http.close)
        self.unowned, self.stopping, self.planned_at = set(), threading.Event(), 0
        self._jobs, self._judged, self._refused_in_a_plan = {}, set(), set()

    def open(self):
        # Support asks for each plan and an owner approves it, so these two need sessions.
        self.people["support1"].sign_in()
        self.people["owner1"].sign_in()
        with self.cluster.sql() as sql:
            self._decrypted = stored.decrypter(sql, self.installed.store_key)
        self._hands = self.enter_context(ThreadPoolExecutor(6))
        self._watching = self.enter_context(ThreadPoolExecutor(1)).submit(self._watch)
        self.callback(self.stopping.set)

    @property
    def jobs_left(self):
        if self._watching.done():
            self._watching.result()
        return len(self._jobs)

    @property
    def risked(self):
        return set().union(*(person.risked for person in self.people.values()))

    @property
    def refusals(self):
        return sum((person.refusals for person in self.people.values()), Counter())

    def _watch(self):
        while not self.stopping.wait(LOOK_SECONDS):
            with suppress(psycopg.OperationalError), self.cluster.sql() as sql:
                while not self.stopping.wait(LOOK_SECONDS):
                    self._deal(sql)

    def _deal(self, sql):
        for name, jobs in list(self._jobs.items()):
            if all(job.done() for job in jobs):
                for job in self._jobs.pop(name):
                    job.result()
        in_plans = self._tend_plans(sql)
        unknown = [
            (row, channel)
            for row, channel in self._ready(sql)
            if row not in self._jobs and (row not in in_plans or self.dice.random() < 0.05)
        ]
        failed = [row for row in sql.execute(FAILED) if row not in self._judged]
        self._judged.update(failed)
        failed = [row for row in failed if self.dice.random() < RETRIES]
        taken = self._start_plan([*unknown, *failed]) if unknown else []
        for row, _ in unknown:
            if row not in taken:
                self._give(row, *[(self._work, person, row) for person in self._somebody()])
        for row, *facts in sql.execute(WAITING):
            if row not in self._jobs:
                action = self._answer(*facts)
                self._give(row, *[(person.answer, row, action) for person in self._somebody()])
        for row, _, version in failed:
            if row not in taken:
                self._give(row, *[(person.retry, row, version) for person in self._somebody()])

    def _answer(self, awaits, text, *times):
        """About a look-alike, people ask its caller what was meant."""
        if awaits != "look_alike":
            return "decline" if self.dice.random() < REJECTS else "release"
        content = records.content(text, self._decrypted)
        return "release" if self.meanings.is_a_second_action(content, *times) else "same_action"

    def _ready(self, sql):
        """Rows past their settle time, for which the automatic ways can do no more."""
        for row, name, is_owned, has_settled, look_ups, is_known in sql.execute(UNKNOWN):
            if not is_owned:
                self.unowned.add(row)
            replays = mix.CHANNELS[name].policy == mix.AUTO_REPLAY
            is_spent = look_ups is None or is_known
            if has_settled and (is_spent or (not replays and look_ups >= LOOK_UPS_FIRST)):
                yield row, name

    def _start_plan(self, rows):
        rows = [row for row in rows if row[0] not in self._refused_in_a_plan]
        if not rows or time.monotonic() < self.planned_at + PLAN_SECONDS:
            return []
        service = mix.CHANNELS[rows[0][1]].service
        taken = [row for row, name, *_ in rows if mix.CHANNELS[name].service == service][:PLAN_ROWS]
        is_hasty, self.planned_at = self.dice.random() < HASTY_PLANS, time.monotonic()
        jobs = self._give(taken[0], (self._plan, taken, is_hasty))
        for row in taken[1:]:
            self._jobs.setdefault(row, []).extend(jobs)
        return taken

    def _plan(self, rows, is_hasty):
        try:
            self.people["support1"].plan(rows, is_hasty=is_hasty)
        except (Refused, httpx.TransportError):
            # Plans always skip some rows, such as a rejected one. Those must be decided singly.
            self._refused_in_a_plan.update(rows)
            self.planned_at = 0

    def _tend_plans(self, sql):
        """Returns the rows that a plan has yet to reach."""
        rows = set()
        for plan, status, run_through, waiting in sql.execute(PLANS):
            rows.update(waiting)
            if status != "running" and plan not in self._jobs:
                answer = "go_on" if status == "paused" else "approve"
                self._give(plan, (self.people["owner1"].steer, plan, answer, run_through))
        return rows

    def _work(self, person, row):
        if request := person.work(row):
            # Even the one who asked may try, and must be refused.
            self.people[self.dice.choice(OWNERS)].review(request)

    def _somebody(self):
        return self.dice.sample(list(self.people.values()), 1 + (self.dice.random() < RACES))

    def _give(self, name, *works):
        jobs = [self._hands.submit(self._try, *work) for work in works]
        self._jobs.setdefault(name, []).extend(jobs)
        return jobs

    def _try(self, work, *arguments):
        if not self.stopping.is_set():
            with suppress(Refused, httpx.TransportError):
                work(*arguments)
