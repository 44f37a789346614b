"""Giving the rows that 0.1.0 stored a search text, a summary and an amount.

This holds its own copy of how 0.2.0 reads a payload, so that a later change to a provider cannot
change the migration. 0.1.0 stored no raw mail.
"""

import base64
import json
import quopri
import re
import unicodedata
from decimal import Decimal
from itertools import groupby
from typing import Any, NamedTuple

import idna
import orjson

ROWS_AT_ONCE = 2000
# A payload can be 25 MiB, so only a few are held at a time.
PAYLOADS_AT_ONCE = 16

_ROWS = """
    SELECT i.id, i.channel_id, i.reference, i.recipient, i.summary, i.amount, i.gist_is_content,
           c.provider,
           CASE WHEN c.provider NOT IN ('http', 'webhook') AND NOT (c.sensitive OR i.is_sensitive)
                THEN p.body END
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

_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")
_NOT_ONE_LINE = re.compile(r"[\x00-\x08\x0a-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]")
# RFC 2047's encoded words.
_WORD = r"=\?([\w.:-]{1,40})(?:\*[\w-]{1,40})?\?([bBqQ])\?([ ->@-~]*)\?="
_WORDS = re.compile(rf"{_WORD}(?:[ \t]*{_WORD})*")
# Stripe counts in hundredths, except in these currencies.
_WHOLE = {"BIF", "CLP", "DJF", "GNF", "JPY", "KMF", "KRW", "MGA", "PYG", "RWF", "VND", "VUV"}
_WHOLE |= {"XAF", "XOF", "XPF"}
_THOUSANDTHS = {"BHD", "JOD", "KWD", "OMR", "TND"}


class _Gist(NamedTuple):
    summary: str = ""
    message_id: str = ""
    envelope: tuple[str, ...] = ()
    amount: str | None = None
    currency: str = ""


def describe(apps: Any, editor: Any) -> None:
    database, described = editor.connection.connection, []
    with database.cursor("old_rows") as rows, database.cursor() as writer:
        rows.itersize = PAYLOADS_AT_ONCE
        for row in rows.execute(_ROWS):
            described.append(_described(*row))
            if len(described) == ROWS_AT_ONCE:
                writer.execute(_WRITE, [orjson.dumps(described).decode()])
                described = []
        writer.execute(_WRITE, [orjson.dumps(described).decode()])
        # So that no check is still pending when the indexes are made.
        writer.execute("SET CONSTRAINTS ALL IMMEDIATE")


def _described(*row: Any) -> dict[str, Any]:
    intent_id, channel_id, reference, recipient, summary, amount, is_content, provider, body = row
    own = _read(provider, body) if body else _Gist()
    is_derived = not summary and amount is None and bool(own.summary.strip() or own.amount)
    if is_derived:
        summary, is_content = _UNSTORABLE.sub("\ufffd", " ".join(own.summary.split()))[:200], True
    recipients = recipient.split(", ") if recipient else []
    unlisted = [address for address in own.envelope if address.lower() not in recipients]
    bare_id = _UNSTORABLE.sub("\ufffd", own.message_id).strip().strip("<>")
    return {
        "id": intent_id,
        "channel_id": channel_id,
        "labels": _lines(reference, "" if is_content else summary, *recipients),
        "content": _lines(bare_id and f"<{bare_id}>", summary if is_content else "", *unlisted),
        "is_derived": is_derived,
        "summary": summary,
        "amount": own.amount,
        "currency": own.currency,
    }


def _lines(*values: str) -> str:
    folded = (unicodedata.normalize("NFC", v.replace("\0", " ")).casefold() for v in values)
    return "\n".join(" ".join(value.split())[:1000] for value in folded)[:30_000]


def _read(provider: str, body: str) -> _Gist:
    try:
        payload = json.loads(body, parse_int=str, parse_float=str)
        return _of_stripe(payload["params"]) if provider == "stripe" else _of_an_email(payload)
    except Exception:
        # A payload of another shape has nothing to tell, and must not stop the upgrade.
        return _Gist()


def _of_stripe(params: dict[str, Any]) -> _Gist:
    units, currency = str(params["amount"]), str(params["currency"]).upper()
    if not (re.fullmatch(r"-?[0-9]{1,18}", units) and re.fullmatch(r"[A-Z]{3}", currency)):
        return _Gist()
    places = 0 if currency in _WHOLE else 3 if currency in _THOUSANDTHS else 2
    return _Gist(amount=f"{Decimal(units).scaleb(-places):f}", currency=currency)


def _of_an_email(email: dict[str, Any]) -> _Gist:
    mailboxes: dict[str, str] = {}
    for given in (email["to"], email.get("cc"), email.get("bcc")):
        for mailbox in map(_mailbox, [given] if isinstance(given, str) else given or ()):
            mailboxes.setdefault(mailbox.lower(), mailbox)
    ids = (
        value for name, value in email.get("headers", {}).items() if name.lower() == "message-id"
    )
    subject = email["subject"]
    summary = _WORDS.sub(_decoded, subject) if subject.isascii() else subject
    return _Gist(summary, next(ids, ""), tuple(mailboxes.values()))


def _mailbox(address: str) -> str:
    local, _, domain = address.strip().rpartition("<")[2].removesuffix(">").strip().rpartition("@")
    return f"{local}@{domain if domain.isascii() else idna.encode(domain, uts46=True).decode()}"


def _decoded(words: re.Match[str]) -> str:
    try:
        by_charset = groupby(re.findall(_WORD, words[0]), key=lambda word: word[0].lower())
        text = "".join(
            b"".join(_bytes(encoding, data) for _, encoding, data in run).decode(charset)
            for charset, run in by_charset
        )
    except (LookupError, ValueError):
        return words[0]
    return words[0] if _NOT_ONE_LINE.search(text) else text


def _bytes(encoding: str, data: str) -> bytes:
    if encoding in "qQ":
        return quopri.decodestring(data.encode(), header=True)
    return base64.b64decode(data + "=" * (-len(data) % 4), validate=True)
