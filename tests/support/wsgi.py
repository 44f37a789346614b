"""Posting a stream to the real WSGI application."""

from wsgiref.util import setup_testing_defaults

from console.web import wsgi


def post(path, stream, *, token="", length=None, **more):
    """Through the real WSGI application. Without a length, the body comes in chunks."""
    environ = {"REQUEST_METHOD": "POST", "PATH_INFO": path, "wsgi.input": stream, **more}
    environ |= {"CONTENT_LENGTH": str(length)} if length else {"HTTP_TRANSFER_ENCODING": "chunked"}
    environ |= {"HTTP_AUTHORIZATION": f"Bearer {token}", "HTTP_PREFER": "respond-async"}
    setup_testing_defaults(environ)
    statuses = []
    body = b"".join(wsgi.application(environ, lambda status, _: statuses.append(status)))
    return int(statuses[0][:3]), body
