"""Tools for agents, over stdio. None of them can retry, reconcile or approve."""

import asyncio
import os
import re
import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any
from uuid import uuid4

from onceward_client import (
    Channel,
    Client,
    KeyReused,
    OncewardError,
    Receipt,
    TwinRetried,
    TwinUnresolved,
    Unreachable,
)
from onceward_client.mcp import options

try:
    from mcp.server.mcpserver import MCPServer
    from mcp.server.mcpserver.exceptions import ToolError
    from mcp.types import ToolAnnotations

    from onceward_client.mcp import wrap
    from onceward_client.mcp.channels import ChannelServer
except ImportError:
    sys.exit("onceward-mcp needs the package's mcp extra.")

INSTRUCTIONS = """\
These tools act at most once for each reference, purpose and recipient, however you word the rest.
That holds on one channel, within its duplicate window. Letter case matters in a reference.
Copy the reference from the record that you are working on. Never change it or the channel to retry.
If an outcome is unknown, a person is checking. Do not do the action by any other means."""

_RUN_ID = os.environ.get("ONCEWARD_RUN_ID") or f"mcp-{uuid4().hex[:12]}"


def build(client: Client, channels: Sequence[Channel] = ()) -> MCPServer:
    server = ChannelServer("onceward", instructions=INSTRUCTIONS, log_level="WARNING")
    acts = ToolAnnotations(idempotent_hint=True, open_world_hint=True)

    @server.tool(annotations=acts)
    def send_email(
        to: str, subject: str, text: str, reference: str, purpose: str, html: str | None = None
    ) -> dict[str, Any]:
        """Send one email to one address, at most once.

        reference: the id of the order, ticket or quote that it is about.
        purpose: a short fixed name for the kind of email, such as quote-notification.
        """
        channel, sender = _setting("ONCEWARD_EMAIL_CHANNEL"), _setting("ONCEWARD_EMAIL_FROM")
        email: dict[str, Any] = {"to": to, "subject": subject, "text": text, "html": html}
        labels = _labels(reference, purpose)
        return _report(client, lambda: client.send_email(channel, sender=sender, **email, **labels))

    @server.tool(annotations=acts)
    def submit_action(
        channel: str, payload: dict[str, Any], reference: str, purpose: str, recipient: str
    ) -> dict[str, Any]:
        """Do something with a side effect, such as a refund or a webhook, at most once.

        reference: the id of the order, ticket or invoice that it is about.
        purpose: a short fixed name for the kind of action, such as refund.
        recipient: the customer's id or email address.
        """
        labels: dict[str, Any] = _labels(reference, purpose) | {"recipient": recipient}
        return _report(client, lambda: client.submit(channel, payload, **labels))

    @server.tool(annotations=ToolAnnotations(read_only_hint=True))
    def get_action(id: str) -> dict[str, Any]:
        """Say what became of an earlier email or action. This sends nothing."""
        return _report(client, lambda: replace(client.get(id), replayed=True))

    def submit_to(channel: Channel) -> Callable[..., dict[str, Any]]:
        def keyed_by_labels(
            payload: Any, reference: str, purpose: str, recipient: str
        ) -> dict[str, Any]:
            labels: dict[str, Any] = _labels(reference, purpose) | {"recipient": recipient}
            return _report(client, lambda: client.submit(channel.name, payload, **labels))

        def keyed_by_payload(payload: Any, reference: str = "") -> dict[str, Any]:
            labels: dict[str, Any] = {"reference": reference or None, "run_id": _RUN_ID}
            return _report(client, lambda: client.submit(channel.name, payload, **labels))

        return keyed_by_payload if channel.key_from else keyed_by_labels

    for channel in channels:
        # Nothing would ever perform what an agent submitted to a `caller` channel.
        if channel.provider != "caller":
            server.add_channel(channel, submit_to(channel), acts)
    return server


def _setting(name: str) -> str:
    if not os.environ.get(name):
        raise ToolError(f"Nothing was sent: whoever set this server up must set {name}.")
    return os.environ[name]


def _labels(reference: str, purpose: str) -> dict[str, Any]:
    # "Quote notification" and "quote_notification" are one purpose.
    slug = "-".join(re.findall(r"[^\W_]+", purpose.casefold()))
    if not (reference.strip() and slug):
        raise ToolError("Nothing was sent: a reference and a purpose are both required.")
    return {"reference": reference, "purpose": slug, "run_id": _RUN_ID}


def _report(client: Client, call: Callable[[], Receipt]) -> dict[str, Any]:
    try:
        try:
            receipt, note = call(), ""
            if earlier_id := receipt.detail.get("same_as"):
                receipt = replace(client.get(earlier_id), replayed=True)
        except (KeyReused, TwinRetried, TwinUnresolved) as earlier:
            receipt = replace(client.get(earlier.intent_id or ""), replayed=True)
            note = " What you gave this time was not sent."
    except Unreachable:
        raise ToolError(
            "Onceward did not answer, so this may have been recorded. Call again with the same "
            "reference, purpose and recipient. Do not do it by any other means."
        ) from None
    except OncewardError as error:
        raise ToolError(f"Nothing was sent for this call. {error}") from None
    outcome, words = _in_words(receipt)
    return {"outcome": outcome, "message": words + note, "id": receipt.id, "result": receipt.result}


def _in_words(receipt: Receipt) -> tuple[str, str]:
    if receipt.next_action == "do_not_resend":
        who = "A person has closed it" if receipt.state == "closed" else "It is with a person"
        return "unknown", f"It is unknown whether this happened. {who}. Do not try it another way."
    if receipt.state == "accepted":
        if receipt.replayed:
            return "done_earlier", "This was done earlier, and was not done again."
        return "done_now", "Done now: the provider accepted it."
    if receipt.awaits_approval:
        return (
            "pending",
            "It has not been done. It waits for a person. Check later with get_action.",
        )
    if receipt.is_pending:
        return "pending", "It is recorded and will be sent. Check later with get_action."
    return "not_done", f"This did not happen: it is {receipt.state}. Tell a person."


def _channels() -> list[Channel]:
    """One short try, since an agent's host gives a server only so long to start."""
    with Client(timeout=5, retry_for=0) as client:
        try:
            return client.channels()
        except OncewardError as error:
            print(f"onceward-mcp: starting without tools for channels. {error}", file=sys.stderr)
            return []


def main(arguments: Sequence[str] | None = None) -> None:
    wrapping = options.read(arguments)
    try:
        if wrapping:
            return asyncio.run(wrap.serve(wrapping, _RUN_ID))
        client = Client(retry_for=20)
    except OncewardError as error:
        sys.exit(f"onceward-mcp: {error}")
    with client:
        build(client, _channels()).run("stdio")
