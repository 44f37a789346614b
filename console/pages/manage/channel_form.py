"""A channel's form. Its settings are drawn from the provider, so a new one needs no form."""

from dataclasses import dataclass
from datetime import timedelta
from decimal import Decimal
from typing import Any

from django import forms
from django.db.models import Q
from django.utils.text import capfirst

from console.config.secrets import Typed
from console.config.specs import FOREVER, POLICIES, ChannelSpec
from console.pages.common.forms import Form, ListField, choices
from console.pages.manage import secret_fields, setting_fields, setting_labels
from ledger import providers
from ledger.access import channel_settings
from ledger.errors import Invalid, Refusal
from ledger.formats import durations
from ledger.models import Channel, Criticality, LookAlikes, Service
from ledger.providers.kit.environment import BadSecret

_BY_CRITICALITY = "Empty follows the criticality."
_TERMS = ("key_header", "key_retention", "concurrent_safe", "quote_key", "stores_refusals")
_FIRST = ("name", "service", "criticality", "sensitive")
_ABOUT = ("description", "look_here")
_BUDGET = ("budget_amount", "budget_actions", "budget_per")
_MONEY = ("approve_above", *_BUDGET, "amount_at", "currency", "sole_sender")
# Optional settings that most channels need.
_USUAL = (
    "security",
    "username",
    "password_env",
    "region",
    "access_key_id_env",
    "secret_access_key_env",
    "domain",
)
_DEFAULTS = {
    **{
        name: [
            durations.spell(info.default)
            if isinstance(info.default, timedelta)
            else str(info.default)
        ]
        for name, info in ChannelSpec.model_fields.items()
    },
    "lease": ["30s"],
}


@dataclass(frozen=True)
class Section:
    heading: str
    fields: list[forms.BoundField]
    # What stands for it while it is folded away. Empty: it is never folded.
    gist: str

    @property
    def has_errors(self) -> bool:
        return any(field.errors for field in self.fields)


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
    repeat_within = _optional("Repeat within", "How long content is compared.", "20h")
    look_alikes = forms.ChoiceField(
        label="Look-alikes",
        choices=LookAlikes.choices,
        required=False,
        help_text="For a request with an earlier row's content, where Onceward cannot know.",
    )
    approve_above = forms.DecimalField(
        required=False,
        help_text="In the payload's own unit, such as cents. With 0, every action waits.",
    )
    budget_amount = forms.DecimalField(
        label="Budget: amount", required=False, help_text="For each caller, in the same unit."
    )
    budget_actions = forms.IntegerField(
        label="Budget: actions",
        required=False,
        help_text="For each caller. Past either, rows wait.",
    )
    budget_per = _optional("Budget: period", "Counted back from now.", "24h")
    amount_at = _optional(
        "Where the amount is",
        "A pointer into the payload, such as /body/amount. Stripe's is known.",
    )
    currency = _optional("Currency", "Such as USD. A payload that names another waits.")
    sole_sender = forms.BooleanField(
        label="Nothing else uses this account",
        required=False,
        help_text="Then whatever the provider did that no row asked for opens a case.",
    )
    proxy = _optional("Proxy", "Its http:// address, or direct. Empty follows ONCEWARD_PROXY.")
    timeout = _optional("Timeout", "For the whole call. Write 500ms, 10s, 5m, 4h or 30d.", "10s")
    lease = _optional("Lease", "Longer than the timeout. When it expires, a row is unknown.", "30s")
    settle_time = _optional("Settle time", "How long the provider may go on unheard.", "5m")
    review_within = _optional("Review within", _BY_CRITICALITY)
    duplicate_window = _optional("Duplicate window", f"At least 24h, or forever. {_BY_CRITICALITY}")
    max_attempts = forms.IntegerField(
        label="Most attempts", required=False, help_text="While refusals are temporary."
    )
    retry_delay = _optional("Retry delay", "The first backoff. It doubles each time.", "5s")
    pause_after = forms.IntegerField(required=False, help_text="Unknowns in a row. 0 never pauses.")
    concurrency = forms.IntegerField(
        label="Calls at once", required=False, help_text="Open calls, across all workers."
    )
    rate_limit = forms.FloatField(required=False, help_text="Calls a second. Empty has no limit.")
    reuse_connections = forms.NullBooleanField(
        required=False,
        widget=forms.Select(choices=[("", "Default (no)"), (True, "Yes"), (False, "No")]),
        help_text="Quicker when busy, but a call may end unknown if the server closes one.",
    )
    auto_replay = forms.BooleanField(
        label="Replay automatically", required=False, help_text="After a look-up, while covered."
    )
    key_header = _optional("Key header", "Only if the endpoint promises to honour a key.")
    key_retention = _optional("Key retention", "How long it promises to. Empty means no replay.")
    concurrent_safe = forms.BooleanField(
        label="Two requests at once under one key are safe", required=False
    )
    quote_key = forms.BooleanField(label="Put the key in double quotes", required=False)
    stores_refusals = forms.BooleanField(
        label="A repeated key gets its earlier refusal, so a retry needs a new one", required=False
    )

    def __init__(
        self,
        data: Any,
        provider: str,
        channel: Channel | None,
        preset: dict[str, Any] | None = None,
    ) -> None:
        usual = preset or {}
        flat = usual | usual.get("settings", {}) | usual.get("guarantee", {})
        super().__init__(data, initial=_initial(channel) if channel else flat)
        self.provider, self.saved = provider, channel.settings if channel else {}
        kind = providers.get(provider)
        self.policy = [
            name for name in self.fields if name not in (*_FIRST, *_ABOUT, *_TERMS, *_MONEY)
        ]
        self.settings = list(kind.model_fields)
        self.fields["name"].disabled = channel is not None
        services = Service.objects.filter(
            Q(retired=False) | Q(channels=channel.id if channel else 0)
        )
        self.fields["service"].choices = choices(services.distinct())  # type: ignore[attr-defined]
        for name in ("max_attempts", "pause_after", "concurrency"):
            self.fields[name].widget.attrs["placeholder"] = ChannelSpec.model_fields[name].default
        for name, info in kind.model_fields.items():
            self.fields[name] = setting_fields.of(name, info)
        self._add_passwords()
        secret_fields.explain_hidden(self)
        common = [*_USUAL, *(() if kind.documented else ("url", "base_url"))]
        self.usual = [
            _value(name) if name.endswith("_env") else name
            for name, info in kind.model_fields.items()
            if info.is_required() or name in common
        ]
        if "secret_headers" in self.fields:
            self.usual += ["secret_header", _value("secret_header")]
        if kind.documented:
            for name in _TERMS:
                del self.fields[name]

    def _add_passwords(self) -> None:
        for name in self.settings:
            if _takes_a_secret(name):
                label = "OAuth client secret" if name == "oauth" else setting_labels.of(name)
                is_set = bool(self.initial.get(name))
                self.fields[_value(name)] = secret_fields.password(label, is_set=is_set)
        if "secret_headers" in self.fields:
            saved = self.initial.get("secret_headers") or {}
            self.fields["secret_header"] = _optional(
                "Sign-in header", "The header that carries your API key, if any.", "Authorization"
            )
            self.initial["secret_header"] = next(iter(saved), "")
            self.fields[_value("secret_header")] = secret_fields.password(
                "Its value",
                f"Such as Bearer and your key. {secret_fields.KEPT}",
                is_set=bool(saved),
            )

    def sections(self) -> list[Section]:
        named = [n for n in self.settings if n.endswith("_env") or n == "secret_headers"]
        more = [
            name
            for setting in self.settings
            for name in ((setting, _value(setting)) if _takes_a_secret(setting) else (setting,))
            if name not in (*self.usual, *named)
        ]
        is_default = all(
            str(self[name].value() or "") in ("", *_DEFAULTS.get(name, ())) for name in self.policy
        )
        defaults = "The defaults: a 10s timeout, 8 attempts, and no automatic replay"
        has_limits = any(
            self[name].value() not in (None, "") for name in ("approve_above", *_BUDGET)
        )
        parts = [
            ("Channel", _FIRST, ""),
            ("Provider", self.usual, ""),
            ("More settings", more, "Most channels need none of these"),
            (
                "Secrets by name",
                named,
                "For a variable, a file, or a secret that is already stored",
            ),
            ("For support and agents", _ABOUT, "A description, and a link to the provider's log"),
            ("Limits", _MONEY, "Set" if has_limits else "None: nothing waits for its amount"),
            ("Guarantee", [n for n in _TERMS if n in self.fields], "If the endpoint honours a key"),
            ("Policy", self.policy, defaults if is_default else "Differs from the defaults"),
        ]
        return [
            Section(title, [self[n] for n in names], gist) for title, names, gist in parts if names
        ]

    def spec(self, typed: Typed | None = None) -> ChannelSpec:
        """What was typed into a password field goes to `typed`, and the settings get its name."""
        secrets = typed or Typed(self.cleaned_data["name"])
        given = {k: v for k, v in self.cleaned_data.items() if v not in ("", None, [], {})}
        if given.get("proxy", "").lower() == "direct":
            given["proxy"] = ""
        settings = {name: given.pop(name) for name in self.settings if name in given}
        settings = channel_settings.restored(settings, self.saved)
        # A default that the form only displayed is not an edit.
        for name, info in providers.get(self.provider).model_fields.items():
            if name in settings and name not in self.saved and settings[name] == info.default:
                del settings[name]

        def name_secret(field: str, table: dict[str, Any], key: str) -> dict[str, Any]:
            value, setting = given.pop(_value(field), ""), key.removesuffix("_env")
            named = secrets.name(_value(field), value, setting=setting, now=table.get(key, ""))
            return {**table, key: named} if named else table

        for name in self.settings:
            if name.endswith("_env"):
                settings = name_secret(name, settings, name)
        if _value("oauth") in given:
            settings["oauth"] = name_secret("oauth", settings.get("oauth", {}), "client_secret_env")
        header = given.pop("secret_header", "Authorization")
        known = {*settings.get("secret_headers", {}), self.initial.get("secret_header")}
        if _value("secret_header") in given:
            hidden = settings.get("secret_headers", {})
            settings["secret_headers"] = name_secret("secret_header", hidden, header)
        elif self.cleaned_data.get("secret_header") and header not in known:
            raise Invalid.about(_value("secret_header"), "is needed for a new header")
        terms = {name: value for name in _TERMS if (value := given.pop(name, None))}
        if budget := {n.removeprefix("budget_"): given.pop(n) for n in _BUDGET if n in given}:
            given["budget"] = budget
        return ChannelSpec.model_validate(
            {**given, "provider": self.provider, "settings": settings, "guarantee": terms or None}
        )

    def refuse(self, refusal: Refusal) -> None:
        """A problem with a secret belongs to its password field, unless a name was typed."""
        named: str = refusal.facts.get("field", "")
        setting, _, inner = named.removeprefix("settings.").partition(".")
        problem, text = refusal.problem, self.data.get(setting, "")
        is_a_secret = (inner or setting).endswith("_env") and _value(setting) in self.fields
        is_by_name = text and inner in text and not self.data.get(_value(setting))
        if is_a_secret and not is_by_name:
            cause = refusal.__cause__ if isinstance(refusal.__cause__, BadSecret) else refusal
            self.add_error(_value(setting), capfirst(cause.problem))
        elif setting == "budget":
            self.add_error(f"budget_{inner or 'amount'}", capfirst(problem))
        elif inner and setting == "oauth":
            # One field holds several settings, so the message must say which.
            self.add_error(setting, f"{inner}: {problem}")
        else:
            super().refuse(refusal)


def _takes_a_secret(setting: str) -> bool:
    return setting.endswith("_env") or setting == "oauth"


def _value(setting: str) -> str:
    """The name of a setting's password field."""
    return f"{setting.removesuffix('_env')}_value"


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
        elif isinstance(value, Decimal):
            initial[name] = f"{value.normalize():f}"
    return (
        initial | (channel.declared_guarantee or {}) | channel_settings.concealed(channel.settings)
    )
