"""The manual's first setup and its shell how-tos, against the stand-in provider that they use."""

import os
import re
import signal
import socket
import subprocess
import sys

import httpx
import pytest

from tests.support.manual import blocks, page
from tests.support.processes import ROOT, Installation
from tests.support.server import free_port
from tests.support.waiting import eventually, program

pytestmark = pytest.mark.slow


def test_a_repeat_and_a_lost_reply_each_reach_the_provider_once(tmp_path):
    program("curl")
    ports = {printed: str(free_port()) for printed in ("8001", "8025", "2525")}

    def examples(name, language):
        text = re.sub("|".join(ports), lambda port: ports[port[0]], page(name))
        return blocks(text, language)

    setup = examples("setup.md", "toml")[0] + examples("through.md", "toml")[0]
    (tmp_path / "onceward.toml").write_text(setup)
    through, mail = examples("through.md", "sh")[0], examples("smtp.md", "sh")[0]
    lost_mail = mail.replace("3001", "3002").replace("Your quote", "lose-reply")
    steps = [*examples("api.md", "sh"), through, through.replace("desk", "lose-reply")]
    command = [sys.executable, ROOT / "client/examples/provider.py", ports["8001"], ports["8025"]]
    with (
        subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as provider,
        Installation(tmp_path) as site,
    ):
        try:
            site.run("apply", "onceward.toml")
            site.serve("serve", "--smtp-port", ports["2525"])
            app = site.client()
            env = {**site.env, "ONCEWARD_URL": site.url, "ONCEWARD_TOKEN": app.token}
            for step in [each for each in (*steps, mail, lost_mail) for _ in range(2)]:
                subprocess.run(step, shell=True, env=env, check=True, capture_output=True)
            eventually(
                lambda: (
                    sorted(row["state"] for row in app.get("/intents").json()["items"])
                    == ["accepted"] * 4 + ["unknown"] * 4
                )
            )
        finally:
            provider.kill()
        assert len(provider.stdout.readlines()) == 8


def test_the_shop_runs_beside_the_demo(tmp_path):
    program("curl"), program("uv")
    port = free_port()

    def is_listening():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with Installation(tmp_path) as site:
        site.serve("demo")
        text = page("django.md").replace("http://127.0.0.1:8000", site.url)
        start, order = blocks(text.replace("8080", str(port)), "sh")
        env = {**os.environ, "SHOP_DB": str(tmp_path / "shop.db"), "UV_NO_SYNC": "1"}
        env.pop("DJANGO_SETTINGS_MODULE", None)
        inbox = eventually(lambda: re.search(r"inbox +(http://\S+)/", site.log.read_text()))[1]
        with subprocess.Popen(start, shell=True, cwd=ROOT, env=env, start_new_session=True) as shop:
            try:
                eventually(is_listening)
                subprocess.run(order, shell=True, check=True)
                for effect in ("Order 1", "1850"):
                    eventually(lambda effect=effect: effect in httpx.get(inbox).text)
            finally:
                os.killpg(shop.pid, signal.SIGKILL)
