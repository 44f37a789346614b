"""Saving one person, service or channel. Callers are within `staffing.change`."""

from datetime import timedelta
from typing import Any

from django.contrib.auth.models import Group, User
from pydantic import ValidationError

from console.accounts import leaving
from console.config.specs import ChannelSpec, PersonSpec, RouteSpec, ServiceSpec
from console.models import LentPassword
from ledger import db, limits, providers
from ledger.access import roles
from ledger.errors import Invalid
from ledger.formats import documents
from ledger.models import Channel, Flow, Intent, Service
from ledger.providers.kit.environment import BadSecret, NotConfigured, looks_like_a_name, secret
from ledger.providers.kit.provider import Provider
from ledger.providers.kit.transport.network import tls_context
from reconciliation.evidence import look_up_schedule
from reconciliation.models import Alerting, Callback


def person(spec: PersonSpec, *, password: str | None) -> User:
    saved = User.objects.filter(username=spec.username).first()
    if saved is None:
        if User.objects.filter(username__iexact=spec.username).exists():
            raise Invalid.about("username", "differs from another person's only by letter case")
        saved = User(username=spec.username)
        saved.set_unusable_password()
    saved.email, saved.is_superuser = spec.email, spec.admin
    if spec.active is not None:
        # On the way back too: an earlier version left a leaver's sessions and tokens in place.
        if saved.id and not (saved.is_active and spec.active):
            leaving.end_access(saved)
        saved.is_active = spec.active
    # Setting the same password again would sign the person out everywhere.
    if password and not (saved.has_usable_password() and saved.check_password(password)):
        saved.set_password(password)
        LentPassword.objects.filter(person__username=spec.username).delete()
    saved.save()
    if spec.auditor != roles.is_auditor(saved):
        auditors, _ = Group.objects.get_or_create(name=roles.AUDITORS)
        (saved.groups.add if spec.auditor else saved.groups.remove)(auditors)
    return saved


def service(spec: ServiceSpec) -> Service:
    support, owners = _people(spec.support, "support"), _people(spec.owners, "owners")
    columns = {
        "content_retention": spec.content_retention,
        "record_retention_years": int(spec.record_retention[0]),
        "members_read_content": spec.readers is None,
        **({} if spec.legal_hold is None else {"legal_hold": spec.legal_hold}),
        **({} if spec.retired is None else {"retired": spec.retired}),
    }
    was_held = Service.objects.filter(name=spec.name, legal_hold=True).exists()
    saved, _ = Service.objects.update_or_create(name=spec.name, defaults=columns)
    if was_held and not saved.legal_hold:
        db.run("remove_payloads", service_id=saved.id)
    roles.set_people(saved, roles.READER, _people(spec.readers or [], "readers"))
    roles.set_people(saved, roles.SUPPORT, support)
    roles.set_people(saved, roles.OWNER, owners)
    return saved


def channel(spec: ChannelSpec, *, check_secrets: bool = True) -> Channel:
    owner = Service.objects.filter(name=spec.service).first()
    if owner is None:
        raise Invalid.about("service", f"there is no service named '{spec.service}'")
    adapter = _adapter(spec, check_secrets)
    columns: dict[str, Any] = {**spec.columns(), "service": owner}
    if columns["lease"] <= spec.timeout:
        raise Invalid.about("lease", "must be longer than timeout")
    if spec.repeat_within and spec.repeat_within > (columns["duplicate_window"] or timedelta.max):
        raise Invalid.about("repeat_within", "must be at most duplicate_window")
    if spec.guarantee and adapter.documented:
        raise Invalid.about("guarantee", f"the {spec.provider} provider brings its own")
    if spec.guarantee and spec.guarantee.stores_refusals and spec.provider == "caller":
        raise Invalid.about("guarantee", "stores_refusals needs a channel that Onceward sends")
    if (spec.approve_above or columns["budget_amount"] is not None) and not (
        spec.amount_at or adapter.amount_at
    ):
        raise Invalid.about("amount_at", "is needed for a limit on amounts, such as /body/amount")
    saved = Channel.objects.filter(name=spec.name).first()
    counted_before = saved and _what_is_counted(saved)
    if saved and Intent.objects.filter(channel=saved).exists():
        if saved.service_id != owner.id:
            raise Invalid.about("service", "cannot change once the channel has rows")
        if providers.get(saved.provider).payload_kind != adapter.payload_kind:
            raise Invalid.about("provider", "cannot take the payloads that this channel holds")
        used = [*saved.earlier_key_from, saved.key_from]
        columns["earlier_key_from"] = [each for each in used if each != spec.key_from]
    saved, _ = Channel.objects.update_or_create(name=spec.name, defaults=columns)
    Flow.objects.get_or_create(channel=saved)
    if saved.has_limits and _what_is_counted(saved) != counted_before:
        limits.recount(saved)
    look_up_schedule.start_for_channel(saved)
    return saved


def _what_is_counted(saved: Channel) -> tuple[object, ...]:
    return saved.has_limits, saved.amount_at, saved.currency, saved.budget_per


def alerting(spec: ServiceSpec) -> None:
    """After the channels, which its routes name."""
    routes = [_route(route, f"alerts[{index}]") for index, route in enumerate(spec.alerts)]
    columns = {"routes": routes, "backlog": spec.alert_backlog, "slow_after": spec.alert_slow_after}
    Alerting.objects.update_or_create(service=Service.objects.get(name=spec.name), defaults=columns)


def callback(spec: ServiceSpec, *, check_secrets: bool = True) -> None:
    """A receiver must deduplicate by id, so a callback whose answer is lost is simply replayed."""
    registered = Callback.objects.filter(service__name=spec.name)
    if spec.callback is None:
        for left in Channel.objects.filter(id__in=registered.values("channel")):
            left.retired = True
            left.save(update_fields=["retired"])
        registered.delete()
        return
    own = {
        "name": callback_channel_name(spec.name),
        "service": spec.name,
        "provider": "webhook",
        "settings": dict(spec.callback),
        "criticality": "low",
        "auto_replay": True,
        "max_attempts": 16,
        "retired": False,
        "guarantee": {"key_header": "webhook-id", "key_retention": "24h", "concurrent_safe": True},
    }
    namesakes = Channel.objects.filter(name=own["name"]).exclude(
        id__in=registered.values("channel")
    )
    # One that an earlier callback of this service left behind is taken up again.
    if namesakes.exclude(service__name=spec.name, provider="webhook", auto_replay=True).exists():
        raise Invalid.about("callback", f"needs the name '{own['name']}', which a channel has")
    try:
        saved = channel(ChannelSpec.model_validate(own), check_secrets=check_secrets)
    except Invalid as error:
        raise Invalid.about("callback", error.message) from None
    Channel.objects.filter(id=saved.id).update(is_reserved=True)
    Callback.objects.update_or_create(service=saved.service, defaults={"channel": saved})


_FORMATS = {"email": ["email"], "json": ["json", "slack"], "pagerduty": ["pagerduty"]}


def callback_channel_name(service_name: str) -> str:
    return f"{service_name[:54]}-callbacks"


def _route(spec: RouteSpec, field: str) -> dict[str, Any]:
    named = Channel.objects.filter(name=spec.channel).first()
    if named is None:
        raise Invalid.about(f"{field}.channel", f"there is no channel named '{spec.channel}'")
    formats = _FORMATS.get(named.adapter.payload_kind, [])
    if not formats or spec.format not in (None, *formats):
        raise Invalid.about(f"{field}.format", f"cannot be sent by the {named.provider} provider")
    if formats == ["email"] and spec.sender is None:
        raise Invalid.about(f"{field}.from", "is required for email")
    sender, to = str(spec.sender or ""), [address.mailbox for address in spec.to]
    return {"channel": named.name, "format": spec.format or formats[0], "from": sender, "to": to}


def _people(usernames: list[str], field: str) -> list[User]:
    known = User.objects.in_bulk(usernames, field_name="username")
    for username in usernames:
        if username not in known:
            raise Invalid.about(field, f"there is no person named '{username}'")
    return [known[username] for username in usernames]


def _adapter(spec: ChannelSpec, check_secrets: bool) -> Provider:
    documents.check(spec.settings, "settings")
    try:
        adapter = providers.get(spec.provider).model_validate(spec.settings)
    except ValidationError as error:
        raise Invalid.from_pydantic(error, within="settings") from None
    if check_secrets:
        settings = {name: f"settings.{field}" for field, name in adapter.secret_names().items()}
        # Only web needs this one, so it may be unset here. But it must not be the secret itself.
        if (name := spec.settings.get("event_secret_env")) and not looks_like_a_name(name):
            settings[name] = "settings.event_secret_env"
        try:
            for name in settings:
                secret(name)
            adapter.secrets()
        except BadSecret as error:
            raise Invalid.about(settings.get(error.name, "settings"), error.nameless) from error
        except NotConfigured as error:
            raise Invalid.about("settings", str(error)) from None
        try:
            tls_context(spec.settings.get("ca_file"))
        except OSError:
            raise Invalid.about(
                "settings.ca_file", "is not a readable file of certificates"
            ) from None
    return adapter
