"""What a database holds, read without the product's code: as a thief sees it, or with its key."""

import base64
import re
import zlib

from cryptography.fernet import Fernet
from cryptography.hazmat.primitives.ciphers.aead import AESSIV
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

_CIPHERTEXT = re.compile(r"(siv:(\d+):(\d+):)([\w+/=]+)")
# The stored format's preset dictionary. A change to the product's must fail here.
_DICTIONARY = (
    b'"from":"","to":["","cc":"","subject":"","text":"","html":"","params":{"amount":,"currency":"'
    b'"refused_recipients":{"error":"The provider refused it with ","location":"https://'
    b'","x-ratelimit-limit":"","x-ratelimit-remaining":"","x-ratelimit-reset":"","x-request-id":"'
    b'{"reply":"{\\"id\\":\\"\\"}","headers":{"content-type":"application/json"}}; charset=utf-8'
)
_BYTEA = re.compile(r"\\\\x((?:[0-9a-f]{2})+)")


def decrypter(sql, store_key):
    """Gives a function that replaces each ciphertext within a text."""
    derived = HKDF(SHA256(), 32, None, b"onceward secret store").derive(store_key.encode())
    store = Fernet(base64.urlsafe_b64encode(derived))
    wrapped = sql.execute("SELECT number, wrapped FROM ledger_contentkey").fetchall()
    keys = {number: AESSIV(store.decrypt(key)) for number, key in wrapped}

    def plain(found):
        header, number, size, data = found.groups()
        packed = keys[int(number)].decrypt(base64.b64decode(data), [header.encode()])
        return (
            packed
            if len(packed) == int(size)
            else zlib.decompressobj(-15, _DICTIONARY).decompress(packed)
        ).decode("latin-1")

    return lambda text: _CIPHERTEXT.sub(plain, text)


def tables(sql):
    """Each table's rows as one text."""
    names = sql.execute("SELECT tablename FROM pg_tables WHERE schemaname = 'public'").fetchall()
    return {
        name: _BYTEA.sub(
            lambda found: bytes.fromhex(found[1]).decode("latin-1"),
            "\n".join(row for [row] in sql.execute(f"SELECT t::text FROM {name} t").fetchall()),
        )
        for [name] in names
    }


def holding(sql, text, store_key=None):
    """The tables in which this text stands."""
    read = decrypter(sql, store_key) if store_key else str
    return sorted(name for name, rows in tables(sql).items() if text.lower() in read(rows).lower())


def key_numbers(sql):
    return {int(n) for rows in tables(sql).values() for _, n, _, _ in _CIPHERTEXT.findall(rows)}
