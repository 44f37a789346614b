"""One module per provider. A module here that defines `PROVIDER` is found by its file name.

A provider imports `kit`, and nothing of Django, the database or another provider.
"""

import importlib
import pkgutil
from functools import cache

from ledger.providers.kit.provider import Provider


@cache
def names() -> tuple[str, ...]:
    return tuple(sorted(found.name for found in pkgutil.iter_modules(__path__) if not found.ispkg))


@cache
def get(name: str) -> type[Provider]:
    if name not in names():
        raise ValueError(f"must be one of {', '.join(names())}")
    provider: type[Provider] = importlib.import_module(f"{__name__}.{name}").PROVIDER
    return provider
