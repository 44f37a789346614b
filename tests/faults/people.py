"""What a scripted operator does, through the web process. Findings are always truthful."""

import re
import time
from collections import Counter
from datetime import datetime

import httpx
from django.utils.html import strip_tags

from tests.faults import mix
from tests.support.factories import PASSWORD

SUPPORT, OWNERS = ("support1", "support2"), ("owner1", "owner2")
REASON = "It is what the runbook says."
# How often a person resends without looking, closes a row, or turns down a request or a payment.
HASTY, CLOSES, REJECTS = 0.2, 0.03, 0.15


class Refused(Exception):
    """Somebody else was quicker, or a fault got in the way. The row comes round again."""


def _complaint(page):
    """A form's errors, or else all that the page says."""
    found = re.search(r"data-focus>(.*?)</div>", page, re.DOTALL)
    return " ".join(strip_tags(found[1] if found else page.partition("</header>")[2]).split())[:200]


class Person:
    def __init__(self, name, url, token, *, inboxes, dice):
        self.name, self.token, self.inboxes, self.dice = name, token, inboxes, dice
        self.http = httpx.Client(base_url=url, timeout=10, trust_env=False)
        self.refusals, self.risked = Counter(), set()

    def work(self, row_id):
        """Check an unknown row and decide. Returns a request that waits for approval, if any."""
        row = self._api("GET", f"/intents/{row_id}")
        asked = [d for d in row["decisions"] if d["status"] == "awaiting_approval"]
        if asked or row["state"] != "unknown":
            return asked[0] if asked else None
        finding = self.check(row, is_hasty=self.dice.random() < HASTY)
        action = {"accepted": "mark_accepted", "not_accepted": "mark_failed"}.get(finding)
        if finding != "accepted" and self.dice.random() < CLOSES:
            action = "close"
        if action is None and mix.CHANNELS[row["channel"]].has_keys:
            action = "replay"
        if action is None:
            action = "resend_at_risk"
            self.risked.add(row_id)
        version = self._api("GET", f"/intents/{row_id}")["version"]
        path = f"/intents/{row_id}/decisions"
        decision = self._api("POST", path, action=action, version=version, reason=REASON)
        return decision if decision["status"] == "awaiting_approval" else None

    def check(self, row, *, is_hasty):
        """Record what the provider's inbox shows. Too early, its silence means nothing."""
        attempt = row["attempts"][-1]
        # A row's state is read before its attempts, and a resend may have started in between.
        if attempt["ended_at"] is None:
            self._refused("It was being sent again")
        ended_at = datetime.fromisoformat(attempt["ended_at"]).timestamp()
        has_settled = time.time() > ended_at + mix.SETTLE_SECONDS
        effects = self.inboxes[row["channel"]].get(row["id"])
        finding = "accepted" if effects else "not_accepted" if has_settled else "nothing_found"
        found = {"finding": finding, "provider_id": effects[-1] if effects else ""}
        if is_hasty:
            found = {"finding": "inconclusive"}
        path, source = f"/intents/{row['id']}/evidence", "The provider's inbox"
        self._api("POST", path, source=source, after_attempt=attempt["number"], **found)
        return found["finding"]

    def answer(self, row_id, action):
        version = self._api("GET", f"/intents/{row_id}")["version"]
        path = f"/intents/{row_id}/decisions"
        self._api("POST", path, action=action, version=version, reason=REASON)

    def review(self, decision):
        verb = "reject" if self.dice.random() < REJECTS else "approve"
        self._api("POST", f"/decisions/{decision['id']}/{verb}", reason=REASON)

    def retry(self, row_id, version):
        self._api("POST", f"/intents/{row_id}/retry", reason=REASON, version=version)

    def plan(self, row_ids, *, is_hasty):
        """Check each row, then submit a plan: of safe steps, or in haste to resend them all."""
        for row_id in row_ids:
            if (row := self._api("GET", f"/intents/{row_id}"))["state"] == "unknown":
                self.check(row, is_hasty=is_hasty)
        if is_hasty:
            self.risked.update(row_ids)
        page = self._form("/plans/new/", row=row_ids, step="resend_at_risk" if is_hasty else "")
        self._form(page, answer="submit", reason=REASON, sends_per_second=100)

    def steer(self, plan_id, answer, run_through):
        self._form(f"/plans/{plan_id}/", answer=answer, reason=REASON, seen_through=run_through)

    def sign_in(self):
        self.http.get("/accounts/login/")
        self._form("/accounts/login/", username=self.name, password=PASSWORD)

    def _api(self, method, path, **body):
        signed = {"Authorization": f"Bearer {self.token}"}
        answer = self.http.request(method, f"/api/v1{path}", json=body or None, headers=signed)
        if not answer.is_success:
            self._refused(answer.json()["code"] if answer.status_code < 500 else answer.status_code)
        return answer.json()

    def _form(self, path, **fields):
        csrf = {"X-CSRFToken": self.http.cookies["csrftoken"]}
        answer = self.http.post(path, data=fields, headers=csrf)
        if answer.status_code == 400:
            # A script fills its forms in rightly, so the scorecard must say what was wrong.
            self._refused(f"400 on a page: {_complaint(answer.text)}")
        if not answer.is_redirect:
            self._refused(f"{answer.status_code} on a page")
        return answer.headers["location"]

    def _refused(self, why):
        self.refusals[str(why)] += 1
        raise Refused(why)
