"""The connection to a wrapped MCP server, which carries any message as it is."""

import json
import os
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import anyio
import httpx2
import mcp
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import MCP_SESSION_ID, streamable_http_client
from mcp.shared import inbound
from mcp.types import PROTOCOL_VERSION_META_KEY

from onceward_client.mcp.options import Wrapping

# One JSON-RPC message.
Message = dict[str, Any]

# What a session remembers, and so what a new one must be told, in order.
_SETS_UP = (
    *("initialize", "notifications/initialized"),
    *("logging/setLevel", "resources/subscribe", "resources/unsubscribe"),
)


@asynccontextmanager
async def connect(wrapping: Wrapping) -> AsyncIterator[Any]:
    """Gives the streams to read and to write."""
    if wrapping.url:
        timeout = httpx2.Timeout(wrapping.timeout, read=None)
        async with (
            httpx2.AsyncClient(headers=wrapping.headers, timeout=timeout, auth=_Renewal()) as http,
            streamable_http_client(
                wrapping.url,
                http_client=http,
                max_sse_event_size=None,
                keep_open_on_network_error=True,
            ) as streams,
        ):
            yield streams
        return
    command, *arguments = wrapping.command
    token = os.environ["ONCEWARD_TOKEN"].strip()
    env = {name: value for name, value in os.environ.items() if value.strip() != token}
    server = mcp.StdioServerParameters(command=command, args=arguments, env=env)
    async with stdio_client(server) as streams:
        yield streams


def headers_for(message: Message, agreed_version: str, tool: Message | None) -> dict[str, str]:
    """What HTTP repeats of a message. The agent spoke over stdio, and sent none."""
    params, method = message.get("params") or {}, message.get("method", "")
    if not (version := (params.get("_meta") or {}).get(PROTOCOL_VERSION_META_KEY)):
        return {inbound.MCP_PROTOCOL_VERSION_HEADER: agreed_version} if agreed_version else {}
    headers = {inbound.MCP_PROTOCOL_VERSION_HEADER: version, inbound.MCP_METHOD_HEADER: method}
    if isinstance(name := params.get(inbound.NAME_BEARING_METHODS.get(method)), str):
        headers[inbound.MCP_NAME_HEADER] = inbound.encode_header_value(name)
    if tool:
        mirrored = inbound.x_mcp_header_map(tool.get("inputSchema"))
        headers |= inbound.mcp_param_headers(mirrored, params.get("arguments") or {})
    return headers


class _Renewal(httpx2.Auth):
    """Opens a new session when the server has forgotten ours, and sends the request again.

    That is safe for any request, since the server turned it away before reading it.
    """

    def __init__(self) -> None:
        self._setup: list[bytes] = []
        self._session, self._lock = "", anyio.Lock()

    async def async_auth_flow(
        self, request: httpx2.Request
    ) -> AsyncGenerator[httpx2.Request, httpx2.Response]:
        if MCP_SESSION_ID in request.headers and self._session:
            request.headers[MCP_SESSION_ID] = self._session
        response = yield request
        used = request.headers.get(MCP_SESSION_ID)
        if used and self._setup and request.method != "DELETE" and await _is_forgotten(response):
            async with self._lock:
                for body in self._setup if self._session in ("", used) else ():
                    answer = yield self._again(request, body, is_first=body is self._setup[0])
                    await answer.aread()
                    self._session = answer.headers.get(MCP_SESSION_ID, self._session)
            request.headers[MCP_SESSION_ID] = self._session or used
            yield request
        if request.method == "POST" and json.loads(request.content).get("method") in _SETS_UP:
            self._setup.append(request.content)

    def _again(self, like: httpx2.Request, body: bytes, *, is_first: bool) -> httpx2.Request:
        headers = httpx2.Headers(like.headers)
        for name in (MCP_SESSION_ID, "content-length", "last-event-id"):
            headers.pop(name, None)
        headers.update(
            {"accept": "application/json, text/event-stream", "content-type": "application/json"}
        )
        headers.update({} if is_first else {MCP_SESSION_ID: self._session})
        timeout = {"timeout": httpx2.Timeout(30).as_dict()}
        return httpx2.Request("POST", like.url, headers=headers, content=body, extensions=timeout)


async def _is_forgotten(response: httpx2.Response) -> bool:
    """The protocol says 404. Servers that follow the TypeScript SDK's example say 400."""
    if response.status_code == 400:
        return b"no valid session" in (await response.aread()).lower()
    return bool(response.status_code == 404)
