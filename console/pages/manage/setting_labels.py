"""Providers' settings in plain words. One that is not listed is spelt out from its name."""

_LABELS = {
    "url": "Address",
    "url_env": "Secret address",
    "base_url": "Base address",
    "base_url_env": "Secret base address",
    "ca_file": "File of trusted certificates",
    "api_key_env": "API key",
    "api_version": "API version",
    "event_secret_env": "Secret for the provider's events",
    "secret_env": "Signing secret",
    "secret_headers": "Secret headers, by name",
    "refusal_statuses": "Statuses that mean refused",
    "retry_statuses": "Statuses that mean try later",
    "accepted_when": "Accepted when the reply has",
    "refused_when": "Refused when the reply has",
    "accepted_statuses": "Record statuses that mean accepted",
    "id_at": "Where the reply has its id",
    "status_url": "Look-up address",
    "allowed": "Allowed requests",
    "pass_headers": "Headers that callers may set",
    "oauth": "OAuth",
    "host": "Mail server",
    "security": "Encryption",
    "ehlo_name": "This machine's name",
    "oauth_token_url": "OAuth token address",
    "oauth_client_id": "OAuth client id",
    "oauth_client_secret_env": "OAuth client secret",
    "oauth_scope": "OAuth scope",
    "use_role": "Use this machine's IAM role",
    "event_topic_arn": "SNS topic for events",
    "sns_url": "SNS address",
}


def of(setting: str) -> str:
    return _LABELS.get(setting) or setting.removesuffix("_env").replace("_", " ").capitalize()
