"""A channel's form. Its settings are drawn from the provider, so a new one needs no form."""

from datetime import timedelta
from typing import Any, Literal, get_args, get_origin

from django import forms
from pydantic import BaseModel
from pydantic.fields import FieldInfo

from console.config.specs import FOREVER, POLICIES, ChannelSpec
from console.pages.common.forms import Form, ListField, choices
from ledger import providers
from ledger.formats import durations
from ledger.models import Channel, Criticality, Service
from ledger.providers.kit.fields import ONE_A_LINE

_BY_CRITICALITY = "Empty follows the criticality."
_TERMS = ("key_header", "key_retention", "concurrent_safe", "quote_key")
_ADDRESSES = ("url", "url_env", "base_url", "base_url_env")


def _optional(label: str, help_text: str, placeholder: str = "") -> forms.CharField:
    widget = forms.TextInput(attrs={"placeholder": placeholder})
    return forms.CharField(label=label, help_text=help_text, required=False, widget=widget)


class ChannelForm(Form):
    name = forms.CharField(max_length=64, help_text="Callers name the channel in each submission.")
    service = forms.ChoiceField()
    criticality = forms.ChoiceField(
        choices=Criticality.choices,
        initial=Criticality.STANDARD,
        help_text="On a critical channel, risky decisions take two people.",
    )
    description = _optional("Description", "What it does, for agents and for support.")
    look_here = _optional(
        "Where to look",
        "A link to the provider's log, shown on each case. {id}, {recipient} and {reference} in it "
        "are filled in.",
    )
    sensitive = forms.BooleanField(
        required=False,
        help_text="Nobody reads its payloads, and each goes once its row is accepted or closed.",
    )
    key_from = ListField(
        label="Make keys from",
        required=False,
        help_text="Pointers into the payload, such as /params/amount. The caller's key is ignored.",
    )
    repeat_within = _optional("Repeat within", "For keys made from content. Empty: the window.")
    proxy = _optional("Proxy", "Its http:// address, or direct. Empty follows ONCEWARD_PROXY.")
    timeout = _optional("Timeout", "For the whole call. Write 500ms, 10s, 5m, 4h or 30d.", "10s")
    lease = _optional("Lease", "Longer than the timeout. When it expires, a row is unknown.", "30s")
    settle_time = _optional("Settle time", "How long the provider may go on unheard.", "5m")
    review_within = _optional("Review within", _BY_CRITICALITY)
    duplicate_window = _optional("Duplicate window", f"At least 24h, or forever. {_BY_CRITICALITY}")
    max_attempts = forms.IntegerField(required=False, help_text="While refusals are temporary.")
    retry_delay = _optional("Retry delay", "The first backoff. It doubles each time.", "5s")
    pause_after = forms.IntegerField(required=False, help_text="Unknowns in a row. 0 never pauses.")
    concurrency = forms.IntegerField(required=False, help_text="Open calls, across all workers.")
    rate_limit = forms.FloatField(required=False, help_text="Calls a second. Empty has no limit.")
    auto_replay = forms.BooleanField(
        label="Replay automatically", required=False, help_text="After a look-up, while covered."
    )
    key_header = _optional("Key header", "Only if the endpoint promises to honour a key.")
    key_retention = _optional("Key retention", "How long it promises to. Empty means no replay.")
    concurrent_safe = forms.BooleanField(
        label="Two requests at once under one key are safe", required=False
    )
    quote_key = forms.BooleanField(label="Put the key in double quotes", required=False)

    def __init__(self, data: Any, provider: str, channel: Channel | None) -> None:
        super().__init__(data, initial=_initial(channel) if channel else None)
        self.provider = provider
        kind = providers.get(provider)
        leading = [n for n, info in kind.model_fields.items() if info.is_required()]
        if not kind.documented:
            leading = [*(name for name in _ADDRESSES if name in kind.model_fields), *leading]
        self.settings = list(dict.fromkeys([*leading, *kind.model_fields]))
        self.fields["name"].disabled = channel is not None
        self.fields["service"].choices = choices(Service.objects.all())  # type: ignore[attr-defined]
        for name in ("max_attempts", "pause_after", "concurrency"):
            self.fields[name].widget.attrs["placeholder"] = ChannelSpec.model_fields[name].default
        self.fields.update({name: _setting(name, info) for name, info in kind.model_fields.items()})
        if kind.documented:
            for name in _TERMS:
                del self.fields[name]

    def sections(self) -> list[tuple[str, list[forms.BoundField]]]:
        first = ["name", "service", "criticality", "description", "look_here", "sensitive"]
        terms = [name for name in _TERMS if name in self.fields]
        policy = [name for name in self.fields if name not in (*first, *terms, *self.settings)]
        named = {"Channel": first, "Provider": self.settings, "Guarantee": terms, "Policy": policy}
        return [(title, [self[name] for name in names]) for title, names in named.items() if names]

    def spec(self) -> ChannelSpec:
        given = {k: v for k, v in self.cleaned_data.items() if v not in ("", None, [], {})}
        if given.get("proxy", "").lower() == "direct":
            given["proxy"] = ""
        settings = {name: given.pop(name) for name in self.settings if name in given}
        terms = {name: value for name in _TERMS if (value := given.pop(name, None))}
        return ChannelSpec.model_validate(
            {**given, "provider": self.provider, "settings": settings, "guarantee": terms or None}
        )


def _initial(channel: Channel) -> dict[str, Any]:
    initial = {name: getattr(channel, name, None) for name in ChannelForm.base_fields}
    initial.update(
        service=channel.service.name, duplicate_window=channel.duplicate_window or FOREVER
    )
    if channel.proxy == "":
        initial["proxy"] = "direct"
    # Left empty, these follow a change of criticality.
    for name, default in POLICIES[channel.criticality]._asdict().items():
        if getattr(channel, name) == default:
            initial[name] = ""
    for name, value in initial.items():
        if isinstance(value, timedelta):
            initial[name] = durations.spell(value)
    return {**initial, **(channel.declared_guarantee or {}), **channel.settings}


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


def _setting(name: str, info: FieldInfo) -> forms.Field:
    options: dict[str, Any] = {
        "label": name,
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
