"""The WSGI application."""

import codecs
import os
from collections.abc import Iterable
from contextlib import closing
from typing import Any

from django.core.cache import close_caches
from django.core.exceptions import TooManyFieldsSent
from django.core.signals import request_finished, request_started
from django.core.wsgi import get_wsgi_application
from django.db import close_old_connections, reset_queries
from django.http import HttpResponse, QueryDict
from django.utils.http import parse_header_parameters

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "console.settings")
_django = get_wsgi_application()
# No query log or cache is kept, and a connection goes back to the pool when its request ends.
request_started.disconnect(reset_queries)
request_started.disconnect(close_old_connections)
request_finished.disconnect(close_caches)

# Python would decode with these, but they can make text that cannot be stored.
_NOT_CHARSETS = {"punycode", "raw-unicode-escape", "unicode-escape", "utf-7"}


def application(environ: Any, start_response: Any) -> Iterable[bytes]:
    if ";" in environ.get("CONTENT_TYPE", "") and not _has_usable_charset(environ):
        # Django would fail while it made the request, before any middleware could refuse it.
        environ["CONTENT_TYPE"], environ["onceward.bad_charset"] = "", True
    response = _django(environ, start_response)
    if not isinstance(response, HttpResponse):
        return response
    # A list is written at once. Anything else is streamed.
    with closing(response):
        return [response.content]


def _has_usable_charset(environ: Any) -> bool:
    """Django takes the name of any codec, such as rot13, and ignores a name that is none."""
    try:
        name = parse_header_parameters(environ["CONTENT_TYPE"])[1].get("charset", "")
    except Exception:
        # The standard library's reader of parameters raises several kinds, and documents none.
        return False
    try:
        codec = codecs.lookup(name)
    except LookupError:
        return True
    except ValueError:
        return False
    try:
        b"\xff".decode(name, "replace")
        QueryDict(environ.get("QUERY_STRING", "").encode("latin-1"), encoding=name)
    except (LookupError, ValueError, TooManyFieldsSent):
        return False
    return codec.name not in _NOT_CHARSETS
