"""The decorators behind `Client.once` and `AsyncClient.once`."""

import asyncio
import inspect
import logging
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import wraps
from typing import Any, ParamSpec, TypeVar, cast

from onceward_client import claims, leases
from onceward_client.calls import Policy, Steps
from onceward_client.claims import Attempt
from onceward_client.errors import OncewardError
from onceward_client.guard import Guard, Options
from onceward_client.shapes import Receipt

logger = logging.getLogger(__name__)

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

# A process that is being stopped tries to report for no longer than this.
PARTING_SECONDS = 3

_provider_key: ContextVar[str] = ContextVar("onceward_provider_key")
# An event loop holds only weak references to its tasks.
_reports: set[asyncio.Task[None]] = set()


def provider_key() -> str:
    """The idempotency key to give the provider. It is the same for every attempt at an action."""
    try:
        return _provider_key.get()
    except LookupError:
        raise OncewardError("provider_key() works only in a `once` function or look-up.") from None


@dataclass(frozen=True)
class _Decorator:
    run: Callable[[Steps[Any]], Any]
    policy: Policy
    settings: dict[str, Any] = field(repr=False)
    channel: str
    options: Options
    # For a door: more of the submission, and whether its own caller is still waiting.
    stated: dict[str, Any] = field(default_factory=dict)
    is_heard: Callable[[], bool] = lambda: True

    def _raised(self, guard: Guard, attempt: Attempt, error: BaseException) -> Steps[None]:
        hurried = Policy(min(self.policy.retry_for, PARTING_SECONDS))
        policy = self.policy if isinstance(error, Exception) else hurried
        return claims.report(policy, attempt, guard.outcome_of(error))

    def _returned(self, guard: Guard, attempt: Attempt, value: Any) -> Steps[None]:
        outcome = {"outcome": "accepted", "result": guard.to_store(value)}
        unheard = {} if self.is_heard() else {"heard": False}
        return claims.report(self.policy, attempt, outcome | unheard)


class Once(_Decorator):
    def __call__(self, function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
        guard = Guard(function, self.channel, self.options)
        if any(map(inspect.iscoroutinefunction, (function, self.options.get("look_up")))):
            raise TypeError(f"{guard.name} or its look-up is a coroutine: use AsyncClient.once.")

        @wraps(function)
        def guarded(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
            call = guard.bind(args, kwargs)
            turn = self.run(
                claims.take(self.policy, guard.action(call, self.stated), guard.wait_for)
            )
            if isinstance(turn, Receipt):
                return cast(Result, self._repeat(guard, call, turn))
            with leases.renewed(self.settings, turn):
                try:
                    with _keyed(turn.provider_key):
                        value = _finished(function(*args, **kwargs))
                except BaseException as error:
                    self._report(self._raised(guard, turn, error))
                    raise
                self._report(self._returned(guard, turn, value))
            return value

        # For Celery and others, which do not follow `__wrapped__`.
        guarded.__signature__ = guard.signature  # type: ignore[attr-defined]
        return guarded

    def _repeat(self, guard: Guard, call: inspect.BoundArguments, receipt: Receipt) -> Any:
        if receipt.state == "unknown":
            with _only_logged("A look-up"), _keyed(receipt.id):
                if value := _finished(guard.ask("look_up", call)):
                    self.run(claims.found(self.policy, receipt.id, guard.to_store(value)))
                    return value
        return guard.answer_from(receipt)

    def _report(self, steps: Steps[None]) -> None:
        with _only_logged("A report"):
            self.run(steps)


class AsyncOnce(_Decorator):
    def __call__(
        self, function: Callable[Arguments, Coroutine[Any, Any, Result]]
    ) -> Callable[Arguments, Coroutine[Any, Any, Result]]:
        guard = Guard(function, self.channel, self.options)
        if not inspect.iscoroutinefunction(function):
            raise TypeError(f"{guard.name} is not a coroutine function: use Client.once.")

        @wraps(function)
        async def guarded(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
            call = guard.bind(args, kwargs)
            turn = await self.run(
                claims.take(self.policy, guard.action(call, self.stated), guard.wait_for)
            )
            if isinstance(turn, Receipt):
                return cast(Result, await self._repeat(guard, call, turn))
            with leases.renewed(self.settings, turn):
                try:
                    with _keyed(turn.provider_key):
                        value: Result = await function(*args, **kwargs)
                except GeneratorExit:
                    # A coroutine that is being closed cannot wait. Its lease will run out.
                    raise
                except BaseException as error:
                    await self._report(self._raised(guard, turn, error))
                    raise
                await self._report(self._returned(guard, turn, value))
            return value

        guarded.__signature__ = guard.signature  # type: ignore[attr-defined]
        return guarded

    async def _repeat(self, guard: Guard, call: inspect.BoundArguments, receipt: Receipt) -> Any:
        if receipt.state == "unknown":
            with _only_logged("A look-up"), _keyed(receipt.id):
                value = guard.ask("look_up", call)
                if value := await value if inspect.isawaitable(value) else value:
                    await self.run(claims.found(self.policy, receipt.id, guard.to_store(value)))
                    return value
        return guard.answer_from(receipt)

    async def _report(self, steps: Steps[None]) -> None:
        """It goes on if the caller is cancelled meanwhile."""

        async def deliver() -> None:
            with _only_logged("A report"):
                await self.run(steps)

        _reports.add(task := asyncio.create_task(deliver()))
        task.add_done_callback(_reports.discard)
        await asyncio.shield(task)


def _finished(value: Result) -> Result:
    if inspect.isawaitable(value) or inspect.isgenerator(value):
        raise TypeError("The function returned before it had acted. Is it a coroutine in disguise?")
    return value


@contextmanager
def _keyed(key: str) -> Iterator[None]:
    token = _provider_key.set(key)
    try:
        yield
    finally:
        _provider_key.reset(token)


@contextmanager
def _only_logged(what: str) -> Iterator[None]:
    """Its failure leaves the row unknown, and must not replace what the caller is owed."""
    try:
        yield
    except Exception as error:
        logger.warning("%s failed with %s.", what, type(error).__name__)
