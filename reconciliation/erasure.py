"""Removing content: by a service's retention, or for one person on request."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from uuid import UUID

from django.db import transaction
from django.db.models import Q, QuerySet

from ledger import db, history, transitions
from ledger.access import payloads, roles
from ledger.actors import Actor
from ledger.errors import Invalid
from ledger.formats import durations
from ledger.intake import submissions
from ledger.models import Attempt, Event, Intent, Service
from ledger.states import SETTLED
from reconciliation import attachments, retention
from reconciliation.models import Decision, Notice, PendingErasure, Replacement, Status

NOT_SEARCHED = (
    "keys, references, purposes and run ids",
    "comments, notes and reasons",
    "files attached to other rows, and attachments within a mail",
    "encrypted mail, and other encoded content such as Base64",
    "mail in which the address is only the sender, or only in a raw mail's other headers",
    "providers' replies on other rows, imported files and backups",
    "names and other addresses of the same person, and a customer id within a payload",
)
RETENTION = Actor("policy:content_retention")
ROWS_AT_ONCE = 500


@dataclass(frozen=True)
class Request:
    """One person's rows, by what can be done about them."""

    erasable: list[UUID]
    unsettled: list[UUID]
    on_hold: list[UUID]


def find(recipient: str, *, actor: Actor) -> Request:
    """The dry run. It reads every payload, since an address may be only in one of those."""
    roles.require_admin(actor)
    name = _name(recipient)
    theirs = Q(recipient__regex=submissions.listing(name))
    if "@" in name.strip("@"):
        theirs |= payloads.mention(name)
    request = Request([], [], [])
    ids = _with_originals(set(Intent.objects.filter(theirs).values_list("id", flat=True)))
    rows = Intent.objects.filter(id__in=ids, erased_at=None).order_by("id")
    for intent_id, state, is_held in rows.values_list("id", "state", "service__legal_hold"):
        group = request.erasable if state in SETTLED else request.unsettled
        (request.on_hold if is_held else group).append(intent_id)
    return request


def _with_originals(ids: set[UUID]) -> set[UUID]:
    """A mail that was first addressed wrongly holds the same words as the one that reached them."""
    newest = ids
    while newest:
        replaced = Replacement.objects.filter(intent__in=newest)
        newest = set(replaced.values_list("original", flat=True)) - ids
        ids = ids | newest
    return ids


def erase_person(recipient: str, *, actor: Actor, reason: str) -> Request:
    """The unsettled, with any that was busy at its turn, are left to `erase_pending`."""
    request, reason, name = find(recipient, actor=actor), history.words(reason), _name(recipient)
    if any(spelling.lower() in reason.lower() for spelling in (name, recipient.strip())):
        raise Invalid.about("reason", "must not name the person: it stays on record for ever")
    erased = []
    for start in range(0, len(request.erasable), ROWS_AT_ONCE):
        chunk = request.erasable[start : start + ROWS_AT_ONCE]
        erased += _erase(chunk, Intent.objects.filter(state__in=SETTLED), actor, reason)
    # A replacement that was asked for and never made leaves the address on another person's row.
    asked = Decision.objects.filter(replace_to__iregex=submissions.listing(name))
    ended = asked.exclude(status__in=[Status.AWAITING_APPROVAL, Status.APPLIED])
    ended.filter(intent__service__legal_hold=False).update(replace_to="")
    skipped = sorted(set(request.erasable) - set(erased))
    later = request.unsettled + skipped
    for start in range(0, len(later), ROWS_AT_ONCE):
        _put_off(later[start : start + ROWS_AT_ONCE], actor, reason)
    return Request(sorted(erased), later, request.on_hold)


@transaction.atomic
def _put_off(ids: Sequence[UUID], actor: Actor, reason: str) -> None:
    known = PendingErasure.objects.values("intent")
    rows = list(Intent.objects.filter(id__in=ids).exclude(id__in=known))
    PendingErasure.objects.bulk_create(
        [PendingErasure(intent=row, asked_by=actor.name, reason=reason) for row in rows],
        ignore_conflicts=True,
    )
    history.write([history.entry(row, Event.ERASURE_ASKED, actor, reason) for row in rows])


def erase_pending() -> int:
    """Rows that have settled since they were asked for, in the name of whoever asked."""
    erased, settled = 0, Intent.objects.filter(state__in=SETTLED)
    due = PendingErasure.objects.filter(
        intent__state__in=SETTLED, intent__service__legal_hold=False
    )
    for asked_by, reason in due.values_list("asked_by", "reason").distinct():
        ids = list(due.filter(asked_by=asked_by, reason=reason).values_list("intent", flat=True))
        for start in range(0, len(ids), ROWS_AT_ONCE):
            erased += len(
                _erase(ids[start : start + ROWS_AT_ONCE], settled, Actor(asked_by), reason)
            )
    PendingErasure.objects.filter(intent__erased_at__isnull=False).delete()
    return erased


def _name(recipient: str) -> str:
    [name] = submissions.normalise([history.words(recipient, "recipient")[:320]])
    if len(name) < 3:
        raise Invalid.about("recipient", "must be a whole address or customer id")
    return name


def apply_retention(rounds: int = 200) -> int:
    """Returns how many rows lost their content, by age or by an earlier request."""
    erased = erase_pending()
    for service in Service.objects.filter(legal_hold=False).exclude(content_retention=None):
        assert service.content_retention is not None
        old = retention.expired(service, service.content_retention)
        reason = f"Content is kept for {durations.in_words(service.content_retention)}."
        for _ in range(rounds):
            ids = list(old.order_by("settled_at").values_list("id", flat=True)[:ROWS_AT_ONCE])
            if not (count := len(_erase(ids, old, RETENTION, reason))):
                break
            erased += count
    return erased


@transaction.atomic
def _erase(ids: Iterable[UUID], allowed: QuerySet[Intent], actor: Actor, reason: str) -> list[UUID]:
    locked = [intent.id for intent in transitions.lock_all(ids)]
    calling = Attempt.objects.filter(intent__in=locked, ended_at=None).values("intent")
    rows = allowed.filter(id__in=locked, erased_at=None, service__legal_hold=False)
    still = list(rows.exclude(id__in=calling).values_list("id", flat=True))
    db.run("erase", size=len(still), ids=db.array(still), actor=actor.name, reason=reason)
    attachments.erase(still)
    Notice.objects.filter(intent__in=still).exclude(recipient="").update(recipient="")
    concerned = Q(intent__in=still) | Q(replacement__intent__in=still)
    Decision.objects.filter(concerned, action="replace").exclude(replace_to="").update(
        replace_to=""
    )
    return still
