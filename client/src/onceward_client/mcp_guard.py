"""Calls to a wrapped MCP server's tools. Those that may write go through `once`."""

import json
from contextlib import suppress
from typing import Any

import anyio
import jsonschema  # type: ignore[import-untyped]
import mcp
from mcp.server.context import ServerRequestContext
from mcp.types import INVALID_PARAMS, CallToolRequestParams, CallToolResult, TextContent, Tool
from referencing import Registry
from referencing.exceptions import Unresolvable

from onceward_client import errors, values
from onceward_client.clients import AsyncClient
from onceward_client.guard import Handed
from onceward_client.mcp_options import Wrapping

_DONE_EARLIER = (
    "This was done earlier, and was not done again. The result is that of the first call, "
    "and nothing that you changed since was used."
)
_UNKNOWN = "It is unknown whether this happened. It is with a person. Do not try it another way."
_OUTCOMES = {errors.InDoubt: "unknown", errors.StillWaiting: "pending"}


class ToolFailed(Exception):
    def __init__(self, result: CallToolResult) -> None:
        self.result = result


class ToolRefused(ToolFailed, Handed):
    pass


class NoAnswer(Exception):
    pass


class GuardedTools:
    def __init__(
        self, onceward: AsyncClient, upstream: mcp.Client, wrapping: Wrapping, run_id: str
    ) -> None:
        self._onceward, self._upstream = onceward, upstream
        self._wrapping, self._run_id = wrapping, run_id

    async def problem_with_options(self) -> str | None:
        """A misspelt name would otherwise leave a tool keyed in a way that nobody chose."""
        tools, given = await self._tools(), self._wrapping
        for name in (*given.keys, *given.passed, *(name for name, _ in given.refusals)):
            if name not in tools:
                return f"The wrapped server has no tool {name!r}. It has: {', '.join(tools)}."
        for name, arguments in given.keys.items():
            known = tools[name].input_schema.get("properties")
            if known and (strange := set(arguments) - set(known)):
                return f"{name} has no argument {min(strange)!r}. It has: {', '.join(known)}."
        return None

    async def call(
        self, context: ServerRequestContext[Any], asked: CallToolRequestParams
    ) -> CallToolResult:
        # Asking each time also shows a server that has gone, before anything is claimed.
        tool = (await self._tools()).get(asked.name)
        if tool is None:
            return _said("not_done", f"There is no tool {asked.name!r}.")
        only_reads = tool.annotations and tool.annotations.read_only_hint
        if tool.name in self._wrapping.passed or (
            only_reads and tool.name not in self._wrapping.keys
        ):
            return await self._forward(context, asked)
        if problem := _misfit(tool, asked.arguments or {}):
            return _said("not_done", f"Nothing was done. {problem}")
        try:
            return await self._guarded(tool, context, asked)
        except ToolRefused as refused:
            return _noted(refused.result, "not_done", "This did not happen.")
        except ToolFailed as failed:
            return _noted(failed.result, "unknown", _UNKNOWN)
        except NoAnswer:
            return _said("unknown", f"The tool gave no answer. {_UNKNOWN}")
        except errors.ResultNotKept as error:
            # Without the promised structure, only an error gets through an agent's own checks.
            return _said("done_earlier", str(error), is_error=tool.output_schema is not None)
        except errors.NoResult as error:
            return _said(_OUTCOMES.get(type(error), "not_done"), str(error))
        except errors.Unreachable:
            return _said(
                "pending",
                "Onceward did not answer, so this call did nothing. An earlier one may have. "
                "Call again later with the same arguments. Do not do it by any other means.",
            )
        except errors.OncewardError as error:
            return _said("not_done", f"Nothing was done for this call. {error}")

    async def _guarded(
        self, tool: Tool, context: ServerRequestContext[Any], asked: CallToolRequestParams
    ) -> CallToolResult:
        # Leaving an argument out, and giving its default, are one action.
        arguments = _defaults(tool) | (asked.arguments or {})
        key = None
        if names := self._wrapping.keys.get(tool.name):
            if absent := [name for name in names if arguments.get(name) in (None, "")]:
                return _said("not_done", f"Nothing was done. {absent[0]} is required.")
            key = "tool1:" + values.digest([tool.name, {name: arguments[name] for name in names}])
        fresh: list[CallToolResult] = []

        @self._onceward.once(
            self._wrapping.channel,
            name=tool.name,
            key=key,
            refused=ToolRefused,
            run_id=self._run_id,
            wait_for=self._wrapping.wait_for,
        )
        async def perform(**_: Any) -> Any:
            # An agent that stops waiting must not turn a call that is under way into an unknown.
            with anyio.CancelScope(shield=True):
                fresh.append(await self._attempt(context, asked))
            return fresh[0].model_dump(mode="json", by_alias=True, exclude_none=True)

        stored = await perform(**arguments)
        return fresh[0] if fresh else _noted(_restored(tool, stored), "done_earlier", _DONE_EARLIER)

    async def _attempt(
        self, context: ServerRequestContext[Any], asked: CallToolRequestParams
    ) -> CallToolResult:
        try:
            result, may_be_refusal = await self._forward(context, asked), True
        except mcp.MCPError as error:
            # Other codes include a timeout and a closed connection, which prove nothing.
            may_be_refusal = error.code == INVALID_PARAMS
            result = CallToolResult(content=[_text(error.message)], is_error=True)
        except Exception as error:
            raise NoAnswer from error
        if not result.is_error:
            return result
        text = "\n".join(part.text for part in result.content if isinstance(part, TextContent))
        is_listed = any(
            name == asked.name and pattern.search(text) for name, pattern in self._wrapping.refusals
        )
        raise ToolRefused(result) if may_be_refusal and is_listed else ToolFailed(result)

    async def _forward(
        self, context: ServerRequestContext[Any], asked: CallToolRequestParams
    ) -> CallToolResult:
        return await self._upstream.call_tool(
            asked.name, asked.arguments, progress_callback=context.session.report_progress
        )

    async def _tools(self) -> dict[str, Tool]:
        tools: dict[str, Tool] = {}
        cursor = None
        while self._upstream.server_capabilities.tools is not None:
            page = await self._upstream.list_tools(cursor=cursor)
            tools |= {tool.name: tool for tool in page.tools}
            if not (cursor := page.next_cursor):
                break
        return tools


def _misfit(tool: Tool, arguments: dict[str, Any]) -> str | None:
    """Caught here, a model's slip costs nothing. As the tool's error, it would open a case."""
    kind = jsonschema.validators.validator_for(tool.input_schema)
    with suppress(jsonschema.SchemaError, Unresolvable):
        kind.check_schema(tool.input_schema)
        # An empty registry, so that no reference is fetched.
        found = kind(tool.input_schema, registry=Registry()).iter_errors(arguments)
        if error := jsonschema.exceptions.best_match(found):
            return f"{error.json_path}: {error.message}"
    return None


def _defaults(tool: Tool) -> dict[str, Any]:
    shapes = tool.input_schema.get("properties", {}).items()
    return {name: s["default"] for name, s in shapes if isinstance(s, dict) and "default" in s}


def _restored(tool: Tool, stored: Any) -> CallToolResult:
    with suppress(ValueError):
        return CallToolResult.model_validate(stored)
    # A person who marks a row accepted may give any JSON, which need not fit the tool's schema.
    return CallToolResult(
        content=[_text(json.dumps(stored))], is_error=tool.output_schema is not None
    )


def _noted(result: CallToolResult, outcome: str, words: str) -> CallToolResult:
    meta = {**(result.meta or {}), "onceward/outcome": outcome}
    return result.model_copy(update={"content": [*result.content, _text(words)], "meta": meta})


def _said(outcome: str, words: str, *, is_error: bool = True) -> CallToolResult:
    return _noted(CallToolResult(content=[], is_error=is_error), outcome, words)


def _text(text: str) -> TextContent:
    return TextContent(type="text", text=text)
