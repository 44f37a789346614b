"""A well-known API's channel, as a configuration would spell it out."""

from typing import Any, NamedTuple


class Preset(NamedTuple):
    label: str
    needs: str
    channel: dict[str, Any]


_SLACK_REFUSALS = [
    *("channel_not_found", "not_in_channel", "is_archived", "no_text", "invalid_blocks"),
    *("invalid_arguments", "too_many_attachments", "restricted_action", "missing_scope"),
    *("not_authed", "invalid_auth", "account_inactive", "token_expired", "token_revoked"),
]

PRESETS = {
    "slack": Preset(
        "Slack",
        "Posts messages. It needs a bot's token.",
        {
            "provider": "api",
            "settings": {
                "base_url": "https://slack.com/api",
                "allowed": ["POST /chat.postMessage"],
                "headers": {"Content-Type": "application/json; charset=utf-8"},
                "id_at": "/ts",
                "recipient_at": "/body/channel",
                "accepted_when": {"/ok": True},
                "refused_when": {"/ok": False, "/error": _SLACK_REFUSALS},
            },
        },
    ),
    "twilio": Preset(
        "Twilio",
        "Sends text messages. It needs an API key's SID and secret.",
        {
            "provider": "api",
            "settings": {
                "base_url": "https://api.twilio.com/2010-04-01",
                "allowed": ["POST /Accounts/*/Messages.json", "GET /Accounts/*/Messages/*"],
                "encoding": "form",
                "id_at": "/sid",
                "recipient_at": "/body/To",
            },
        },
    ),
    "github": Preset(
        "GitHub issues",
        "Opens and comments on issues. It needs a token that may write them.",
        {
            "provider": "api",
            "settings": {
                "base_url": "https://api.github.com",
                "allowed": [
                    *("POST /repos/*/*/issues", "POST /repos/*/*/issues/*/comments"),
                    *("GET /repos/*/*", "GET /repos/*/*/issues", "GET /repos/*/*/issues/*"),
                    # Where its own links to a list's later pages lead.
                    "GET /repositories/*/issues",
                ],
                "headers": {
                    "Accept": "application/vnd.github+json",
                    "X-GitHub-Api-Version": "2022-11-28",
                },
                "recipient_at": "/path",
            },
        },
    ),
    "gitlab": Preset(
        "GitLab issues",
        "Opens and comments on issues. It needs an access token.",
        {
            "provider": "api",
            "settings": {
                "base_url": "https://gitlab.com/api/v4",
                "allowed": [
                    *("POST /projects/*/issues", "POST /projects/*/issues/*/notes"),
                    *("GET /projects/*", "GET /projects/*/issues", "GET /projects/*/issues/*"),
                ],
                "recipient_at": "/path",
            },
        },
    ),
    "customer-webhook": Preset(
        "Webhooks to a customer",
        "For a receiver that ignores an id which it has seen. Whatever is unclear is sent again.",
        {
            "provider": "webhook",
            "criticality": "low",
            "auto_replay": True,
            "max_attempts": 16,
            "guarantee": {
                "key_header": "webhook-id",
                "key_retention": "24h",
                "concurrent_safe": True,
            },
            "settings": {"retry_statuses": [503]},
        },
    ),
}


def expand(given: Any) -> Any:
    """What the channel itself says comes first, setting by setting."""
    if not (isinstance(given, dict) and "preset" in given):
        return given
    own = dict(given)
    if not (preset := PRESETS.get(str(own.pop("preset")))):
        raise ValueError(f"has an unknown preset. There are: {', '.join(PRESETS)}")
    usual, settings = dict(preset.channel["settings"]), own.get("settings", {})
    if not isinstance(settings, dict):
        return {**preset.channel, **own}
    if "base_url_env" in settings:
        usual.pop("base_url", None)
    return {**preset.channel, **own, "settings": usual | settings}
