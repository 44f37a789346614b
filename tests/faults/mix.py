"""The channels of a fault run, and which share of the actions takes which way to them."""

from itertools import islice
from typing import NamedTuple

from tests.faults.providers import TIMEOUT_SECONDS

# A freeze outlasts the lease. Together with the settle time, the lease outlasts a freeze.
LEASE_SECONDS, SETTLE_SECONDS = 3, 3
BATCH = 250


class Channel(NamedTuple):
    words: str
    kind: str = "http"
    trouble: int = 10
    has_keys: bool = False
    has_records: bool = False
    is_tls: bool = False
    is_critical: bool = False
    # Only `orders` has a callback.
    service: str = "quotes"


CHANNELS = {
    "plain": Channel("HTTP", trouble=1),
    "keyed": Channel("HTTP with keys", trouble=1, has_keys=True),
    "recorded": Channel("HTTP with look-ups", trouble=1, has_records=True),
    "both": Channel(
        "HTTPS with keys and look-ups", trouble=1, has_keys=True, has_records=True, is_tls=True
    ),
    "mail-api": Channel("Mail API with events and look-ups", "postmark", has_records=True),
    "mail": Channel("SMTP with STARTTLS", "smtp", is_tls=True),
    "payments": Channel("HTTP, critical, with `key_from`", is_critical=True),
    "refunds": Channel("HTTP, with twins"),
    "orders": Channel("HTTP, with callbacks", trouble=30, service="orders"),
    "shop": Channel("HTTP, as an `api` channel", "api"),
    "own": Channel("HTTP, called by the caller", "caller", service="orders"),
}
WAYS = {
    "batch": "Batch",
    "single": "API, not waiting",
    "waiting": "API, waiting",
    "changing_keys": "API, changing keys",
    "obeying_callbacks": "API, obeying callbacks",
    "once": "`once`",
    "through": "`/through/`",
    "smtp": "SMTP door",
}
# In every thousand actions. The rest go in batches.
SINGLES = {
    ("single", "plain"): 1,
    ("single", "keyed"): 1,
    ("single", "mail"): 1,
    ("single", "mail-api"): 1,
    ("waiting", "plain"): 2,
    ("waiting", "recorded"): 1,
    ("waiting", "both"): 2,
    ("waiting", "payments"): 1,
    ("changing_keys", "payments"): 1,
    ("changing_keys", "refunds"): 2,
    ("obeying_callbacks", "orders"): 3,
    ("once", "own"): 3,
    ("through", "shop"): 3,
    ("smtp", "mail"): 2,
    ("smtp", "mail-api"): 1,
}
# Whole batches go to each in turn, since connections are kept only for a busy server.
BATCHES = ("plain", "keyed", "both", "recorded", *("plain", "keyed") * 3)


class Call(NamedTuple):
    way: str
    channel: str
    actions: list[int]


def calls(actions, singles, batch_channels):
    """One round's single calls, and its batches."""
    left = iter(actions)
    ones = [
        Call(*how, [action])
        for how, share in singles.items()
        for action in islice(left, max(1, round(len(actions) * share / 1000)))
    ]
    batches = iter(lambda: list(islice(left, BATCH)), [])
    return ones, [Call("batch", next(batch_channels), batch) for batch in batches]


def configured(name, address, ca_file):
    """As a configuration file has it. A mail server's address is its port."""
    channel = CHANNELS[name]
    settings = {
        "http": {"url": address},
        "api": {"base_url": address, "allowed": ["POST /refunds"]},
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
    entry |= {"settle_time": f"{SETTLE_SECONDS}s", "pause_after": 0, "settings": settings}
    if channel.has_keys:
        terms = {"key_header": "Idempotency-Key", "key_retention": "24h", "concurrent_safe": True}
        entry |= {"guarantee": terms, "auto_replay": True, "reuse_connections": True}
    if channel.is_critical:
        entry |= {"criticality": "critical", "key_from": ["/action"]}
    return entry
