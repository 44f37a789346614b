"""The stored form of content: `siv:KEY:SIZE:BASE64`, with the key's number and the plain size.

It is AES-SIV over the content, deflated if that is shorter. Equal content gives equal ciphertext,
which a payload's hash shows anyway, and which lets PostgreSQL group decisions by their reason.
"""

import re
import zlib
from binascii import Error as NotBase64
from binascii import a2b_base64, b2a_base64

from cryptography.exceptions import InvalidTag

from ledger.encryption import keyring

# Deflate saves nothing on less.
SHORTEST_DEFLATED = 40
# Up to this size, setting up zlib's full tables costs more than the work.
SMALL = 4096

# Deflate's preset dictionary: what most stored replies and mails spell out. It is part of the
# stored format, and must never change.
_COMMON = (
    b'"from":"","to":["","cc":"","subject":"","text":"","html":"","params":{"amount":,"currency":"'
    b'"refused_recipients":{"error":"The provider refused it with ","location":"https://'
    b'","x-ratelimit-limit":"","x-ratelimit-remaining":"","x-ratelimit-reset":"","x-request-id":"'
    b'{"reply":"{\\"id\\":\\"\\"}","headers":{"content-type":"application/json"}}; charset=utf-8'
)
_HEADER = re.compile(rb"siv:(\d{1,9}):(\d{1,12}):")


def encrypt(plain: bytes) -> bytes:
    """Empty content stays empty, so that SQL can tell what is empty or erased."""
    if not plain:
        return b""
    number, key = keyring.newest()
    header = b"siv:%d:%d:" % (number, len(plain))
    return header + b2a_base64(key.encrypt(_deflated(plain), [header]), newline=False)


def decrypt(stored: bytes) -> bytes:
    """What an earlier release stored is returned as it is.

    So is a damaged value, which then fails its hash or its seal and holds up no other row.
    """
    header = _HEADER.match(stored)
    if not (header and (key := keyring.numbered(int(header[1])))):
        return stored
    try:
        packed = key.decrypt(a2b_base64(memoryview(stored)[header.end() :]), [header[0]])
    except (InvalidTag, NotBase64):
        return stored
    if len(packed) == int(header[2]):
        return packed
    return zlib.decompressobj(-15, _COMMON).decompress(packed)


def encrypt_text(text: str) -> str:
    return encrypt(text.encode()).decode()


def decrypt_text(stored: str) -> str:
    return decrypt(stored.encode()).decode() if stored.startswith("siv:") else stored


def key_of(stored: bytes) -> int:
    """0 for what is not encrypted."""
    header = _HEADER.match(stored)
    return int(header[1]) if header else 0


def _deflated(plain: bytes) -> bytes:
    if len(plain) < SHORTEST_DEFLATED:
        return plain
    window, memory = (-12, 3) if len(plain) <= SMALL else (-15, 8)
    deflater = zlib.compressobj(1, zlib.DEFLATED, window, memory, zdict=_COMMON)
    return min(plain, deflater.compress(plain) + deflater.flush(), key=len)
