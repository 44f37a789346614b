"""Keeping a comparison, and giving each discrepancy its case, once."""

from collections.abc import Sequence
from datetime import UTC, datetime
from uuid import UUID

from django.db import connection
from django.db.models import Exists, Max, OuterRef

from ledger import history, transitions
from ledger.actors import Actor
from ledger.models import Channel, Event, History
from reconciliation.cases import opening
from reconciliation.comparisons import rows
from reconciliation.comparisons.comparing import Comparison, Difference
from reconciliation.files import columns
from reconciliation.models import Discrepancy, DiscrepancyKind, Import, Listing


def record(file: Import, comparison: Comparison, *, actor: Actor) -> None:
    """In the caller's transaction, which saves the import."""
    channel = file.channel
    _lock(channel)
    file.comparison = comparison.figures
    restores = History.objects.filter(
        channel=channel, event=Event.RECOVERED, detail__is_whole=False
    )
    restored_at = restores.aggregate(at=Max("at"))["at"]
    for some in rows.chunks(comparison.differences):
        identities = [each.identity for each in some]
        earlier = Discrepancy.objects.filter(channel=channel, identity__in=identities)
        known = {discrepancy.identity: discrepancy for discrepancy in earlier}
        undone = History.objects.filter(
            intent__in=[d.intent for d in some if d.kind == DiscrepancyKind.UNDONE],
            event=Event.UNDONE,
        )
        told = set(map(str, undone.values_list("intent", flat=True)))
        new, changed, news = [], [], []
        for each, identity in zip(some, identities, strict=True):
            is_told = each.kind == DiscrepancyKind.UNDONE and each.intent in told
            needs_a_case = not is_told and _is_ours(each, channel, restored_at)
            if not (kept := known.get(identity)):
                known[identity] = kept = each.unsaved(channel)
                kept.needs_a_case = needs_a_case
                new.append(kept)
            elif kept.is_retracted or needs_a_case > kept.needs_a_case:
                kept.is_retracted, kept.needs_a_case = False, needs_a_case
                changed.append(kept)
            else:
                continue
            news += [kept] if kept.is_unexplained else []
        Discrepancy.objects.bulk_create(new)
        Discrepancy.objects.bulk_update(changed, ["is_retracted", "needs_a_case"])
        Listing.objects.bulk_create(
            Listing(file=file, discrepancy=known[identity], line=each.line)
            for each, identity in zip(some, identities, strict=True)
        )
        _note(news, file, actor)
        opening.sync_discrepancies(news)


def retract(file: Import) -> None:
    """For an import that has been withdrawn: whatever no other comparison has found."""
    _lock(file.channel)
    standing = Listing.objects.filter(discrepancy=OuterRef("pk"), file__withdrawn_at=None)
    alone = Discrepancy.objects.filter(~Exists(standing), listings__file=file)
    for ids in rows.chunks(list(alone.values_list("id", flat=True))):
        some = Discrepancy.objects.filter(id__in=ids)
        some.update(is_retracted=True)
        opening.sync_discrepancies(list(some))


def summary(comparison: Comparison) -> str:
    count = len(comparison.differences)
    matched = comparison.figures["matched"]
    return f"{matched:,} matched, {count:,} discrepanc{'y' if count == 1 else 'ies'}"


def _lock(channel: Channel) -> None:
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_advisory_xact_lock(5, %s::int)", [channel.id])


def _is_ours(each: Difference, channel: Channel, restored_at: datetime | None) -> bool:
    """Others may use the account. But a tag from before a restore is a row that it lost."""
    if each.kind != DiscrepancyKind.NOT_IN_LEDGER or each.intent or channel.sole_sender:
        return True
    tags = columns.tags_in(each.record.identifier) if each.record and restored_at else []
    made = [datetime.fromtimestamp(min(UUID(tag).int >> 80, 2**42) / 1000, UTC) for tag in tags]
    return any(restored_at and at < restored_at for at in made)


def _note(news: Sequence[Discrepancy], file: Import, actor: Actor) -> None:
    """The version rises, so that nobody explains a discrepancy that they have not seen."""
    intents = {i.id: i for i in transitions.lock_all(d.intent_id for d in news if d.intent_id)}
    transitions.raise_version([intent for intent in intents.values() if intent.settled_at])
    history.write(
        history.entry(
            intents[d.intent_id], Event.DISCREPANCY, actor, d.get_kind_display(), file=file.id
        )
        for d in news
        if d.intent_id
    )
