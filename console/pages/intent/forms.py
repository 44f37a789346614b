"""The forms on a row's own page."""

import re

from django import forms

from console.pages.common.forms import Form, words_field
from ledger.providers.kit.email.addresses import parse_header
from reconciliation.evidence import attachments
from reconciliation.models import ANSWERS, Action, Finding
from reconciliation.settling import Observation


class AddressesField(forms.CharField):
    """As a mail program takes them, so with or without names."""

    def clean(self, value: str) -> list[str]:
        text = super().clean(value).strip(",; ")
        if "<" not in text:
            return re.split(r"[,;\s]+", text)
        try:
            return [address.mailbox for address in parse_header(text)]
        except ValueError as error:
            raise forms.ValidationError(str(error).capitalize()) from None


def result_field() -> forms.JSONField:
    return forms.JSONField(
        label="What it returned, as JSON",
        required=False,
        max_length=60_000,
        widget=forms.Textarea(attrs={"rows": 2}),
        help_text="The caller gets this when it asks again. Empty gives it null.",
    )


class SettleForm(Form):
    reason = words_field("Where did you look, and what did it say?")
    result = result_field()
    saw = forms.TypedChoiceField(
        label="What did you see?", choices=Observation.choices, coerce=Observation
    )
    version = forms.IntegerField(widget=forms.HiddenInput, min_value=0, max_value=2**31 - 1)


class AnswerForm(Form):
    reason = words_field("Why, or how do you know?")
    action = forms.TypedChoiceField(choices=[(a.value, a.label) for a in ANSWERS], coerce=Action)
    version = forms.IntegerField(widget=forms.HiddenInput, min_value=0, max_value=2**31 - 1)


class EvidenceForm(Form):
    source = forms.CharField(
        label="What did you check?",
        help_text="For example the provider's activity log, or the customer by phone.",
        max_length=500,
    )
    finding = forms.ChoiceField(
        label="What did you find?",
        widget=forms.RadioSelect,
        choices=[
            (Finding.ACCEPTED, "Accepted: the provider has it, or it arrived"),
            (Finding.NOT_ACCEPTED, "Not accepted: the provider confirms that it did not act"),
            (Finding.NOTHING_FOUND, "Nothing found: the search was empty, which is not proof"),
            (Finding.INCONCLUSIVE, "Inconclusive: the check failed, or several things matched"),
        ],
    )
    provider_id = forms.CharField(
        label="The provider's id, if you saw one", required=False, max_length=255
    )
    note = words_field("Note", required=False)


class CommentForm(Form):
    text = words_field("Comment", "It stays on record.", required=False)
    text.widget.attrs["placeholder"] = "Tell your colleagues. @name tells one of them"
    file = forms.FileField(
        label=f"A screenshot or PDF, up to {attachments.MAX_BYTES >> 20} MiB",
        required=False,
        widget=forms.FileInput(
            attrs={"accept": ".png,.jpg,.jpeg,.pdf", "data-max-bytes": attachments.MAX_BYTES}
        ),
    )

    def clean(self) -> None:
        if not self.errors and not any(self.cleaned_data.values()):
            self.add_error("text", "Write a comment, or choose a file.")
