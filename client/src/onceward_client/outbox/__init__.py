"""A Django app that records an action if, and only if, the caller's transaction commits."""

from typing import Any, Unpack

from asgiref.sync import sync_to_async

from onceward_client.operations import Labels


def submit(
    channel: str,
    payload: Any,
    *,
    using: str | None = None,
    wait: bool = False,
    **labels: Unpack[Labels],
) -> int:
    """Write an action in the open transaction, and return its row's id. Nothing is waited for.

    The arguments are those of `Client.submit`. `using` names the database.
    """
    # An app's package is imported before its models can be.
    from onceward_client.outbox import writing

    return writing.write({"channel": channel, "payload": payload, **labels}, using)


asubmit = sync_to_async(submit)
