from unittest.mock import MagicMock, Mock

import httpx
import pytest
from celery.worker.consumer import Consumer

from console import celery
from tests.support.brokers import rabbitmq, redis
from tests.support.processes import Installation
from tests.support.server import free_port
from tests.support.waiting import eventually


def test_no_tasks_thread_talks_to_the_broker_after_a_reconnection():
    """It could take the reply that the main thread waits for, and the worker would hang."""
    consumer = Mock(app=celery.app, max_prefetch_count=8, _new_prefetch_count=4)
    consumer.configure_mock(_maximum_prefetch_restored=False, qos=MagicMock())
    Consumer._restore_prefetch_count_after_connection_restart(consumer, None)
    consumer.qos.set.assert_not_called()


@pytest.mark.slow
@pytest.mark.parametrize(("broker", "scheme"), [(redis, "redis"), (rabbitmq, "amqp")])
def test_sends_go_on_while_the_broker_is_stopped_and_sweeps_resume_after_it(
    tmp_path, provider, broker, scheme
):
    port = free_port()
    with Installation(tmp_path, CELERY_BROKER_URL=f"{scheme}://127.0.0.1:{port}") as installed:
        installed.apply({"name": "crm", "settings": {"url": provider.url}})
        app = installed.client()
        with broker(port, tmp_path):
            installed.serve()
            app.reaches(app.submit("crm").json()["id"], "accepted")
        app.reaches(app.submit("crm").json()["id"], "accepted")
        ids = [app.submit("crm", wait=False).json()["id"] for _ in range(50)]
        assert httpx.get(f"{installed.url}/healthz").status_code == 200
        eventually(lambda: len(provider.effects) >= 52, 120)
        app.reaches(ids[-1], "accepted")
        with installed.sql() as sql:
            sql.execute("DELETE FROM ledger_heartbeat WHERE name = 'sweep'")
            swept = "SELECT FROM ledger_heartbeat WHERE name = 'sweep'"
            with broker(port, tmp_path):
                eventually(lambda: sql.execute(swept).rowcount, 120)
        assert {provider.copies[intent] for intent in ids} == {1}
