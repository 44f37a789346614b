"""Reading and removing the `Onceward-` headers of a mail."""

import re
from email.header import decode_header, make_header
from email.parser import BytesHeaderParser

LABELS = {"onceward-key": "key", "onceward-reference": "reference", "onceward-purpose": "purpose"}
_LABEL = re.compile(rb"(?im)^(%b):(.*\n(?:[ \t].*\n)*)" % "|".join(LABELS).encode())


def take_labels(mail: bytes) -> tuple[dict[str, str], bytes]:
    """Their values, and the mail without them. Every other byte stays as it is."""
    blank = re.search(rb"(?m)^\r?\n", mail)
    end = blank.start() if blank else len(mail)
    labels = {
        LABELS[name.decode().lower()]: _text(value) for name, value in _LABEL.findall(mail[:end])
    }
    return labels, _LABEL.sub(b"", mail[:end]) + mail[end:]


def message_id(mail: bytes) -> str:
    return " ".join(str(BytesHeaderParser().parsebytes(mail).get("Message-ID", "")).split())


def _text(value: bytes) -> str:
    unfolded = re.sub(r"\r?\n", "", value.decode(errors="replace")).strip()
    return str(make_header(decode_header(unfolded)))
