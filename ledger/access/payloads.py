"""The only module that reads a payload's body, and so knows how one is stored."""

import re
from collections.abc import Iterable
from decimal import Decimal
from urllib.parse import quote
from uuid import UUID

import orjson
from django.db import connection
from django.db.models import Q, QuerySet

from ledger import db
from ledger.models import Channel, Intent, Payload
from ledger.providers.kit.email import view

# The amount and currency of each payload that states them, as Stripe's and most others do.
_AMOUNTS = r"""
    SELECT upper(stated ->> 'currency'), sum((stated ->> 'amount')::numeric)
    FROM (SELECT CASE WHEN octet_length(body) < 65536 AND body !~* '\de[+-]?\d{4}'
                      THEN coalesce(body::jsonb -> 'params', body::jsonb) END AS stated
          FROM ledger_payload WHERE intent_id IN (ROWS) AND body LIKE '%%"amount"%%') payloads
    WHERE stated ->> 'amount' ~ '^-?\d{1,18}(\.\d{1,9})?$' AND stated ->> 'currency' ~ '^\w{3}$'
    GROUP BY 1 ORDER BY 1
"""


def bodies(intent_ids: Iterable[UUID | str]) -> dict[UUID, str]:
    """Each payload as it is sent. An erased one is empty."""
    rows = db.run("bodies", ids=db.array(intent_ids))
    return {row["intent_id"]: row["body"] for row in rows}


def body(intent: Intent) -> bytes:
    return bodies([intent.id])[intent.id].encode()


def mention(address: str) -> Q:
    """Rows whose payload names this address, other than only as a mail's sender."""
    whole = _pattern(address)
    mailers = [c for c in Channel.objects.all() if c.adapter.payload_kind == "email"]
    # The database cannot see into raw mail.
    mails = Payload.objects.filter(
        Q(body__iregex=whole) | Q(body__contains='"raw":'), intent__channel__in=mailers
    )
    naming = [
        intent_id
        for intent_id, body in mails.values_list("intent", "body").iterator(chunk_size=20)
        if re.search(whole, _without_its_sender(body), re.IGNORECASE)
    ]
    return Q(id__in=naming) | Q(payload__body__iregex=whole) & ~Q(channel__in=mailers)


def _pattern(address: str) -> str:
    """For Python and PostgreSQL alike. Not within a longer address, though a sentence may end."""
    spelled = "".join(map(_spellings, address))
    before = r"^|[^\w.+-]|\\[nrtbf]|%(25)?(0[9AD]|2[02678CF]|3[A-F]|5B)"
    # In a form's encoding, a plus is a space.
    in_a_form = rf"\+{re.escape(quote(address, safe=''))}"
    return rf"(({before}){spelled}|{in_a_form})($|[^\w.-]|\.(\W|$))"


def _spellings(character: str) -> str:
    """As it is, in a URL, in a URL within a URL, or in HTML."""
    if character.isascii() and character.isalnum():
        return character
    encoded = "".join(f"%(25)?{byte:02X}" for byte in character.encode())
    return f"({re.escape(character)}|{encoded}|&#0*{ord(character)};)"


def _without_its_sender(body: str) -> str:
    mail, fields = view.read(body.encode()), orjson.loads(body)
    if not mail.is_raw:
        headers = {n: v for n, v in (fields.get("headers") or {}).items() if n.lower() != "from"}
        return orjson.dumps({**fields, "from": "", "headers": headers}).decode()
    people = (address.mailbox for address in (*mail.to, *mail.cc, *mail.reply_to))
    return "\n".join([*mail.recipients, *people, mail.subject, mail.text or "", mail.html or ""])


def amounts(rows: QuerySet[Intent]) -> dict[str, Decimal]:
    """Summed by currency in the database, since an outage has too many payloads to fetch."""
    sql, params = rows.values("id").query.sql_with_params()
    with connection.cursor() as cursor:
        cursor.execute(_AMOUNTS.replace("ROWS", sql), params)
        return dict(cursor.fetchall())
