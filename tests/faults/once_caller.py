"""An application that guards its own call with `once`. A request lists its actions.

It does the first itself. For each other it forks a child, which inherits the client's connections.
"""

import os
import sys
import threading
import time

import httpx
from onceward_client import Client, provider_key
from onceward_client.errors import InDoubt, NotDone, OncewardError, ResultNotKept

from tests.faults.providers import TIMEOUT_SECONDS
from tests.support.server import Reply, Server

# On each side of the call, so that a kill or a freeze often lands inside the function.
WORK_SECONDS = 0.04


class Declined(Exception):
    pass


class Busy(Exception):
    pass


class Application(Server):
    def __init__(self, port, url, provider_url):
        super().__init__(port=port)
        onceward = Client(url, os.environ["CALLER_TOKEN"], retry_for=5)
        unpooled = httpx.Limits(max_keepalive_connections=0)
        http = httpx.Client(timeout=TIMEOUT_SECONDS, limits=unpooled, trust_env=False)

        @onceward.once(
            "own", key=lambda action: action, refused=(Declined,), temporary=(Busy,), wait_for=3
        )
        def act(action):
            time.sleep(WORK_SECONDS)
            tag = {"Onceward-Intent-Id": provider_key()}
            answer = http.post(provider_url, json={"action": action}, headers=tag)
            time.sleep(WORK_SECONDS)
            if refusal := {400: Declined, 429: Busy}.get(answer.status_code):
                raise refusal
            return answer.raise_for_status().json()

        self.act = act

    def answer(self, request):
        first, *others = request.json
        if not others:
            return Reply(200 if self._is_through(first) else 503)
        # Only this application's one busy thread forks, so no child inherits a held lock.
        with self.lock:
            statuses = [not self._is_through(first)]
            children = [self._fork(action) for action in others]
            statuses += [os.waitpid(child, 0)[1] for child in children]
        return Reply(503 if any(statuses) else 200)

    def _fork(self, action):
        if child := os.fork():
            return child
        try:
            os._exit(0 if self._is_through(action) else 1)
        finally:
            os._exit(1)

    def _is_through(self, action):
        try:
            self.act(action)
        except (InDoubt, NotDone, ResultNotKept, Declined, httpx.HTTPError):
            pass
        except (OncewardError, Busy):
            return False
        return True


if __name__ == "__main__":
    with Application(int(sys.argv[1]), *sys.argv[2:]):
        threading.Event().wait()
