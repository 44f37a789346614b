"""A peer behind Django, on Onceward's routes. It has no middleware, tokens or validation."""

import os
from collections.abc import Callable
from contextlib import closing
from typing import Any

import dj_database_url
import django
import orjson
import urllib3
from django.conf import settings
from django.core.wsgi import get_wsgi_application
from django.http import HttpRequest, HttpResponse
from django.urls import path

DATABASE_URL, PROVIDER_URL = os.environ["DATABASE_URL"], os.environ["PROVIDER_URL"]
CONCURRENCY = int(os.environ["CONCURRENCY"])

# The key and payload of one action.
Action = tuple[str, dict[str, Any]]

urlpatterns: list[Any] = []
_provider = urllib3.connection_from_url(PROVIDER_URL, maxsize=64, retries=False)

settings.configure(
    ALLOWED_HOSTS=["*"],
    ROOT_URLCONF=__name__,
    DATABASES={
        "default": {
            **dj_database_url.parse(DATABASE_URL),
            "OPTIONS": {"pool": {"min_size": 4, "max_size": 20}},
        }
    },
)
django.setup()


def call_provider(payload: dict[str, Any]) -> str:
    return _provider.urlopen("POST", "/", orjson.dumps(payload)).data.decode()


def application_for(
    enqueue: Callable[[Action], object],
    enqueue_all: Callable[[list[Action]], object],
    run_and_wait: Callable[[Action], object],
) -> Any:
    def single(request: HttpRequest) -> HttpResponse:
        action = request.META["HTTP_IDEMPOTENCY_KEY"], orjson.loads(request.body)["payload"]
        (enqueue if "HTTP_PREFER" in request.META else run_and_wait)(action)
        return HttpResponse(b"{}")

    def batch(request: HttpRequest, key: str) -> HttpResponse:
        items = orjson.loads(request.read())["items"]
        enqueue_all([(item["key"], item["payload"]) for item in items])
        return HttpResponse(b"{}")

    urlpatterns.append(path("api/v1/intents", single))
    urlpatterns.append(path("api/v1/batches/<key>/items", batch))
    urlpatterns.append(path("healthz", lambda request: HttpResponse()))
    handler = get_wsgi_application()

    def application(environ: Any, start_response: Any) -> list[bytes]:
        # A list, as Onceward gives: granian is quicker with one.
        with closing(handler(environ, start_response)) as response:
            return [response.content]

    return application
