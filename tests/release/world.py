"""What the recorded home and the upgrade test share: its configuration, and a browser."""

import base64
import hmac
import time
from html.parser import HTMLParser
from pathlib import Path

import httpx

HOME = Path(__file__).parent / "home"
# Not `.dump`, which git is told to ignore.
BACKUP = HOME / "ledger.backup"
KEYS = ("secret_key", "audit_key")
PASSWORD = "only for the release tests"
ENVIRONMENT = {
    "RELEASE_PASSWORD": PASSWORD,
    "CALLBACK_SECRET": "whsec_" + base64.b64encode(b"only for the release tests").decode(),
}
PEOPLE = """
people = [
  { username = "support1", password_env = "RELEASE_PASSWORD" },
  { username = "support2", password_env = "RELEASE_PASSWORD" },
  { username = "owner1", password_env = "RELEASE_PASSWORD" },
  { username = "admin1", password_env = "RELEASE_PASSWORD", admin = true },
]
"""


def configure(installation, provider, receiver, mail_server, people=""):
    """Lists every address in the home, so that none is left pointing at a port of the past."""
    service = f"""
    [[services]]
    name = "quotes"
    support = ["support1", "support2"]
    owners = ["owner1"]
    callback = {{ url = "{receiver.url}", secret_env = "CALLBACK_SECRET" }}
    """
    smtp = ", ".join(f"{name} = {value!r}" for name, value in mail_server.settings.items())
    http = f'provider = "http"\nsettings = {{ url = "{provider.url}" }}'
    own = {
        "crm": http,
        "paused": http,
        "refunds": f'{http}\ncriticality = "critical"',
        "mail": f'provider = "smtp"\nsettings = {{ {smtp} }}',
    }
    channels = [
        f"""
        [[channels]]
        name = "{name}"
        service = "quotes"
        settle_time = "0s"
        pause_after = 0
        duplicate_window = "forever"
        {lines}
        """
        for name, lines in own.items()
    ]
    (installation.folder / "release.toml").write_text("\n".join([people, service, *channels]))
    installation.run("apply", "release.toml")


def submit(app, request, **headers):
    headers |= {"Idempotency-Key": request["key"]} if request["key"] else {}
    headers["Content-Type"] = "application/json"
    return app.post("/intents", content=request["body"].encode(), headers=headers)


def code_for(secret):
    """RFC 6238, as an authenticator app works it out."""
    digest = hmac.digest(base64.b32decode(secret), (int(time.time()) // 30).to_bytes(8), "sha1")
    start = digest[-1] & 15
    return f"{(int.from_bytes(digest[start : start + 4]) & 0x7FFFFFFF) % 10**6:06}"


class _HiddenFields(HTMLParser):
    def __init__(self, page):
        super().__init__()
        self.found = {}
        self.feed(page)

    def handle_starttag(self, tag, attributes):
        given = dict(attributes)
        if tag == "input" and given.get("type") == "hidden":
            self.found[given["name"]] = given.get("value") or ""


class Browser(httpx.Client):
    def __init__(self, installation):
        super().__init__(base_url=installation.url, follow_redirects=True, timeout=120)

    def fill(self, page, to=None, files=None, **fields):
        data = _HiddenFields(self.get(page).text).found | fields
        return self.post(to or page, data=data, files=files)

    def sign_in(self, username, code=""):
        self.fill("/accounts/login/", username=username, password=PASSWORD, code=code)
        return self.get("/accounts/").url.path == "/accounts/"
