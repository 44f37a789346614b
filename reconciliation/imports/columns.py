"""Guessing which column is which, and what each status means. A person can correct both."""

import re
from collections.abc import Sequence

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
}
# For each role, the names that exports give it, best first.
_NAMES = {
    "identifier": "oncewardintent oncewardintentid intentid intent idempotencykey webhookid key "
    "tag tags categories uniqueargs customargs metadata uservariables reference ref",
    "status": "status event eventtype lastevent state result outcome recordtype",
    "time": "time timestamp date datetime createdat created createdutc createddateutc sentat sent "
    "receivedat received processed submittedat lasteventtime",
    "recipient": "recipient to email toemail emailaddress recipients customer destination",
    "provider_id": "providerid messageid msgid sgmessageid emailid id",
}
_RANKS = {role: names.split() for role, names in _NAMES.items()}

# A bounce follows an acceptance. "failed" and "dropped" mean different things at each provider.
_ACCEPTED = "accepted delivered delivery sent send processed queued open opened click clicked"
_ACCEPTED += " bounce bounced deferred complained complaint spamreport succeeded success paid ok"
_NOT_ACCEPTED = "rejected refused notaccepted declined"


def plain(name: str) -> str:
    return re.sub(r"[\W_]+", "", name.casefold())


def familiarity(row: Sequence[str]) -> int:
    """How many roles a row's cells would fill if it were the header."""
    names = set(map(plain, row))
    return sum(bool(names.intersection(ranks)) for ranks in _RANKS.values())


def guess(header: Sequence[str], sample: Sequence[Sequence[str]]) -> dict[str, int]:
    names, chosen = list(map(plain, header)), {}
    with_ids = [sum(bool(INTENT_ID.search(row[i])) for row in sample) for i in range(len(header))]
    if any(with_ids):
        chosen["identifier"] = with_ids.index(max(with_ids))
    for role, ranks in _RANKS.items():
        known = [names.index(name) for name in ranks if name in names]
        if role == "status":
            known += [index for index, name in enumerate(names) if name.endswith("status")]
        if free := [index for index in known if index not in chosen.values()]:
            chosen.setdefault(role, free[0])
    return chosen


def meaning(status: str) -> Finding:
    word = plain(status).removeprefix("email")
    if word in _ACCEPTED.split() or re.fullmatch(r"2\d\d", word):
        return Finding.ACCEPTED
    return Finding.NOT_ACCEPTED if word in _NOT_ACCEPTED.split() else Finding.INCONCLUSIVE
