"""Guessing which column is which, and what each status means. A person can correct both."""

import re
import unicodedata
from collections.abc import Sequence

from reconciliation.imports import dates
from reconciliation.models import Finding

INTENT_ID = re.compile(
    r"[0-9a-f]{8}-[0-9a-f]{4}-7[0-9a-f]{3}-[0-9a-f]{4}-[0-9a-f]{12}", re.IGNORECASE
)

ROLES = {
    "identifier": "Intent id, key or reference",
    "status": "Status",
    "time": "Time",
    "recipient": "Recipient",
    "provider_id": "Provider's id",
    "subject": "Subject",
}
# For each role, the names that exports give it, best first.
_NAMES = {
    "identifier": "oncewardintent oncewardintentid intentid intent idempotencykey webhookid key "
    "tag tags categories uniqueargs customargs metadata uservariables reference ref",
    "status": "status event eventtype lastevent state result outcome recordtype "
    "deliverystatus messagestatus emailstatus mailstatus sendstatus sendingstatus paymentstatus "
    "refundstatus chargestatus transactionstatus processingresult httpstatus responsestatus",
    "time": "time timestamp date datetime createdat created createdutc createddateutc sentat sent "
    "receivedat received processed submittedat lasteventtime",
    "recipient": "recipient to email toemail emailaddress recipients customer destination",
    "provider_id": "providerid messageid msgid sgmessageid emailid id",
    "subject": "subject emailsubject",
}
_RANKS = {role: names.split() for role, names in _NAMES.items()}

# A bounce follows an acceptance. "failed" and "dropped" mean different things at each provider.
_ACCEPTED = "accepted delivered delivery sent send processed queued open opened click clicked"
_ACCEPTED += " bounce bounced deferred complained complaint spamreport succeeded success paid ok"
_AGAIN_AND_AGAIN = "open opened click clicked deferred queued complained complaint spamreport"
_NOT_ACCEPTED = "rejected refused notaccepted declined"


def plain(name: str) -> str:
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", name).casefold())


def familiarity(row: Sequence[str]) -> int:
    """How many roles a row's cells would fill if it were the header."""
    names = set(map(plain, row))
    return sum(bool(names.intersection(ranks)) for ranks in _RANKS.values())


def named(header: Sequence[str], role: str) -> list[int]:
    """The columns whose names suit a role, best first."""
    names = list(map(plain, header))
    return [names.index(name) for name in _RANKS[role] if name in names]


def guess(header: Sequence[str], sample: Sequence[Sequence[str]]) -> dict[str, int]:
    chosen = {}
    with_ids = [sum(bool(INTENT_ID.search(row[i])) for row in sample) for i in range(len(header))]
    if any(with_ids):
        chosen["identifier"] = with_ids.index(max(with_ids))
    for role in _RANKS:
        if free := [index for index in named(header, role) if index not in chosen.values()]:
            chosen.setdefault(role, free[0])
    # Whatever its name or language: without it, an old line could pass for today's.
    for index in range(len(header)):
        if index not in chosen.values() and dates.fills([row[index] for row in sample[:50]]):
            chosen.setdefault("time", index)
    return chosen


def gainsaying(lines: Sequence[Sequence[str]], status: int) -> list[int]:
    """Other columns that say "refused" on a line which the status calls accepted."""
    accepted = [cells for cells in lines if meaning(cells[status]) == Finding.ACCEPTED]
    return [
        index
        for index, column in enumerate(zip(*accepted, strict=True))
        if not {*_NOT_ACCEPTED.split(), "failed", "error"}.isdisjoint(map(plain, set(column)))
    ]


def happens_once(status: str) -> bool:
    """Whether one copy makes one such line. A mail is opened or deferred any number of times."""
    return plain(status).removeprefix("email") not in _AGAIN_AND_AGAIN.split()


def meaning(status: str) -> Finding:
    word = plain(status).removeprefix("email")
    if word in _ACCEPTED.split() or re.fullmatch(r"2\d\d", word):
        return Finding.ACCEPTED
    return Finding.NOT_ACCEPTED if word in _NOT_ACCEPTED.split() else Finding.INCONCLUSIVE
