"""A channel's limits on money: `approve_above`, and each caller's budget.

The rule itself is `ledger_limit_passed`, in the database, which the gate calls too.
"""

import re
from collections.abc import Iterator
from datetime import timedelta
from decimal import ROUND_UP, Decimal, InvalidOperation
from itertools import islice
from typing import Any, NamedTuple
from uuid import UUID

from django.db.models import Max, Q
from django.db.models.functions import Now

from ledger import actors, db
from ledger.access import payloads
from ledger.formats import documents, form_bodies
from ledger.formats.money import Amount
from ledger.models import Attempt, Channel, Intent
from ledger.providers.kit.stripe.amounts import in_whole_units
from ledger.states import State

MOST_UNITS = Decimal(10**18)
# A channel with no budget shows this much of each caller's use.
A_DAY = timedelta(hours=24)
ROWS_AT_ONCE = 100

_NAMES_A_CURRENCY = re.compile(r"(.*[_-])?(currency([_-]?code)?|ccy)", re.IGNORECASE)


class Use(NamedTuple):
    caller: str
    units: Decimal
    actions: int


def units(channel: Channel, payload: Any) -> Decimal | None:
    """A payload's amount, in its own unit. None if a limit cannot be compared with it."""
    if not channel.amount_pointer or other_currency(channel, payload):
        return None
    value = documents.at(form_bodies.with_parsed_body(payload), channel.amount_pointer)
    # Many APIs take an amount as text, so that no digit is lost.
    text = value if isinstance(value, str) else documents.dump(value).decode()
    if not re.fullmatch(r"[0-9]+(\.[0-9]+)?([eE][+-]?[0-9]+)?", text):
        return None
    try:
        amount = Decimal(text).quantize(Decimal("1e-9"), ROUND_UP)
    except InvalidOperation:
        return None
    return amount if amount < MOST_UNITS else None


def other_currency(channel: Channel, payload: Any) -> str:
    """One that the payload names, anywhere in it, and that is not the channel's."""
    named = _currencies(form_bodies.with_parsed_body(payload)) if channel.currency else ()
    return next((each[:20] for each in named if each.upper() != channel.currency), "")


def _currencies(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for name, item in value.items() if isinstance(value, dict) else enumerate(value):
            if item and isinstance(item, str) and _NAMES_A_CURRENCY.fullmatch(str(name)):
                yield item
            yield from _currencies(item)


def money(channel: Channel, amount: Decimal | None) -> Amount | None:
    """Only where the provider fixes the payload's unit."""
    if amount is None or channel.amount_pointer != channel.adapter.amount_at:
        return None
    return channel.adapter.amount_of({"amount": f"{amount:.0f}", "currency": channel.currency})


def in_words(channel: Channel, amount: Decimal) -> str:
    """With the field's own name where its unit is not known, since 500 may be cents."""
    if known := money(channel, amount):
        return str(known)
    field = [step for step in documents.steps(channel.amount_pointer) if step][-1:]
    return f"{amount.normalize():,f} ({', '.join([*field, *filter(None, [channel.currency])])})"


def is_misstated(intent: Intent) -> bool:
    """Whether the amount that its caller stated is not its payload's, in either unit."""
    if intent.amount is None or intent.units is None:
        return False
    return abs(intent.amount) not in (intent.units, in_whole_units(intent.units, intent.currency))


def exceeded(channel: Channel, caller: str, amount: Decimal | None, own: UUID) -> str:
    """Which limit the row `own` must wait for, as `Awaits` names it, or nothing.

    The channel's budgets stay locked until the commit.
    """
    if not channel.has_limits:
        return ""
    [found] = db.query(
        "SELECT ledger_limit_passed(%(channel)s, %(caller)s, %(units)s, %(own)s) AS passed",
        channel=channel.id,
        caller=caller,
        units=amount,
        own=own,
    )
    return str(found["passed"])


def is_past_budget(intent: Intent) -> bool:
    """Whether sending a failed row again would overspend."""
    return bool(intent.channel.budget_per) and bool(
        db.query(
            "SELECT WHERE ledger_is_past_budget(%(channel)s, %(caller)s, %(units)s, %(own)s)",
            channel=intent.channel_id,
            caller=intent.caller,
            units=intent.units,
            own=intent.id,
        )
    )


def use(channel: Channel, caller: str, per: timedelta) -> Use:
    [found] = db.query(
        "SELECT * FROM ledger_budget_used(%(channel)s, %(caller)s, %(per)s, NULL)",
        channel=channel.id,
        caller=caller,
        per=per,
    )
    return Use(caller, found["amount"], found["actions"])


def uses(channel: Channel) -> list[Use]:
    """Of each caller that has used the channel in its budget's period, the heaviest first."""
    per = channel.budget_per or A_DAY
    rows = Intent.objects.filter(channel=channel).exclude(actors.names_the_system("caller"))
    callers = {
        caller
        for counted in (Q(counted_at__gt=Now() - per), Q(state=State.QUEUED))
        for caller in rows.filter(counted).values_list("caller", flat=True).distinct()
    }
    found = [use(channel, caller, per) for caller in sorted(callers)]
    return sorted(found, key=lambda each: (-each.units, -each.actions))


def recount(channel: Channel) -> None:
    """After its limits have changed, so that what was sent before them counts too."""
    since = Now() - max(channel.budget_per or A_DAY, A_DAY)
    claims = Attempt.objects.filter(channel=channel, claimed_at__gt=since).order_by()
    queued = Intent.objects.filter(channel=channel, state=State.QUEUED)
    times = dict(claims.values_list("intent").annotate(Max("claimed_at")))
    times |= dict.fromkeys(queued.values_list("id", flat=True), db.now())
    ids = iter(sorted(times))
    while some := list(islice(ids, ROWS_AT_ONCE)):
        rows = Intent.objects.filter(id__in=some).order_by("id").only("units", "counted_at")
        intents, bodies = list(rows.select_for_update(no_key=True)), payloads.bodies(some)
        for intent in intents:
            if body := bodies[intent.id]:
                intent.units = units(channel, documents.load(body.encode()))
            intent.counted_at = intent.counted_at or times[intent.id]
        Intent.objects.bulk_update(intents, ["units", "counted_at"])
