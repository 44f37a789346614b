"""Testing a channel's settings and credentials. No action is sent."""

from ledger.models import Channel
from ledger.providers.kit.checks import Check
from ledger.providers.kit.environment import NotConfigured
from ledger.providers.kit.transport.deadline import Deadline
from ledger.providers.kit.transport.web import NoAnswer

SECONDS = 10


def run(channel: Channel) -> list[Check]:
    try:
        channel.adapter.secrets()
        return channel.adapter.check(Deadline.after(SECONDS))
    except NotConfigured as error:
        return [Check("failed", str(error))]
    except NoAnswer as silence:
        return [Check("failed", f"{channel.adapter.address()} cannot be reached: {silence}.")]
