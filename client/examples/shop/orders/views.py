from django.core.mail import send_mail
from django.db import transaction
from django.http import HttpRequest, JsonResponse
from django.views.decorators.http import require_POST
from onceward_client import outbox

from orders.models import Order

MOST_CENTS = 100_000


@require_POST
def place(request: HttpRequest) -> JsonResponse:
    with transaction.atomic():
        order = Order.objects.create(email=request.POST["email"], cents=int(request.POST["cents"]))
        outbox.submit("crm", {"order": order.pk, "cents": order.cents}, key=f"charge-{order.pk}")
        send_mail(f"Order {order.pk}", "Thank you.", "shop@example.com", [order.email])
        if order.cents > MOST_CENTS:
            transaction.set_rollback(True)
            return JsonResponse({"error": "That is too much. Nothing was charged."}, status=409)
    return JsonResponse({"order": order.pk}, status=201)
