"""Fakes of the APIs in the manual's recipes. None honours a key, and each lists its effects."""

import base64
from collections import deque
from urllib.parse import parse_qs

from tests.support.endpoint import LOSE_REPLY
from tests.support.server import Reply, Server


def basic(credentials):
    return "Basic " + base64.b64encode(credentials.encode()).decode()


class FakeApi(Server):
    scripts_reads = True

    def __init__(self):
        super().__init__()
        self.effects, self.script = [], deque()

    def answer(self, request):
        with self.lock:
            is_scripted = self.script and (self.scripts_reads or request.method != "GET")
            step = self.script.popleft() if is_scripted else None
            if isinstance(step, Reply):
                return step
            reply = self.serve(request)
        return None if step == LOSE_REPLY else reply


class FakeSlack(FakeApi):
    secrets = {"SLACK_AUTHORIZATION": "Bearer xoxb-not-a-real-one"}
    first_id, base_path = "1503435956.000001", "/api"

    def serve(self, request):
        if (request.method, request.path) != ("POST", "/api/chat.postMessage"):
            return Reply(200, {"ok": False, "error": "unknown_method"})
        if request.headers["Authorization"] != self.secrets["SLACK_AUTHORIZATION"]:
            return Reply(200, {"ok": False, "error": "invalid_auth"})
        is_json = request.headers.get_content_type() == "application/json"
        self.effects.append(
            request.json if is_json else parse_qs(request.body.decode(), strict_parsing=True)
        )
        return Reply(200, {"ok": True, "ts": f"1503435956.{len(self.effects):06}"})


class FakeTwilio(FakeApi):
    secrets = {"TWILIO_SECRET": "not-a-real-secret"}
    first_id, base_path = "SM1", "/2010-04-01"

    def serve(self, request):
        if request.headers["Authorization"] != basic("SKXXXXXXXX:not-a-real-secret"):
            return Reply(401, {"code": 20003, "status": 401})
        if request.path != "/2010-04-01/Accounts/ACXXXXXXXX/Messages.json":
            return Reply(404, {"code": 20404, "status": 404})
        if request.headers.get_content_type() != "application/x-www-form-urlencoded":
            return Reply(400, {"status": 400})
        self.effects.append({name: v for name, [v] in parse_qs(request.body.decode()).items()})
        return Reply(201, {"sid": f"SM{len(self.effects)}", "status": "queued"})


class FakeIssues(FakeApi):
    """Lists one issue on a page, with a link to the next at its own address."""

    first_id, scripts_reads = "1", False

    def serve(self, request):
        if request.headers["Authorization"] not in self.secrets.values():
            return Reply(401, {"message": "Bad credentials"})
        project = self.base_path + self.project
        if request.method == "POST" and request.path == f"{project}/issues":
            self.effects.append(request.json if request.body else request.query)
            return Reply(201, self.issue(len(self.effects)))
        if request.path == project:
            web = "https://gitlab.example/example/shop"
            return Reply(200, {"id": 1, "url": self.url + project, "web_url": web})
        if request.path not in (f"{project}/issues", self.pages):
            return Reply(404, {"message": "Not Found"})
        page = int(request.query.get("page", 1))
        link = {"Link": f'<{self.url}{self.pages}?page={page + 1}>; rel="next"'}
        return Reply(200, [self.issue(page)], link if page < len(self.effects) else {})

    def issue(self, number):
        return {"id": number, "iid": number, "number": number, "state": "open"}


class FakeGitHub(FakeIssues):
    secrets = {"GITHUB_AUTHORIZATION": "Bearer not-a-real-token"}
    base_path, project, pages = "", "/repos/example/shop", "/repositories/1/issues"


class FakeGitLab(FakeIssues):
    secrets = {"GITLAB_AUTHORIZATION": "Bearer glpat-not-a-real-one"}
    base_path, project = "/api/v4", "/projects/example%2Fshop"
    pages = f"{base_path}{project}/issues"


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
