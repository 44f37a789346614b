"""Retiring, restoring, renaming and deleting channels and services.

Callers hold a transaction, and the configuration's lock.
"""

from django.db.models import ProtectedError
from pydantic import TypeAdapter, ValidationError

from console import tokens
from console.config import save
from console.config.specs import Name
from console.models import Token
from ledger.errors import Conflict, Invalid
from ledger.models import Channel, Intent, Service
from reconciliation.models import Alerting, Callback

Subject = Channel | Service


def set_retired(subject: Subject, retired: bool) -> None:
    _refuse_a_callbacks_channel(subject)
    subject.retired = retired
    subject.save(update_fields=["retired"])


def rename(subject: Subject, name: str) -> None:
    _refuse_a_callbacks_channel(subject)
    _require_no_rows(subject)
    try:
        TypeAdapter(Name).validate_python(name)
    except ValidationError as error:
        raise Invalid.from_pydantic(error, within="name") from None
    _rename(subject, name)
    if isinstance(subject, Service):
        for channel in subject.channels.filter(is_reserved=True):
            _rename(channel, save.callback_channel_name(name))


def delete(subject: Subject) -> None:
    """A service takes its channels and tokens with it."""
    _require_no_rows(subject)
    try:
        if isinstance(subject, Service):
            _delete_service(subject)
        else:
            _delete_channel(subject)
    except ProtectedError:
        raise Conflict(
            f"'{subject}' has history that must be kept, such as a pause or a batch. "
            "Retire it instead."
        ) from None


def has_rows(subject: Subject) -> bool:
    channels = subject.channels.all() if isinstance(subject, Service) else [subject]
    return Intent.objects.filter(channel__in=channels).exists()


def alerts_through(subject: Subject) -> list[Alerting]:
    """Of the services that have this channel in an alert route."""
    if isinstance(subject, Service):
        return []
    return list(Alerting.objects.filter(routes__contains=[{"channel": subject.name}]))


def _rename(subject: Subject, name: str) -> None:
    if type(subject).objects.filter(name=name).exclude(id=subject.id).exists():
        raise Invalid.about("name", f"'{name}' is taken")
    for alerting in alerts_through(subject):
        alerting.routes = [
            {**route, "channel": name} if route["channel"] == subject.name else route
            for route in alerting.routes
        ]
        alerting.save()
    subject.name = name
    subject.save(update_fields=["name"])


def _delete_service(service: Service) -> None:
    # One by one, while the audit trail can still name the service.
    for model in (Callback, Alerting, Token):
        model.objects.filter(service=service).delete()
    service.roles.all().delete()
    for channel in service.channels.all():
        _delete_channel(channel)
    service.delete()


def _delete_channel(channel: Channel) -> None:
    if Callback.objects.filter(channel=channel).exists():
        _refuse_a_callbacks_channel(channel)
    if routed := alerts_through(channel):
        raise Conflict(
            f"'{channel}' carries the alerts of '{routed[0].service}'. Remove that route first."
        )
    limited = list(Token.objects.filter(channel_ids__contains=[channel.id], revoked_at=None))
    channel.delete()
    # Rotating a token that is limited to nothing would make one with no limit.
    for token in limited:
        if not tokens.channels_of(token).exists():
            tokens.revoke(token)


def _require_no_rows(subject: Subject) -> None:
    # The lock waits for submissions that are being committed.
    owner = {"service": subject} if isinstance(subject, Service) else {"id": subject.id}
    list(Channel.objects.filter(**owner).select_for_update())
    if has_rows(subject):
        raise Conflict(f"'{subject}' has rows, which keep its name. Retire it instead.")


def _refuse_a_callbacks_channel(subject: Subject) -> None:
    if isinstance(subject, Channel) and subject.is_reserved:
        raise Conflict(
            f"'{subject}' follows the callback of '{subject.service}'. Change that instead."
        )
