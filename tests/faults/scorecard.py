"""Sums the scores of parts into Markdown."""

from collections import Counter, defaultdict
from math import ceil

from tests.faults import judge, mix

LINES = (
    *(judge.MEANT, judge.DONE, judge.OWNED, judge.REFUSED, judge.AT_RISK),
    *(*judge.BROKEN_PROMISES, judge.DROPPED),
)
AT_A_PROVIDER = (
    "Requests",
    "On a kept connection",
    "Mishandled",
    "Answered from a key",
    "Look-ups",
    "Events",
)
UNKNOWNS = {
    "Keys, with `auto_replay`": "replays",
    "Records, and it had acted": "records, acted",
    "Records, and it had not acted": "records, did not act",
    "Neither": "neither",
}


def is_broken(score):
    lines = score["lines"].values()
    return any(counts.get(line) for counts in lines for line in judge.BROKEN_PROMISES)


def markdown(scores):
    """`scores` has each subject's parts, by its name."""
    tables = []
    for name, parts in scores.items():
        lines = {policy: _sum([s["lines"] for s in parts], policy) for policy in mix.POLICIES}
        lines = {policy: counts for policy, counts in lines.items() if counts}
        rows = [[line, *(counts[line] for counts in lines.values())] for line in LINES]
        tables += [_table([name, *lines], rows), _table(["Run", ""], _sum(parts, "run").items())]
        if name == "Onceward":
            tables += [_cases(parts, lines), _unknowns(parts), _ways(parts), _providers(parts)]
            for section, title in (
                ("compared", "Comparisons"),
                ("people", "Decisions"),
                ("refusals", "People were refused with"),
                ("callers", "Callers"),
            ):
                tables.append(_table([title, "Times"], sorted(_sum(parts, section).items())))
    commits = sorted({score["commit"] for parts in scores.values() for score in parts})
    return "\n\n".join([f"On commit {', '.join(commits)}.", *tables])


def _cases(parts, lines):
    cases = {policy: _sum([score["cases"] for score in parts], policy) for policy in lines}
    rows = [
        [f"`{kind}`", *(f"{1000 * cases[p][kind] / lines[p][judge.MEANT]:.1f}" for p in lines)]
        for kind in sorted(set().union(*cases.values()))
    ]
    return _table(["Cases for people, in 1,000 actions", *lines], rows)


def _unknowns(parts):
    rows = []
    for words, kind in UNKNOWNS.items():
        cases = [case for score in parts for case in score["unknowns"].get(kind, [])]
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
        [mix.WAYS[way].words, mix.CHANNELS[channel].words, count]
        for way in mix.WAYS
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
