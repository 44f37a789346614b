"""The pages that list and edit services."""

from collections.abc import Iterable
from typing import Any

from django import forms
from django.contrib.auth.models import User
from django.db.models import Q
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, render
from django.urls import reverse

from console.config import save, secrets
from console.config.specs import ServiceSpec
from console.pages.common.confirm import posted
from console.pages.common.forms import Form
from console.pages.common.frame import Request, admin_page
from console.pages.manage import alert_routes, editing, retention, secret_fields
from console.pages.manage.channel_form import Section
from ledger.access import channel_settings, roles
from ledger.errors import Invalid, Refusal
from ledger.formats import durations
from ledger.models import Service
from reconciliation.models import Alerting
from reconciliation.notifications import routes
from reconciliation.retention import Shortening, shortening


class ServiceForm(Form):
    name = forms.CharField(max_length=64)
    support = forms.MultipleChoiceField(
        required=False,
        widget=forms.CheckboxSelectMultiple,
        help_text="New cases go to them in turn.",
    )
    owners = forms.MultipleChoiceField(
        required=False,
        widget=forms.CheckboxSelectMultiple,
        help_text="They approve, and get escalated cases.",
    )
    only_readers = forms.BooleanField(label="Only these readers may read content", required=False)
    readers = forms.MultipleChoiceField(
        required=False,
        widget=forms.CheckboxSelectMultiple,
        help_text="Otherwise all its support staff and owners may read payloads and replies.",
    )
    content_retention = forms.CharField(
        label="Keep content for",
        required=False,
        help_text="A number, counted from when a row settles. Leave it empty for ever.",
        widget=forms.TextInput(attrs={"inputmode": "numeric"}),
    )
    content_retention_unit = forms.ChoiceField(
        label="Unit", required=False, help_text="A month is 30 days, and a year 365."
    )
    record_retention = forms.ChoiceField(
        label="Keep records for at least",
        choices=[(f"{n}y", f"{n} years") for n in (3, 5, 7)],
        required=False,
    )
    legal_hold = forms.BooleanField(required=False, help_text="Stops both retention and erasure.")
    url = forms.CharField(
        label="Callback URL", required=False, help_text="Told of each row's outcome."
    )
    secret_value = secret_fields.password(
        "Its signing secret", f"whsec_ and then base64. {secret_fields.KEPT} Empty keeps it."
    )
    secret_env = forms.CharField(label="Or the name of a secret that holds it", required=False)
    alert_backlog = forms.IntegerField(
        label="Alert at this many unknowns", initial=25, required=False
    )
    alert_slow_after = forms.CharField(
        label="Alert when over 5% of cases take longer than", initial="4h", required=False
    )

    routes: list[list[str]]

    def clean(self) -> None:
        given = self.cleaned_data
        given_routes = alert_routes.take(given, self.routes)
        given["alerts"], self._route_places = list(given_routes.values()), list(given_routes)
        if given.get("readers") and not given.get("only_readers"):
            self.add_error("readers", "Tick the box to let only them read, or untick them.")
        unit = given.pop("content_retention_unit", "")
        try:
            given["content_retention"] = retention.spelled(given.get("content_retention", ""), unit)
        except forms.ValidationError as error:
            self.add_error("content_retention", error)

    def refuse(self, refusal: Refusal) -> None:
        named = refusal.facts.get("field", "")
        if own := alert_routes.field_named(named, self._route_places):
            refusal = Invalid.about(own, refusal.problem)
        super().refuse(refusal)

    @property
    def sections(self) -> list[Section]:
        def section(heading: str, names: Iterable[str], gist: str = "") -> Section:
            return Section(heading, [self[name] for name in names], gist)

        each_route = [
            section(
                f"Alert route {number}",
                names,
                "" if number == 1 or self[names[0]].value() else "Tried if the others fail",
            )
            for number, names in enumerate(self.routes, start=1)
        ]
        return [
            section("Service", ["name"]),
            section("Team", ["support", "owners"]),
            section("Who reads content", ["only_readers", "readers"]),
            section("Retention", [n for n in self.fields if "retention" in n or n == "legal_hold"]),
            section("Callback", ["url", "secret_value", "secret_env"]),
            *each_route,
            section("When to alert", ["alert_backlog", "alert_slow_after"]),
        ]


def _initial(service: Service) -> dict[str, Any]:
    alerting = getattr(service, "alerting", None) or Alerting()
    return {
        "name": service.name,
        "support": _holders(service, roles.SUPPORT),
        "owners": _holders(service, roles.OWNER),
        **channel_settings.concealed(_callback(service)),
        "only_readers": not service.members_read_content,
        "readers": _holders(service, roles.READER),
        **retention.initial(service.content_retention),
        "record_retention": f"{service.record_retention_years}y",
        "legal_hold": service.legal_hold,
        "alert_backlog": alerting.backlog,
        "alert_slow_after": durations.spell(alerting.slow_after),
    }


def _callback(service: Service | None) -> dict[str, Any]:
    return service.callback.channel.settings if service and hasattr(service, "callback") else {}


def _holders(service: Service, role: str) -> list[str]:
    """The deactivated too, or saving the form would take their roles away unasked."""
    held = service.roles.filter(permission__codename=role).order_by("id")
    return list(held.values_list("user__username", flat=True))


def _team(service: Service) -> dict[str, Any]:
    return {
        "name": service.name,
        "support": [person.username for person in roles.people(service.id, roles.SUPPORT)],
        "owners": [person.username for person in roles.people(service.id, roles.OWNER)],
    }


@admin_page
def index(request: Request) -> HttpResponse:
    services = Service.objects.prefetch_related("channels")
    return render(request, "manage/services.html", {"teams": [(s, _team(s)) for s in services]})


def _form(service: Service | None, data: Any) -> ServiceForm:
    form = ServiceForm(data, initial=_initial(service) if service else {})
    form.routes = alert_routes.add(form, routes.of(service.id) if service else [])
    secret_fields.explain_hidden(form)
    form.fields["name"].disabled = service is not None
    units = retention.units(form.initial.get("content_retention_unit", ""))
    form.fields["content_retention_unit"].choices = units  # type: ignore[attr-defined]
    holders = service.roles.values("user") if service else []
    people = [
        (person.username, person.username + ("" if person.is_active else " (deactivated)"))
        for person in User.objects.filter(Q(is_active=True) | Q(id__in=holders)).order_by(
            "username"
        )
    ]
    for name in ("support", "owners", "readers"):
        form.fields[name].choices = people  # type: ignore[attr-defined]
    return form


@admin_page
def edit(request: Request, service_id: int | None = None) -> HttpResponse:
    service = None if service_id is None else get_object_or_404(Service, id=service_id)
    form = _form(service, posted(request))
    retention.require_secrets_again(request, form)
    shorter: Shortening | None = None

    def store(only_readers: bool, url: str, secret_env: str, **fields: Any) -> Service:
        nonlocal shorter
        typed = secrets.Typed(save.callback_channel_name(fields["name"]))
        value = fields.pop("secret_value")
        secret_env = typed.name("secret_value", url and value, setting="secret", now=secret_env)
        callback = {"url": url, "secret_env": secret_env}
        fields["callback"] = (
            channel_settings.restored(callback, _callback(service)) if url else None
        )
        fields["readers"] = fields["readers"] if only_readers else None
        if service is None and Service.objects.filter(name=fields["name"]).exists():
            raise Invalid.about("name", "is taken")
        spec = ServiceSpec(
            **{name: value for name, value in fields.items() if value not in ("", None)}
        )
        if service:
            shorter = shortening(spec.name, spec.content_retention, spec.legal_hold)
        saved = save.service(spec)
        save.alerting(spec)
        with typed.stored():
            save.callback(spec)
        return saved

    title = f"Edit {service}" if service else "Add a service"
    try:
        return editing.edit(
            request,
            form,
            store,
            title=title,
            back=reverse("services"),
            as_saved=(lambda: _form(Service.objects.get(id=service.id), None)) if service else None,
            # Last, so that nobody is asked about a form that would be refused.
            before_commit=lambda: retention.require_agreement(request, shorter),
        )
    except retention.Unconfirmed as question:
        return retention.ask(request, form, question.shortening)
