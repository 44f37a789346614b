"""Reading payloads, which are stored encrypted."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from decimal import Decimal
from typing import Any
from uuid import UUID

from django.db.models import QuerySet

from ledger import db
from ledger.encryption import ciphertext
from ledger.formats import documents
from ledger.models import Intent, Payload

# A reading of many payloads fetches the larger ones singly.
LARGE = 64 * 1024

_AMOUNT = re.compile(r"-?\d{1,18}(\.\d{1,9})?")


def bodies(intent_ids: Iterable[UUID | str]) -> dict[UUID, str]:
    """Each payload as it is sent. An erased one is empty."""
    rows = db.run("bodies", ids=db.array(intent_ids))
    return {row["intent_id"]: ciphertext.decrypt_text(row["body"]) for row in rows}


def body(intent: Intent) -> bytes:
    return bodies([intent.id])[intent.id].encode()


def scan(rows: QuerySet[Payload], *columns: str) -> Iterator[tuple[Any, ...]]:
    """Each payload's id and body, and these columns, in little memory however many there are."""
    small = f"CASE WHEN octet_length(body) < {LARGE} THEN body END"
    found = rows.extra(select={"small": small}).values_list("pk", "small", *columns)
    for intent_id, stored, *others in found.iterator():
        text = bodies([intent_id])[intent_id] if stored is None else ciphertext.decrypt_text(stored)
        yield intent_id, text, *others


def may_state_an_amount(body: str) -> bool:
    return len(body) < LARGE and '"amount"' in body


def amounts(rows: QuerySet[Intent]) -> dict[str, Decimal]:
    """Summed by currency, for payloads that state both, as Stripe's and most others do."""
    sums: defaultdict[str, Decimal] = defaultdict(Decimal)
    for _, text in scan(Payload.objects.filter(intent__in=rows)):
        if may_state_an_amount(text):
            payload = documents.load(text.encode())
            stated = payload.get("params", payload) if isinstance(payload, dict) else None
            if isinstance(stated, dict):
                amount = documents.dump(stated.get("amount")).decode().strip('"')
                currency = stated.get("currency")
                if _AMOUNT.fullmatch(amount) and re.fullmatch(r"\w{3}", str(currency)):
                    sums[str(currency).upper()] += Decimal(amount)
    return dict(sorted(sums.items()))
