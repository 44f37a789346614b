"""Calls to a wrapped MCP server's tools. Those that may write go through `once`."""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import anyio
import jsonschema  # type: ignore[import-untyped]
from anyio.abc import TaskGroup
from mcp.types import CONNECTION_CLOSED, INVALID_PARAMS, REQUEST_TIMEOUT, URL_ELICITATION_REQUIRED
from referencing import Registry
from referencing.exceptions import Unresolvable

from onceward_client import errors
from onceward_client.clients import AsyncClient
from onceward_client.guard import ErrorResponse, ReturnedRefusal
from onceward_client.mcp import answers, names, questions
from onceward_client.mcp.options import Wrapping
from onceward_client.mcp.relay import Relay
from onceward_client.mcp.upstream import Message

# For an agent to come back with the input that a tool has asked for.
INPUT_SECONDS = 3600


class ToolFailed(Exception):
    def __init__(self, answer: Message) -> None:
        self.answer = answer


class ToolReturnedError(ToolFailed, ErrorResponse):
    pass


class ToolRefused(ToolFailed, ReturnedRefusal):
    pass


class NotConfirmed(ToolRefused):
    """It will not go on without a person, or that person said no. The agent gets its own words."""


@dataclass(eq=False)
class Call:
    """One use of a tool. One that asks for input takes several requests."""

    request: Message
    is_heard: bool = True
    scope: anyio.CancelScope = field(default_factory=anyio.CancelScope)
    # Set while the tool waits for the agent's next request.
    resumed: anyio.Event | None = None

    @property
    def params(self) -> Message:
        return self.request.get("params") or {}

    def is_continued_by(self, params: Message) -> bool:
        has_input = "inputResponses" in params or "requestState" in params
        is_same = all(params.get(name) == self.params.get(name) for name in ("name", "arguments"))
        return self.resumed is not None and has_input and is_same

    def abandon(self) -> None:
        self.is_heard = False
        self.scope.cancel()
        if self.resumed:
            self.resumed.set()


class GuardedTools:
    def __init__(
        self, onceward: AsyncClient, relay: Relay, wrapping: Wrapping, run_id: str
    ) -> None:
        self._onceward, self._relay = onceward, relay
        self._wrapping, self._run_id = wrapping, run_id
        self._calls: list[Call] = []

    def takes(self, tasks: TaskGroup, message: Message) -> bool:
        """False for a message of the agent's that is to be passed on as it is."""
        params, method = message.get("params") or {}, message.get("method")
        if method == "notifications/cancelled":
            own = [call for call in self._calls if call.request["id"] == params.get("requestId")]
            for call in own:
                call.abandon()
            return bool(own)
        if method != "tools/call":
            return False
        if "id" not in message:
            # Nothing could be told of its outcome, and no server should act on it.
            return True
        waiting = next((call for call in self._calls if call.is_continued_by(params)), None)
        if waiting and waiting.resumed:
            waiting.resumed.set()
            waiting.request, waiting.resumed = message, None
        else:
            self._calls.append(call := Call(message))
            tasks.start_soon(self._serve, call)
        return True

    def abandon_all(self) -> None:
        for call in self._calls:
            call.abandon()

    async def _serve(self, call: Call) -> None:
        answer = None
        with call.scope:
            answer = await self._answer(call)
        if call in self._calls:
            self._calls.remove(call)
        if answer and call.is_heard and not call.resumed:
            await self._relay.to_agent({**answer, "id": call.request["id"]})

    async def _answer(self, call: Call) -> Message | None:
        """None for a call that needs no guard. The relay passes on its answer."""
        name, arguments = call.params.get("name"), call.params.get("arguments") or {}
        # Asking each time also shows a server that has gone, before anything is claimed.
        tool, failure = await self._find(name, call.params.get("_meta") or {})
        if tool is None:
            return failure or answers.said("not_done", f"There is no tool {name!r}.")
        only_reads = _hints(tool, "readOnlyHint") and name not in self._wrapping.keys
        if only_reads or name in self._wrapping.passed:
            self._calls.remove(call)
            await self._relay.to_server(call.request, tool)
            return None
        if problem := _validation_error(tool, arguments):
            return answers.said("not_done", f"Nothing was done. {problem}")
        try:
            return await self._guarded(tool, call, arguments)
        except ToolRefused as refused:
            if isinstance(refused, NotConfirmed) or _hints(tool, "idempotentHint"):
                return refused.answer
            return answers.noted(refused.answer, "not_done", "This did not happen.")
        except ToolFailed as failed:
            return answers.noted(failed.answer, "unknown", answers.UNKNOWN)
        except errors.OncewardError as error:
            return answers.of_error(tool, error)

    async def _guarded(self, tool: Message, call: Call, given: Message) -> Message:
        name = tool["name"]
        # Leaving an argument out, and giving its default, are one action.
        arguments = _defaults(tool) | given
        stated = names.stated(name, arguments, self._wrapping.keys.get(name, ()))
        is_named = stated["name"]["by"] == "arguments"
        fresh: list[Message] = []
        once = self._onceward.once(
            self._wrapping.channel,
            name=name,
            # The answer says in words that what the model changed was not used.
            strict=not is_named,
            refused=ToolRefused,
            run_id=self._run_id,
            wait_for=self._wrapping.wait_for,
        )
        stated |= {"idempotent": _hints(tool, "idempotentHint") or None}
        once = replace(once, stated=stated, is_heard=lambda: call.is_heard)

        @once
        async def perform(**_: Any) -> Any:
            # An agent that stops waiting must not turn a call that is under way into an unknown.
            with anyio.CancelScope(shield=True):
                fresh.append(await self._attempt(tool, call))
            return fresh[0]["result"]

        stored = await perform(**arguments)
        return fresh[0] if fresh else answers.of_repeat(tool, stored, is_named=is_named)

    async def _attempt(self, tool: Message, call: Call) -> Message:
        answer, dialogue = await self._converse(tool, call)
        code, result = answer.get("error", {}).get("code"), answers.as_result(answer)
        if code in (CONNECTION_CLOSED, REQUEST_TIMEOUT):
            raise ToolFailed(answer)
        said_no, is_error = questions.said_no(dialogue), result.get("isError")
        if code == URL_ELICITATION_REQUIRED or (said_no and questions.asked_permission(dialogue)):
            raise NotConfirmed(answer)
        # After any other no, a success may mean that it acted or that it did not.
        if not (is_error or said_no):
            return answer
        text = "\n".join(str(part.get("text", "")) for part in result.get("content") or [])
        is_listed = any(
            name == tool["name"] and (is_error or pattern.pattern) and pattern.search(text)
            for name, pattern in self._wrapping.refusals
        )
        is_harmless = code in (None, INVALID_PARAMS) and (
            is_listed or _hints(tool, "idempotentHint")
        )
        raise ToolRefused(answer) if is_harmless else ToolReturnedError(answer)

    async def _converse(self, tool: Message, call: Call) -> tuple[Message, list[Message]]:
        """The tool's last answer, and its questions and their answers. All are one attempt."""
        dialogue: list[Message] = []
        while True:
            answer, given = await self._relay.ask(call.request, tool)
            result = answer.get("result") or {}
            dialogue += [*given, *(call.params.get("inputResponses") or {}).values()]
            if result.get("resultType") != "input_required":
                return answer, dialogue
            dialogue += (result.get("inputRequests") or {}).values()
            resumed = call.resumed = anyio.Event()
            if call.is_heard:
                await self._relay.to_agent(answer)
                with anyio.move_on_after(INPUT_SECONDS):
                    await resumed.wait()
            if call.resumed:
                raise ToolReturnedError(answer)

    async def _find(self, name: Any, meta: Message) -> tuple[Message | None, Message | None]:
        """The tool if the server has it, or the error with which it would not list them."""
        envelope = {key: v for key, v in meta.items() if key.startswith("io.modelcontextprotocol/")}
        params: Message = {"_meta": envelope} if envelope else {}
        while True:
            answer, _ = await self._relay.ask({"method": "tools/list", "params": params})
            if not (page := answer.get("result")):
                return None, answer
            tool = next((t for t in page.get("tools", []) if t.get("name") == name), None)
            if tool or not page.get("nextCursor"):
                return tool, None
            params = {**params, "cursor": page["nextCursor"]}


def _validation_error(tool: Message, arguments: Any) -> str | None:
    """Caught here, a model's slip costs nothing. As the tool's error, it would open a case."""
    if not isinstance(arguments, dict):
        return "Its arguments are not an object."
    schema = tool.get("inputSchema") or {}
    kind = jsonschema.validators.validator_for(schema)
    with suppress(jsonschema.SchemaError, Unresolvable):
        kind.check_schema(schema)
        # An empty registry, so that no reference is fetched.
        found = kind(schema, registry=Registry()).iter_errors(arguments)
        if error := jsonschema.exceptions.best_match(found):
            return f"{error.json_path}: {error.message}"
    return None


def _hints(tool: Message, hint: str) -> bool:
    return (tool.get("annotations") or {}).get(hint) is True


def _defaults(tool: Message) -> Message:
    shapes = (tool.get("inputSchema") or {}).get("properties", {}).items()
    return {name: s["default"] for name, s in shapes if isinstance(s, dict) and "default" in s}
