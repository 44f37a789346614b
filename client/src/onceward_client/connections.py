"""HTTP to Onceward: a connection pool for each process, and one exchange on it."""

import asyncio
import os
import secrets
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import httpx

from onceward_client.errors import OncewardError

# New for each try. Onceward returns it with the answer.
REQUEST_ID = "Onceward-Request-Id"


@dataclass(frozen=True)
class Request:
    method: str
    path: str
    body: bytes | None = None
    headers: Mapping[str, str] = field(default_factory=dict)


class CrossedAnswer(httpx.RequestError):
    """The answer is to another request."""


def settings(url: str | None, token: str | None, timeout: float) -> dict[str, Any]:
    url = url or os.environ.get("ONCEWARD_URL", "")
    token = (token or os.environ.get("ONCEWARD_TOKEN", "")).strip()
    if not url.startswith(("http://", "https://")) or not token:
        raise OncewardError(
            "Give an http or https address and a token, or set ONCEWARD_URL and ONCEWARD_TOKEN."
        )
    return {
        "base_url": httpx.URL(f"{url.rstrip('/')}/api/v1"),
        "headers": {"Authorization": f"Bearer {token}", "Content-Type": "application/json"},
        "timeout": timeout,
        # Loading the certificates is most of what a new pool would cost.
        "verify": httpx.create_ssl_context(),
    }


class Connections:
    """A forked child inherits its parent's sockets, and must neither use nor close them.

    The process id is read at each use, since a server written in C may fork without running
    Python's hooks. There is no lock, which a child could inherit while it is held.
    """

    def __init__(self, settings: dict[str, Any]) -> None:
        self.settings = settings
        self._pools: dict[int, httpx.Client] = {}

    def exchange(
        self, request: Request, timeout: float | None = None
    ) -> httpx.Response | httpx.RequestError:
        try:
            with self._pool().stream(**_arguments(request, timeout)) as response:
                _require_own(response)
                response.read()
        except httpx.RequestError as error:
            return error
        return response

    def close(self) -> None:
        self._pool().close()

    def _pool(self) -> httpx.Client:
        pid = os.getpid()
        return self._pools.get(pid) or self._pools.setdefault(pid, httpx.Client(**self.settings))


class AsyncConnections:
    """A pool for each event loop too, since a socket works only in the loop that opened it."""

    def __init__(self, settings: dict[str, Any]) -> None:
        self.settings = settings
        self._pools: dict[tuple[int, asyncio.AbstractEventLoop], httpx.AsyncClient] = {}

    async def exchange(self, request: Request) -> httpx.Response | httpx.RequestError:
        try:
            async with self._pool().stream(**_arguments(request)) as response:
                _require_own(response)
                await response.aread()
        except httpx.RequestError as error:
            return error
        return response

    async def close(self) -> None:
        await self._pool().aclose()

    def _pool(self) -> httpx.AsyncClient:
        owner = os.getpid(), asyncio.get_running_loop()
        if owner not in self._pools:
            for pid, loop in list(self._pools):
                if loop.is_closed():
                    self._pools.pop((pid, loop), None)
            self._pools[owner] = httpx.AsyncClient(**self.settings)
        return self._pools[owner]


def _arguments(request: Request, timeout: float | None = None) -> dict[str, Any]:
    return {
        "method": request.method,
        "url": request.path,
        "content": request.body,
        "headers": {**request.headers, REQUEST_ID: secrets.token_hex(16)},
        "timeout": httpx.USE_CLIENT_DEFAULT if timeout is None else timeout,
    }


def _require_own(response: httpx.Response) -> None:
    """Before the body is read, so that the connection is closed and not put back in its pool."""
    sent = response.request.headers[REQUEST_ID]
    if response.headers.get(REQUEST_ID, sent) != sent:
        raise CrossedAnswer("The answer has another request's id.")
