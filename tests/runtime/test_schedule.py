from console import schedule
from console.audit import sealing
from ledger.sending import claims, dispatch
from tests.support.database import pass_time


def due(seconds):
    return set(schedule.due(dict.fromkeys(schedule.JOBS, seconds)))


def test_a_job_is_asked_for_when_it_has_work_and_now_and_then_regardless(team):
    channel = team.channel()
    sealing.seal()
    assert due(5) == set()
    assert due(10) == {"ledger"}
    assert due(3600) == set(schedule.JOBS)

    team.queue(channel)
    assert (due(1), due(5)) == (set(), {"alerts", "seals"})
    dispatch.drain(channel.id)
    team.unknown(channel)
    sealing.seal()
    pass_time(minutes=1)
    assert due(5) == set()
    pass_time(hours=4)
    assert due(5) == {"cases"}


def test_an_expired_lease_is_swept_within_a_second(team):
    channel = team.channel()
    team.queue(channel)
    claims.claim(channel.id, worker="a")
    assert due(1) == set()
    pass_time(minutes=5)
    assert due(1) == {"ledger"}
