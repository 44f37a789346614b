import pytest

from ledger.sending import sweep
from tests.support.database import pass_time
from tests.support.stalls import stall


@pytest.fixture
def late(team):
    def lose_lease(**spec):
        channel = team.channel(**spec)
        intent = team.queue(channel, reference="INV-1")
        thaw = stall(channel)
        pass_time(seconds=31)
        sweep.sweep()
        assert team.app.state(intent) == "unknown"
        return intent, thaw

    return lose_lease
