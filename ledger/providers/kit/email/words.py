"""Text in a header, which may hold RFC 2047's encoded words."""

import base64
import quopri
import re
from itertools import groupby

# Everything that some mail software takes for the end of a line, and the other control characters.
NOT_ONE_LINE = re.compile(r"[\x00-\x08\x0a-\x1f\x7f-\x9f\u2028\u2029]")
_SURROGATE = re.compile("[\ud800-\udfff]")
_WORD = r"=\?([\w.:-]{1,40})(?:\*[\w-]{1,40})?\?([bBqQ])\?([ ->@-~]*)\?="
_RUN = re.compile(rf"{_WORD}(?:[ \t]*{_WORD})*")


def decode(text: str) -> str:
    """What a reader sees. Words that are broken, or hide a line break, stay as they are."""
    return _RUN.sub(_decode_run, text)


def as_meant(text: str) -> str:
    """Text that a library has encoded is all ASCII. Any other is the caller's own, and literal."""
    return decode(text) if text.isascii() else text


def is_fit_to_send(text: str) -> bool:
    """Whether it can stand in a header as it is, however leniently it is decoded."""
    return text.isascii() and "?=" not in decode(text).partition("=?")[2]


def _decode_run(run: re.Match[str]) -> str:
    try:
        # Some writers split one character's bytes over two words.
        by_charset = groupby(re.findall(_WORD, run[0]), key=lambda word: word[0].lower())
        text = "".join(
            b"".join(_bytes(encoding, data) for _, encoding, data in words).decode(charset)
            for charset, words in by_charset
        )
    except (LookupError, ValueError):
        return run[0]
    return run[0] if NOT_ONE_LINE.search(text) or _SURROGATE.search(text) else text


def _bytes(encoding: str, data: str) -> bytes:
    if encoding in "qQ":
        return quopri.decodestring(data.encode(), header=True)
    return base64.b64decode(data + "=" * (-len(data) % 4), validate=True)
