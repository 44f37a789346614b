"""Turning the demo's samples into submissions, as the API would."""

from functools import cache
from typing import Any

from ledger.actors import Actor
from ledger.formats import documents
from ledger.intake import submissions
from ledger.models import Channel


def prepare(
    document: dict[str, Any], caller: str = "website"
) -> tuple[submissions.Submission, Actor]:
    channel = _channel(document["channel"])
    sent = submissions.read(documents.parse(documents.dump(document)))
    actor = Actor.token(channel.service.name, caller, service_id=channel.service_id)
    return submissions.prepare(sent, channel=channel, key=None), actor


@cache
def _channel(name: str) -> Channel:
    return Channel.objects.select_related("service").get(name=name)
