"""OpenID Connect: the journey to the identity provider and back."""

import logging
import os
from functools import cache
from typing import Any
from urllib.parse import urlsplit

from django.conf import settings
from django.contrib import messages
from django.contrib.auth import login
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils.http import url_has_allowed_host_and_scheme

from console.accounts import sessions, sso_people
from console.accounts.sso_claims import Claims
from ledger.errors import Forbidden, Refusal
from ledger.providers.kit.transport import proxies

logger = logging.getLogger(__name__)

# Registered at the identity provider, so it never changes.
CALLBACK = "/accounts/sso/callback/"
_UNCONFIRMED = "The identity provider did not confirm the sign-in."


def _client() -> Any:
    if not settings.OIDC_ISSUER:
        raise Http404
    is_direct = proxies.is_excepted(urlsplit(settings.OIDC_ISSUER).hostname or "")
    proxy = None if is_direct else os.environ.get(proxies.VARIABLE)
    return _register(settings.OIDC_ISSUER, settings.OIDC.scope, proxy)


@cache
def _register(issuer: str, scope: str, proxy: str | None) -> Any:
    # Slow to load, and most installations never need it.
    from authlib.integrations.django_client import OAuth

    route = {
        "proxies": {"http": proxy, "https": proxy},
        # Or HTTPS_PROXY would win. It also stops `requests` from reading the next variable.
        "trust_env": False,
        "verify": os.environ.get("REQUESTS_CA_BUNDLE") or True,
    }
    return OAuth().register(
        "sso",
        client_id=settings.OIDC_CLIENT_ID,
        client_secret=settings.OIDC_CLIENT_SECRET,
        server_metadata_url=f"{issuer.rstrip('/')}/.well-known/openid-configuration",
        client_kwargs={
            "scope": scope,
            "code_challenge_method": "S256",
            "default_timeout": 10,
            **(route if proxy else {}),
        },
    )


def begin(request: HttpRequest) -> HttpResponse:
    client = _client()
    request.session["after_sso"] = request.GET.get("next", "")
    callback = (
        settings.PUBLIC_URL + CALLBACK
        if settings.PUBLIC_URL
        else request.build_absolute_uri(CALLBACK)
    )
    try:
        response: HttpResponse = client.authorize_redirect(request, callback)
    except Exception as error:
        return _refuse(request, "The identity provider cannot be reached.", error)
    return response


def finish(request: HttpRequest) -> HttpResponse:
    client = _client()
    try:
        token = client.authorize_access_token(request)
        claims = Claims(token["userinfo"], lambda: _userinfo(client, token))
    except Exception as error:
        return _refuse(request, _UNCONFIRMED, error)
    try:
        person = sso_people.admit(claims)
    except Refusal as refusal:
        return _refuse(request, refusal.message)
    onward, last_visit = request.session.pop("after_sso", ""), person.last_login
    login(request, person, "django.contrib.auth.backends.ModelBackend")
    request.session.update({"by_sso": True, "last_visit": last_visit and last_visit.isoformat()})
    sessions.describe(request)
    is_ours = onward.startswith("/") and url_has_allowed_host_and_scheme(onward, None)
    return redirect(onward if is_ours else "queue")


def _userinfo(client: Any, token: dict[str, Any]) -> dict[str, Any]:
    if "userinfo_endpoint" not in client.server_metadata:
        return {}
    try:
        return dict(client.userinfo(token=token))
    except Exception as error:
        # Silence is not "no groups", nor "nothing against this address".
        logger.warning("Single sign-on's userinfo failed: %s", type(error).__name__)
        raise Forbidden(_UNCONFIRMED) from None


def _refuse(request: HttpRequest, words: str, error: Exception | None = None) -> HttpResponse:
    if error:
        logger.warning("Single sign-on failed: %s", type(error).__name__)
    messages.error(request, words)
    return redirect(settings.LOGIN_URL)
