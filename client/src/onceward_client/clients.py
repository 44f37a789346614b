"""The sync and async clients. They differ only in how they wait."""

import asyncio
import time
from collections.abc import Callable, Coroutine
from functools import wraps
from typing import Any, Concatenate, ParamSpec, Self, TypeVar, Unpack

from onceward_client import connections, operations
from onceward_client.calls import Policy, Steps
from onceward_client.connections import AsyncConnections, Connections, Request
from onceward_client.guard import Options
from onceward_client.once import AsyncOnce, Once

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def _blocking(
    operation: Callable[Concatenate[Policy, Arguments], Steps[Result]],
) -> Callable[Concatenate["Client", Arguments], Result]:
    @wraps(operation)
    def method(self: "Client", /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        return self._run(operation(self._policy, *args, **kwargs))

    return method


def _awaitable(
    operation: Callable[Concatenate[Policy, Arguments], Steps[Result]],
) -> Callable[Concatenate["AsyncClient", Arguments], Coroutine[Any, Any, Result]]:
    @wraps(operation)
    async def method(
        self: "AsyncClient", /, *args: Arguments.args, **kwargs: Arguments.kwargs
    ) -> Result:
        return await self._run(operation(self._policy, *args, **kwargs))

    return method


class Client:
    """Retries its own calls to Onceward, under the same key, for `retry_for` seconds."""

    def __init__(
        self,
        url: str | None = None,
        token: str | None = None,
        *,
        timeout: float = 30,
        retry_for: float = 60,
    ) -> None:
        self._connections = Connections(connections.settings(url, token, timeout))
        self._policy = Policy(retry_for)

    submit = _blocking(operations.submit)
    send_email = _blocking(operations.send_email)
    submit_batch = _blocking(operations.submit_batch)
    get = _blocking(operations.get)
    wait = _blocking(operations.wait)
    cancel = _blocking(operations.cancel)
    find = _blocking(operations.find)
    channels = _blocking(operations.channels)
    request = _blocking(operations.request)

    def once(self, channel: str, **options: Unpack[Options]) -> Once:
        """Decorate a function, so that it runs once for each action."""
        return Once(self._run, self._policy, self._connections.settings, channel, options)

    def _run(self, steps: Steps[Result]) -> Result:
        answer = None
        try:
            while True:
                answer = self._take(steps.send(answer))
        except StopIteration as end:
            return end.value  # type: ignore[no-any-return]

    def _take(self, step: Request | float) -> Any:
        if not isinstance(step, Request):
            return time.sleep(step)
        return self._connections.exchange(step)

    def close(self) -> None:
        self._connections.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class AsyncClient:
    """`Client`, for asyncio."""

    def __init__(
        self,
        url: str | None = None,
        token: str | None = None,
        *,
        timeout: float = 30,
        retry_for: float = 60,
    ) -> None:
        self._connections = AsyncConnections(connections.settings(url, token, timeout))
        self._policy = Policy(retry_for)

    submit = _awaitable(operations.submit)
    send_email = _awaitable(operations.send_email)
    submit_batch = _awaitable(operations.submit_batch)
    get = _awaitable(operations.get)
    wait = _awaitable(operations.wait)
    cancel = _awaitable(operations.cancel)
    find = _awaitable(operations.find)
    channels = _awaitable(operations.channels)
    request = _awaitable(operations.request)

    def once(self, channel: str, **options: Unpack[Options]) -> AsyncOnce:
        """Decorate a coroutine function, so that it runs once for each action."""
        return AsyncOnce(self._run, self._policy, self._connections.settings, channel, options)

    async def _run(self, steps: Steps[Result]) -> Result:
        answer = None
        try:
            while True:
                answer = await self._take(steps.send(answer))
        except StopIteration as end:
            return end.value  # type: ignore[no-any-return]

    async def _take(self, step: Request | float) -> Any:
        if not isinstance(step, Request):
            return await asyncio.sleep(step)
        return await self._connections.exchange(step)

    async def close(self) -> None:
        await self._connections.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()
