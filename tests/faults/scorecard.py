"""Sums the scores of parts into Markdown."""

from collections import Counter, defaultdict
from math import ceil

from tests.faults import judge, mix

LINES = (*judge.BROKEN_PROMISES, judge.DROPPED, *judge.EXCUSES, *judge.STATES.values())
AT_A_PROVIDER = (
    "Requests",
    "On a kept connection",
    "Mishandled",
    "Answered from a key",
    "Look-ups",
    "Events",
)
UNKNOWNS = {
    "Keys": ["keys"],
    "Records only, and it had acted": ["records, acted"],
    "Records only, and it had not acted": ["records, did not act"],
    "Keys or records, in all": ["keys", "records, acted", "records, did not act"],
    "Neither": ["neither"],
}


def is_broken(score):
    return any(score["lines"].get(line) for line in judge.BROKEN_PROMISES)


def markdown(scores):
    """`scores` has each subject's parts, by its name."""
    totals = {name: _sum(parts, "run") + _sum(parts, "lines") for name, parts in scores.items()}
    about = dict.fromkeys(line for parts in scores.values() for s in parts for line in s["run"])
    rows = [[line, *(total[line] for total in totals.values())] for line in (*about, *LINES)]
    tables = [_table(["", *totals], rows)]
    if parts := scores.get("Onceward"):
        tables += [_unknowns(parts), _ways(parts), _providers(parts)]
        for section, title in (
            ("people", "Decisions"),
            ("refusals", "People were refused with"),
            ("callers", "Callers"),
        ):
            tables.append(_table([title, "Times"], sorted(_sum(parts, section).items())))
    commits = sorted({score["commit"] for parts in scores.values() for score in parts})
    return "\n\n".join([f"On commit {', '.join(commits)}.", *tables])


def _unknowns(parts):
    rows = []
    for words, kinds in UNKNOWNS.items():
        cases = [case for s in parts for kind in kinds for case in s["unknowns"].get(kind, [])]
        alone = sorted(seconds for seconds in cases if seconds is not None)
        share = f"{len(alone) / len(cases):.1%}" if cases else ""
        times = [f"{alone[ceil(len(alone) * q) - 1]:.1f}" if alone else "" for q in (0.5, 0.95, 1)]
        rows.append([words, len(cases), len(alone), share, *times])
    head = ["The provider has", "Unknowns", "Needed no person", "Share"]
    return _table([*head, "Their median, s", "p95, s", "Longest, s"], rows)


def _ways(parts):
    counts = defaultdict(dict)
    for name, count in _sum(parts, "ways").items():
        way, channel = name.split()
        counts[way][channel] = count
    rows = [
        [words, mix.CHANNELS[channel].words, count]
        for way, words in mix.WAYS.items()
        for channel, count in counts[way].items()
    ]
    return _table(["Way in", "Provider", "Actions"], rows, words=2)


def _providers(parts):
    rows = []
    for name, channel in mix.CHANNELS.items():
        counts = _sum([score["providers"] for score in parts], name)
        rows.append([channel.words, *(counts[what] for what in AT_A_PROVIDER)])
    return _table(["Provider", *AT_A_PROVIDER], rows)


def _sum(parts, section):
    return sum((Counter(score[section]) for score in parts), Counter())


def _table(head, rows, words=1):
    rule = "|---" * words + "|---:" * (len(head) - words) + "|"
    cells = [[f"{c:,}" if isinstance(c, int) else c for c in row] for row in (head, *rows)]
    first, *rest = [f"| {' | '.join(row)} |" for row in cells]
    return "\n".join([first, rule, *rest])
