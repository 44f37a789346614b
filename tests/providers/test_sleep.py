import time

import pytest

from ledger.providers.kit.transport import network
from ledger.sending import calls, claims

pytestmark = pytest.mark.skipif(not hasattr(time, "CLOCK_BOOTTIME"), reason="Linux's clocks")


@pytest.fixture
def suspend(monkeypatch):
    """As in a real suspend, the boot clock jumps and the monotonic one does not."""
    real, slept = time.clock_gettime, []
    monkeypatch.setattr(
        time, "clock_gettime", lambda c: real(c) + (sum(slept) if c == time.CLOCK_BOOTTIME else 0)
    )
    return slept.append


def claimed(team):
    channel = team.channel()
    team.queue(channel)
    [claim] = claims.claim(channel.id, worker="laptop").claims
    return claim


def test_a_worker_that_slept_through_its_lease_sends_nothing(team, provider, suspend):
    claim = claimed(team)
    suspend(31)
    assert (calls.make(claim).outcome, provider.requests) == ("refused", [])


def test_nor_does_one_that_fell_asleep_once_connected(team, provider, suspend, monkeypatch):
    connect = network.connect

    def connect_and_sleep(*arguments):
        connection = connect(*arguments)
        suspend(31)
        return connection

    monkeypatch.setattr(network, "connect", connect_and_sleep)
    assert (calls.make(claimed(team)).outcome, provider.requests) == ("refused", [])


def test_sleep_before_the_claim_takes_nothing_from_its_lease(team, provider, suspend):
    suspend(3600)
    assert (calls.make(claimed(team)).outcome, len(provider.effects)) == ("accepted", 1)
