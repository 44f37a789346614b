"""Where a URL's request goes."""

from functools import lru_cache
from typing import NamedTuple
from urllib.parse import urlsplit

_DEFAULT_PORTS = {"http": 80, "https": 443}


class Target(NamedTuple):
    is_tls: bool
    host: str
    port: int
    host_header: str
    path_and_query: str


@lru_cache(maxsize=256)
def of(url: str) -> Target:
    parts = urlsplit(url)
    usual = _DEFAULT_PORTS[parts.scheme]
    return Target(
        is_tls=parts.scheme == "https",
        host=parts.hostname or "",
        port=parts.port or usual,
        host_header=parts.netloc.removesuffix(f":{usual}"),
        path_and_query=(parts.path or "/") + (f"?{parts.query}" if parts.query else ""),
    )
