"""What the console's forms share."""

import re
from datetime import datetime, time, timedelta
from typing import Any

from django import forms
from django.forms.renderers import TemplatesSetting
from django.utils import timezone

from ledger.errors import Refusal
from ledger.history import MAX_REASON

_SETTING = re.compile(
    r"(?<![\w./@-])(?:(?:callback|settings|guarantee|budget)\.)+([a-z_]+)\b(?![./]\w)"
)


class Renderer(TemplatesSetting):
    form_template_name = "forms/form.html"
    field_template_name = "forms/field.html"


class Form(forms.Form):
    # What stands above its errors, if not "Nothing was saved."
    heading = ""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.label_suffix = ""

    def refuse(self, refusal: Refusal) -> None:
        """Show a refusal beside the field that it names, or above the form."""
        named = refusal.facts.get("field", "")
        for field in (named, *reversed(named.replace("[", ".").split("."))):
            if field in self.fields and not self.fields[field].widget.is_hidden:
                problem = self._with_labels(refusal.problem)
                self.add_error(field, problem[0].upper() + problem[1:])
                return
        self.add_error(None, self._with_labels(refusal.message))

    def _with_labels(self, message: str) -> str:
        """A refusal names settings as the configuration file does."""

        def label(named: re.Match[str]) -> str:
            name = named[1]
            return f"“{self[name].label}”" if name in self.fields else name.replace("_", " ")

        return _SETTING.sub(label, message)


class _InZone(forms.BoundField):
    """A time means nothing without its zone, so its label names the person's."""

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self.label = f"{self.label} ({timezone.get_current_timezone_name()})"


class MomentField(forms.DateTimeField):
    bound_field_class = _InZone
    widget = forms.DateTimeInput(attrs={"type": "datetime-local"}, format="%Y-%m-%dT%H:%M")
    input_formats = ["%d/%m/%Y %H:%M", "%d/%m/%Y"]

    def validate(self, value: datetime | None) -> None:
        super().validate(value)
        if value and not 1970 <= value.year < 9999:
            raise forms.ValidationError("Enter a year from 1970 to 9998.")


class DayField(forms.DateField):
    """A day, as the moment at which it starts or ends in the person's zone."""

    bound_field_class = _InZone
    widget = forms.DateInput(attrs={"type": "date"})
    input_formats = ["%Y-%m-%d", "%d/%m/%Y"]

    def __init__(self, label: str, *, ends: bool = False) -> None:
        super().__init__(label=label, required=False)
        self.offset = timedelta(days=ends)

    def clean(self, value: Any) -> datetime | None:
        day = super().clean(value)
        if day and not 1970 <= day.year < 9999:
            raise forms.ValidationError("Enter a year from 1970 to 9998.")
        return timezone.make_aware(datetime.combine(day + self.offset, time())) if day else None


class ListField(forms.CharField):
    def prepare_value(self, value: Any) -> Any:
        return ", ".join(map(str, value)) if isinstance(value, list) else value

    def clean(self, value: Any) -> list[int | str]:
        words = super().clean(value).replace(",", " ").split()
        return [int(word) if word.isdecimal() and len(word) < 10 else word for word in words]


def words_field(label: str, help_text: str = "", *, required: bool = True) -> forms.CharField:
    return forms.CharField(
        label=label,
        help_text=help_text,
        required=required,
        max_length=MAX_REASON,
        widget=forms.Textarea(attrs={"rows": 3}),
    )


def choices(names: Any, blank: str | None = None) -> list[tuple[str, str]]:
    return [*([("", blank)] if blank else []), *((str(name), str(name)) for name in names)]
