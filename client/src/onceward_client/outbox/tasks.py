"""For a project that would sooner schedule a Celery task than run `onceward_relay`."""

from celery import shared_task

from onceward_client.outbox import relaying
from onceward_client.outbox.models import databases


@shared_task(name="onceward.relay")
def relay() -> dict[str, int]:
    with relaying.client() as onceward:
        counts = relaying.relay(onceward)
    for alias in databases():
        relaying.prune(alias)
    return dict(counts)
