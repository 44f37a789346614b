"""The worst day, staged with real sends: a provider that stops answering, and no pause."""

import time
from datetime import timedelta

from console.demo import documents, samples
from console.demo.inbox import Fault
from console.demo.provider import DemoProvider
from console.runtime.errors import StartupError
from ledger import db
from ledger.intake import recording
from ledger.models import Attempt

# Of each hundred rows: taken, refused, lost but replayable, lost and expired, lost with no key.
SHARES = {"taken": 78, "refused": 12, "replayable": 7, "expired": 2, "undecidable": 1}
SEND_SECONDS = 600


def stage(provider: DemoProvider, rows: int) -> None:
    counts = {fate: rows * share // 100 for fate, share in SHARES.items()}
    counts["taken"] += rows - sum(counts.values())
    numbers = iter(range(10_000, 10_000 + rows))

    def send(fate: str, fault: Fault, **more: str) -> None:
        provider.inbox.faults.extend([fault] * counts[fate])
        orders = [documents.prepare(_order(next(numbers), **more)) for _ in range(counts[fate])]
        for start in range(0, len(orders), 1000):
            recording.record(
                [order for order, _ in orders[start : start + 1000]], actor=orders[0][1]
            )
        give_up_at = time.monotonic() + SEND_SECONDS
        while provider.inbox.faults or Attempt.objects.filter(
            channel__name="orders", ended_at=None
        ):
            if time.monotonic() > give_up_at:
                raise StartupError("the demo's outage was not sent in time")
            time.sleep(0.05)

    # These leave before the channel declares the provider's key, so no replay covers them.
    samples.configure(provider, orders_are_keyed=False)
    send("undecidable", Fault.LOSE_REQUEST)
    samples.configure(provider, orders_are_keyed=True)
    useful_until = db.now() + timedelta(seconds=5 + counts["expired"] / 10)
    send("expired", Fault.LOSE_REQUEST, expires_at=useful_until.isoformat())
    send("replayable", Fault.LOSE_REQUEST)
    send("refused", Fault.REFUSE_UNHEARD)
    send("taken", Fault.LOSE_ACKNOWLEDGEMENT)
    if counts["expired"]:
        time.sleep(max(0.0, (useful_until - db.now()).total_seconds()))


def _order(number: int, **more: str) -> dict[str, object]:
    payload = {"order": f"ORD-{number}", "amount": f"{number % 90 + 10}.00", "currency": "GBP"}
    amount = {"value": payload["amount"], "currency": "GBP"}
    labels = {"reference": f"ORD-{number}", "purpose": "place-order", "recipient": f"cus_{number}"}
    return {"channel": "orders", "payload": payload, "amount": amount, **labels, **more}
