"""Steps against a running installation, and a proxy in front of it that loses replies."""

import subprocess

import httpx

from tests.support.server import Reply, Server


class Proxy(Server):
    """Passes each request on, and loses the replies to the first few."""

    keeps = ("Content-Type", "Idempotent-Replayed", "Onceward-Request-Id")

    def __init__(self, target, losses):
        super().__init__()
        self.target, self.losses = target, list(losses)

    def answer(self, request):
        reply = self.pass_on(request)
        return self.losses.pop(0) if self.losses and request.method == "POST" else reply

    def pass_on(self, request):
        passed = httpx.request(
            request.method,
            self.target + request.target,
            content=request.body,
            headers=dict(request.headers),
        )
        kept = {name: passed.headers[name] for name in self.keeps if name in passed.headers}
        return Reply(passed.status_code, passed.content, kept)


def mails(live, subject):
    return [message for message in live.mail.messages if subject in message["Subject"]]


def decide(live, owner, intent_id, finding, action, **more):
    evidence = {"finding": finding, "source": "The provider's log"}
    owner.post(f"/intents/{intent_id}/evidence", json=evidence).raise_for_status()
    version = live.app.row(intent_id)["version"]
    decision = {"action": action, "reason": "Checked.", "version": version, **more}
    owner.post(f"/intents/{intent_id}/decisions", json=decision).raise_for_status()


def run(live, *command, **env):
    done = subprocess.run(
        command, env={**live.env, **env}, cwd=live.installed.folder, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done
