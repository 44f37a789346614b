"""Checked types for providers' settings."""

import ipaddress
import re
from typing import Annotated, Any
from urllib.parse import urlsplit

from pydantic import AfterValidator, ValidationInfo

# An admin names secrets in the browser, and must not be able to post these to an address.
OWN_VARIABLES = {
    "DATABASE_URL",
    "PGPASSWORD",
    "POSTGRES_PASSWORD",
    "CELERY_BROKER_URL",
    "ONCEWARD_ROLE_PASSWORD",
    "ONCEWARD_PROXY",
    "ONCEWARD_SECRET_KEY",
    "ONCEWARD_AUDIT_KEY",
    "ONCEWARD_OIDC_CLIENT_SECRET",
    "ONCEWARD_STORE_KEY",
    "ONCEWARD_STORE_OLD_KEYS",
    # With _FILE, these name the machine's own credentials.
    "AWS_WEB_IDENTITY_TOKEN",
    "AWS_CONTAINER_AUTHORIZATION_TOKEN",
    "AZURE_FEDERATED_TOKEN",
}
_FRAMING_HEADERS = {"content-length", "transfer-encoding", "connection", "expect", "upgrade"}

# The context in which settings that are already in the database are validated.
SAVED = "saved"

# A field's `json_schema_extra`, for a list whose items may hold spaces or commas.
ONE_A_LINE: dict[str, Any] = {"one_a_line": True}


def check_url(url: str) -> str:
    try:
        parts = urlsplit(url)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable or not re.fullmatch(r"[!-~]{1,2000}", url):
        raise ValueError("must be an http or https address in ASCII, with no spaces")
    if "@" in parts.netloc:
        raise ValueError("must not hold a user name or password: secrets are named, not written")
    return url


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def is_confidential(url: str) -> bool:
    """Whether nobody on the network can read what is sent there."""
    parts = urlsplit(url)
    return parts.scheme == "https" or is_loopback(parts.hostname or "")


def _token_url(url: str, info: ValidationInfo) -> str:
    # A saved channel must still open, so that it can be mended. It is refused a token instead.
    if not is_confidential(url) and info.context != SAVED:
        raise ValueError("must be https to send a secret to another host")
    return url


def check_variable(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]{0,127}", name):
        raise ValueError("must be a name such as SMTP_PASSWORD, not the secret itself")
    if name in OWN_VARIABLES:
        raise ValueError("must not name one of Onceward's own secrets")
    return name


def _header_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9!#$%&'*+.^_`|~-]{1,76}", name):
        raise ValueError("is not a valid header name")
    if name.lower() in _FRAMING_HEADERS:
        raise ValueError("is a header that Onceward sets itself")
    return name


def _header_value(value: str) -> str:
    if not re.fullmatch(r"[ -~]{0,4000}", value):
        raise ValueError("must be one line of printable ASCII")
    return value


Url = Annotated[str, AfterValidator(check_url)]
TokenUrl = Annotated[Url, AfterValidator(_token_url)]
Variable = Annotated[str, AfterValidator(check_variable)]
HeaderName = Annotated[str, AfterValidator(_header_name)]
HeaderValue = Annotated[str, AfterValidator(_header_value)]
