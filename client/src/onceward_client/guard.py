"""The logic of `once`: which action a call is, and what came of it."""

import inspect
import os
import re
from collections.abc import Callable, Collection, Sequence
from functools import cached_property
from typing import Any, TypedDict

from onceward_client import results, values
from onceward_client.claims import Action
from onceward_client.errors import AwaitingApproval, InDoubt, NotDone, StillWaiting, Unreachable
from onceward_client.shapes import Key, Receipt, key_text, present

WAIT_SECONDS = 60
# What frameworks hand to a tool. Each holds things that differ from one run to the next.
_CONTEXT_CLASSES = {
    ("agents", "RunContextWrapper"),
    ("langgraph", "Runtime"),
    ("langgraph", "ToolRuntime"),
    ("mcp", "Context"),
    ("pydantic_ai", "RunContext"),
}
# How frameworks stop a tool until someone answers. They then call it again from its start.
_PAUSES = {
    ("langgraph", "GraphInterrupt"),
    ("pydantic_ai", "ApprovalRequired"),
}
_WHY_IT_WAITS = {
    "look_alike": "it looks like an earlier action",
    "amount": "its amount needs approval",
    "budget": "it is past this caller's budget",
}
_CONTEXT_ANNOTATIONS = re.compile(r"\b(RunnableConfig|Injected(State|Store|ToolCallId))\b")

Exceptions = type[Exception] | tuple[type[Exception], ...]


class ReturnedRefusal(Exception):
    """A refusal that a door passes on to its own caller, so that no person retries it."""


class ErrorResponse(Exception):
    """An error that proves nothing, from a system that is up. It is no sign of an outage."""


class Options(TypedDict, total=False):
    """A function given here takes the call's arguments: any of them by name, or all in order."""

    key: Key | Callable[..., Key] | None
    strict: bool
    name: str
    ignore: Collection[str]
    may_differ: Collection[str]
    refused: Exceptions
    temporary: Exceptions
    look_up: Callable[..., Any] | None
    restore: Callable[[Any], Any] | None
    wait_for: float
    reference: Key | Callable[..., Key | None] | None
    purpose: str | Callable[..., str] | None
    recipient: str | Sequence[str] | Callable[..., str | Sequence[str] | None] | None
    run_id: Key | Callable[..., Key | None] | None
    repeat_within: str | None


class Guard:
    def __init__(self, function: Callable[..., Any], channel: str, options: Options) -> None:
        self.function, self.channel, self.options = function, channel, options
        self.signature = inspect.signature(function)
        self.name: str = options.get("name") or getattr(function, "__qualname__", "<lambda>")
        self.wait_for = options.get("wait_for", WAIT_SECONDS)
        self._ignored = options.get("ignore", ())
        self._check(function)

    def bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> inspect.BoundArguments:
        call = self.signature.bind(*args, **kwargs)
        call.apply_defaults()
        return call

    def action(self, call: inspect.BoundArguments, stated: dict[str, Any]) -> Action:
        """`stated` has the submission's fields that a door knows better."""
        arguments, named = self._recorded(call), _by_name(call)
        payload = {
            "function": self.name,
            "arguments": arguments,
            "module": None if "name" in self.options else values.module_of(self.function),
            "types": {n: found for n in arguments if (found := values.classes(named[n]))} or None,
        }
        key = None if self.options.get("key") is None else key_text(self.ask("key", call))
        may_differ = self.options.get("may_differ", ())
        labels = {
            "reference": self.ask("reference", call),
            "purpose": self.ask("purpose", call) or self.name,
            "run_id": self.ask("run_id", call) or os.environ.get("ONCEWARD_RUN_ID"),
        }
        submission = {
            "channel": self.channel,
            "payload": present(payload),
            "name": {"by": "call"} if key is None else None,
            "may_differ": [f"/{part}/{n}" for n in may_differ for part in ("arguments", "types")]
            or None,
            "recipient": self.ask("recipient", call),
            "repeat_within": self.options.get("repeat_within"),
            **{name: key_text(value, name) for name, value in present(labels).items()},
        }
        return Action(key, present(submission | stated), self.options.get("strict", True))

    def ask(self, option: str, call: inspect.BoundArguments) -> Any:
        given = self.options.get(option)
        if not callable(given):
            return given
        named, wanted = _by_name(call), inspect.signature(given).parameters.values()
        if any(p.kind in (p.VAR_POSITIONAL, p.POSITIONAL_ONLY) for p in wanted) or any(
            p.name not in named and p.kind != p.VAR_KEYWORD and p.default is p.empty for p in wanted
        ):
            return given(*call.args, **call.kwargs)
        if any(p.kind == p.VAR_KEYWORD for p in wanted):
            return given(**named)
        return given(**{p.name: named[p.name] for p in wanted if p.name in named})

    def to_store(self, value: Any) -> Any:
        can_restore = self.options.get("restore") is not None
        return results.to_store(value, can_restore=can_restore, adapter=self._adapter)

    @cached_property
    def _adapter(self) -> Any:
        """Read at the first call, since a return type may be defined after its function."""
        return None if self.options.get("restore") else results.pydantic_adapter(self.function)

    def outcome_of(self, error: BaseException) -> dict[str, Any]:
        if _classes(error) & _PAUSES:
            return {"outcome": "paused"}
        # Only its class is named: a message can hold content or a secret, and all staff see this.
        said = {"error": f"{self.name} raised {type(error).__name__}."}
        # Doubt about an inner action is doubt about this one, however wide `refused` is.
        is_doubt = isinstance(error, InDoubt | Unreachable) or (
            isinstance(error, StillWaiting) and _is_doubt(error.receipt)
        )
        if isinstance(error, Exception) and not is_doubt:
            if isinstance(error, self.options.get("temporary", ())):
                return {"outcome": "refused", "temporary": True, **said}
            if isinstance(error, self.options.get("refused", ())):
                handed = {"handed": True} if isinstance(error, ReturnedRefusal) else {}
                return {"outcome": "refused", **handed, **said}
        answered = {"answered": True} if isinstance(error, ErrorResponse) else {}
        return {"outcome": "unknown", **answered, **said}

    def answer_from(self, receipt: Receipt) -> Any:
        """What a call that did not run the function returns, or raises."""
        it = f"{self.name} (intent {receipt.id})"
        if receipt.state == "accepted":
            if self.signature.return_annotation in (None, "None"):
                return None
            stored, restore = results.stored_in(receipt, self._adapter), self.options.get("restore")
            return restore(stored) if restore else stored
        # A row that a person has allowed to go again is in doubt too, but needs its caller back.
        if _is_doubt(receipt) and receipt.state in ("unknown", "closed"):
            who = "A person has closed it" if receipt.state == "closed" else "It is with a person"
            raise InDoubt(
                f"It is unknown whether {it} happened. {who}. Do not try it another way.", receipt
            )
        if wait := receipt.awaits_approval:
            raise AwaitingApproval(
                f"{it} has not run. It waits for a person, because {_WHY_IT_WAITS[wait['why']]}. "
                "Call again later with the same arguments. Do not try it another way.",
                receipt,
            )
        if receipt.state == "queued":
            yet = "may have run, and cannot run again yet" if _is_doubt(receipt) else "has not run"
            raise StillWaiting(
                f"{it} {yet}: its channel is paused or full, a twin is in the way, or a backoff "
                "has not passed. Call again later with the same arguments. Do not try it another "
                "way.",
                receipt,
            )
        if receipt.state == "in_flight":
            raise StillWaiting(
                f"Another call is running {it}. Call again later with the same arguments.", receipt
            )
        if receipt.state == "closed":
            raise NotDone(f"{it} was closed, and will not run under this key.", receipt)
        raise NotDone(f"{it} failed, and runs again only if a person retries it.", receipt)

    def _recorded(self, call: inspect.BoundArguments) -> dict[str, Any]:
        recorded = {}
        for name, value in _by_name(call).items():
            if name in self._ignored:
                continue
            try:
                if self._is_context(name, value):
                    raise TypeError("it may or may not tell one action from another")
                recorded[name] = values.as_json(value)
            except TypeError as error:
                if self.options.get("key") is None:
                    raise TypeError(
                        f"{self.name} was not run. No key can be made from its argument {name!r}: "
                        f"{error}. Give `once` a key, or ignore=[{name!r}] if it plays no part."
                    ) from None
        return recorded

    def _is_context(self, name: str, value: Any) -> bool:
        parameter = self.signature.parameters.get(name)
        return bool(
            _classes(value) & _CONTEXT_CLASSES
            or (parameter and name in ("self", "cls"))
            or (parameter and _CONTEXT_ANNOTATIONS.search(str(parameter.annotation)))
        )

    def _check(self, function: Callable[..., Any]) -> None:
        if not isinstance(self.channel, str):
            raise TypeError('`once` takes the name of a channel, as in @onceward.once("sms").')
        if unknown := self.options.keys() - Options.__optional_keys__:
            raise TypeError(f"`once` has no option {min(unknown)!r}.")
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise TypeError(f"{self.name} is a generator, which returns before it has acted.")
        if self.name.endswith("<lambda>"):
            raise TypeError("This function has no name of its own. Give `once` a name.")
        parameters = self.signature.parameters
        takes_any = any(p.kind == p.VAR_KEYWORD for p in parameters.values())
        for option in ("ignore", "may_differ"):
            names: Any = self.options.get(option, ())
            if isinstance(names, str) or not (takes_any or {*names} <= {*parameters}):
                raise TypeError(
                    f"`{option}` must be a list of the names of {self.name}'s arguments."
                )
        # Found out later, this would turn a refusal into an unknown.
        for option in ("refused", "temporary"):
            given = self.options.get(option, ())
            for kind in given if isinstance(given, tuple) else (given,):
                if not (isinstance(kind, type) and issubclass(kind, Exception)):
                    raise TypeError(f"`{option}` must be a tuple of subclasses of Exception.")


def _is_doubt(receipt: Receipt | None) -> bool:
    return receipt is not None and receipt.next_action == "do_not_resend"


def _classes(value: Any) -> set[tuple[str, str]]:
    """By package and name, so that no framework has to be imported."""
    return {(kind.__module__.split(".")[0], kind.__name__) for kind in type(value).__mro__}


def _by_name(call: inspect.BoundArguments) -> dict[str, Any]:
    """The arguments, with those of `**kwargs` among the rest unless a name would be lost."""
    named = dict(call.arguments)
    for name, parameter in call.signature.parameters.items():
        if parameter.kind == parameter.VAR_KEYWORD:
            more = named.pop(name)
            named |= more if named.keys().isdisjoint(more) else {f"**{name}": more}
    return named
