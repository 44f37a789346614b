"""Fakes of the APIs in the manual's recipes. None honours a key, and each lists its effects."""

import base64
from collections import deque
from urllib.parse import parse_qs

from tests.support.endpoint import LOSE_REPLY
from tests.support.server import Reply, Server


def basic(credentials):
    return "Basic " + base64.b64encode(credentials.encode()).decode()


class FakeApi(Server):
    def __init__(self):
        super().__init__()
        self.effects, self.script = [], deque()

    def answer(self, request):
        with self.lock:
            step = self.script.popleft() if self.script else None
            if isinstance(step, Reply):
                return step
            reply = self.serve(request)
        return None if step == LOSE_REPLY else reply


class FakeSlack(FakeApi):
    secrets = {"SLACK_AUTHORIZATION": "Bearer xoxb-not-a-real-one"}
    first_id = "1503435956.000001"

    def serve(self, request):
        if (request.method, request.path) != ("POST", "/api/chat.postMessage"):
            return Reply(200, {"ok": False, "error": "unknown_method"})
        if request.headers["Authorization"] != self.secrets["SLACK_AUTHORIZATION"]:
            return Reply(200, {"ok": False, "error": "invalid_auth"})
        if request.headers.get_content_type() != "application/json":
            return Reply(200, {"ok": False, "error": "invalid_post_type"})
        self.effects.append(request.json)
        return Reply(200, {"ok": True, "ts": f"1503435956.{len(self.effects):06}"})


class FakeTwilio(FakeApi):
    secrets = {"TWILIO_SECRET": "not-a-real-secret"}
    first_id = "SM1"

    def serve(self, request):
        if request.headers["Authorization"] != basic("SKXXXXXXXX:not-a-real-secret"):
            return Reply(401, {"code": 20003, "status": 401})
        if request.path != "/2010-04-01/Accounts/ACXXXXXXXX/Messages.json":
            return Reply(404, {"code": 20404, "status": 404})
        if request.headers.get_content_type() != "application/x-www-form-urlencoded":
            return Reply(400, {"status": 400})
        self.effects.append({name: v for name, [v] in parse_qs(request.body.decode()).items()})
        return Reply(201, {"sid": f"SM{len(self.effects)}", "status": "queued"})


class FakeGitHub(FakeApi):
    secrets = {"GITHUB_AUTHORIZATION": "Bearer not-a-real-token"}
    first_id = "1"

    def serve(self, request):
        if request.headers["Authorization"] != self.secrets["GITHUB_AUTHORIZATION"]:
            return Reply(401, {"message": "Bad credentials"})
        if (request.method, request.path) != ("POST", "/repos/example/shop/issues"):
            return Reply(404, {"message": "Not Found"})
        self.effects.append(request.json)
        return Reply(201, {"id": 9000, "number": len(self.effects), "state": "open"})


class FakeShop(FakeApi):
    """Takes only the token that it gave last, and quotes whichever it was sent."""

    secrets = {"SHOP_SECRET": "shop-secret-1"}
    first_id = "order-1"

    def __init__(self):
        super().__init__()
        self.grants, self.token_script = [], deque()
        self.valid, self.expires_in = None, 3600

    def answer(self, request):
        if request.path != "/token":
            return super().answer(request)
        if self.token_script:
            return self.token_script.popleft()
        form = {name: value for name, [value] in parse_qs(request.body.decode()).items()}
        in_body = basic(f"{form.get('client_id')}:{form.get('client_secret')}")
        offered = request.headers["Authorization"] or in_body
        if (offered, form["grant_type"]) != (basic("onceward:shop-secret-1"), "client_credentials"):
            return Reply(401, {"error": "invalid_client", "error_description": offered})
        with self.lock:
            self.grants.append(form)
            self.valid = f"access-token-{len(self.grants)}"
        grant = {"access_token": self.valid, "token_type": "Bearer", "expires_in": self.expires_in}
        return Reply(200, grant)

    def serve(self, request):
        token = (request.headers["Authorization"] or "").removeprefix("Bearer ")
        if token != self.valid:
            return Reply(401, {"error": f"{token} has expired"})
        if request.method != "GET":
            self.effects.append(request.json)
        headers = {"Location": f"/orders?token={token}", "Set-Cookie": "session=1"}
        return Reply(200, {"id": f"order-{len(self.effects)}", "by": token}, headers)
