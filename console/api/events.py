"""`/events/{channel}`: where providers post. They prove who they are in their own ways."""

import logging

from django.http import HttpRequest, HttpResponse, JsonResponse
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_POST

from console.api import bodies, problems, uploads
from ledger import db
from ledger.errors import Refusal
from ledger.models import Channel
from ledger.providers.kit.environment import NotConfigured
from ledger.providers.kit.events import Forged, Inbound, Unreadable
from ledger.providers.kit.transport.web import NoAnswer
from reconciliation.evidence import provider_events

logger = logging.getLogger(__name__)

MAX_BYTES = 2 * 1024 * 1024


@csrf_exempt
@require_POST
def receive(request: HttpRequest, name: str) -> HttpResponse:
    try:
        channel = Channel.objects.filter(name=name).first()
        if channel is None or not channel.adapter.takes_events:
            return problems.respond(404, "not_found", "No channel takes events at this address.")
        inbound = Inbound(request.headers, bodies.read(request, MAX_BYTES, uploads.STRANGERS))
        return JsonResponse({"new": provider_events.receive(channel, inbound)})
    except Refusal as refusal:
        return problems.of(refusal)
    except Unreadable as error:
        return problems.respond(400, "invalid_request", str(error))
    except Forged as error:
        response = problems.respond(401, "unauthenticated", str(error))
        # SNS sends its password only after being asked.
        response["WWW-Authenticate"] = 'Basic realm="events"'
        return response
    except (NotConfigured, NoAnswer, *db.UNAVAILABLE) as error:
        why = error if isinstance(error, NotConfigured | NoAnswer) else type(error).__name__
        logger.warning("An event could not be taken: %s", why)
        return problems.respond(503, "unavailable", "The event was not stored. Send it again.")
