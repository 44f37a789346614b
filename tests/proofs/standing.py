"""Whether what a row's page offers and says is true, at any point of a walk.

Each step is tried through the API, and then again with the application's own checks switched off,
so that the database answers. Every try is rolled back.
"""

from contextlib import contextmanager
from unittest.mock import patch

from django.db import DatabaseError, connection, transaction
from pydantic import ValidationError

from console.pages.intent.wording import customer, guidance
from ledger import transitions
from ledger.models import Intent
from reconciliation.models import ANSWERS, Action, Case
from reconciliation.standing import reviewers, steps
from tests.proofs.promise import require

# The database has no rule about who owns a case, or about recording what one saw.
GATED = (*Action.values, "retry", "cancel", "dismiss", "approve")
SAYS_IT_WENT = ("has accepted", "We sent", "went through. We will not send it again.")
SAYS_IT_DID_NOT = ("did not send", "were not able to send", "have not sent", "did not go through")


def check(world, row, who, tried):
    """`tried` holds the situations that an earlier check has covered, since each takes a while."""
    person, row = getattr(world.team, who), Intent.objects.get(id=row.id)
    offers = {
        (row.state, row.in_doubt, o["step"], o["code"], o["needs_approval"]): o
        for o in person.get(f"/intents/{row}/steps").json()
    }
    page = person.browser.get(row.get_absolute_url()) if offers.keys() - tried else None
    for situation, offer in offers.items():
        if situation in tried:
            continue
        tried.add(situation)
        step, is_open = offer["step"], offer["open"]
        about = f"{step} on a row that is {row.state}"
        with rolled_back():
            entries = row.history.exclude(event="content_read")
            before = entries.count()
            answer = take(person, row, step)
            changed = entries.count() > before
        # Cancelling or dismissing a row again gets the first answer, and changes nothing.
        is_done = answer.status_code < 300 and (is_open or changed)
        require(is_done == is_open, f"{about}: {offer}, {answer.content}")
        if link := link_to(row, step):
            require((link in page.text) == is_open, f"the page and the API differ about {about}")
        if not is_open and step in GATED:
            require(not gets_past_the_database(person, row, step), f"the database allows {about}")
        world.reach(f"{step} {'open' if is_open else 'refused'}")
    check_wording(world, row, customer.wording(guidance.Row(row), []))


def take(person, row, step):
    path, request = f"/intents/{row}", row.decisions.filter(status="awaiting_approval").first()
    said = {"reason": "Why.", "version": row.version}
    if step in Action.values:
        to = {"to": ["checked@example.com"]} if step == "replace" else {}
        return person.post(f"{path}/decisions", action=step, **said, **to)
    if step in ("approve", "reject", "withdraw_request"):
        verb = step.removesuffix("_request")
        body = said if step == "approve" else {"reason": "Why."}
        return person.post(f"/decisions/{request.id if request else 0}/{verb}", **body)
    return {
        "retry": lambda: retry(person, path, said),
        "dismiss": lambda: person.post(f"{path}/dismiss", **said),
        "cancel": lambda: person.post(f"{path}/cancel", reason="Why."),
        "escalate": lambda: person.post(f"{path}/escalate", reason="Why."),
        "look_up": lambda: person.post(f"{path}/look-up"),
        "record_evidence": lambda: person.find(row, "inconclusive"),
        "reassign": lambda: person.request(
            "PATCH", f"{path}/case", {"owner": "support2", "reason": "Why."}
        ),
    }[step]()


def retry(person, path, said):
    """The step counts as open if the person need only name a twin."""
    answer = person.post(f"{path}/retry", **said)
    if answer.json().get("code") == "twin_stands_in":
        return person.post(f"{path}/retry", despite=answer.json()["intent"], **said)
    return answer


def link_to(row, step):
    if step in ANSWERS:
        return f'name="action" value="{step}"'
    if step in Action.values:
        return f'"/intents/{row}/decide/{step}/"'
    return f'"/intents/{row}/{step}/"' if step in ("retry", "cancel", "dismiss") else None


def gets_past_the_database(person, row, step):
    def unchecked(*_, **__):
        pass

    def facts():
        own = Intent.objects.filter(id=row.id)
        decided = row.decisions.filter(status="applied").count()
        return list(own.values_list("state", "case__dismissed_at").order_by("case")), decided

    before = facts()
    with (
        rolled_back(),
        patch.object(steps, "require", unchecked),
        patch.object(steps, "is_open", lambda *_: True),
        patch.object(transitions, "check_cancel", unchecked),
        patch.object(reviewers, "require_reviewer", unchecked),
    ):
        try:
            with transaction.atomic():
                take(person, row, step)
                connection.check_constraints()
        except (DatabaseError, AssertionError, ValidationError):
            return False
        return facts() != before


@contextmanager
def rolled_back():
    with transaction.atomic():
        yield
        transaction.set_rollback(True)


def check_wording(world, row, wording):
    """A person's wrong finding excuses it, as does an effect of another row of the action."""
    if hasattr(row, "replaced_by") or world.was_misled or row.awaits:
        return
    own = [effect for effect in world.judge.effects if effect.row == str(row.id)]
    if any(words in wording for words in SAYS_IT_WENT):
        require(world.judge.effects, f"nothing happened, and the customer is told: {wording}")
    elif any(words in wording for words in SAYS_IT_DID_NOT):
        require(not own, f"it happened, and the customer is told: {wording}")


def check_cases(rows):
    """From the API's own description of each kind, and not from the function that opens them."""
    for row in rows:
        dismissed = row.cases.filter(kind="failed", dismissed_at__gte=row.settled_at or row.due_at)
        denials = row.evidence.filter(finding="not_accepted", withdrawal=None)
        wanted = [None]
        if row.is_unresolved:
            wanted = ["unknown"]
        elif row.state == "failed" and (row.bars_twins or not dismissed.exists()):
            wanted = ["failed"]
        elif row.state == "accepted" and denials.filter(recorded_at__gt=row.settled_at).exists():
            wanted = ["disputed"]
        elif row.awaits_approval:
            wanted = ["approval"]
        elif row.waits_for_its_caller:
            was_released = row.history.filter(event="retried").exists()
            wanted = (
                ["awaiting_caller"]
                if was_released and row.bars_twins
                else [None, "awaiting_caller"]
            )
        found = list(Case.objects.open().filter(intent=row, owner__isnull=False))
        kinds = [case.kind for case in found] or [None]
        require(len(kinds) == 1 and kinds[0] in wanted, f"a {row.state} row has cases {kinds}")
