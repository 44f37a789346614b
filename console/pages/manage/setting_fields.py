"""A form field for each of a provider's settings, chosen by its type."""

import json
from typing import Any, ClassVar, Literal, get_args, get_origin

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


class ConditionsField(forms.CharField):
    """A test on each line. Values are JSON, because `true` and `"true"` must stay apart."""

    HOW = 'One on each line: /ok is true, /code is ["a", "b"], /id is present, /errors is absent.'
    PRESENCE: ClassVar = {"present": {"present": True}, "absent": {"present": False}}
    widget = forms.Textarea(attrs={"rows": 3})

    def prepare_value(self, value: Any) -> Any:
        if not isinstance(value, dict):
            return value
        return "\n".join(f"{pointer} is {self._spelled(v)}" for pointer, v in value.items())

    def _spelled(self, wanted: Any) -> str:
        words = (word for word, meaning in self.PRESENCE.items() if meaning == wanted)
        return next(words, json.dumps(wanted, ensure_ascii=False))

    def clean(self, value: Any) -> dict[str, Any]:
        text = super().clean(value)
        lines = [line.strip().partition(" is ") for line in text.splitlines() if line.strip()]
        try:
            if text.startswith("{"):
                return dict(json.loads(text))
            tests = {
                at.strip(): self.PRESENCE.get(v.strip()) or json.loads(v) for at, _, v in lines
            }
        except (ValueError, RecursionError):
            raise forms.ValidationError(f"Put text in double quotes. {self.HOW}") from None
        if len(tests) < len(lines):
            raise forms.ValidationError('Name each place once. For either value, write ["a", "b"].')
        return tests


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
        options["help_text"] += f" {ConditionsField.HOW}"
        return ConditionsField(**options)
    if any(isinstance(part, type) and issubclass(part, BaseModel) for part in parts):
        return PairsField(**options)
    fields: dict[Any, type[forms.Field]] = {
        dict: PairsField,
        list: ListField,
        int: forms.IntegerField,
        bool: forms.BooleanField,
    }
    return fields.get(shape, forms.CharField)(**options)
