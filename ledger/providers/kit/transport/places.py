"""Where a URL's request goes."""

from functools import lru_cache
from typing import NamedTuple
from urllib.parse import urlsplit

_DEFAULT_PORTS = {"http": 80, "https": 443}


class Place(NamedTuple):
    is_tls: bool
    host: str
    port: int
    host_header: str
    target: str


@lru_cache(maxsize=256)
def of(url: str) -> Place:
    parts = urlsplit(url)
    usual = _DEFAULT_PORTS[parts.scheme]
    return Place(
        is_tls=parts.scheme == "https",
        host=parts.hostname or "",
        port=parts.port or usual,
        host_header=parts.netloc.removesuffix(f":{usual}"),
        target=(parts.path or "/") + (f"?{parts.query}" if parts.query else ""),
    )
