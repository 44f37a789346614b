"""Filters and tags that every template can use."""

from datetime import datetime, timedelta
from decimal import Decimal
from functools import cache
from typing import Any
from uuid import uuid4

from django import template
from django.utils import timezone
from django.utils.html import format_html, format_html_join

from console.templatetags.icons import icon
from ledger import limits
from ledger.actors import Actor, Kind
from ledger.formats import durations, money, urls
from ledger.models import Channel
from ledger.states import State

register = template.Library()
register.filter(urls.host_only)
register.simple_tag(icon)


def in_zone(moment: datetime, *, seconds: bool = False) -> str:
    return timezone.localtime(moment).strftime(f"%d/%m/%Y %H:%M{':%S' if seconds else ''} %Z")


@register.filter
def when(moment: datetime | str | None, precision: str = "") -> str:
    if not moment:
        return ""
    at = datetime.fromisoformat(moment) if isinstance(moment, str) else moment
    shown = in_zone(at, seconds=precision == "seconds")
    return format_html('<time datetime="{}">{}</time>', at.isoformat(timespec="seconds"), shown)


@register.filter
def roughly(duration: timedelta | None) -> str:
    if duration is None:
        return "\N{EN DASH}"
    seconds = round(abs(duration.total_seconds()))
    if seconds < 120:
        return f"{seconds} s"
    hours, minutes = divmod(round(seconds / 60), 60)
    if hours >= 48:
        return f"{hours // 24} days"
    return " ".join(f"{n} {unit}" for n, unit in ((hours, "h"), (minutes, "min")) if n)


@register.filter
def relative(moment: datetime) -> str:
    gap = moment - timezone.now()
    return f"in {roughly(gap)}" if gap > timedelta(0) else f"{roughly(gap)} ago"


@register.filter
def due(moment: datetime) -> str:
    """For a narrow column. The exact time is in its title."""
    gap = moment - timezone.now()
    words = f"in {roughly(gap)}" if gap > timedelta(0) else f"Overdue {roughly(gap)}"
    return format_html(
        '<time datetime="{}" title="{}" class="{}">{}</time>',
        moment.isoformat(timespec="seconds"),
        in_zone(moment),
        "" if gap > timedelta(0) else "overdue",
        words,
    )


@register.filter
def is_past(moment: datetime | None) -> bool:
    return moment is not None and moment <= timezone.now()


@register.filter
def in_words(duration: timedelta | None) -> str:
    return "For ever" if duration is None else durations.in_words(duration)


@register.filter
def who(stored: object) -> str:
    """An actor as people say it. The audit trail keeps the exact name."""
    actor = Actor.parse(str(stored))
    if actor.is_a_person:
        return actor.name
    if actor.kind == Kind.TOKEN:
        return f"the {actor.token_name}"
    return "the provider" if actor.kind == Kind.PROVIDER else "Onceward"


@register.filter
def in_units_of(amount: Decimal, channel: Channel) -> str:
    return limits.in_words(channel, amount)


@register.filter
def in_currency(amount: str, currency: str) -> str:
    return money.in_words(Decimal(amount), currency)


@register.filter
def spaced(name: object) -> str:
    return str(name).replace("_", " ")


@register.simple_tag
@cache
def badge(state: str) -> str:
    return format_html(
        '<span class="badge {}">{} {}</span>', state, icon(state), State(state).label
    )


@register.simple_tag(takes_context=True)
def url_with(context: Any, **changes: Any) -> str:
    """This page's address with some filters changed, from its first page unless told otherwise."""
    request = context["request"]
    query = request.GET.copy()
    for name, value in {"cursor": None, **changes}.items():
        query.pop(name, None)
        if value:
            query[name] = value
    return f"{request.path}?{query.urlencode()}".removesuffix("?")


@register.simple_tag(takes_context=True)
def guard(context: Any, seen: object = "") -> str:
    """For every form that posts: against forgery, a second click, and facts that have moved."""
    fields = {"csrfmiddlewaretoken": context["csrf_token"], "form_id": uuid4(), "seen": str(seen)}
    hidden = '<input type="hidden" name="{}" value="{}">'
    return format_html_join("", hidden, (item for item in fields.items() if item[1]))
