"""OpenID Connect providers that sign in whomever a test names."""

import subprocess
import time
from contextlib import contextmanager
from urllib.parse import parse_qsl, urlencode, urlsplit
from uuid import uuid4

import httpx
from authlib.oauth2.rfc7636 import create_s256_code_challenge
from joserfc import jwt
from joserfc.jwk import RSAKey

from tests.support import node
from tests.support.server import Reply, Server


def new_key():
    return RSAKey.generate_key(2048, {"kid": "only"})


@contextmanager
def real_provider(redirect):
    """The npm package oidc-provider. Gives its issuer."""
    command = node.command("identity_server.mjs", redirect)
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as run:
        yield next(line.strip() for line in run.stdout if line.startswith("http://"))
        run.communicate()


def sign_in_there(authorize_url, **person):
    """Where the real provider sends the person's browser afterwards."""
    with httpx.Client(trust_env=False, timeout=60) as browser:
        form = browser.get(authorize_url).next_request.url
        onward = browser.post(form, json=person).next_request.url
        return browser.get(onward).headers["Location"]


class FakeIdentityProvider(Server):
    """For what a real one will not do, such as signing with the wrong key."""

    def __init__(self):
        super().__init__()
        self.key, self._grants = new_key(), {}
        self.userinfo = None

    def consent(self, authorize_url, claims, key=None):
        """Where the person's browser is sent once they have signed in."""
        asked, code = dict(parse_qsl(urlsplit(authorize_url).query)), uuid4().hex
        now = int(time.time())
        usual = {"iss": self.url, "aud": asked["client_id"], "nonce": asked["nonce"]}
        usual |= {"iat": now, "exp": now + 300}
        token = jwt.encode({"alg": "RS256", "kid": "only"}, usual | claims, key or self.key)
        self._grants[code] = (asked["code_challenge"], token)
        return f"{asked['redirect_uri']}?{urlencode({'code': code, 'state': asked['state']})}"

    def answer(self, request):
        if request.path == "/keys":
            return Reply(body={"keys": [self.key.as_dict(private=False)]})
        if request.path == "/token":
            form = dict(parse_qsl(request.body.decode()))
            challenge, token = self._grants.pop(form["code"])
            if create_s256_code_challenge(form["code_verifier"]) != challenge:
                return Reply(400, {"error": "invalid_grant"})
            return Reply(body={"access_token": "a", "token_type": "Bearer", "id_token": token})
        if request.path == "/me":
            return self.userinfo
        places = {"authorization_endpoint": "/in", "token_endpoint": "/token", "jwks_uri": "/keys"}
        places |= {"userinfo_endpoint": "/me"} if self.userinfo else {}
        return Reply(body={"issuer": self.url} | {k: self.url + v for k, v in places.items()})
