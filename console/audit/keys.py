"""The key that signs checkpoints and packs. It never enters the database."""

import hashlib
import hmac
import os
from functools import cache

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from console.runtime import home


def secret() -> str:
    return os.environ.get("ONCEWARD_AUDIT_KEY") or home.key("audit_key")


@cache
def _seed() -> bytes:
    return hashlib.sha256(secret().encode()).digest()


def public() -> str:
    return _public(_seed())


def public_of(other_secret: str) -> str:
    return _public(hashlib.sha256(other_secret.encode()).digest())


def _public(seed: bytes) -> str:
    return Ed25519PrivateKey.from_private_bytes(seed).public_key().public_bytes_raw().hex()


def trusted() -> set[str]:
    """Ours, and the public keys that signed before it was changed."""
    return {public(), *os.environ.get("ONCEWARD_AUDIT_OLD_KEYS", "").replace(",", " ").split()}


def sign(message: bytes) -> str:
    return Ed25519PrivateKey.from_private_bytes(_seed()).sign(message).hex()


def mark(link: bytes) -> bytes:
    """Kept with each seal. If a chain is worked out afresh, this shows from which entry on."""
    return hmac.digest(_seed(), link, "sha256")[:8]
