"""What an address of the queue may ask for."""

from typing import Any

from django import forms

from console.pages.common.forms import DayField, Form, choices
from ledger import db
from ledger.access import roles
from ledger.db.compiled import Compiled, array_param
from ledger.models import Channel, ServiceRole
from ledger.states import State
from reconciliation.incidents import buckets
from reconciliation.models import CaseKind

RARE_KINDS = [kind for kind in CaseKind if kind not in (CaseKind.UNKNOWN, CaseKind.FAILED)]
VIEWS = {
    "needs_action": "Needs action",
    "mine": "Mine",
    "unowned": "Unowned",
    "overdue": "Overdue",
    "awaiting_approval": "Needs a second person",
    "failed": "Failed",
    **{kind.value: kind.label for kind in RARE_KINDS},
    "bounced": "Bounced",
    "all": "All",
}
_MEMBERS = Compiled(
    ServiceRole.objects.filter(
        content_object_id__in=array_param("services", "bigint"),
        permission__codename__in=roles.MEMBERS,
        user__is_active=True,
    ).values_list("user__username", flat=True)
)


class FilterForm(Form):
    q = forms.CharField(label="Search", required=False, max_length=320)
    view = forms.ChoiceField(choices=list(VIEWS.items()), required=False, widget=forms.HiddenInput)
    channel = forms.ChoiceField(required=False)
    state = forms.ChoiceField(choices=[("", "Any state"), *State.choices], required=False)
    owner = forms.CharField(required=False, max_length=150, widget=forms.Select)
    # Not `since`, which live updates use.
    from_day = DayField("From")
    to_day = DayField("To", ends=True)
    sort = forms.ChoiceField(
        choices=[("", "Usual order"), ("deadline", "By deadline"), ("amount", "By amount")],
        required=False,
    )
    reference = forms.CharField(required=False, max_length=255, widget=forms.HiddenInput)
    incident = forms.IntegerField(required=False, widget=forms.HiddenInput)
    bucket = forms.ChoiceField(
        choices=buckets.Bucket.choices, required=False, widget=forms.HiddenInput
    )
    recipient = forms.CharField(required=False, max_length=320, widget=forms.HiddenInput)

    def __init__(self, data: Any, channels: list[Channel]) -> None:
        super().__init__(data, auto_id="filter_%s")
        self.fields["channel"].choices = choices(channels, "Any channel")  # type: ignore[attr-defined]

    def offer_owners(self, services: list[int]) -> None:
        names = {*_MEMBERS(services=db.array(services)), self.cleaned_data.get("owner")}
        self.fields["owner"].widget.choices = choices(sorted(filter(None, names)), "Any owner")
