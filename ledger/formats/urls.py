"""A channel's address, of which everything after the host may be a credential."""

import hashlib
import re
from functools import lru_cache
from urllib.parse import unquote, urlsplit

# Not ASCII, so no address or header value that a channel accepts can hold it.
HIDDEN = "…"

_ORIGIN_AND_REST = re.compile(r"(\w+://[^/?#]*)(.*)", re.DOTALL)
# Short words, versions and dates, such as orders, sendMessage, oauth2, v1beta1 and 2010-04-01.
_ORDINARY = re.compile(r".{0,4}|(?=.*[a-z])\D{1,15}\d?|v\d[\w.]{0,8}|\d{4}-\d\d-\d\d|\{key\}")


def host_only(address: str) -> str:
    """Fit to show. Text that is no address, such as "The caller", stays as it is."""
    found = _ORIGIN_AND_REST.fullmatch(address)
    return f"{found[1]}/{HIDDEN}" if found and found[2].strip("/") else address


@lru_cache(maxsize=1024)
def recorded(address: str) -> str:
    """What an attempt keeps: the host, and a digest that changes with the rest.

    Attempts from earlier releases hold the path itself, so compare those through this too.
    """
    if HIDDEN in address or host_only(address) == address:
        return address
    # Not keyed, because every machine must get the same digest, also after a change of keys.
    digest = hashlib.pbkdf2_hmac("sha256", address.encode(), b"onceward", 20_000)
    return f"{host_only(address)}#{digest.hex()[:12]}"


@lru_cache(maxsize=1024)
def credentials_in(address: str) -> tuple[str, ...]:
    """What to remove from a reply that quotes this address.

    Ordinary words stay, because callers need replies such as `Location: /v1/orders/7`.
    """
    url = urlsplit(address)
    values = [pair.split("=", 1)[-1] for pair in url.query.split("&")]
    parts = [part for part in (*url.path.split("/"), *values) if not _ORDINARY.fullmatch(part)]
    whole = [text for text in (url.path, url.query) if any(part in text for part in parts)]
    return (*whole, *parts, *map(unquote, parts))
