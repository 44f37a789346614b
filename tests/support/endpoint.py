"""A fake HTTP provider. Its own list of effects is what tests count."""

from collections import Counter, deque

from tests.support.server import Reply, Server

ACCEPT = "act, and say so"
LOSE_REPLY = "act, then hang up"
LOSE_REQUEST = "hang up without acting"
STALL = "act, then say nothing until released"


class FakeEndpoint(Server):
    def __init__(self, tls=None):
        super().__init__(tls)
        self.effects = []
        self.script = deque()
        self.otherwise = ACCEPT
        self.honours_keys = False
        self._by_key = {}

    def will(self, *steps):
        """Each step is one of the names above, a status or Reply (no effect), or raw behaviour."""
        self.script.extend(steps)

    @property
    def copies(self):
        return Counter(effect.headers["Onceward-Intent-Id"] for effect in self.effects)

    def answer(self, request):
        if request.method == "GET":
            return self.status_of(request)
        with self.lock:
            step = self.script.popleft() if self.script else self.otherwise
            step = step(request) if getattr(step, "chooses", False) else step
            if isinstance(step, int):
                return Reply(step, {"error": "no"})
            if isinstance(step, Reply):
                return step
            if step == LOSE_REQUEST:
                return None
            reply = self._act(request)
        if step == STALL:
            self.release.wait()
        return {ACCEPT: reply, STALL: reply, LOSE_REPLY: None}.get(step, step)

    def status_of(self, request):
        reply = self._by_key.get(request.path.rpartition("/")[2])
        return Reply(200, reply.body) if reply else Reply(404)

    def _act(self, request):
        key = request.headers["Idempotency-Key"]
        if not (self.honours_keys and key in self._by_key):
            self.effects.append(request)
            self._by_key[key] = Reply(201, {"id": f"effect-{len(self.effects)}"})
        return self._by_key[key]


def by_request(choose):
    """Marks a function that picks the step for each request."""
    choose.chooses = True
    return choose
