"""Screenshots and PDFs that back up a finding. They are content: read as it is, erased with it."""

import hashlib
from collections.abc import Sequence
from uuid import UUID

from django.db import transaction

from ledger import history, transitions
from ledger.access import content, roles
from ledger.actors import Actor
from ledger.errors import Conflict, Invalid, NotFound, TooLarge, printable
from ledger.models import Event, Intent
from reconciliation.models import Attachment

MAX_BYTES = 5 * 1024 * 1024
MAX_ON_A_ROW = 20
# By their first bytes, since a name or a stated type could make a page pass for a picture.
_KINDS = {
    b"\x89PNG\r\n\x1a\n": "image/png",
    b"\xff\xd8\xff": "image/jpeg",
    b"%PDF-": "application/pdf",
}


@transaction.atomic
def add(intent: Intent, *, actor: Actor, name: str, data: bytes) -> Attachment:
    roles.require_member(actor, intent.service_id)
    if len(data) > MAX_BYTES:
        raise TooLarge.about("file", f"is larger than {MAX_BYTES >> 20} MiB")
    media_type = next((kind for start, kind in _KINDS.items() if data.startswith(start)), None)
    if media_type is None:
        raise Invalid.about("file", "must be a PNG, a JPEG or a PDF")
    intent, sha256 = transitions.lock(intent.id), hashlib.sha256(data).hexdigest()
    if why := why_not(intent):
        raise Conflict(why)
    if same := intent.attachments.defer("data").filter(sha256=sha256).first():
        return same
    if intent.attachments.count() >= MAX_ON_A_ROW:
        raise Conflict(f"A row takes at most {MAX_ON_A_ROW} files.")
    saved = intent.attachments.create(
        name=printable(name, 100), media_type=media_type, sha256=sha256, data=data
    )
    # The name stays out of history, which cannot be erased.
    history.record(
        intent, Event.ATTACHED, actor, attachment=saved.id, sha256=sha256, size_bytes=len(data)
    )
    return saved


def why_not(intent: Intent) -> str:
    if intent.erased_at:
        return "This row's content has been erased, so it takes no files."
    if intent.is_sensitive or intent.channel.sensitive:
        return "This channel is sensitive, so nobody could open a file."
    return ""


def read(intent: Intent, attachment_id: int, *, actor: Actor) -> Attachment:
    found = intent.attachments.filter(id=attachment_id).first()
    if found is None:
        raise NotFound("This row has no such file. It may have been erased.")
    content.read(actor, intent)
    if not intent.history.filter(
        event=Event.ATTACHED,
        detail__attachment=found.id,
        detail__sha256=hashlib.sha256(found.data).hexdigest(),
    ).exists():
        raise Conflict("This file is not the one that was attached: its hash has changed.")
    return found


def erase(intent_ids: Sequence[UUID]) -> None:
    Attachment.objects.filter(intent__in=intent_ids).delete()
