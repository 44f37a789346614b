"""An MCP server with a typed tool for each channel."""

import re
from collections.abc import Callable
from typing import Any

from mcp.server.mcpserver import MCPServer
from mcp.types import Tool, ToolAnnotations

from onceward_client.shapes import Channel

_OWN_TOOLS = ("send_email", "submit_action", "get_action")
_LONGEST_NAME = 64
_LABELS = {
    "reference": "The id of the order, ticket or invoice that it is about.",
    "purpose": "A short fixed name for the kind of action, such as refund.",
    "recipient": "The customer's id or email address.",
}


class ChannelServer(MCPServer):
    def __init__(self, name: str, **settings: Any) -> None:
        super().__init__(name, **settings)
        self._channels: dict[str, Channel] = {}

    def add_channel(
        self, channel: Channel, submit: Callable[..., Any], annotations: ToolAnnotations
    ) -> None:
        name = stem = re.sub(r"[^A-Za-z0-9_-]", "_", channel.name)[:_LONGEST_NAME]
        count = 1
        while name in _OWN_TOOLS or name in self._channels:
            name = f"{stem[: _LONGEST_NAME - 4]}_{(count := count + 1)}"
        self._channels[name] = channel
        self.add_tool(submit, name=name, description=_described(channel), annotations=annotations)

    async def list_tools(self) -> list[Tool]:
        """The schema is only shown here. Onceward checks the payload, and names what is wrong."""
        tools = await super().list_tools()
        for tool in tools:
            if channel := self._channels.get(tool.name):
                tool.input_schema = _with_payload(tool.input_schema, channel.payload)
        return tools


def _described(channel: Channel) -> str:
    what = channel.description or f"Act through the {channel.provider} channel {channel.name}."
    same = "reference, purpose and recipient"
    if channel.key_from:
        same = f"value of the payload's {' and '.join(channel.key_from)}"
    return f"{what}\n\nThis acts at most once for each {same}."


def _with_payload(schema: dict[str, Any], payload: dict[str, Any]) -> dict[str, Any]:
    properties = {
        name: {**shape, "description": _LABELS[name]}
        for name, shape in schema["properties"].items()
        if name in _LABELS
    }
    inner = {name: value for name, value in payload.items() if name != "$defs"}
    # References are resolved from the root of the tool's schema.
    shared = {"$defs": payload["$defs"]} if "$defs" in payload else {}
    whole = {"type": "object", "properties": {"payload": inner, **properties}}
    return {**whole, "required": schema["required"], **shared}
