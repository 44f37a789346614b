"""`onceward-mcp wrap`: reaching another MCP server, and standing in for it."""

import os
import sys
from contextlib import AsyncExitStack
from typing import Any

import httpx2
import mcp
from mcp.client.streamable_http import streamable_http_client
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server

from onceward_client.clients import AsyncClient
from onceward_client.errors import OncewardError, Unreachable
from onceward_client.mcp_guard import GuardedTools
from onceward_client.mcp_options import Wrapping


async def serve(wrapping: Wrapping, run_id: str) -> None:
    await _check_channel(wrapping.channel)
    async with AsyncExitStack() as stack:
        onceward = await stack.enter_async_context(AsyncClient(retry_for=20))
        try:
            upstream = await _connect(stack, wrapping)
            tools = GuardedTools(onceward, upstream, wrapping, run_id)
            problem = await tools.problem_with_options()
        except Exception as error:
            problem = f"The wrapped server did not start or answer: {_cause(error)}."
        if not problem:
            server = _stand_in(upstream, tools)
            async with stdio_server() as (reading, writing):
                await server.run(reading, writing, server.create_initialization_options())
    # Raised out here, where no task group wraps it in another exception.
    if problem:
        raise OncewardError(problem)


async def _check_channel(name: str) -> None:
    async with AsyncClient(timeout=5, retry_for=0) as onceward:
        try:
            channels = await onceward.channels()
        except Unreachable:
            print("onceward-mcp: guarded tools wait for Onceward to answer.", file=sys.stderr)
            return
    if not any(channel.name == name and channel.provider == "caller" for channel in channels):
        raise OncewardError(f"This token has no channel {name!r} whose provider is `caller`.")


async def _connect(stack: AsyncExitStack, wrapping: Wrapping) -> mcp.Client:
    target: Any
    if wrapping.url:
        timeout = httpx2.Timeout(wrapping.timeout, read=None)
        http = httpx2.AsyncClient(headers=wrapping.headers, timeout=timeout)
        target = streamable_http_client(
            wrapping.url,
            http_client=await stack.enter_async_context(http),
            keep_open_on_network_error=True,
        )
    else:
        command, *arguments = wrapping.command
        token = os.environ["ONCEWARD_TOKEN"].strip()
        env = {name: value for name, value in os.environ.items() if value.strip() != token}
        target = mcp.StdioServerParameters(command=command, args=arguments, env=env)
    # A result that breaks its own schema is still proof that the tool ran.
    client = mcp.Client(
        target, read_timeout_seconds=wrapping.timeout, cache=None, validate_tool_results=False
    )
    return await stack.enter_async_context(client)


def _stand_in(upstream: mcp.Client, tools: GuardedTools) -> Server[Any]:
    def listing(method: Any) -> Any:
        return lambda _, asked: method(cursor=asked.cursor if asked else None)

    offered, handlers = upstream.server_capabilities, dict[str, Any]()
    if offered.tools is not None:
        handlers["on_list_tools"] = listing(upstream.list_tools)
        handlers["on_call_tool"] = tools.call
    if offered.resources is not None:
        handlers["on_list_resources"] = listing(upstream.list_resources)
        handlers["on_list_resource_templates"] = listing(upstream.list_resource_templates)
        handlers["on_read_resource"] = lambda _, asked: upstream.read_resource(asked.uri)
    if offered.prompts is not None:
        handlers["on_list_prompts"] = listing(upstream.list_prompts)
        handlers["on_get_prompt"] = lambda _, asked: upstream.get_prompt(
            asked.name, asked.arguments
        )
    if offered.completions is not None:
        handlers["on_completion"] = lambda _, asked: upstream.complete(
            asked.ref, asked.argument.model_dump(), asked.context and asked.context.arguments
        )
    info = upstream.server_info
    names = ("name", "version", "title", "description", "website_url", "icons")
    identity = {name: getattr(info, name) for name in names} if info else {"name": "onceward"}
    return Server(**identity, instructions=upstream.instructions, **handlers)


def _cause(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    # Other messages can quote a URL or a header, with its secret.
    return str(error) if isinstance(error, OSError | mcp.MCPError) else type(error).__name__
