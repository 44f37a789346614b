"""Giving rows from before an upgrade the search text, summary and amount that new rows get."""

from typing import Any

import orjson

from ledger import providers
from ledger.formats import documents, search_text
from ledger.providers.kit.email import mail
from ledger.providers.kit.provider import Gist

ROWS_AT_ONCE = 2000
# A payload can be 25 MiB, so only a few are held at a time.
PAYLOADS_AT_ONCE = 16

_ROWS = """
    SELECT i.id, i.channel_id, i.reference, i.recipient, i.summary, i.amount, i.gist_is_content,
           c.provider,
           CASE WHEN c.provider = ANY(%s) AND NOT (c.sensitive OR i.is_sensitive) THEN p.body END
    FROM ledger_intent i JOIN ledger_channel c ON c.id = i.channel_id
         JOIN ledger_payload p ON p.intent_id = i.id
"""
_WRITE = """
    WITH given AS (
        SELECT * FROM json_to_recordset(%s::json) AS g(
            id uuid, channel_id bigint, labels text, content text, is_derived bool, summary text,
            amount numeric, currency text)
    ), derived AS (
        UPDATE ledger_intent i
        SET summary = g.summary, amount = g.amount, currency = g.currency, gist_is_content = true
        FROM given g WHERE i.id = g.id AND g.is_derived
    )
    INSERT INTO ledger_searchtext (intent_id, channel_id, labels, content, is_indexed)
    SELECT id, channel_id, labels, content, true FROM given
"""


def describe(apps: Any, editor: Any) -> None:
    telling = [n for n in providers.names() if providers.get(n).payload_kind in ("email", "stripe")]
    database, described = editor.connection.connection, []
    with database.cursor("old_rows") as rows, database.cursor() as writer:
        rows.itersize = PAYLOADS_AT_ONCE
        for row in rows.execute(_ROWS, [telling]):
            described.append(_described(*row))
            if len(described) == ROWS_AT_ONCE:
                writer.execute(_WRITE, [orjson.dumps(described).decode()])
                described = []
        writer.execute(_WRITE, [orjson.dumps(described).decode()])
        # So that no check is still pending when the indexes are made.
        writer.execute("SET CONSTRAINTS ALL IMMEDIATE")


def _described(*row: Any) -> dict[str, Any]:
    intent_id, channel_id, reference, recipient, summary, amount, is_content, provider, body = row
    own, envelope = _read(provider, body.encode()) if body else (Gist(), [])
    is_derived = not summary and amount is None and bool(own.summary.strip() or own.amount)
    if is_derived:
        summary, is_content = documents.storable(" ".join(own.summary.split()))[:200], True
    recipients = recipient.split(", ") if recipient else []
    unlisted = [address for address in envelope if address.lower() not in recipients]
    message_id = documents.storable(own.message_id)
    return {
        "id": intent_id,
        "channel_id": channel_id,
        "labels": search_text.labels(reference, recipients, "" if is_content else summary),
        "content": search_text.content(message_id, unlisted, summary if is_content else ""),
        "is_derived": is_derived,
        "summary": summary,
        "amount": own.amount and own.amount.value,
        "currency": own.amount.currency if own.amount else "",
    }


def _read(provider: str, body: bytes) -> tuple[Gist, list[str]]:
    adapter = providers.get(provider).model_construct()
    try:
        envelope = mail.parse(body).recipients if adapter.payload_kind == "email" else []
        return adapter.gist(documents.parse(body)), envelope
    except Exception:
        # A payload that today's rules would refuse must not stop the upgrade.
        return Gist(), []
