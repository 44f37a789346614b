"""A provider with no keys, whose replies go wrong. Its count of effects is the judge's evidence."""

import random
import time
from collections import Counter, deque

from tests.support.server import Reply, Server

TIMEOUT_SECONDS = 1
# In every thousand requests.
MISHAPS = {
    "reply lost": 2,
    "request lost": 2,
    "reply garbled": 2,
    "reply late": 1,
    "500 after acting": 2,
    "429": 2,
    "400": 2,
}


class UnreliableProvider(Server):
    def __init__(self, seed):
        super().__init__()
        self.requests = deque(maxlen=0)
        self.seed, self.calls, self.effects, self.mishaps = seed, Counter(), Counter(), Counter()

    def answer(self, request):
        action = request.json["action"]
        with self.lock:
            self.calls[action] += 1
            dice = random.Random(f"{self.seed} {action} {self.calls[action]}")
            weights = [*MISHAPS.values(), 1000 - sum(MISHAPS.values())]
            [mishap] = dice.choices([*MISHAPS, None], weights)
            self.mishaps[mishap] += 1
            self.effects[action] += mishap not in ("request lost", "429", "400")
        match mishap:
            case "reply lost" | "request lost":
                return None
            case "reply garbled":
                return b"HTTP/\xff\x00 \r\n"
            case "reply late":
                time.sleep(TIMEOUT_SECONDS * 1.5)
            case "500 after acting" | "429" | "400":
                return Reply(int(mishap[:3]), {"error": "no"})
        return Reply(201, {"id": f"effect-{action}"})
