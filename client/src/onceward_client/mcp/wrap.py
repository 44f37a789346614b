"""`onceward-mcp wrap`: standing between an agent and another MCP server."""

import sys
from contextlib import AsyncExitStack
from functools import partial
from typing import Any

import anyio
import mcp
from mcp.server.stdio import stdio_server
from mcp.types import INVALID_REQUEST, ErrorData, ListRootsResult

from onceward_client.clients import AsyncClient
from onceward_client.errors import OncewardError, Unreachable
from onceward_client.mcp import names, upstream
from onceward_client.mcp.guard import GuardedTools
from onceward_client.mcp.options import Wrapping
from onceward_client.mcp.relay import Relay


async def serve(wrapping: Wrapping, run_id: str) -> None:
    await _check_channel(wrapping.channel)
    async with AsyncExitStack() as stack:
        onceward = await stack.enter_async_context(AsyncClient(retry_for=20))
        try:
            if not (problem := await _problem_with_options(wrapping)):
                from_server, to_server = await stack.enter_async_context(upstream.connect(wrapping))
        except Exception as error:
            problem = f"The wrapped server did not start or answer: {_cause(error)}."
        if not problem:
            async with (
                stdio_server() as (from_agent, to_agent),
                to_agent,
                anyio.create_task_group() as reading,
            ):
                relay = Relay(to_agent, to_server, wrapping.timeout)
                reading.start_soon(relay.from_server, from_server)
                # When the agent leaves, calls that are under way still report what came of them.
                async with anyio.create_task_group() as calls:
                    tools = GuardedTools(onceward, relay, wrapping, run_id)
                    await relay.from_agent(from_agent, partial(tools.takes, calls))
                    tools.abandon_all()
                reading.cancel_scope.cancel()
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


async def _problem_with_options(given: Wrapping) -> str | None:
    """A misspelt name would otherwise leave a tool keyed in a way that nobody chose.

    It takes a connection of its own, since only the agent can open the one that it will use.
    """
    if not (named := [*given.keys, *given.passed, *(name for name, _ in given.refusals)]):
        return None

    async def cannot(*_: Any) -> ErrorData:
        return ErrorData(code=INVALID_REQUEST, message="This connection only lists tools.")

    async def no_roots(*_: Any) -> ListRootsResult:
        return ListRootsResult(roots=[])

    # Some tools are listed only to a client that can answer their questions.
    able: dict[str, Any] = {
        "elicitation_callback": cannot,
        "sampling_callback": cannot,
        "list_roots_callback": no_roots,
    }
    schemas, cursor = dict[str, Any](), None
    async with mcp.Client(
        upstream.connect(given), read_timeout_seconds=given.timeout, **able
    ) as server:
        while server.server_capabilities.tools is not None:
            page = await server.list_tools(cursor=cursor)
            schemas |= {tool.name: tool.input_schema for tool in page.tools}
            if not (cursor := page.next_cursor):
                break
    if missing := [name for name in named if name not in schemas]:
        return f"The wrapped server has no tool {missing[0]!r}. It has: {', '.join(schemas)}."
    for name, arguments in given.keys.items():
        for path in arguments:
            if problem := names.problem_with(path, schemas[name]):
                return f"{name} has {problem}"
    return None


def _cause(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    # Other messages can quote a URL or a header, with its secret.
    return str(error) if isinstance(error, OSError | mcp.MCPError) else type(error).__name__
