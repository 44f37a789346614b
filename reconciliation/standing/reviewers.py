"""Who may answer a request for approval, whether it is one decision or a plan."""

from datetime import datetime, timedelta

from django.contrib.auth.models import User

from ledger.access import roles
from ledger.actors import Actor
from ledger.errors import Forbidden
from reconciliation.errors import NotAwaitingApproval
from reconciliation.models import Decision, Plan, Status

Request = Decision | Plan

LIFETIME = timedelta(hours=24)


def of(request: Request) -> list[User]:
    """Those who may approve it with their own sign-in."""
    owners = roles.people(request.service_id, roles.OWNER)
    is_by_owner = any(owner.username == request.author.name for owner in owners)
    able = roles.people(request.service_id) if is_by_owner else owners
    return [person for person in able if person.username not in request.author.possible_people]


def require_reviewer(request: Request, actor: Actor, *, to_approve: bool = True) -> None:
    """Two different people of the service, one of them an owner."""
    person, author = roles.require_member(actor, request.service_id), request.author
    if person.username == author.name:
        raise Forbidden("You asked for this, so someone else must answer.")
    if shared := actor.possible_people & (author.possible_people if to_approve else {author.name}):
        raise Forbidden(
            f"This takes two people, and {min(shared)} could be both, through a token or password "
            "that they made. Answer with your own sign-in, or ask again with one."
        )
    owners = {owner.username for owner in roles.people(request.service_id, roles.OWNER)}
    if not owners & {person.username, author.name}:
        raise Forbidden("One of the service's owners must answer this request.")
    if to_approve and all(p.username != author.name for p in roles.people(request.service_id)):
        raise NotAwaitingApproval("The person who asked is no longer on the team.")


def require_author(request: Request, actor: Actor) -> None:
    if roles.require_person(actor).username != request.author.name:
        raise Forbidden("Only the person who asked can withdraw a request.")


def require_waiting(request: Request, now: datetime) -> None:
    if request.status != Status.AWAITING_APPROVAL:
        raise NotAwaitingApproval(
            f"This request is already {request.status}. {request.review_reason}".strip()
        )
    if request.asked_at + LIFETIME <= now:
        raise NotAwaitingApproval("This request is more than a day old. It must be made again.")


def why_not(request: Request, actor: Actor, *, to_approve: bool = True) -> str:
    try:
        require_reviewer(request, actor, to_approve=to_approve)
    except (Forbidden, NotAwaitingApproval) as refusal:
        return refusal.message
    return ""
