"""Testing a channel's settings and credentials. No action is sent."""

import time

from ledger import db
from ledger.formats import urls
from ledger.models import Channel, ChannelTest
from ledger.providers.kit import environment
from ledger.providers.kit.checks import Check
from ledger.providers.kit.environment import NotConfigured
from ledger.providers.kit.transport.deadline import Deadline
from ledger.providers.kit.transport.web import NoAnswer
from ledger.sending import calls
from ledger.workers import heartbeats, wakeups

SECONDS = 10
WAIT_SECONDS = SECONDS + 5


@environment.cached()
def run(channel: Channel) -> list[Check]:
    """With this process's variables, files and network."""
    try:
        secrets = channel.adapter.redactions()
        address = channel.adapter.address()
        found = channel.adapter.check(Deadline.after(SECONDS))
    except NotConfigured as error:
        return [Check("failed", str(error))]
    except NoAnswer as silence:
        found = [Check("failed", f"{address} cannot be reached: {silence}.")]
    return [
        Check(result, calls.scrub(words.replace(address, urls.host_only(address)), secrets))
        for result, words in found
    ]


def run_on_a_worker(channel: Channel) -> list[Check]:
    """Workers do the sending, and may have other variables, files and firewalls than the asker."""
    if channel.is_callers:
        return run(channel)
    if (found := _ask_a_worker(channel)) is not None:
        return found
    db.release()
    here = "No worker answered, so this test ran here. A worker may see other secrets."
    return [*run(channel), Check("warning", here)]


def run_requested(test_id: int) -> None:
    """In a worker: run the test that `run_on_a_worker` waits for, and store its result."""
    asked = ChannelTest.objects.filter(id=test_id, checks__isnull=True)
    if test := asked.select_related("channel").first():
        db.release()
        asked.update(checks=run(test.channel))


def _ask_a_worker(channel: Channel) -> list[Check] | None:
    if heartbeats.WORKER in heartbeats.read().silent:
        return None
    test_id = ChannelTest.objects.create(channel=channel).id
    asked, give_up_at = ChannelTest.objects.filter(id=test_id), time.monotonic() + WAIT_SECONDS
    wakeups.job_after_commit("ledger.test_channel", test_id)
    try:
        while time.monotonic() < give_up_at:
            if (checks := asked.values_list("checks", flat=True).first()) is not None:
                return [Check(*check) for check in checks]
            db.release()
            time.sleep(0.1)
        return None
    finally:
        asked.delete()
