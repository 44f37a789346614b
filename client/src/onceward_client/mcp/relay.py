"""Passing JSON-RPC messages between an agent and an MCP server, whatever their method."""

import math
from collections.abc import Callable
from contextlib import suppress
from typing import Any
from uuid import uuid4

import anyio
from anyio.streams.memory import MemoryObjectSendStream
from mcp.shared.message import ClientMessageMetadata, SessionMessage
from mcp.types import CONNECTION_CLOSED, REQUEST_TIMEOUT, jsonrpc_message_adapter

from onceward_client.mcp import upstream
from onceward_client.mcp.upstream import Message

_GONE = (anyio.BrokenResourceError, anyio.ClosedResourceError)
_OWN_ID = "onceward-"


class Relay:
    def __init__(self, to_agent: Any, to_server: Any, timeout: float) -> None:
        self._to_agent, self._to_server, self._timeout = to_agent, to_server, timeout
        self._version, self._has_server = "", True
        # By id: the agent's open requests, those whose answers we take, and the server's.
        self._asked: dict[Any, str] = {}
        self._taken: dict[Any, MemoryObjectSendStream[Message]] = {}
        self._questions: dict[Any, list[Message] | None] = {}
        # The server's questions and the agent's answers, while one request was the only one open.
        self._dialogues: dict[Any, list[Message]] = {}
        self._answered_at = -math.inf

    async def from_agent(self, reading: Any, is_taken: Callable[[Message], bool]) -> None:
        async for item in reading:
            if (message := _read(item)) and not is_taken(message):
                await self.to_server(message)
        self._questions.clear()

    async def from_server(self, reading: Any) -> None:
        with suppress(*_GONE):
            async for item in reading:
                if message := _read(item):
                    await self._pass_back(message)
        self._has_server = False
        for request_id in list(self._asked):
            await self._pass_back(_closed(request_id))

    async def to_server(self, message: Message, tool: Message | None = None) -> None:
        is_request = "id" in message and "method" in message
        if is_request:
            self._asked[message["id"]] = message["method"]
        elif message.get("method") == "notifications/cancelled":
            self._asked.pop((message.get("params") or {}).get("requestId"), None)
        elif "id" in message:
            self._answered_at = anyio.current_time()
            if (dialogue := self._questions.pop(message["id"], None)) is not None:
                dialogue.append(message.get("result") or {})
        headers = upstream.headers_for(message, self._version, tool)
        if self._has_server:
            with suppress(*_GONE):
                await self._to_server.send(_write(message, ClientMessageMetadata(headers=headers)))
                return
        if is_request:
            await self._pass_back(_closed(message["id"]))

    async def to_agent(self, message: Message) -> None:
        with suppress(*_GONE):
            await self._to_agent.send(_write(message))

    async def ask(
        self, request: Message, tool: Message | None = None
    ) -> tuple[Message, list[Message]]:
        """The server's answer, which the agent is not given, and the dialogue on the way.

        The time that a person takes over the server's question is not the server's.
        """
        request_id = request.setdefault("id", f"{_OWN_ID}{uuid4()}")
        self._taken[request_id], answer = anyio.create_memory_object_stream[Message](1)
        dialogue = self._dialogues[request_id] = []
        try:
            await self.to_server(request, tool)
            while True:
                with anyio.move_on_after(self._timeout):
                    return await answer.receive(), dialogue
                if (
                    not self._questions
                    and anyio.current_time() - self._answered_at >= self._timeout
                ):
                    return _error(
                        request_id, REQUEST_TIMEOUT, "The server took too long."
                    ), dialogue
        finally:
            answer.close()
            self._dialogues.pop(request_id)

    async def _pass_back(self, message: Message) -> None:
        if "method" not in message:
            if self._asked.pop(message.get("id"), None) == "initialize":
                self._version = (message.get("result") or {}).get("protocolVersion", "")
            if taker := self._taken.pop(message.get("id"), None):
                with taker, suppress(*_GONE):
                    return taker.send_nowait(message)
                return None
        elif "id" in message:
            only = next(iter(self._asked)) if len(self._asked) == 1 else None
            dialogue = self._questions[message["id"]] = self._dialogues.get(only)
            if dialogue is not None:
                dialogue.append(message)
        elif message["method"] == "notifications/cancelled":
            self._questions.pop((message.get("params") or {}).get("requestId"), None)
        return await self.to_agent(message)


def _read(item: SessionMessage | Exception) -> Message | None:
    if isinstance(item, Exception):
        return None
    return item.message.model_dump(by_alias=True, mode="json", exclude_unset=True)


def _write(message: Message, metadata: ClientMessageMetadata | None = None) -> SessionMessage:
    return SessionMessage(
        jsonrpc_message_adapter.validate_python({"jsonrpc": "2.0", **message}), metadata
    )


def _closed(request_id: Any) -> Message:
    return _error(request_id, CONNECTION_CLOSED, "The wrapped server has stopped.")


def _error(request_id: Any, code: int, words: str) -> Message:
    return {"id": request_id, "error": {"code": code, "message": words}}
