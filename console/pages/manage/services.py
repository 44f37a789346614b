from typing import Any

from django import forms
from django.contrib.auth.models import User
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, render
from django.urls import reverse

from console.config import save, secrets
from console.config.specs import FOREVER, ServiceSpec
from console.pages.common.confirm import posted
from console.pages.common.forms import Form, choices
from console.pages.common.frame import Request, admin_page
from console.pages.manage import editing, secret_fields
from ledger.access import roles
from ledger.errors import Invalid
from ledger.formats import durations
from ledger.models import Service
from ledger.providers.kit.email.addresses import parse_address
from reconciliation.models import Alerting


class ServiceForm(Form):
    name = forms.CharField(max_length=64)
    support = forms.MultipleChoiceField(
        required=False,
        widget=forms.CheckboxSelectMultiple,
        help_text="New cases go to them in turn.",
    )
    owners = forms.MultipleChoiceField(
        widget=forms.CheckboxSelectMultiple, help_text="They approve, and get escalated cases."
    )
    only_readers = forms.BooleanField(
        label="Only the readers below may read content", required=False
    )
    readers = forms.MultipleChoiceField(
        required=False,
        widget=forms.CheckboxSelectMultiple,
        help_text="Otherwise all its support staff and owners may read payloads and replies.",
    )
    content_retention = forms.CharField(
        label="Keep content for",
        initial=FOREVER,
        required=False,
        help_text="After a row settles: 90d, or forever.",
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
    alerts = forms.CharField(
        label="Alert routes",
        required=False,
        widget=forms.Textarea(
            attrs={"rows": 2, "placeholder": "ops-mail email alerts@example.com\nops-hook slack"}
        ),
        help_text="One on each line, tried in order: a channel, then slack, json, or email with a "
        "sender and any recipients. With no recipients, email goes to the service's people.",
    )
    alert_backlog = forms.IntegerField(
        label="Alert at this many unknowns", initial=25, required=False
    )
    alert_slow_after = forms.CharField(
        label="Alert when over 5% of cases take longer than", initial="4h", required=False
    )

    def clean_alerts(self) -> list[dict[str, Any]]:
        lines = [
            line.replace(",", " ").split() for line in self.cleaned_data["alerts"].splitlines()
        ]
        names = ("channel", "format", "from")
        return [
            {**dict(zip(names, words, strict=False)), "to": words[3:]} for words in lines if words
        ]


def _initial(service: Service) -> dict[str, Any]:
    alerting = getattr(service, "alerting", None) or Alerting()
    lines = [
        [r["channel"], r["format"], r["from"] and parse_address(r["from"]).mailbox, *r["to"]]
        for r in alerting.routes
    ]
    return {
        **_team(service),
        **(service.callback.channel.settings if hasattr(service, "callback") else {}),
        "only_readers": not service.members_read_content,
        "readers": [person.username for person in roles.people(service.id, roles.READER)],
        "content_retention": FOREVER
        if service.content_retention is None
        else durations.spell(service.content_retention),
        "record_retention": f"{service.record_retention_years}y",
        "legal_hold": service.legal_hold,
        "alerts": "\n".join(" ".join(words).strip() for words in lines),
        "alert_backlog": alerting.backlog,
        "alert_slow_after": durations.spell(alerting.slow_after),
    }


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
    form = ServiceForm(data, initial=service and _initial(service))
    form.fields["name"].disabled = service is not None
    people = choices(User.objects.filter(is_active=True).order_by("username"))
    for name in ("support", "owners", "readers"):
        form.fields[name].choices = people  # type: ignore[attr-defined]
    return form


@admin_page
def edit(request: Request, service_id: int | None = None) -> HttpResponse:
    service = None if service_id is None else get_object_or_404(Service, id=service_id)
    form = _form(service, posted(request))

    def store(only_readers: bool, url: str, secret_env: str, **fields: Any) -> Service:
        typed = secrets.Typed(save.callback_channel_name(fields["name"]))
        value = fields.pop("secret_value")
        secret_env = typed.name("secret_value", url and value, setting="secret", now=secret_env)
        fields["callback"] = {"url": url, "secret_env": secret_env} if url else None
        fields["readers"] = fields["readers"] if only_readers else None
        if service is None and Service.objects.filter(name=fields["name"]).exists():
            raise Invalid.about("name", "is taken")
        spec = ServiceSpec(
            **{name: value for name, value in fields.items() if value not in ("", None)}
        )
        saved = save.service(spec)
        save.alerting(spec)
        with typed.stored():
            save.callback(spec)
        save.require_two_people_if_critical(saved, "owners")
        return saved

    title = f"Edit {service}" if service else "Add a service"
    return editing.edit(
        request,
        form,
        store,
        title=title,
        back=reverse("services"),
        as_saved=(lambda: _form(Service.objects.get(id=service.id), None)) if service else None,
    )
