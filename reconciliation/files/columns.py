"""Guessing which column is which, and what each status means. A person can correct both."""

import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache

from reconciliation.files import dates
from reconciliation.models import Finding

INTENT_ID = re.compile(
    r"[0-9a-f]{8}-[0-9a-f]{4}-7[0-9a-f]{3}-[0-9a-f]{4}-[0-9a-f]{12}", re.IGNORECASE
)

ANY_UUID = re.compile(r"[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}", re.IGNORECASE)

ROLES = {
    "identifier": "Intent id, key or reference",
    "status": "Status",
    "time": "Time",
    "recipient": "Recipient",
    "provider_id": "Provider's id",
    "subject": "Subject",
    "amount": "Amount",
    "currency": "Currency",
    "about": "Charge, order or invoice that it is for",
}
# For each role, the names that exports give it, best first.
_NAMES = {
    "identifier": "oncewardintent oncewardintentmetadata metadataoncewardintent oncewardintentid "
    "intentid intent idempotencykey webhookid key "
    "tag tags categories uniqueargs customargs metadata uservariables reference ref",
    "status": "status event eventtype lastevent state result outcome recordtype "
    "deliverystatus messagestatus emailstatus mailstatus sendstatus sendingstatus paymentstatus "
    "refundstatus chargestatus transactionstatus processingresult httpstatus responsestatus",
    "time": "time timestamp date datetime createdat created createdutc createddateutc sentat sent "
    "receivedat received processed submittedat lasteventtime",
    "recipient": "recipient to email toemail emailaddress recipients customeremail customer "
    "customerid destination",
    "provider_id": "providerid messageid msgid sgmessageid emailid refundid id",
    "subject": "subject emailsubject",
    "amount": "amount refundamount amountcents amountminor cents gross total value",
    "currency": "currency currencycode ccy",
    "about": "chargeid charge paymentintentid paymentintent paymentid orderid order invoiceid "
    "invoice description",
}
_RANKS = {role: names.split() for role, names in _NAMES.items()}

# A bounce follows an acceptance. "failed" and "dropped" mean different things at each provider.
_ACCEPTED = "accepted delivered delivery sent send processed queued open opened click clicked"
_ACCEPTED += " bounce bounced deferred complained complaint spamreport succeeded success paid ok"
_AGAIN_AND_AGAIN = "open opened click clicked deferred queued complained complaint spamreport"
_NOT_ACCEPTED = "rejected refused notaccepted declined"
_OPPOSITES = {
    Finding.ACCEPTED: {*_NOT_ACCEPTED.split(), "not accepted", "not_accepted", "failed", "error"},
    Finding.NOT_ACCEPTED: {*_ACCEPTED.split(), "approved", "completed", "settled"},
}
# These are for comparisons, which ask a person. They prove nothing about a row.
_FAILED = f"{_NOT_ACCEPTED} failed failure error canceled cancelled voided"
_UNFINISHED = "incomplete expired requirespaymentmethod requiresconfirmation draft"
_PROBABLY_DONE = "pending processing completed complete settled refunded intransit"


def tags_in(text: str) -> list[str]:
    """Whatever may be the id of a row."""
    return INTENT_ID.findall(text.lower())


@lru_cache(maxsize=1024)
def plain(name: str) -> str:
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", name).casefold())


def header_score(row: Sequence[str]) -> int:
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


def contradictions(cells: Sequence[str], finding: Finding) -> list[int]:
    """The columns in which a line says the opposite of what its status means."""
    opposite = _OPPOSITES.get(finding, ())
    return [at for at, cell in enumerate(cells) if len(cell) < 20 and cell.casefold() in opposite]


def says_failed(status: str) -> bool:
    return plain(status).removeprefix("email") in _FAILED.split()


@lru_cache(maxsize=1024)
def denies_an_effect(status: str) -> bool:
    return says_failed(status) or plain(status) in _UNFINISHED.split()


def suggests_an_effect(status: str) -> bool:
    return plain(status) in _PROBABLY_DONE.split()


def happens_once(status: str) -> bool:
    """Whether one copy makes one such line. A mail is opened or deferred any number of times."""
    return plain(status).removeprefix("email") not in _AGAIN_AND_AGAIN.split()


def meaning(status: str) -> Finding:
    word = plain(status).removeprefix("email")
    if word in _ACCEPTED.split() or re.fullmatch(r"2\d\d", word):
        return Finding.ACCEPTED
    return Finding.NOT_ACCEPTED if word in _NOT_ACCEPTED.split() else Finding.INCONCLUSIVE
