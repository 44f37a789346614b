"""The Standard Webhooks signature."""

import base64
import binascii
import hmac

from ledger.providers.kit.environment import BadSecret, secret


def signing_key(variable: str) -> bytes:
    encoded = secret(variable).removeprefix("whsec_")
    try:
        key = base64.b64decode(encoded + "=" * (-len(encoded) % 4), validate=True)
    except (binascii.Error, ValueError):
        key = b""
    if not key:
        raise BadSecret(variable, "is not whsec_ and then base64")
    return key


def signature(key: bytes, message_id: str, timestamp: str, body: bytes) -> str:
    digest = hmac.digest(key, f"{message_id}.{timestamp}.".encode() + body, "sha256")
    return "v1," + base64.b64encode(digest).decode()
