"""An export of the demo's payouts that differs from the ledger in three ways."""

from collections.abc import Sequence
from datetime import timedelta

from ledger.actors import Actor
from ledger.models import Intent
from reconciliation.files import readings
from reconciliation.imports import uploads


def compare(refunds: Sequence[Intent], *, actor: Actor) -> None:
    """Takes three accepted rows. The file is made up, and the comparison is the real one."""
    plain, doubled, changed = refunds

    def line(row: Intent, amount: object = None, provider_id: str = "", tag: bool = True) -> str:
        own_id = provider_id or (row.result or {})["id"]
        at = row.created_at + timedelta(milliseconds=1)
        fields = (own_id, at.isoformat(), f"{amount or row.amount:.2f}", "GBP", "succeeded")
        return ",".join([*map(str, fields), str(row.id) if tag else ""])

    lines = [
        "id,created,amount,currency,status,onceward_intent",
        *map(line, (plain, doubled)),
        line(doubled, provider_id="made-in-the-dashboard-1"),
        line(changed, amount=120),
        line(changed, amount=75, provider_id="made-in-the-dashboard-2", tag=False),
    ]
    file = uploads.receive(plain.channel, "payouts.csv", "\n".join(lines).encode(), actor=actor)
    file.save()
    uploads.record(file, readings.Reading(), actor=actor)
