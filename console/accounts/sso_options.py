"""Single sign-on's optional variables. Settings import this, so it imports nothing of Django."""

import json
import os
import re
from dataclasses import dataclass

from console.runtime.errors import StartupError

_ROLE = re.compile(r"admin|auditor|[\w.-]+:(support|owner|reader)")


@dataclass(frozen=True)
class Options:
    scope: str
    trusted_domains: frozenset[str]
    groups_claim: str
    roles_by_group: dict[str, list[str]]
    creates_people: bool


def read() -> Options:
    get = os.environ.get
    options = Options(
        scope=" ".join(["openid", "email", *_words(get("ONCEWARD_OIDC_SCOPES", ""))]),
        trusted_domains=frozenset(_words(get("ONCEWARD_OIDC_TRUSTED_DOMAINS", "").lower())),
        groups_claim=get("ONCEWARD_OIDC_GROUPS_CLAIM") or "groups",
        roles_by_group=_roles(get("ONCEWARD_OIDC_ROLES") or "{}"),
        creates_people=get("ONCEWARD_OIDC_CREATE_PEOPLE", "").lower() in ("1", "true", "yes"),
    )
    if options.creates_people and not options.roles_by_group:
        raise StartupError("ONCEWARD_OIDC_ROLES: is needed with ONCEWARD_OIDC_CREATE_PEOPLE")
    return options


def _words(text: str) -> list[str]:
    return text.replace(",", " ").split()


def _roles(text: str) -> dict[str, list[str]]:
    try:
        given = json.loads(text)
    except ValueError:
        given = None
    if not isinstance(given, dict) or not all(isinstance(each, list) for each in given.values()):
        raise StartupError(
            'ONCEWARD_OIDC_ROLES: must be JSON such as {"helpdesk": ["quotes:support"]}'
        )
    for role in (role for roles in given.values() for role in roles):
        if not (isinstance(role, str) and _ROLE.fullmatch(role)):
            raise StartupError(
                f"ONCEWARD_OIDC_ROLES: {role!r} is not admin, auditor, SERVICE:support, "
                "SERVICE:owner or SERVICE:reader"
            )
    return given
