"""One part of a fault run, and its score. The seed fixes the faults, but not their timing."""

import random
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import chain, cycle, islice

from tests.faults import breaking, judge, mix
from tests.faults.serving import Host
from tests.support.cluster import Cluster
from tests.support.processes import Installation
from tests.support.waiting import eventually

# With no progress for this long, whatever is unfinished stays so.
PATIENCE_SECONDS = 45
ROUND_PATIENCE_SECONDS = 6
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
        commands = subject.prepare(host, seed, rounds.note_first_try)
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
    """Each fault has its share of the actions, and comes when they are part way through."""

    def __init__(self, subject, actions, faults, dice):
        self.subject, self.actions, self.dice = subject, actions, dice
        self.faults = list(islice(_dealt(breaking.faults(subject.PARTS), dice), faults))
        self.calls, self.dealt, self._round_of = [], [], {}
        self.tried = [0] * faults

    def note_first_try(self, action):
        if action in self._round_of:
            self.tried[self._round_of[action]] += 1

    def play(self, system):
        count, channels, calling = len(self.faults), cycle(self.subject.BATCHES), []
        with ThreadPoolExecutor(2) as bulk, ThreadPoolExecutor(10) as others, ExitStack() as stack:
            # After an error, the pools must not wait for callers that will never get through.
            stack.callback(self.subject.stopping.set)
            for index, (verb, part) in enumerate(self.faults):
                share = range(index * self.actions // count, (index + 1) * self.actions // count)
                singles, batches = mix.calls(share, self.subject.SINGLES, channels)
                self.calls += singles + batches
                self._round_of |= {action: index for batch in batches for action in batch.actions}
                calling.append([bulk.submit(self.subject.call, call) for call in batches])
                _finish(chain(*calling[-3:-2]), system)
                self._keep_pace(index, sum(len(batch.actions) for batch in batches), system)
                self.dice.shuffle(singles)
                calling[-1] += [others.submit(self.subject.call, call) for call in singles]
                time.sleep(self.dice.uniform(0.02, 0.3))
                self.subject.before(part)
                self.dealt.append((time.time(), verb, part))
                getattr(system, verb)(part)
            _finish(chain(*calling), system)
            stack.pop_all()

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
    lines = judge.judge(range(rounds.actions), rows, log, witness)
    more, ways = subject.more(sql, log, lines), Counter()
    for call in rounds.calls:
        ways[f"{call.way} {call.channel}"] += len(call.actions)

    def story(action):
        return {
            "action": action,
            "provider": [seen._asdict() for seen in log if seen.action == action],
            "ledger": [subject.everything_about(sql, row.id) for row in rows.get(action, [])],
        }

    last_at = rounds.dealt[-1][0]
    suspect = (*judge.BROKEN_PROMISES, judge.TOO_LATE, judge.STATES["unknown"])
    return more | {
        "lines": {line: len(actions) for line, actions in lines.items()} | more["lines"],
        "run": {
            "Actions": rounds.actions,
            "Faults": len(rounds.faults),
            "Tried before the last fault": len({seen.action for seen in log if seen.at < last_at}),
        },
        "ways": ways,
        "providers": {name: provider.counts for name, provider in subject.providers.items()},
        "faults": rounds.dealt,
        "kept": {line: list(map(story, lines[line][:KEPT])) for line in suspect if lines[line]},
    }
