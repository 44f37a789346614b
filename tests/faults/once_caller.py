"""An application that guards its own call with `once`. Each request asks it for one action."""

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
        http = httpx.Client(timeout=TIMEOUT_SECONDS, trust_env=False)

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
        try:
            self.act(request.json)
        except (InDoubt, NotDone, ResultNotKept, Declined, httpx.HTTPError):
            pass
        except (OncewardError, Busy):
            return Reply(503)
        return Reply(200)


if __name__ == "__main__":
    with Application(int(sys.argv[1]), *sys.argv[2:]):
        threading.Event().wait()
