"""A home in which a release has done a little of everything, with what it answered."""

import json
import re
import shutil

from tests.release import world
from tests.support.endpoint import ACCEPT, LOSE_REPLY, LOSE_REQUEST, STALL, FakeEndpoint
from tests.support.mail import FakeMailServer, email
from tests.support.processes import Installation
from tests.support.waiting import eventually

WHY = "Checked against the provider's log."


class Story:
    def __init__(self, installation, provider):
        self.installation, self.provider = installation, provider
        self.requests, self.ids, self.pages = {}, {}, {}
        self.tokens = {
            "service": installation.token("--service", "quotes", "--name", "website"),
            "support1": installation.token("--person", "support1"),
            "owner1": installation.token("--person", "owner1"),
        }
        self.app, self.support, self.owner = (
            installation.client(token=token) for token in self.tokens.values()
        )

    def send(self, name, state, step=None, *, channel="crm", has_key=True, **fields):
        """With no step, the provider is not expected to hear of it yet."""
        body = {
            "channel": channel,
            "payload": {"row": name, "amount": 10.5, "note": "Größe ✓"},
            "reference": f"Q-{name}",
            "purpose": "create-lead",
            "recipient": "customer@example.com",
            **fields,
        }
        request = {"key": name if has_key else None, "body": json.dumps(body, ensure_ascii=False)}
        self.provider.will(*[step] if step else [])
        answer = world.submit(self.app, request, Prefer="respond-async").raise_for_status()
        self.requests[name], self.ids[name] = request, answer.json()["id"]
        self.app.reaches(self.ids[name], state)

    def post(self, person, name, route, **body):
        answer = person.post(f"/intents/{self.ids[name]}/{route}", json=body)
        assert answer.is_success, answer.text

    def decide(self, person, name, finding, action, **more):
        if finding:
            self.post(person, name, "evidence", finding=finding, source="The provider's log")
        version = person.row(self.ids[name])["version"]
        self.post(person, name, "decisions", action=action, reason=WHY, version=version, **more)

    def steer(self, channel, verb):
        self.owner.post(f"/channels/{channel}/{verb}", json={"reason": WHY}).raise_for_status()

    def sign_ins(self):
        with world.Browser(self.installation) as admin:
            assert admin.sign_in("admin1")
            made = admin.fill("/manage/tokens/", holder="Person support2", name="laptop")
            self.tokens["support2"] = shown_secret(made)
            self.totp_secret = shown_secret(admin.get("/accounts/"))
            page = admin.fill("/accounts/", code=world.code_for(self.totp_secret)).text
            self.recovery_code = re.search(r"<pre>(\w+)", page)[1]
        self.revoked = self.installation.token("--service", "quotes", "--name", "retired")
        listed = self.installation.run("token", "list").stdout
        self.installation.run("token", "revoke", listed.splitlines()[-1].split()[0])

    def settled_rows(self):
        self.send("accepted", "accepted", ACCEPT, run_id="run-7")
        self.send("derived-key", "accepted", ACCEPT, has_key=False)
        self.send("email", "accepted", channel="mail", payload=email(), recipient=None)
        self.send("failed", "failed", 422)
        for name in ("accepted", "accepted", "failed"):
            world.submit(self.app, self.requests[name]).raise_for_status()
        assert self.app.submit("crm", {"other": "content"}, key="accepted").status_code == 422
        self.batch = [{"channel": "crm", "key": f"item-{n}", "payload": {"n": n}} for n in (1, 2)]
        self.batch.append({"channel": "mail", "key": "item-3", "payload": {"to": "nobody"}})
        items = self.app.post("/batches/nightly/items", json={"items": self.batch}).json()["items"]
        for item in items[:2]:
            self.ids[item["key"]] = self.app.reaches(item["id"], "accepted")["id"]

    def rows_in_doubt(self):
        for name in ("unknown", "declared", "closed-in-doubt", "held", "imported"):
            self.send(name, "unknown", LOSE_REPLY)
        for name in ("retried", "resent", "planned"):
            self.send(name, "unknown", LOSE_REQUEST)
        self.send("awaiting", "unknown", LOSE_REQUEST, channel="refunds")
        self.decide(self.support, "declared", "accepted", "mark_accepted")
        self.decide(self.support, "closed-in-doubt", "inconclusive", "close")
        self.decide(self.support, "held", None, "hold", hold_until="2999-01-01T00:00:00Z")
        self.decide(self.support, "awaiting", "nothing_found", "resend_at_risk")
        self.decide(self.support, "retried", "not_accepted", "mark_failed")
        self.post(self.support, "retried", "retry", reason=WHY)
        self.decide(self.owner, "resent", "nothing_found", "resend_at_risk")
        for name in ("retried", "resent"):
            self.app.reaches(self.ids[name], "accepted")
        # Only twins that are both recorded before either leaves can both be in doubt.
        self.steer("crm", "pause")
        for name in ("unknown-twin-1", "unknown-twin-2"):
            self.send(name, "queued", LOSE_REPLY, reference="Q-unknown-twins")
        self.steer("crm", "resume")
        for name in ("unknown-twin-1", "unknown-twin-2"):
            self.app.reaches(self.ids[name], "unknown")

    def import_and_plans(self):
        export = f"id,status\n{self.ids['imported']},accepted\n"
        with world.Browser(self.installation) as owner, world.Browser(self.installation) as support:
            assert owner.sign_in("owner1")
            assert support.sign_in("support1")
            files = {"file": ("activity.csv", export.encode())}
            self.pages["import"] = page = support.fill(
                "/channels/crm/import/", files=files
            ).url.path
            support.fill(page, identifier="0", status="1", zone="UTC", record="1")
            assert self.support.row(self.ids["imported"])["evidence"][-1]["finding"] == "accepted"
            self.pages["done plan"] = self.plan(owner, "imported", "mark_accepted")
            self.app.reaches(self.ids["imported"], "accepted")
            eventually(lambda: "It is finished" in owner.get(self.pages["done plan"]).text)
            self.pages["awaiting plan"] = self.plan(support, "planned", "resend_at_risk")
            assert "support1 asks" in owner.get(self.pages["awaiting plan"]).text

    def plan(self, browser, name, step):
        page = browser.fill("/", to="/plans/new/", row=self.ids[name], step=step).url.path
        browser.fill(page, answer="submit", reason=WHY, sends_per_second="20").raise_for_status()
        return page

    def unfinished_rows(self, worker, schedule):
        """Leaves work behind, as a worker that was killed does."""
        busy = """SELECT FROM reconciliation_untold UNION ALL
                  SELECT FROM ledger_intent WHERE state IN ('queued', 'in_flight')"""
        with self.installation.sql() as sql:
            eventually(lambda: not sql.execute(busy).rowcount)
        self.send("in-flight", "in_flight", STALL)
        eventually(lambda: self.provider.copies[self.ids["in-flight"]])
        for process in (worker, schedule):
            process.kill()
            process.wait()
        self.send("queued", "queued")
        for name in ("queued-twin-1", "queued-twin-2"):
            self.send(name, "queued", reference="Q-queued-twins")
        self.steer("paused", "pause")
        self.send("paused", "queued", channel="paused")
        # With no worker left, its callback stays untold.
        self.send("cancelled", "queued")
        self.post(self.app, "cancelled", "cancel", reason="The customer withdrew.")

    def answers(self):
        repeats = {}
        for name, request in self.requests.items():
            answer = world.submit(self.app, request, Prefer="respond-async")
            assert answer.headers["Idempotent-Replayed"] == "true"
            repeats[name] = {**request, "status": answer.status_code, "receipt": answer.text}
        batch = self.app.post("/batches/nightly/items", json={"items": self.batch}).json()
        lists = ("/intents", "/suppressions", "/decisions", "/incidents", "/batches/nightly/items")
        paths = [*(f"/intents/{i}" for i in self.ids.values()), *lists, "/batches/nightly"]
        return {
            "ids": self.ids,
            "tokens": self.tokens,
            "revoked": {"token": self.revoked},
            "second factor": {"secret": self.totp_secret, "recovery code": self.recovery_code},
            "pages": self.pages,
            "repeats": repeats,
            "batch": {"items": self.batch, "answer": batch},
            "readings": {path: self.owner.get(path).raise_for_status().json() for path in paths},
        }


def shown_secret(page):
    return re.search(r'id="secret">([^<]+)', page.text)[1]


def make(folder, program):
    """Writes the home's files but for its answers. Returns those, and the text of its metrics."""
    with (
        FakeEndpoint() as provider,
        FakeEndpoint() as receiver,
        FakeMailServer() as mail_server,
        Installation(folder, program, **world.ENVIRONMENT) as installation,
    ):
        world.configure(installation, provider, receiver, mail_server, world.PEOPLE)
        return _live_and_keep(installation, provider)


def _live_and_keep(installation, provider):
    story = Story(installation, provider)
    worker, schedule = installation.start("worker"), installation.start("schedule")
    web = installation.serve("web")
    story.sign_ins()
    story.settled_rows()
    story.rows_in_doubt()
    story.import_and_plans()
    story.unfinished_rows(worker, schedule)
    answers = story.answers()
    metrics = story.owner.get(f"{installation.url}/metrics").raise_for_status().text
    web.terminate()
    web.wait()

    shutil.rmtree(world.HOME, ignore_errors=True)
    world.HOME.mkdir()
    installation.run("audit", "export", "--out", world.HOME / "pack.zip")
    (world.HOME / "checkpoint.json").write_text(installation.run("audit", "checkpoint").stdout)
    installation.run("backup", world.BACKUP)
    for name in world.KEYS:
        shutil.copyfile(installation.home / name, world.HOME / name)
    return answers, metrics
