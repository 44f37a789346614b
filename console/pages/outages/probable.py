"""An import's probable matches: the list, and confirming it as one's own finding."""

import hashlib

from django.http import HttpResponse

from console.pages.common.confirm import Confirmation, ReasonForm, confirm, posted
from console.pages.common.frame import Request, page
from console.pages.common.seen import Facts, Mark, Seen
from console.pages.outages import importing
from console.queries import paging, visible
from ledger.access import roles
from reconciliation.imports import confirming
from reconciliation.models import Import


@page
def show(request: Request, import_id: int) -> HttpResponse:
    file = visible.imported(request.actor, import_id)
    roles.require_member(request.actor, file.channel.service_id)

    def act(reason: str) -> str:
        return f"{confirming.confirm(file, actor=request.actor, reason=reason)} Now decide."

    waiting = confirming.waiting(file)
    count = waiting.count()
    consequence = (
        "Each row gets the finding “accepted” under your name, and a plan can then mark it so. If "
        "a line is really another system's mail, that row's mail is never sent. Withdrawing the "
        "import takes these findings back."
    )
    listed = paging.page(waiting.select_related("intent"), ["id"], request.GET.get("cursor"), 10)
    shown = Confirmation(
        "Confirm probable matches",
        consequence,
        f"Confirm {count:,} as my finding",
        importing.where_to_decide(file),
        template="imports/probable.html",
        extra={"file": file, "count": count, "listed": listed},
        seen=Seen(request, lambda: _facts(file), lambda: confirming.lock(file)),
    )
    return confirm(request, shown, ReasonForm(posted(request)), act)


def _facts(file: Import) -> Facts:
    ids = list(confirming.waiting(file).values_list("id", flat=True))
    return {
        "The list": f"{len(ids):,} long",
        "The list has other rows now.": Mark(hashlib.sha256(repr(ids).encode()).hexdigest()),
    }
