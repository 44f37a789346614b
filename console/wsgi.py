"""The WSGI application."""

import io
import os
from collections.abc import Iterable
from contextlib import closing
from typing import Any

from django.core.cache import close_caches
from django.core.signals import request_finished, request_started
from django.core.wsgi import get_wsgi_application
from django.db import close_old_connections, reset_queries
from django.http import HttpResponse

from ledger.formats.documents import MAX_BYTES

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "console.settings")
_django = get_wsgi_application()
# No query log or cache is kept, and a connection goes back to the pool when its request ends.
request_started.disconnect(reset_queries)
request_started.disconnect(close_old_connections)
request_finished.disconnect(close_caches)


def application(environ: Any, start_response: Any) -> Iterable[bytes]:
    if "chunked" in environ.get("HTTP_TRANSFER_ENCODING", "").lower():
        # Django reads a body with no stated length as empty. One byte over is enough to refuse it.
        body = io.BytesIO()
        while body.tell() <= MAX_BYTES and (chunk := environ["wsgi.input"].read(1 << 20)):
            body.write(chunk)
        environ["CONTENT_LENGTH"], environ["wsgi.input"] = str(body.tell()), body
        body.seek(0)
    response = _django(environ, start_response)
    if not isinstance(response, HttpResponse):
        return response
    # granian writes a list at once. Anything else it streams, through another thread.
    with closing(response):
        return [response.content]
