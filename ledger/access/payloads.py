"""The only module that reads a payload's body, and so knows how one is stored."""

import re
from collections.abc import Iterable
from decimal import Decimal
from uuid import UUID

from django.db import connection
from django.db.models import Q, QuerySet

from ledger import db
from ledger.models import Channel, Intent

# The amount and currency of each payload that states them, as Stripe's and most others do.
_AMOUNTS = r"""
    SELECT upper(stated ->> 'currency'), sum((stated ->> 'amount')::numeric)
    FROM (SELECT CASE WHEN octet_length(body) < 65536 AND body !~* '\de[+-]?\d{4}'
                      THEN coalesce(body::jsonb -> 'params', body::jsonb) END AS stated
          FROM ledger_payload WHERE intent_id IN (ROWS) AND body LIKE '%%"amount"%%') payloads
    WHERE stated ->> 'amount' ~ '^-?\d{1,18}(\.\d{1,9})?$' AND stated ->> 'currency' ~ '^\w{3}$'
    GROUP BY 1 ORDER BY 1
"""


def bodies(intent_ids: Iterable[UUID]) -> dict[UUID, str]:
    """Each payload as it is sent. An erased one is empty."""
    rows = db.run("bodies", ids=db.array(intent_ids))
    return {row["intent_id"]: row["body"] for row in rows}


def body(intent: Intent) -> bytes:
    return bodies([intent.id])[intent.id].encode()


def mention(address: str) -> Q:
    """Rows whose payload names this address, other than as a mail's sender."""
    # Not within a longer address, though a sentence may end after it.
    whole = rf"(^|[^\w.+-]|\\[nrtbf]){re.escape(address)}($|[^\w.-]|\.(\W|$))"
    sender = rf'"from":"([^"]|\\")*{re.escape(address)}>?"'
    mailers = [c for c in Channel.objects.all() if c.adapter.payload_kind == "email"]
    return Q(payload__body__iregex=whole) & ~Q(payload__body__iregex=sender, channel__in=mailers)


def amounts(rows: QuerySet[Intent]) -> dict[str, Decimal]:
    """Summed by currency in the database, since an outage has too many payloads to fetch."""
    sql, params = rows.values("id").query.sql_with_params()
    with connection.cursor() as cursor:
        cursor.execute(_AMOUNTS.replace("ROWS", sql), params)
        return dict(cursor.fetchall())
