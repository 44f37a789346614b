"""The channels of a fault run, and which share of the actions takes which way to them."""

from itertools import islice
from typing import NamedTuple

from tests.faults.providers import TIMEOUT_SECONDS

# A freeze outlasts the lease. Together with the settle time, the lease outlasts a freeze.
LEASE_SECONDS, SETTLE_SECONDS = 3, 3
BATCH = 100
# The two channels that change more than their times are reported apart.
DEFAULT, AUTO_REPLAY, LIMITS = POLICIES = ("Default policy", "`auto_replay`", "Limits")
APPROVE_ABOVE = 9000


class Channel(NamedTuple):
    words: str
    kind: str = "http"
    trouble: int = 1
    has_keys: bool = False
    has_records: bool = False
    is_tls: bool = False
    policy: str = DEFAULT
    # Only `orders` has a callback.
    service: str = "quotes"


CHANNELS = {
    "plain": Channel("HTTP"),
    "recorded": Channel("HTTP with look-ups", has_records=True),
    "both": Channel("HTTPS with keys and look-ups", has_keys=True, has_records=True, is_tls=True),
    "mail-api": Channel("Mail API with events and look-ups", "postmark", has_records=True),
    "mail": Channel("SMTP with STARTTLS", "smtp", is_tls=True),
    "refunds": Channel("HTTP, with twins", trouble=3),
    "orders": Channel("HTTP, with callbacks", trouble=3, service="orders"),
    "shop": Channel("HTTP, as an `api` channel", "api", trouble=3),
    "own": Channel("HTTP, called by the caller", "caller", service="orders"),
    "keyed": Channel("HTTP with keys, and `auto_replay`", has_keys=True, policy=AUTO_REPLAY),
    "payments": Channel("HTTP, critical, with limits and `key_from`", trouble=3, policy=LIMITS),
}


class Way(NamedTuple):
    words: str
    # How many actions one caller means.
    size: int = 1


WAYS = {
    "batch": Way("Batch"),
    "single": Way("API, not waiting"),
    "waiting": Way("API, waiting"),
    "changing_keys": Way("API, changing keys"),
    "obeying_callbacks": Way("API, obeying callbacks"),
    "named_twice": Way("API, twice on purpose", 2),
    "once": Way("`once`"),
    "forking": Way("`once`, in a process that forks", 4),
    "through": Way("`/through/`"),
    "hanging_up": Way("`/through/`, hanging up"),
    "through_twice": Way("`/through/`, twice on purpose", 2),
    "put_aba": Way("`/through/`, PUT A, B, A", 3),
    "smtp": Way("SMTP door"),
    "mail_aba": Way("SMTP door, A, B, A", 3),
    "outbox": Way("Django outbox"),
}
# In every thousand actions. The rest go in batches.
SINGLES = {
    ("single", "plain"): 25,
    ("single", "keyed"): 15,
    ("single", "mail-api"): 15,
    ("waiting", "plain"): 25,
    ("waiting", "recorded"): 15,
    ("waiting", "both"): 10,
    ("waiting", "payments"): 15,
    ("changing_keys", "payments"): 5,
    ("changing_keys", "refunds"): 15,
    ("obeying_callbacks", "orders"): 20,
    ("named_twice", "plain"): 10,
    ("once", "own"): 35,
    ("forking", "own"): 8,
    ("through", "shop"): 35,
    ("hanging_up", "shop"): 8,
    ("through_twice", "shop"): 2,
    ("put_aba", "shop"): 9,
    ("smtp", "mail"): 10,
    ("smtp", "mail-api"): 25,
    ("mail_aba", "mail-api"): 3,
    ("outbox", "plain"): 30,
    ("outbox", "mail-api"): 15,
}
# Whole batches go to each in turn.
BATCHES = ("plain", "keyed", "plain", "recorded", "plain", "both", "plain", "recorded", "keyed")


class Call(NamedTuple):
    way: str
    channel: str
    actions: list[int]


def calls(actions, singles, batch_channels):
    """One round's single calls, and its batches. `actions` is a range."""
    left, ones = iter(actions), []
    for (way, channel), share in singles.items():
        size = WAYS[way].size
        before, after = (n * share // (1000 * size) for n in (actions.start, actions.stop))
        ones += [Call(way, channel, list(islice(left, size))) for _ in range(after - before)]
    batches = iter(lambda: list(islice(left, BATCH)), [])
    return ones, [Call("batch", next(batch_channels), batch) for batch in batches]


def cents(action):
    """One amount in fifty is past `APPROVE_ABOVE`."""
    return 100 + action * 7919 % 9083


def budget(actions):
    """In actions, and a little under what a part sends to the channel with limits."""
    share = sum(n for (_, name), n in SINGLES.items() if CHANNELS[name].policy == LIMITS)
    return max(1, actions * share * 95 // 100_000)


def configured(name, address, ca_file, actions):
    """As a configuration file has it. A mail server's address is its port."""
    channel = CHANNELS[name]
    settings = {
        "http": {"url": address},
        "api": {"base_url": address, "allowed": ["POST /refunds", "PUT /locks/*"]},
        "postmark": {"base_url": address, "api_key_env": "MAIL_KEY", "event_secret_env": "EVENTS"},
        "smtp": {"host": "127.0.0.1", "port": address},
        "caller": {},
    }[channel.kind]
    if channel.is_tls:
        settings["ca_file"] = ca_file
    if channel.has_records and channel.kind == "http":
        settings["status_url"] = f"{address}/records/{{key}}"
    entry = {"name": name, "service": channel.service, "provider": channel.kind}
    entry |= {"timeout": f"{TIMEOUT_SECONDS}s", "lease": f"{LEASE_SECONDS}s", "retry_delay": "1s"}
    entry |= {"settle_time": f"{SETTLE_SECONDS}s", "settings": settings}
    if channel.has_keys:
        terms = {"key_header": "Idempotency-Key", "key_retention": "24h", "concurrent_safe": True}
        entry["guarantee"] = terms
    if channel.policy == AUTO_REPLAY:
        entry |= {"auto_replay": True, "reuse_connections": True}
    if channel.policy == LIMITS:
        entry |= {"criticality": "critical", "key_from": ["/action"], "amount_at": "/cents"}
        entry["approve_above"] = APPROVE_ABOVE
        entry["budget"] = {"actions": budget(actions), "per": "24h"}
    return entry
