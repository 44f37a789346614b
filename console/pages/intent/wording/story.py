"""The summary at the top of a row's page: what happened, and where to look."""

import re
from urllib.parse import quote

from console.templatetags.onceward import in_zone
from ledger.actors import Actor
from ledger.models import Event, History, Intent
from ledger.providers.kit.verdict import Outcome, Stage
from reconciliation.cases.owning import TAKEN
from reconciliation.models import Decision, Status
from reconciliation.standing.known import Standing


def what_happened(intent: Intent) -> str:
    """Its latest attempt, in a sentence."""
    attempts = list(intent.attempts.all())
    if not attempts:
        return ""
    last, is_callers = attempts[-1], intent.channel.is_callers
    when = in_zone(last.claimed_at) + (f" (attempt {last.number})" if last.number > 1 else "")
    began = f"Its caller began it at {when}" if is_callers else f"Onceward tried it at {when}"
    error = last.error.rstrip(".")
    if last.ended_at is None:
        return f"{began}, and there is no answer yet."
    if intent.restored_at and last.claimed_at <= intent.restored_at and not last.answered_at:
        return "The database was restored from a backup, and this may have left since it was taken."
    if last.outcome == Outcome.ACCEPTED:
        return f"{began}, and {'reported success' if is_callers else 'the provider took it'}."
    if last.outcome == Outcome.REFUSED:
        ending = "it was refused" if last.stage == Stage.ANSWERED else "nothing was handed over"
    elif last.stage == Stage.UNREPORTED:
        return f"{began}, but {'never reported back' if is_callers else 'its worker stopped'}."
    elif is_callers:
        ending = "could not tell what came of it"
    elif last.status:
        ending = f"the provider's answer, {last.status}, proves nothing"
    else:
        return f"{began}. {error or 'No answer came'}."
    return f"{began}, but {ending}." + (f" {error}." if error else "")


def handover(known: Standing) -> History | None:
    """What a colleague last said in passing the case on, or in moving its deadline."""
    if not known.case:
        return None
    for entry in reversed(known.entries):
        if entry.event == Event.CASE_OPENED:
            break
        is_a_move = entry.event in (Event.ASSIGNED, Event.ESCALATED) and entry.reason != TAKEN
        if is_a_move and Actor.parse(entry.actor).is_a_person:
            return entry
    return None


def ended_request(known: Standing) -> Decision | None:
    """A rejection that still stands, or else the latest decision if it lapsed unanswered."""
    has_lapsed = known.decisions and known.decisions[-1].status == Status.LAPSED
    return (
        (known.rejection or (known.decisions[-1] if has_lapsed else None)) if known.case else None
    )


def look_here(intent: Intent) -> str:
    values = {
        "id": str(intent.id),
        "recipient": intent.recipient.split(", ")[0],
        "reference": intent.reference,
    }
    return re.sub(
        r"\{(id|recipient|reference)\}",
        lambda name: quote(values[name[1]], safe=""),
        intent.channel.look_here,
    )


def search_terms(intent: Intent) -> list[tuple[str, str]]:
    """What the provider's log might know it by."""
    attempts = list(intent.attempts.all())[::-1]
    terms = {
        "Recipient": intent.recipient.split(", ")[0],
        "Reference": intent.reference,
        "Provider's id": next((a.provider_id for a in attempts if a.provider_id), ""),
        "Message-ID": next((a.message_id for a in attempts if a.message_id), ""),
        "Key and tag": str(intent.id),
    }
    return [(label, value) for label, value in terms.items() if value]
