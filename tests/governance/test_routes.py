"""Every route, with every role. A route that is not listed here fails the test."""

import re

import pytest
from django.db import transaction
from django.test import Client

from console import tasks
from console.audit import pack
from console.urls import urlpatterns
from ledger.models import Batch, Intent, Suppression
from reconciliation.cases import opening
from reconciliation.evidence import attachments
from reconciliation.imports import uploads
from reconciliation.incidents import outages
from reconciliation.models import Discrepancy, Incident
from reconciliation.plans import control, drafting
from tests.support.mail import DROP, email
from tests.support.routes import (
    ANYONE,
    API,
    PAGES,
)
from tests.support.team import Caller

MARK = "only-for-quotes"


def test_every_route_has_a_stated_expectation(ledger):
    routes = [r for part in urlpatterns[1:] for r in getattr(part, "url_patterns", [part])]
    pages = {re.sub(r"<\w+:", "<", f"/{route.pattern}") for route in routes}
    assert pages == set(PAGES)
    assert len({route.name for route in routes} - {None}) == len(routes)
    paths = Client().get("/api/v1/openapi.json").json()["paths"]
    assert {f"{m.upper()} {p.removeprefix('/api/v1')}" for p in paths for m in paths[p]} == set(API)


@pytest.fixture
def world(team, mail_server, monkeypatch):
    monkeypatch.setattr(tasks.verify_history, "delay", lambda by: None)
    channel = team.channel("mail", provider="smtp", settings=mail_server.settings)
    mail_server.faults["."] = DROP
    intent, *_ = (team.send(channel, email(html="Hi"), key=f"{MARK}{n}") for n in range(3))
    team.app.post(
        f"/batches/{MARK}/items", items=[{"channel": "mail", "payload": email(), "key": "b"}]
    )
    team.support.find(intent, "nothing_found")
    outages.group()
    (file := uploads.receive(channel, "log.csv", b"key\nx\n", actor=team.support.actor)).save()
    plan = drafting.draft(Intent.objects.all(), step="close", actor=team.support.actor)
    control.submit(plan, actor=team.support.actor, reason=MARK, sends_per_second=1)
    team.app.submit(channel, email(html="Hi"), key=None, name={"by": "nothing"})
    found = Discrepancy.objects.create(channel=channel, kind="not_in_ledger", provider_id=MARK)
    with transaction.atomic():
        opening.sync_discrepancies([found])
    ids = {
        "discrepancy_id": found.id,
        "case_id": found.case.id,
        "suppression_id": Suppression.objects.get().id,
        "intent_id": intent.id,
        "decision_id": team.support.decide(intent, "resend_at_risk").json()["id"],
        "evidence_id": intent.evidence.get().id,
        "attachment_id": attachments.add(
            intent, actor=team.support.actor, name=MARK, data=b"%PDF-"
        ).id,
        "incident_id": Incident.objects.get().id,
        "batch_id": Batch.objects.get().id,
        "plan_id": plan.id,
        "import_id": file.id,
        "person_id": team.support2.holder.id,
        "service_id": team.service.id,
        "channel_id": channel.id,
        "token_id": team.service.tokens.get().id,
        "name": "mail",
        "key": MARK,
        "action": "hold",
        "change": "retire",
        "path": "orders",
    }
    shop = {"base_url": team.provider.url, "allowed": ["PUT /orders"]}
    team.channel("shop", provider="api", settings=shop)
    roles = {
        name: getattr(team, name)
        for name in ("support", "owner", "admin", "auditor", "outsider", "app")
    }
    roles["other app"] = Caller(team.other_service)
    assert all(caller.token for caller in roles.values())
    return roles, ids


def admitted(roles, send):
    """Each request is undone, so that every role meets the same world."""
    found = set()
    for name in ANYONE:
        with transaction.atomic():
            response = send(roles.get(name))
            transaction.set_rollback(True)
        assert response.status_code < 500
        to_sign_in = response.get("Location", "").startswith("/accounts/login/")
        if response.status_code not in (401, 403, 404, 405) and not to_sign_in:
            found.add(name)
        if name in ("outsider", "other app", "nobody"):
            assert MARK.encode() not in response.getvalue()
    return found


def test_pages(world, monkeypatch):
    roles, ids = world
    # A pack reads from a snapshot of its own, which cannot begin inside this test's transaction.
    monkeypatch.setattr(pack, "write", lambda out, scope, by: None)
    form = {"reason": "x", "note": "x", "name": "x", "source": "x", "finding": "inconclusive"}
    form |= {
        "answer": "reject",
        "row": ids["intent_id"],
        "listed": ids["intent_id"],
        "owner": "owner1",
    }
    people = [caller for caller in roles.values() if hasattr(caller, "actor")]
    cookies = {person: {"sessionid": person.browser.session.session_key} for person in people}
    for route, expected in PAGES.items():
        path = re.sub(r"<(\w+)>", lambda found: str(ids[found[1]]), route)
        path = path.replace("/through/mail/", "/through/shop/")
        for method, who in zip(
            ("get", "post"),
            expected if isinstance(expected, tuple) else (expected,) * 2,
            strict=True,
        ):

            def send(caller, method=method, path=path):
                browser = Client(
                    headers={"Authorization": f"Bearer {caller.token}"} if caller else {}
                )
                browser.cookies.load(cookies.get(caller, {}))
                return getattr(browser, method)(path, form if method == "post" else {})

            assert admitted(roles, send) == who, (method, route)


def test_api(world):
    roles, ids = world
    submission = {"channel": "mail", "payload": email(), "reference": "r"}
    bodies = {
        "intents": submission,
        "claims": {**submission, "claim": "c"},
        "heartbeat": {"claim": "nobody's"},
        "outcome": {"claim": "nobody's", "outcome": "accepted"},
        "found": {},
        "comments": {"text": "x"},
        "items": {"items": [submission]},
        "evidence": {"finding": "inconclusive", "source": "x"},
        "decisions": {"action": "hold", "reason": "x", "version": 1},
        "case": {"owner": "owner1", "reason": "x"},
    }
    for route, who in API.items():
        method, path = route.format(**ids).split()
        body = bodies.get(path.rpartition("/")[2], {"reason": "x"})

        def send(caller, method=method, path=path, body=body):
            if caller is None:
                return Client().generic(method, f"/api/v1{path}")
            return caller.request(method, path, body, Prefer="respond-async")

        assert admitted(roles, send) == who, route
