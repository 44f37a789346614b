"""What the mail backend and the outbox share."""

import sys
from typing import Any

from django.conf import settings

OUTBOX = "onceward_client.outbox"
TWO_STEPS = f'Add "{OUTBOX}" to INSTALLED_APPS, and run `manage.py migrate`.'


def options() -> dict[str, Any]:
    return {name.lower(): value for name, value in getattr(settings, "ONCEWARD", {}).items()}


def has_outbox() -> bool:
    """By the settings, since a script may send mail without ever loading its apps."""
    return any(f"{app}.".startswith(f"{OUTBOX}.") for app in settings.INSTALLED_APPS)


def name_of_task(subject: object, recipients: object) -> dict[str, Any] | None:
    """A Celery task keeps its id when it is retried, which may be at any time."""
    running = getattr(sys.modules.get("celery"), "current_task", None)
    if not (running and running.request.id):
        return None
    request, outline = running.request, repr((subject, recipients))
    # Only this run can tell its own second mail from another run's first.
    sent = vars(request).setdefault("_onceward_sent", set())
    is_first_run = not (request.retries or (request.delivery_info or {}).get("redelivered"))
    is_second = is_first_run and outline in sent
    sent.add(outline)
    return {"by": "task", "value": request.id, "is_second": is_second}
