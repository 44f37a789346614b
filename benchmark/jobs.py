"""Steps that have no command of their own. Each runs in a process with a subject's settings."""

import sys
import time
from datetime import timedelta

import django


def group() -> None:
    """Gather the open cases into their incident, as the sweep would."""
    from reconciliation.incidents import outages

    outages.group()


def tally() -> None:
    """Count the incident, as a worker would."""
    from reconciliation import tallies

    tallies.precompute()


def plan() -> None:
    """Draft a plan for every unknown row, and see it through its trials on the real workers."""
    from django.contrib.auth.models import User

    from ledger.actors import Actor
    from ledger.models import Intent
    from reconciliation.models import Plan
    from reconciliation.plans import control, drafting

    owner, unknown = Actor.of(User.objects.get(username="owner1")), {"state": "unknown"}
    drafted = drafting.draft(Intent.objects.filter(**unknown), step=None, actor=owner)
    control.submit(drafted, actor=owner, reason="The file shows them.", sends_per_second=10)
    while (now := Plan.objects.get(id=drafted.id)).status != Plan.Status.DONE:
        if now.status == Plan.Status.PAUSED:
            control.resume(now, actor=owner, seen_through=now.run_through)
        time.sleep(0.05)
    if left := Intent.objects.filter(**unknown).count():
        sys.exit(f"{left} rows are still unknown.")


def retention() -> None:
    """Erase the content of every settled row that is more than a day old."""
    from console.erasure import rows as erasure_rows
    from ledger.models import Service

    Service.objects.update(content_retention=timedelta(days=1))
    if not sum(iter(erasure_rows.apply_retention, 0)):
        sys.exit("Nothing was erased.")


if __name__ == "__main__":
    django.setup()
    {"group": group, "tally": tally, "plan": plan, "retention": retention}[sys.argv[1]]()
