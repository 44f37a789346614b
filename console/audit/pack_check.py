"""Check an Onceward evidence pack without its database.

    python verify.py PACK.zip [PUBLIC_KEY]

It needs Python 3.11 and the `cryptography` package. Get the public key from Onceward's audit page,
not from the pack: anyone can sign a pack with a key of their own.
"""

import hashlib
import json
import sys
import zipfile
import zlib
from typing import Any

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

FORMAT = 1
START = bytes(32)


class Broken(Exception):
    pass


def next_link(previous: bytes, position: int, digest: bytes) -> bytes:
    return hashlib.sha256(previous + position.to_bytes(8, "big") + digest).digest()


def statement(checkpoint: dict[str, Any]) -> bytes:
    """What a checkpoint's signature covers."""
    return "onceward checkpoint {position} {link} {at}".format(**checkpoint).encode()


def is_signed(public_key: str, signature: str, message: bytes) -> bool:
    try:
        key = Ed25519PublicKey.from_public_bytes(bytes.fromhex(public_key))
        key.verify(bytes.fromhex(signature), message)
    except (InvalidSignature, ValueError):
        return False
    return True


def verify_pack(path: str, public_key: str | None = None) -> str:
    """Returns what was checked, in words."""
    try:
        with zipfile.ZipFile(path) as pack:
            manifest = _manifest(pack, public_key)
            count = _chain(pack, manifest)
    except (OSError, KeyError, ValueError, TypeError, zipfile.BadZipFile, zlib.error) as error:
        raise Broken(f"this is not a whole evidence pack: {error}") from None
    return f"The pack is intact: {count} records, signed by the key {manifest['key']}."


def _manifest(pack: zipfile.ZipFile, public_key: str | None) -> dict[str, Any]:
    raw = pack.read("manifest.json")
    manifest: dict[str, Any] = json.loads(raw)
    if manifest["format"] > FORMAT:
        raise Broken("the pack is in a newer format: use the verify.py inside it")
    if not is_signed(public_key or manifest["key"], pack.read("manifest.sig").decode(), raw):
        raise Broken("manifest.json was not signed by this key")
    if sorted(pack.namelist()) != sorted([*manifest["files"], "manifest.json", "manifest.sig"]):
        raise Broken("the pack's files are not those in its manifest")
    for name, digest in manifest["files"].items():
        with pack.open(name) as file:
            if hashlib.file_digest(file, "sha256").hexdigest() != digest:  # type: ignore[call-overload]
                raise Broken(f"{name} was changed")
    return manifest


def _chain(pack: zipfile.ZipFile, manifest: dict[str, Any]) -> int:
    """Each line is a record, or the bare digest of an entry that the pack leaves out."""
    start, end = manifest["from_checkpoint"], manifest["to_checkpoint"]
    for checkpoint in filter(None, (start, end)):
        is_trusted = checkpoint["key"] in manifest["trusted_keys"]
        if not (
            is_trusted
            and is_signed(checkpoint["key"], checkpoint["signature"], statement(checkpoint))
        ):
            raise Broken(f"the checkpoint at {checkpoint['position']} is not signed")
    link, position = (bytes.fromhex(start["link"]), start["position"]) if start else (START, 0)
    count = 0
    with pack.open("records.jsonl") as lines:
        for line in (line.rstrip(b"\n") for line in lines):
            is_record = line.startswith(b"{")
            digest = hashlib.sha256(line).digest() if is_record else bytes.fromhex(json.loads(line))
            position, count = position + 1, count + is_record
            link = next_link(link, position, digest)
    if end and (position, link.hex()) != (end["position"], end["link"]):
        raise Broken("the records do not lead to their checkpoint")
    return count


if __name__ == "__main__":
    if len(sys.argv) not in (2, 3):
        sys.exit(__doc__)
    try:
        print(verify_pack(*sys.argv[1:]))
    except Broken as problem:
        sys.exit(f"Not intact: {problem}")
