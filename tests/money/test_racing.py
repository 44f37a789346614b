"""Callers in several processes, against several of the server's."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import pytest
from onceward_client import Client

from tests.support.waiting import eventually

pytestmark = pytest.mark.slow


def ten_at_once(url, token, process):
    with Client(url, token) as client, ThreadPoolExecutor(10) as pool:
        asked = [
            pool.submit(client.submit, "refunds", {"cents": 499}, key=f"{process}-{n}")
            for n in range(10)
        ]
        return [bool(each.result().awaits_approval) for each in asked]


def test_thirty_at_once_never_overspend(installation, provider):
    limits = {"amount_at": "/cents", "budget": {"amount": 5000}}
    installation.apply({"name": "refunds", "settings": {"url": provider.url}, **limits})
    installation.serve()
    given = [installation.url] * 3, [installation.client().token] * 3, range(3)
    with ProcessPoolExecutor(3, multiprocessing.get_context("fork")) as pool:
        waits = [each for part in pool.map(ten_at_once, *given) for each in part]
    assert waits.count(False) == 10
    eventually(lambda: len(provider.effects) == 10)
