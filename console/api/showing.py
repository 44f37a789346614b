"""Serialising rows and repeats for an actor. Showing a person a reply is checked and logged."""

from typing import Any

from console.queries.paging import Page
from ledger.access import content
from ledger.actors import Actor
from ledger.intake import receipts
from ledger.models import Intent
from ledger.states import ClosedReason
from reconciliation.evidence import provider_events
from reconciliation.standing.known import Standing


def detail(intent: Intent, actor: Actor) -> dict[str, Any]:
    attempts, receipt = list(intent.attempts.all()), receipts.of(intent)
    events = provider_events.about(intent)
    has_content = (
        receipts.has_content(intent.result or {})
        or any(attempt.reply or attempt.refused_recipients for attempt in attempts)
        or any(event.recipient for event in events)
    )
    if has_content and not content.is_shown(actor, intent):
        receipt = receipts.listed(intent, actor)
        for attempt in attempts:
            attempt.reply, attempt.refused_recipients = "", None
        for event in events:
            event.recipient = ""
    elif has_content:
        receipt = receipts.with_reply_for(actor, intent, receipt)
        for attempt in attempts:
            attempt.reply = content.reply_for(actor, intent, attempt.reply)
    content.blank_unreadable(actor, [intent])
    return {
        **vars(intent),
        **receipt,
        "waits_for_its_caller": intent.waits_for_its_caller,
        "same_as": intent.resembles if intent.closed_reason == ClosedReason.SAME_ACTION else None,
        "amount": intent.money,
        "provider_key": intent.provider_key,
        "replaces": intent.replaces.original_id if hasattr(intent, "replaces") else None,
        "replaced_by": intent.replaced_by.intent_id if hasattr(intent, "replaced_by") else None,
        "events": events,
        "closed_reason": intent.closed_reason or None,
        "attempts": attempts,
        "evidence": list(intent.evidence.all()),
        "decisions": list(intent.decisions.all()),
        "case": Standing(intent).case,
    }


def suppressions(page: Page[Any], actor: Actor) -> Page[dict[str, Any]]:
    def describe(repeat: Any) -> dict[str, Any]:
        returned = receipts.returned(repeat)
        if actor.person and returned.get("result"):
            returned["result"] = receipts.without_content(returned["result"])
        named = {
            "intent": repeat.intent_id,
            "key": repeat.intent.key,
            "channel": repeat.channel.name,
        }
        return {**vars(repeat), **named, "returned": returned}

    return Page(list(map(describe, page.items)), page.next_cursor)
