"""The key that signs checkpoints and packs. It never enters the database."""

import hashlib
import hmac
import os
from functools import cache

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from console.runtime import home


@cache
def _seed() -> bytes:
    secret = os.environ.get("ONCEWARD_AUDIT_KEY") or home.key("audit_key")
    return hashlib.sha256(secret.encode()).digest()


def public() -> str:
    return Ed25519PrivateKey.from_private_bytes(_seed()).public_key().public_bytes_raw().hex()


def trusted() -> set[str]:
    """Ours, and the public keys that signed before it was changed."""
    return {public(), *os.environ.get("ONCEWARD_AUDIT_OLD_KEYS", "").replace(",", " ").split()}


def sign(message: bytes) -> str:
    return Ed25519PrivateKey.from_private_bytes(_seed()).sign(message).hex()


def mark(link: bytes) -> bytes:
    """Kept with each seal. If a chain is worked out afresh, this shows from which entry on."""
    return hmac.digest(_seed(), link, "sha256")[:8]
