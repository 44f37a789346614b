"""Secrets, which settings only name. Each is in a variable, in a file, or in the store."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

MAX_BYTES = 64 * 1024


class NotConfigured(Exception):
    """A secret is missing or unusable. Raised only before anything is sent."""


class BadSecret(NotConfigured):
    def __init__(self, name: str, problem: str) -> None:
        super().__init__(
            f"The secret {name} {problem}." if looks_like_a_name(name) else f"A secret {problem}."
        )
        self.name, self.problem = name, problem

    @property
    def nameless(self) -> str:
        """To follow a field's name. What was typed there may be the secret itself."""
        return f"names a secret that {self.problem}"


# By name: its value, or why it has none.
CachedValues = dict[str, str | BadSecret]

_readings: ContextVar[CachedValues | None] = ContextVar("secrets", default=None)
# The store needs the database, so it is handed in from above.
_stores: list[Callable[[str], str]] = []


def use_store(read: Callable[[str], str]) -> None:
    _stores[:] = [read]


def secret(variable: str) -> str:
    known = cached_values()
    if variable not in known:
        try:
            known[variable] = usable(variable, _read(variable))
        except BadSecret as error:
            known[variable] = error
    if isinstance(value := known[variable], BadSecret):
        raise BadSecret(variable, value.problem)
    return value


def ascii_secret(variable: str) -> str:
    """A secret that can travel in a header."""
    if not (value := secret(variable)).isascii():
        raise BadSecret(variable, "is not ASCII")
    return value


def usable(name: str, value: str) -> str:
    if not (value := value.strip()):
        raise BadSecret(name, "is not set")
    if not value.isprintable():
        raise BadSecret(name, "holds a control character")
    if len(value.encode()) > MAX_BYTES:
        raise BadSecret(name, f"is longer than {MAX_BYTES >> 10} KiB")
    return value


@contextmanager
def cached(known: CachedValues | None = None) -> Iterator[None]:
    """Within this, each secret is read once.

    A call must use the account that its claim recorded, or a replay could go to another one.
    """
    token = _readings.set({} if known is None else known)
    try:
        yield
    finally:
        _readings.reset(token)


def cached_values() -> CachedValues:
    """What has been read within `cached`."""
    known = _readings.get()
    return {} if known is None else known


def variable_for(name: str) -> str | None:
    """The variable that comes before the store, if this process has one."""
    return next((v for v in (name, f"{name}_FILE") if os.environ.get(v, "").strip()), None)


def looks_like_a_name(text: str) -> bool:
    """Such as SMTP_PASSWORD. Anything else may be a secret that was typed in place of its name."""
    return bool(re.fullmatch(r"[A-Z][A-Z0-9]{0,19}(_[A-Z0-9]{1,20})+", text))


def _read(name: str) -> str:
    variable = variable_for(name)
    if variable is None:
        return _stores[0](name) if _stores else ""
    return os.environ[name] if variable == name else _from_file(name, Path(os.environ[variable]))


def _from_file(name: str, path: Path) -> str:
    try:
        # Opening a pipe would wait for ever.
        if not path.is_file():
            raise BadSecret(name, "is in a file that does not exist")
        with path.open(encoding="utf-8-sig") as file:
            return file.read(2 * MAX_BYTES)
    except (OSError, UnicodeError):
        raise BadSecret(name, "is in a file that cannot be read as text") from None
