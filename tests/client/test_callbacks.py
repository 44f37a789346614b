"""Callbacks, and the example receiver."""

import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from tests.support.endpoint import LOSE_REPLY
from tests.support.live import Proxy
from tests.support.manual import blocks, page
from tests.support.processes import ROOT
from tests.support.server import free_port, is_listening
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow


def test_callbacks_are_signed_stable_and_counted_once_by_the_example_receiver(
    live, client, tmp_path
):
    port = free_port()
    command = [sys.executable, ROOT / "client/examples/receiver.py", str(port)]
    with (
        subprocess.Popen(command, cwd=tmp_path, env=live.env) as receiver,
        Proxy(f"http://127.0.0.1:{port}", [None]) as proxy,
    ):
        try:
            eventually(lambda: is_listening(port))
            example = blocks(page("clients.md"), "toml")[0].replace(
                "https://quotes.example.com", proxy.url
            )
            (tmp_path / "callback.toml").write_text(example)
            live.installed.run("apply", tmp_path / "callback.toml")
            live.endpoint.will(LOSE_REPLY)
            receipt = client.submit("crm", 1, key="told")
            owner = live.installed.client("--person", "owner1")
            owner.post(
                f"/intents/{receipt.id}/evidence", json={"finding": "accepted", "source": "Log"}
            )
            version = owner.row(receipt.id)["version"]
            decision = {"action": "mark_accepted", "reason": "x", "version": version}
            assert owner.post(f"/intents/{receipt.id}/decisions", json=decision).status_code == 201
            told = "/intents?channel=quotes-callbacks"
            eventually(
                lambda: [r["state"] for r in live.app.get(told).json()["items"]] == ["accepted"] * 2
            )
        finally:
            receiver.kill()
            live.installed.apply()
    assert (len(proxy.requests), len({r.headers["webhook-id"] for r in proxy.requests})) == (3, 2)
    with closing(sqlite3.connect(tmp_path / "outcomes.db")) as stored:
        rows = stored.execute("SELECT intent, state FROM outcomes ORDER BY version").fetchall()
    assert rows == [(receipt.id, "unknown"), (receipt.id, "accepted")]
