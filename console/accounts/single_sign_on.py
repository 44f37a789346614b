"""OpenID Connect. It signs in people whom an admin has added, and makes nobody."""

import logging
from functools import cache
from typing import Any

from django.conf import settings
from django.contrib import messages
from django.contrib.auth import login
from django.contrib.auth.models import User
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils.http import url_has_allowed_host_and_scheme

from console.models import Identity

logger = logging.getLogger(__name__)

# Registered at the identity provider, so it never changes.
CALLBACK = "/accounts/sso/callback/"


@cache
def _client(issuer: str) -> Any:
    if not issuer:
        raise Http404
    # Slow to load, and most installations never need it.
    from authlib.integrations.django_client import OAuth

    return OAuth().register(
        "sso",
        client_id=settings.OIDC_CLIENT_ID,
        client_secret=settings.OIDC_CLIENT_SECRET,
        server_metadata_url=f"{issuer.rstrip('/')}/.well-known/openid-configuration",
        client_kwargs={
            "scope": "openid email",
            "code_challenge_method": "S256",
            "default_timeout": 10,
        },
    )


def begin(request: HttpRequest) -> HttpResponse:
    client = _client(settings.OIDC_ISSUER)
    request.session["after_sso"] = request.GET.get("next", "")
    callback = (
        settings.PUBLIC_URL + CALLBACK
        if settings.PUBLIC_URL
        else request.build_absolute_uri(CALLBACK)
    )
    try:
        response: HttpResponse = client.authorize_redirect(request, callback)
    except Exception as error:
        return _turn_away(request, "The identity provider cannot be reached.", error)
    return response


def finish(request: HttpRequest) -> HttpResponse:
    client = _client(settings.OIDC_ISSUER)
    try:
        claims = client.authorize_access_token(request)["userinfo"]
    except Exception as error:
        return _turn_away(request, "The identity provider did not confirm the sign-in.", error)
    person = _person(claims)
    if person is None or not person.is_active:
        return _turn_away(
            request, "No active account has that verified email address. Ask an admin."
        )
    onward, last_visit = request.session.pop("after_sso", ""), person.last_login
    login(request, person, "django.contrib.auth.backends.ModelBackend")
    request.session.update({"by_sso": True, "last_visit": last_visit and last_visit.isoformat()})
    is_ours = onward.startswith("/") and url_has_allowed_host_and_scheme(onward, None)
    return redirect(onward if is_ours else "queue")


def _person(claims: dict[str, Any]) -> User | None:
    """By verified email the first time, and after that by the provider's own lasting id."""
    known = Identity.objects.filter(issuer=claims["iss"])
    if identity := known.filter(subject=claims["sub"]).first():
        return identity.person
    if claims.get("email_verified") is not True or not claims.get("email"):
        return None
    people = list(User.objects.filter(email__iexact=claims["email"], is_active=True)[:2])
    if len(people) != 1 or known.filter(person=people[0]).exists():
        return None
    return known.create(issuer=claims["iss"], subject=claims["sub"], person=people[0]).person


def _turn_away(request: HttpRequest, words: str, error: Exception | None = None) -> HttpResponse:
    if error:
        logger.warning("Single sign-on failed: %s", type(error).__name__)
    messages.error(request, words)
    return redirect(settings.LOGIN_URL)
