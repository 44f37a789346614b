"""Applying a TOML file: all of it, or none."""

import os
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from pydantic import ValidationError

from console.config import differences, save, staffing
from console.config.specs import Configuration, PersonSpec
from ledger.actors import Actor
from ledger.errors import Invalid
from ledger.formats import texts
from ledger.models import Service
from ledger.providers.kit.environment import BadSecret, secret

MAX_BYTES = 5 * 1024 * 1024
APPLY = Actor.system("apply")


def read(path: Path) -> Configuration:
    try:
        with path.open("rb") as file:
            raw = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise Invalid(f"cannot be read: {error.strerror}") from None
    if len(raw) > MAX_BYTES:
        raise Invalid(f"is larger than {MAX_BYTES >> 20} MiB")
    try:
        return Configuration.model_validate(tomllib.loads(texts.decode(raw).rstrip("\x1a")))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise Invalid(f"is not valid TOML: {error}") from None
    except ValidationError as error:
        raise Invalid.from_pydantic(error) from None


class Outcome(NamedTuple):
    differences: list[differences.Difference]
    warnings: list[str]


def apply(configuration: Configuration, *, check_secrets: bool = True) -> Outcome:
    try:
        with staffing.change(APPLY) as stranded, differences.watching(configuration) as found:
            _save(configuration, check_secrets)
    except staffing.Understaffed as refusal:
        raise _placed(refusal, configuration) from None
    return Outcome(found, stranded)


def _save(configuration: Configuration, check_secrets: bool) -> None:
    seen: set[tuple[str, str]] = set()
    for index, person in enumerate(configuration.people):
        with _at("people", index, person.username, seen):
            save.person(person, password=password_of(person))
    for index, service in enumerate(configuration.services):
        with _at("services", index, service.name, seen):
            save.service(service)
    for index, channel in enumerate(configuration.channels):
        with _at("channels", index, channel.name, seen):
            save.channel(channel, check_secrets=check_secrets)
    for index, service in enumerate(configuration.services):
        with _at("services", index, service.name, set()):
            save.alerting(service)
            save.callback(service, check_secrets=check_secrets)


def _placed(refusal: staffing.Understaffed, configuration: Configuration) -> Invalid:
    table = "services" if isinstance(refusal.subject, Service) else "channels"
    for index, spec in enumerate(getattr(configuration, table)):
        if spec.name == refusal.subject.name:
            return Invalid.about(f"{table}[{index}].{refusal.facts['field']}", refusal.message)
    return refusal


def password_of(person: PersonSpec) -> str | None:
    if not person.password_env:
        return None
    try:
        # A password in a variable keeps any spaces around it.
        return os.environ.get(person.password_env) or secret(person.password_env)
    except BadSecret as error:
        raise Invalid.about("password_env", error.nameless) from None


@contextmanager
def _at(table: str, index: int, name: str, seen: set[tuple[str, str]]) -> Iterator[None]:
    if (table, name) in seen:
        field = "username" if table == "people" else "name"
        raise Invalid.about(f"{table}[{index}].{field}", f"'{name}' is listed twice")
    seen.add((table, name))
    try:
        yield
    except Invalid as error:
        raise Invalid(f"{table}[{index}].{error.message} (in '{name}')") from None
