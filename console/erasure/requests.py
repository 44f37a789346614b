"""One person's request to be erased: its dry run, what is done now, and what waits."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from uuid import UUID

from django.db import transaction
from django.db.models import QuerySet

from console.erasure import mentions, rows, text
from console.erasure.mentions import Names
from ledger import history
from ledger.access import roles
from ledger.actors import Actor
from ledger.errors import Invalid
from ledger.intake import submissions
from ledger.models import Event, Intent
from ledger.states import SETTLED
from reconciliation.models import Decision, PendingErasure, Replacement, Status

NOT_SEARCHED = (
    "keys, which stay so that a repeat is still suppressed",
    "pictures and compressed files, such as PDFs, on other rows or attached to their mail",
    "encrypted mail, and other encoded content such as Base64",
    "mail in which the address is only the sender",
    "backups, and evidence packs that were already made",
    "names and other addresses of the same person",
    "other rows, for a short or purely numeric customer id",
)
_LABELS = ("reference", "purpose", "run_id", "summary")


@dataclass(frozen=True)
class Request:
    """One person's rows, by what can be done about them, and where else their name stands."""

    erasable: list[UUID]
    unsettled: list[UUID]
    on_hold: list[UUID]
    # How often the name stands in each kind of place that can be erased.
    places: dict[str, int] = field(default_factory=dict)
    places_on_hold: int = 0
    keys: int = 0


def find(recipient: str, *, actor: Actor) -> Request:
    """The dry run. It reads every payload, since an address may be only in one of those."""
    roles.require_admin(actor)
    return _survey(*_theirs(_name(recipient)))


def erase_person(recipient: str, *, actor: Actor, reason: str) -> Request:
    """The unsettled, with any that was busy at its turn, are left to `erase_pending`."""
    roles.require_admin(actor)
    reason, name = history.validate_text(reason), _name(recipient)
    spellings = (name.lower(), recipient.strip().lower())
    if any(each in reason.lower() for each in spellings) or Names(name).are_in(reason):
        raise Invalid.about("reason", "must not name the person: it stays on record for ever")
    names, ids = _theirs(name)
    request = _survey(names, ids)
    # First, so that a crash cannot leave their rows unknown and their name in place.
    wanted = request.erasable + request.unsettled
    for start in range(0, len(wanted), rows.AT_ONCE):
        _note(wanted[start : start + rows.AT_ONCE], name, actor, reason)
    _erase_settled(request.erasable, name, actor, reason)
    found = text.find(names, None if names.is_distinctive else ids)
    text.erase(found, names, actor=actor, reason=reason)
    # A replacement that was asked for and never made leaves the address on another person's row.
    asked = Decision.objects.filter(replace_to__iregex=submissions.recipient_pattern(name))
    ended = asked.exclude(status__in=[Status.AWAITING_APPROVAL, Status.APPLIED])
    ended.filter(intent__service__legal_hold=False).update(replace_to="")
    later = set(Intent.objects.filter(id__in=wanted, erased_at=None).values_list("id", flat=True))
    return replace(request, erasable=sorted(set(wanted) - later), unsettled=sorted(later))


def erase_pending() -> int:
    """Rows that have settled since they were asked for, in the name of whoever asked."""
    due = PendingErasure.objects.filter(
        intent__state__in=SETTLED, intent__service__legal_hold=False
    )
    requests = defaultdict(list)
    for intent_id, *request in due.values_list("intent", "name", "asked_by", "reason"):
        requests[tuple(request)].append(intent_id)
    return sum(
        len(_erase_settled(ids, name, Actor.parse(asked_by), reason))
        for (name, asked_by, reason), ids in requests.items()
    )


def _erase_settled(ids: Sequence[UUID], name: str, actor: Actor, reason: str) -> list[UUID]:
    erased = []
    for start in range(0, len(ids), rows.AT_ONCE):
        some = ids[start : start + rows.AT_ONCE]
        erased += rows.erase(some, Intent.objects.filter(state__in=SETTLED), actor, reason)
        done = Intent.objects.filter(id__in=some, erased_at__isnull=False)
        # An earlier release did not keep the name.
        if name:
            names = _with_references(name, done)
            found = text.find(names, list(done.values_list("id", flat=True)))
            text.erase(found, names, actor=actor, reason=reason)
        PendingErasure.objects.filter(intent__in=done).delete()
    return erased


def _theirs(name: str) -> tuple[Names, set[UUID]]:
    listed = Intent.objects.filter(recipient__regex=submissions.recipient_pattern(name))
    names, ids = _with_references(name, listed), set(listed.values_list("id", flat=True))
    if names.is_distinctive:
        labelled = Intent.objects.exclude(**dict.fromkeys(_LABELS, "")).values_list("id", *_LABELS)
        ids |= {row[0] for row in labelled.iterator() if names.are_in("\n".join(row[1:]))}
        ids.update(mentions.in_payloads(names), mentions.in_replies(names))
    return names, _with_originals(ids)


def _with_references(name: str, own: QuerySet[Intent]) -> Names:
    """On their own row, `welcome-a@example.com` is theirs. Elsewhere it is another address."""
    plain, labels = Names(name), own.values_list("reference", "purpose", "run_id")
    built = (label for row in labels for label in row if name.lower() in label.lower())
    return Names(
        name, {label for label in built if plain.is_distinctive and not plain.are_in(label)}
    )


def _survey(names: Names, ids: set[UUID]) -> Request:
    request = Request([], [], [])
    theirs = Intent.objects.filter(id__in=ids).order_by("id")
    whole = theirs.filter(erased_at=None)
    for intent_id, state, is_held in whole.values_list("id", "state", "service__legal_hold"):
        group = request.erasable if state in SETTLED else request.unsettled
        (request.on_hold if is_held else group).append(intent_id)
    held = text.held_services()
    found = text.find(names, None if names.is_distinctive else ids, before_rows=True)
    free = [each for each in found if each.service_id not in held]
    keys = (Intent.objects if names.is_distinctive else theirs).filter(key__icontains=names.name)
    return replace(
        request, places=text.count(free), places_on_hold=len(found) - len(free), keys=keys.count()
    )


def _with_originals(ids: set[UUID]) -> set[UUID]:
    """A mail that was first addressed wrongly holds the same words as the one that reached them."""
    newest = ids
    while newest:
        replaced = Replacement.objects.filter(intent__in=newest)
        newest = set(replaced.values_list("original", flat=True)) - ids
        ids = ids | newest
    return ids


@transaction.atomic
def _note(ids: Sequence[UUID], name: str, actor: Actor, reason: str) -> None:
    known = PendingErasure.objects.values("intent")
    new = list(Intent.objects.filter(id__in=ids).exclude(id__in=known))
    PendingErasure.objects.bulk_create(
        [PendingErasure(intent=row, name=name, asked_by=actor.name, reason=reason) for row in new],
        ignore_conflicts=True,
    )
    waiting = [row for row in new if row.state not in SETTLED]
    history.write([history.entry(row, Event.ERASURE_ASKED, actor, reason) for row in waiting])


def _name(recipient: str) -> str:
    [name] = submissions.normalise([history.validate_text(recipient, "recipient")[:320]])
    if len(name) < 3:
        raise Invalid.about("recipient", "must be a whole address or customer id")
    return name
