"""A first request for a channel, by each of its ways in."""

import json
import shlex
from typing import Any

from django.conf import settings
from django.urls import reverse

from console.pages.common.frame import Request
from ledger.models import Channel


def sample(channel: Channel, email: str) -> dict[str, Any]:
    kind, address = channel.adapter.payload_kind, email or "you@example.com"
    if kind == "email":
        return {"from": address, "to": [address], "subject": "Hello", "text": "Sent once."}
    if kind == "api":
        method, path = channel.settings["allowed"][0].split(maxsplit=1)
        return {"method": method, "path": path.replace("**", "*").replace("*", "YOUR-ID")}
    if kind == "stripe":
        return {"path": "/v1/refunds", "params": {"payment_intent": "pi_YOURS", "amount": 100}}
    return {"text": "Hello from Onceward"}


def of(request: Request, channel: Channel, secret: str = "") -> dict[str, str]:
    """By the name of the way in, the simplest first. Without a secret, they read ONCEWARD_TOKEN."""
    base, name = settings.PUBLIC_URL or request.build_absolute_uri("/")[:-1], channel.name
    arguments = ", ".join(repr(each) for each in (base, secret) if each)
    client = f"from onceward_client import Client\n\nonceward = Client({arguments})\n"
    if channel.is_callers:
        guard = f'@onceward.once({name!r}, key=lambda order: f"first-{{order}}")'
        function = 'def act(order):\n    print("acting")\n\n\nact("A-1")'
        return {
            "Python, with once": f"{client}\n\n{guard}\n{function}",
            "An MCP server, with wrap": f"onceward-mcp wrap --channel {name} -- YOUR-SERVER",
        }
    payload, kind = sample(channel, request.user.email), channel.adapter.payload_kind
    lines = [
        f"curl {shlex.quote(base + reverse('api:submit_intent'))}",
        f'-H "Authorization: Bearer {secret or "$ONCEWARD_TOKEN"}"',
        "-H 'Content-Type: application/json'",
        "-H 'Idempotency-Key: first-send'",
        f"-d {shlex.quote(json.dumps({'channel': name, 'payload': payload}))}",
    ]
    ways = {
        "curl": " \\\n  ".join(lines),
        "Python": f"{client}onceward.submit({name!r}, {payload!r}, key='first-send')",
    }
    if kind == "email":
        ways["Django"] = (
            'INSTALLED_APPS += ["onceward_client.outbox"]\n'
            'EMAIL_BACKEND = "onceward_client.django.EmailBackend"\n'
            f'ONCEWARD = {{"URL": "{base}", "CHANNEL": "{name}"}}'
        )
        ways["SMTP, where that door is open"] = f"Username: {name}\nPassword: your token"
    if kind in ("api", "stripe"):
        ways["The provider's own SDK"] = f"Base URL: {base}/through/{name}\nAPI key:  your token"
    return ways
