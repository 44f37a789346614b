from django import template

from console.config import lifecycle
from ledger.models import Channel

register = template.Library()


@register.filter
def changes(subject: lifecycle.Subject) -> list[str]:
    """What an admin is offered for a channel or a service."""
    is_unused = not lifecycle.has_rows(subject)
    if isinstance(subject, Channel) and subject.is_reserved:
        return ["delete"] if is_unused and subject.retired else []
    return ["restore" if subject.retired else "retire", *(["rename", "delete"] * is_unused)]
