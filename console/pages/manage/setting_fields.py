"""A form field for each of a provider's settings, chosen by its type."""

from typing import Any, Literal, get_args, get_origin

from django import forms
from pydantic import BaseModel
from pydantic.fields import FieldInfo

from console.pages.common.forms import ListField, choices
from console.pages.manage import setting_labels
from ledger.providers.kit.fields import ONE_A_LINE


class PairsField(forms.CharField):
    widget = forms.Textarea(attrs={"rows": 2, "placeholder": "Name: value"})

    def prepare_value(self, value: Any) -> Any:
        return "\n".join(map(": ".join, value.items())) if isinstance(value, dict) else value

    def clean(self, value: Any) -> dict[str, str]:
        pairs = [line.partition(":") for line in super().clean(value).splitlines() if line.strip()]
        if not all(colon for _, colon, _ in pairs):
            raise forms.ValidationError("Write one Name: value on each line.")
        return {name.strip(): text.strip() for name, _, text in pairs}


class LinesField(forms.CharField):
    widget = forms.Textarea(attrs={"rows": 3, "placeholder": "One on each line"})

    def prepare_value(self, value: Any) -> Any:
        return "\n".join(value) if isinstance(value, list) else value

    def clean(self, value: Any) -> list[str]:
        return [line.strip() for line in super().clean(value).splitlines() if line.strip()]


class TableField(forms.JSONField):
    """For values that are not all text: `true` and `"true"` must stay apart."""

    widget = forms.Textarea(attrs={"rows": 2, "placeholder": "A JSON object"})

    def prepare_value(self, value: Any) -> Any:
        return "" if value in (None, {}) else super().prepare_value(value)


def of(name: str, info: FieldInfo) -> forms.Field:
    if name.endswith("_env"):
        label = f"Name of the secret: {setting_labels.of(name)}"
        help_text = "Its name, such as MY_SECRET, and never its value."
        return forms.CharField(label=label, help_text=help_text, required=False)
    options: dict[str, Any] = {
        "label": setting_labels.of(name),
        "help_text": info.description or "",
        "required": info.is_required(),
        "initial": None if info.is_required() else info.default,
    }
    shape = get_origin(info.annotation) or info.annotation
    if shape is Literal:
        return forms.ChoiceField(choices=choices(get_args(info.annotation)), **options)
    parts = get_args(info.annotation)
    if info.json_schema_extra == ONE_A_LINE:
        return LinesField(**options)
    if shape is dict and get_args(parts[1])[:1] == (Any,):
        return TableField(**options)
    if any(isinstance(part, type) and issubclass(part, BaseModel) for part in parts):
        return PairsField(**options)
    fields: dict[Any, type[forms.Field]] = {
        dict: PairsField,
        list: ListField,
        int: forms.IntegerField,
        bool: forms.BooleanField,
    }
    return fields.get(shape, forms.CharField)(**options)
