"""The file of keys that goes with a backup, and is kept apart from it."""

import os
from pathlib import Path
from typing import Self

from pydantic import BaseModel, ValidationError

from console.audit import keys
from console.runtime import home
from ledger.encryption import store_keys
from ledger.errors import Invalid


class Keys(BaseModel):
    store_keys: list[str]
    audit_key: str

    @classmethod
    def of_this_process(cls) -> Self:
        return cls(store_keys=store_keys.configured(), audit_key=keys.secret())


def beside(backup: Path) -> Path:
    return backup.with_name(f"{backup.name}.keys")


def require_free(file: Path) -> None:
    if file.exists() and read(file) != Keys.of_this_process():
        raise Invalid(f"{file} exists, with other keys. A backup never replaces a file.")


def write(file: Path) -> None:
    """Only its owner can read it. One that holds the same keys already is left as it is."""
    try:
        home.write_once(file, Keys.of_this_process().model_dump_json(indent=2))
    except OSError as error:
        raise Invalid(f"{file} cannot be written: {error.strerror}") from None


def read(file: Path) -> Keys:
    try:
        return Keys.model_validate_json(file.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise Invalid(f"{file} cannot be read: {error.strerror}") from None
    except (ValidationError, UnicodeError):
        raise Invalid(f"{file} is not a file of keys that `backup` wrote.") from None


def adopt_audit_key(restored: Keys) -> bool:
    """A home that has none takes it. Returns whether the restored history's key is trusted."""
    if not os.environ.get("ONCEWARD_AUDIT_KEY"):
        home.key("audit_key", restored.audit_key)
    return keys.public_of(restored.audit_key) in keys.trusted()
