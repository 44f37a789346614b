"""The manual's shell examples."""

import json
import re

import pytest

from tests.support.endpoint import LOSE_REPLY
from tests.support.live import run
from tests.support.manual import blocks, page

pytestmark = pytest.mark.slow


def test_every_shell_example_in_the_manual(live, client):
    live.endpoint.will(LOSE_REPLY, LOSE_REPLY)
    decided, imported = (
        client.submit("orders", 1, key=key, reference=f"\x1b[2J{key}") for key in "ab"
    )
    (live.installed.folder / "activity.csv").write_text(f"key,status\n{imported.id},sent\n")
    token = live.installed.token("--person", "support1")
    shown = run(
        live, "sh", "-ec", blocks(page("clients.md"), "sh")[0], ID=decided.id, ONCEWARD_TOKEN=token
    ).stdout
    assert re.search(rf"{decided.id} +orders", shown)
    assert ("mark_accepted is applied" in shown, "\x1b" in shown) == (True, False)
    listed = json.loads(
        run(
            live, "onceward-ops", "unknown", "--channel", "orders", "--json", ONCEWARD_TOKEN=token
        ).stdout
    )
    assert [row["id"] for row in listed] == [imported.id]
    example = live.app.post(
        "/intents", content=blocks(page("api.md"), "json")[0].replace("2027", "2099")
    )
    assert example.json()["state"] == "accepted"
    for name in ("outages.md", "governance.md"):
        run(live, "sh", "-ec", "".join(blocks(page(name), "sh")))
    assert client.get(imported.id).detail["evidence"][0]["finding"] == "accepted"
    assert client.get(example.json()["id"]).detail["erased_at"]
