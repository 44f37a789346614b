"""One part of a fault run, and its score. The seed fixes the faults, but not their timing."""

import random
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import chain, cycle, islice
from math import ceil

from tests.faults import breaking, judge, mix
from tests.faults.serving import Host
from tests.support.cluster import Cluster
from tests.support.processes import Installation
from tests.support.waiting import eventually

# With no progress for this long, whatever is unfinished stays so.
PATIENCE_SECONDS = 90
ROUND_PATIENCE_SECONDS = 6
CALM_ROUND = 300
# For each line of the scorecard, this many actions are kept for debugging.
KEPT = 10
SECONDS = "Seconds, summed over parts"


def run(kind, folder, *, actions, faults, seed, broker=None):
    """Returns the score, which JSON can hold."""
    started, broker = time.monotonic(), broker or kind.BROKERS[0]
    with ExitStack() as stack:
        cluster, host = stack.enter_context(Cluster()), stack.enter_context(Host())
        installed = stack.enter_context(Installation(folder, DATABASE_URL=cluster.url))
        running_broker = stack.enter_context(breaking.BROKERS[broker](installed, cluster))
        subject = stack.enter_context(kind(installed, cluster, running_broker))
        rounds = Rounds(subject, actions, faults, random.Random(seed))
        commands = subject.prepare(host, seed, rounds)
        with breaking.System(commands, installed, cluster, running_broker) as system:
            system.start()
            subject.begin()
            rounds.play(system)
            with cluster.sql() as sql:
                _drain(subject, system, sql)
        # The people and the callers stop before anything is counted.
        subject.close()
        with cluster.sql() as sql:
            score = _score(subject, rounds, sql)
    score["run"] |= {
        f"Parts with {running_broker.name} as the broker": 1,
        "Processes that ended by themselves": len(system.gave_up),
        SECONDS: round(time.monotonic() - started),
    }
    return score


class Rounds:
    """Each fault has its share of the actions, and comes when they are part way through.

    With no faults the run is calm: providers and callers do nothing wrong either.
    """

    def __init__(self, subject, actions, faults, dice):
        self.subject, self.actions, self.dice = subject, actions, dice
        self.faults = list(islice(_dealt(breaking.faults(subject.PARTS), dice), faults))
        self.calls, self.dealt, self._round_of = [], [], {}
        self.is_calm = not faults
        self._plan = self.faults or [None] * ceil(actions / CALM_ROUND)
        self.tried = [0] * len(self._plan)

    def note_first_try(self, action):
        if action in self._round_of:
            self.tried[self._round_of[action]] += 1

    def play(self, system):
        count, channels, calling = len(self._plan), cycle(self.subject.BATCHES), []
        with ThreadPoolExecutor(2) as bulk, ThreadPoolExecutor(16) as others, ExitStack() as stack:
            # After an error, the pools must not wait for callers that will never get through.
            stack.callback(self.subject.stopping.set)
            for index, fault in enumerate(self._plan):
                share = range(index * self.actions // count, (index + 1) * self.actions // count)
                singles, batches = mix.calls(share, self.subject.SINGLES, channels)
                self.calls += singles + batches
                self._round_of |= {action: index for batch in batches for action in batch.actions}
                calling.append([bulk.submit(self.subject.call, call) for call in batches])
                _finish(chain(*calling[-3:-2]), system)
                self._keep_pace(index, sum(len(batch.actions) for batch in batches), system)
                self.dice.shuffle(singles)
                calling[-1] += [others.submit(self.subject.call, call) for call in singles]
                if fault:
                    self._break(system, *fault)
            _finish(chain(*calling), system)
            stack.pop_all()

    def _break(self, system, verb, part):
        time.sleep(self.dice.uniform(0.02, 0.3))
        self.subject.before(part)
        self.dealt.append((time.time(), verb, part))
        getattr(system, verb)(part)

    def _keep_pace(self, index, size, system):
        """So that faults meet sends, and not a backlog or a system at rest."""
        wanted = self.dice.uniform(0.1, 0.6) * size
        before, moved_at = None, time.monotonic()
        while self.tried[index] < wanted:
            if (tried := sum(self.tried)) != before:
                before, moved_at = tried, time.monotonic()
            if time.monotonic() - moved_at > (ROUND_PATIENCE_SECONDS if tried else 120):
                return
            system.restart_the_dead()
            time.sleep(0.02)


def _dealt(faults, dice):
    """Every fault once, in a new order each time."""
    while True:
        yield from dice.sample(faults, len(faults))


def _finish(calls, system):
    for call in calls:
        eventually(lambda call=call: system.restart_the_dead() or call.done(), 600)
        call.result()


def _drain(subject, system, sql):
    """Until nothing is left on three looks in a row, since one thing's end can start another."""
    before, moved_at, quiet = None, time.monotonic(), 0
    while quiet < 3:
        left = subject.unfinished(sql)
        quiet = 0 if left else quiet + 1
        if before is None or left < before:
            before, moved_at = left or None, time.monotonic()
        elif time.monotonic() - moved_at > PATIENCE_SECONDS:
            return
        system.restart_the_dead()
        time.sleep(0.5)


def _score(subject, rounds, sql):
    log = [seen for provider in subject.providers.values() for seen in provider.log]
    rows, witness = subject.account(sql, rounds.calls)
    verdict, ways, policies = judge.judge(rows, log, witness), Counter(), {}
    for call in rounds.calls:
        for content in call.actions:
            policies[content] = mix.CHANNELS[call.channel].policy
            ways[f"{call.way} {call.channel}"] += witness.meant.get(content, 0)
    lines = {policy: Counter() for policy in mix.POLICIES}
    for line, contents in verdict.items():
        for content in contents:
            lines[policies[content]][line] += 1

    def story(content):
        [call] = [call for call in rounds.calls if content in call.actions]
        return {
            "content": content,
            "way": call.way,
            "meant": witness.meant.get(content, 0),
            "provider": [seen._asdict() for seen in log if seen.action == content],
            "ledger": [subject.everything_about(sql, row.id) for row in rows.get(content, [])],
        }

    broken = [line for line in judge.BROKEN_PROMISES if line in verdict]
    return subject.more(sql, rows, log, lines) | {
        "lines": lines,
        "run": {"Faults": len(rounds.faults)},
        "ways": ways,
        "providers": {name: provider.counts for name, provider in subject.providers.items()},
        "faults": rounds.dealt,
        "kept": {line: list(map(story, verdict[line][:KEPT])) for line in broken},
    }
