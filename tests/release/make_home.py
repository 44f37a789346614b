"""A home in which a release has done a little of everything, with what it answered."""

import json
import re
import shutil
from contextlib import ExitStack

import httpx

from tests.release import world
from tests.support.endpoint import ACCEPT, LOSE_REPLY, LOSE_REQUEST, STALL
from tests.support.mail import email
from tests.support.processes import Installation
from tests.support.server import Reply
from tests.support.waiting import eventually

WHY = "Checked against the provider's log."
GONE = "gone@example.com"


class Story:
    def __init__(self, installation, outside, stack):
        self.installation, self.outside, self.provider = installation, outside, outside.provider
        self.requests, self.ids, self.pages = {}, {}, {}
        self.tokens = {
            "service": installation.token("--service", "quotes", "--name", "website"),
            "support1": installation.token("--person", "support1"),
            "owner1": installation.token("--person", "owner1"),
        }
        self.app, self.support, self.owner = (
            installation.client(token=token) for token in self.tokens.values()
        )
        self.browsers = {
            name: stack.enter_context(world.Browser(installation)) for name in world.TEAM
        }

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
        return answer.json()

    def fill(self, person, name, route, **fields):
        page = f"/intents/{self.ids[name]}/"
        form = page if route == "comment" else f"{page}{route}/"
        answer = self.browsers[person].fill(form, to=f"{page}{route}/", **fields)
        assert answer.url.path == page, answer.text

    def decide(self, person, name, finding, action, **more):
        if finding:
            self.post(person, name, "evidence", finding=finding, source="The provider's log")
        version = person.row(self.ids[name])["version"]
        body = {"action": action, "reason": WHY, "version": version, **more}
        return self.post(person, name, "decisions", **body)

    def answer(self, person, request, verb):
        person.post(f"/decisions/{request['id']}/{verb}", json={"reason": WHY}).raise_for_status()

    def replace(self, name):
        self.decide(self.owner, name, None, "replace", to=[f"{name}@example.com"])
        [new] = self.app.get("/intents", params={"key": f"replaces:{self.ids[name]}"}).json()[
            "items"
        ]
        self.ids[f"in-place-of-{name}"] = self.app.reaches(new["id"], "accepted")["id"]

    def steer(self, channel, verb):
        self.owner.post(f"/channels/{channel}/{verb}", json={"reason": WHY}).raise_for_status()

    def sign_ins(self):
        for name, browser in self.browsers.items():
            assert browser.sign_in(name)
        for name in ("support2", "owner2"):
            self.browsers[name].fill("/accounts/", to="/inbox/email/", by_email="on")
        with world.Browser(self.installation) as admin:
            assert admin.sign_in("admin1")
            made = admin.fill("/manage/tokens/", holder="Person support2", name="laptop")
            self.tokens["support2"] = shown_secret(made)
            self.totp_secret = shown_secret(admin.get("/accounts/"))
            page = admin.fill("/accounts/", code=world.code_for(self.totp_secret)).text
            self.recovery_code = re.search(r'id="codes">(\w+)', page)[1]
        self.revoked = self.installation.token("--service", "quotes", "--name", "retired")
        listed = self.installation.run("token", "list").stdout
        self.installation.run("token", "revoke", listed.splitlines()[-1].split()[0])

    def settled_rows(self):
        self.send("accepted", "accepted", ACCEPT, run_id="run-7")
        self.send("derived-key", "accepted", ACCEPT, has_key=False)
        self.send("email", "accepted", channel="mail", payload=email(), recipient=None)
        self.send("failed", "failed", 422)
        self.send("with-stored-secret", "accepted", ACCEPT, channel="partner")
        self.send("with-open-secrets", "accepted", channel="ops-chat")
        payment = {"path": "/v1/payment_intents", "params": {"amount": 1850, "currency": "gbp"}}
        paid = Reply(200, {"id": "pi_1", "object": "payment_intent", "status": "succeeded"})
        self.send("payment", "accepted", paid, channel="cards", payload=payment)
        self.send("erased", "accepted", ACCEPT, recipient="leaver@example.com")
        erase = ("erase", "leaver@example.com", "--person", "admin1", "--apply")
        self.installation.run(*erase, "--reason", "They asked.")
        del self.requests["erased"]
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
        self.post(self.support, "planned", "evidence", finding="nothing_found", source="Log")
        self.decide(self.support, "retried", "not_accepted", "mark_failed")
        self.post(self.support, "retried", "retry", reason=WHY)
        self.decide(self.owner, "resent", "nothing_found", "resend_at_risk")
        for name in ("retried", "resent"):
            self.app.reaches(self.ids[name], "accepted")
        self.steer("crm", "pause")
        self.send("unknown-twin", "queued", LOSE_REPLY, reference="Q-unknown-twins")
        self.send("waiting-twin", "queued", reference="Q-unknown-twins")
        self.steer("crm", "resume")
        self.app.reaches(self.ids["unknown-twin"], "unknown")

    def failed_rows(self):
        names = ("reassigned", "dismissed", "retried", "again", "dismissed-again", "cancelled")
        for name in names:
            self.send(f"failed-{name}", "failed", 422)
        for name in ("failed-reassigned", "failed-again"):
            self.fill("support1", name, "reassign", owner="owner1", reason="Yours to judge.")
        for name in ("failed-dismissed", "failed-dismissed-again"):
            self.post(self.support, name, "dismiss", reason="A test order.")
        for name, step, state in (
            ("failed-retried", ACCEPT, "accepted"),
            ("failed-again", 422, "failed"),
            ("failed-dismissed-again", 422, "failed"),
        ):
            self.provider.will(step)
            self.post(self.support, name, "retry", reason=WHY)
            self.app.reaches(self.ids[name], state)
        self.post(self.support, "failed-cancelled", "cancel", reason="The customer withdrew.")
        self.send("marked-failed", "unknown", LOSE_REQUEST)
        self.decide(self.support, "marked-failed", "not_accepted", "mark_failed")

    def mail_that_did_not_arrive(self):
        self.outside.mail.faults[GONE] = "550 No such user"
        to_one, to_two = (email(to=to) for to in ([GONE], ["customer@example.com", GONE]))
        self.send("failed-replaced", "failed", channel="mail", payload=to_one, recipient=None)
        for name in ("partly-refused", "partly-refused-replaced"):
            self.send(name, "accepted", channel="mail", payload=to_two, recipient=None)
        self.replace("failed-replaced")
        self.replace("partly-refused-replaced")
        for name, kind in (("bounced", "Bounce"), ("delivered", "Delivery")):
            taken = Reply(200, {"ErrorCode": 0, "MessageID": name})
            self.send(name, "accepted", taken, channel="news", payload=email(), recipient=None)
            event = {"RecordType": kind, "MessageID": name, "Email": "customer@example.com"}
            password = world.ENVIRONMENT["PROVIDER_KEY"]
            url = f"{self.installation.url}/events/news"
            httpx.post(url, json=event, auth=("postmark", password)).raise_for_status()

    def casework(self):
        names = ("assigned", "escalated", "commented", "evidence-withdrawn", "reopened")
        for name in (*names, "rejected", "request-withdrawn", "approved"):
            self.send(name, "unknown", LOSE_REQUEST)
        change = {"owner": "support2", "due_at": "2999-01-01T00:00:00Z", "reason": "End of shift."}
        self.support.patch(f"/intents/{self.ids['assigned']}/case", json=change).raise_for_status()
        self.post(self.support, "escalated", "escalate", reason="The customer is calling.")
        self.browsers["owner1"].fill("/inbox/", to="/inbox/read/").raise_for_status()
        for name in ("commented", "failed"):
            self.post(self.support, name, "comments", text="@support2 Ms Müller rang about this.")
        file = {"file": ("log.pdf", b"%PDF-1.4 No line for this row.")}
        self.fill("support1", "commented", "comment", text="The log.", files=file)
        self.decide(self.support, "reopened", "accepted", "mark_accepted")
        self.post(self.support, "evidence-withdrawn", "evidence", finding="accepted", source="Log")
        for name in ("evidence-withdrawn", "reopened"):
            step = self.support.row(self.ids[name])["evidence"][-1]["id"]
            self.post(self.owner, name, f"evidence/{step}/withdraw", reason="Another customer's.")
        for name, person, verb in (
            ("rejected", self.owner, "reject"),
            ("request-withdrawn", self.support, "withdraw"),
            ("approved", self.owner, "approve"),
        ):
            request = self.decide(self.support, name, "nothing_found", "resend_at_risk")
            self.answer(person, request, verb)
        self.app.reaches(self.ids["approved"], "accepted")

    def callers_rows(self):
        for name, outcome in (
            ("performed", "accepted"),
            ("released", "unknown"),
            ("released-after-failing", "refused"),
        ):
            claim = {"claim": f"the-claim-on-the-row-{name}"}
            body = {"channel": "tools", "payload": {"row": name}, "reference": f"Q-{name}"}
            answer = self.app.post("/claims", json=body | claim, headers={"Idempotency-Key": name})
            self.ids[name] = answer.raise_for_status().json()["id"]
            self.requests[name] = {"key": name, "body": json.dumps(body)}
            self.post(self.app, name, "outcome", outcome=outcome, **claim)
        self.decide(self.owner, "released", "nothing_found", "resend_at_risk")
        self.post(self.support, "released-after-failing", "retry", reason=WHY)

    def rows_from_an_sdk(self):
        self.statuses = {}
        for name, step in (("accepted", ACCEPT), ("refused", 422), ("unknown", LOSE_REPLY)):
            self.provider.will(step)
            answer = world.through(self.app, name := f"through-{name}")
            self.ids[name] = answer.headers["Onceward-Intent-Id"]
            self.statuses[name] = answer.status_code

    def another_service(self):
        """Three unknown rows make an incident, which raises an alert."""
        billing = self.installation.client("--service", "billing")
        self.provider.will(*[LOSE_REPLY] * 3)
        for n in range(3):
            assert billing.submit("invoices", {"invoice": n}).json()["state"] == "unknown"

        def told():
            mails = list(self.outside.staff_mail.envelopes)
            return [mail for mail in mails if "owner2@example.com" in mail.rcpt_tos]

        # The alert and the inbox's mail.
        eventually(lambda: len(told()) >= 2 and self.outside.chat.effects[1:], 180)

    def import_and_plans(self):
        owner, support = self.browsers["owner1"], self.browsers["support1"]
        export = f"id,status\n{self.ids['imported']},accepted\n"
        files = {"file": ("activity.csv", export.encode())}
        self.pages["import"] = page = support.fill("/channels/crm/import/", files=files).url.path
        support.fill(page, identifier="0", status="1", zone="UTC", record="1")
        assert self.support.row(self.ids["imported"])["evidence"][-1]["finding"] == "accepted"
        self.plan("done", owner, "imported", "mark_accepted")
        self.plan("awaiting", support, "planned", "resend_at_risk")
        assert "support1 asks" in owner.get(self.pages["awaiting plan"]).text
        for name in ("approved", "rejected", "cancelled", "draft"):
            self.send(row := f"in-{name}-plan", "unknown", LOSE_REQUEST)
            self.post(self.support, row, "evidence", finding="nothing_found", source="Log")
            self.plan(name, support, row, "resend_at_risk")
        for name, verb in (("approved", "approve"), ("rejected", "reject")):
            owner.fill(self.pages[f"{name} plan"], answer=verb, reason=WHY).raise_for_status()
        support.fill(f"{self.pages['cancelled plan']}cancel/", reason=WHY).raise_for_status()
        for name in ("imported", "in-approved-plan"):
            self.app.reaches(self.ids[name], "accepted")
        for page in (self.pages["done plan"], self.pages["approved plan"]):
            eventually(lambda page=page: "It is finished" in owner.get(page).text)

    def plan(self, name, browser, row, step):
        page = browser.fill("/", to="/plans/new/", row=self.ids[row], step=step).url.path
        self.pages[f"{name} plan"] = page
        if name != "draft":
            fields = {"answer": "submit", "reason": WHY, "sends_per_second": "20"}
            browser.fill(page, **fields).raise_for_status()

    def unfinished_rows(self, worker, schedule):
        """Leaves work behind, as a worker that was killed does."""
        busy = """SELECT FROM reconciliation_untold UNION ALL SELECT FROM ledger_intent
                  WHERE state IN ('queued', 'in_flight') AND id <> ALL(%s)"""
        waiting = [self.ids[n] for n in ("waiting-twin", "released", "released-after-failing")]
        with self.installation.sql() as sql:
            eventually(lambda: not sql.execute(busy, [waiting]).rowcount)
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
        inboxes = {
            name: self.installation.client(token=self.tokens[name]).get("/inbox").json()
            for name in ("support1", "support2", "owner1")
        }
        return {
            "inboxes": inboxes,
            "work": {name: browser.rows_in("mine") for name, browser in self.browsers.items()},
            "through": self.statuses,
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


def make(folder, program, home):
    """Writes the home's files but for its answers. Returns those, and the text of its metrics."""
    with (
        world.fakes() as outside,
        Installation(folder, program, **world.ENVIRONMENT) as installation,
        ExitStack() as stack,
    ):
        installation.run("prepare")
        installation.run("secret", "set", "PARTNER_TOKEN", typed=world.STORED_SECRET)
        world.configure(installation, outside, password_env="RELEASE_PASSWORD")
        recorded = _live(Story(installation, outside, stack))
        _keep(installation, home)
        return recorded


def _live(story):
    installation = story.installation
    worker, schedule = installation.start("worker"), installation.start("schedule")
    web = installation.serve("web")
    story.sign_ins()
    story.settled_rows()
    story.rows_in_doubt()
    story.failed_rows()
    story.mail_that_did_not_arrive()
    story.casework()
    story.callers_rows()
    story.rows_from_an_sdk()
    story.import_and_plans()
    story.another_service()
    story.unfinished_rows(worker, schedule)
    answers = story.answers()
    metrics = story.owner.get(f"{installation.url}/metrics").raise_for_status().text
    web.terminate()
    web.wait()
    return answers, metrics


def _keep(installation, home):
    shutil.rmtree(home, ignore_errors=True)
    home.mkdir()
    installation.run("audit", "export", "--out", home / "pack.zip")
    (home / "checkpoint.json").write_text(installation.run("audit", "checkpoint").stdout)
    installation.run("backup", home / world.BACKUP)
    for name in world.KEYS:
        shutil.copyfile(installation.home / name, home / name)
