"""Provider keys. Each begins with its intent's id, so whichever comes back names the row."""

import re

_RENEWED = re.compile(r"([0-9a-f-]{36})-[0-9]+")


def of(intent_id: object, first_attempt: int) -> str:
    """The key that this attempt was the first to carry."""
    return str(intent_id) if first_attempt == 1 else f"{intent_id}-{first_attempt}"


def intent_id_in(key: str) -> str:
    """Even for a key whose attempt a restore has lost. Somebody else's key is left as it is."""
    return renewed[1] if (renewed := _RENEWED.fullmatch(key)) else key
