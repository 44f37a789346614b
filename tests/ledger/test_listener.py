import queue

from ledger.sending import dispatch, listener
from ledger.workers import pg_notify, shutdown
from tests.support.waiting import eventually


def test_a_worker_that_stood_back_still_sends(team, provider, monkeypatch):
    heard, drains, drain = queue.SimpleQueue(), [], dispatch.drain
    monkeypatch.setattr(pg_notify, "receive", lambda *_, **__: iter(heard.get, "end"))
    monkeypatch.setattr(dispatch, "drain", lambda id: drains.append(drain(id)) or drains[-1])
    channel = team.channel()
    with listener.running():
        heard.put(str(channel.id))
        eventually(lambda: drains == [0])
        intent = team.queue(channel)
        heard.put(str(channel.id))
        eventually(lambda: drains == [0, 1])
    heard.put("end")
    shutdown.stopping.clear()
    assert provider.copies == {str(intent.id): 1}
