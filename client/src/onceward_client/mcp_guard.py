"""Calls to a wrapped MCP server's tools. Those that may write go through `once`."""

import json
import math
from contextlib import suppress
from dataclasses import replace
from typing import Any

import anyio
import jsonschema  # type: ignore[import-untyped]
import mcp
from mcp.server.context import ServerRequestContext
from mcp.types import (
    CONNECTION_CLOSED,
    INVALID_PARAMS,
    REQUEST_TIMEOUT,
    CallToolRequestParams,
    CallToolResult,
    TextContent,
    Tool,
)
from referencing import Registry
from referencing.exceptions import Unresolvable

from onceward_client import errors, mcp_names
from onceward_client.clients import AsyncClient
from onceward_client.guard import Answered, Handed
from onceward_client.mcp_options import Wrapping

_DONE_EARLIER = (
    "The tool was not called: this was done earlier. The result below is that of the first call, "
    "and nothing that you changed since was used."
)
_UNKNOWN = "It is unknown whether this happened. It is with a person. Do not try it another way."
_IF_HARMLESS = " If this tool only reads, whoever set it up can let it through with --pass."
_OUTCOMES = {
    errors.InDoubt: "unknown",
    errors.StillWaiting: "pending",
    errors.AwaitingApproval: "pending",
}


class ToolFailed(Exception):
    def __init__(self, result: CallToolResult) -> None:
        self.result = result


class ToolErred(ToolFailed, Answered):
    pass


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
            for path in arguments:
                if problem := mcp_names.problem_with(path, tools[name].input_schema):
                    return f"{name} has {problem}"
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
            if _is_idempotent(tool):
                return refused.result
            return _noted(refused.result, "not_done", "This did not happen.")
        except ToolFailed as failed:
            return _noted(failed.result, "unknown", _UNKNOWN)
        except NoAnswer:
            return _said("unknown", f"The tool gave no answer. {_UNKNOWN}")
        except errors.ResultNotKept as error:
            # Without the promised structure, only an error gets through an agent's own checks.
            words = f"The tool was not called. {error}"
            return _said("done_earlier", words, is_error=tool.output_schema is not None)
        except errors.NoResult as error:
            outcome = _OUTCOMES.get(type(error), "not_done")
            return _said(outcome, f"The tool was not called. {error}")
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
        stated = mcp_names.stated(tool.name, arguments, self._wrapping.keys.get(tool.name, ()))
        is_named = stated["name"]["by"] == "arguments"
        fresh: list[CallToolResult] = []
        once = self._onceward.once(
            self._wrapping.channel,
            name=tool.name,
            # The answer says in words that what the model changed was not used.
            strict=not is_named,
            refused=ToolRefused,
            run_id=self._run_id,
            wait_for=self._wrapping.wait_for,
        )
        once = replace(
            once,
            stated=stated | {"idempotent": _is_idempotent(tool) or None},
            is_heard=lambda: anyio.current_effective_deadline() != -math.inf,
        )

        @once
        async def perform(**_: Any) -> Any:
            # An agent that stops waiting must not turn a call that is under way into an unknown.
            with anyio.CancelScope(shield=True):
                fresh.append(await self._attempt(tool, context, asked))
            return fresh[0].model_dump(mode="json", by_alias=True, exclude_none=True)

        stored = await perform(**arguments)
        if fresh:
            return fresh[0]
        words = _DONE_EARLIER + ("" if is_named else _IF_HARMLESS)
        return _noted(_restored(tool, stored), "done_earlier", words, is_first=True)

    async def _attempt(
        self, tool: Tool, context: ServerRequestContext[Any], asked: CallToolRequestParams
    ) -> CallToolResult:
        try:
            result, may_be_refusal = await self._forward(context, asked), True
        except mcp.MCPError as error:
            may_be_refusal = error.code == INVALID_PARAMS
            result = CallToolResult(content=[_text(error.message)], is_error=True)
            if error.code in (CONNECTION_CLOSED, REQUEST_TIMEOUT):
                raise ToolFailed(result) from error
        except Exception as error:
            raise NoAnswer from error
        if not result.is_error:
            return result
        text = "\n".join(part.text for part in result.content if isinstance(part, TextContent))
        is_listed = any(
            name == asked.name and pattern.search(text) for name, pattern in self._wrapping.refusals
        )
        is_harmless = may_be_refusal and (is_listed or _is_idempotent(tool))
        raise ToolRefused(result) if is_harmless else ToolErred(result)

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


def _is_idempotent(tool: Tool) -> bool:
    return bool(tool.annotations and tool.annotations.idempotent_hint)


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


def _noted(
    result: CallToolResult, outcome: str, words: str, *, is_first: bool = False
) -> CallToolResult:
    content = [_text(words), *result.content] if is_first else [*result.content, _text(words)]
    meta = {**(result.meta or {}), "onceward/outcome": outcome}
    return result.model_copy(update={"content": content, "meta": meta})


def _said(outcome: str, words: str, *, is_error: bool = True) -> CallToolResult:
    return _noted(CallToolResult(content=[], is_error=is_error), outcome, words)


def _text(text: str) -> TextContent:
    return TextContent(type="text", text=text)
