"""The WSGI application."""

import io
import os
from collections.abc import Iterable
from typing import Any

from django.core.wsgi import get_wsgi_application

from ledger.documents import MAX_BYTES

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "console.settings")
_django = get_wsgi_application()


def application(environ: Any, start_response: Any) -> Iterable[bytes]:
    if "chunked" in environ.get("HTTP_TRANSFER_ENCODING", "").lower():
        # Django reads a body with no stated length as empty. One byte over is enough to refuse it.
        body = io.BytesIO()
        while body.tell() <= MAX_BYTES and (chunk := environ["wsgi.input"].read(1 << 20)):
            body.write(chunk)
        environ["CONTENT_LENGTH"], environ["wsgi.input"] = str(body.tell()), body
        body.seek(0)
    return _django(environ, start_response)
