"""`once` inside agent frameworks and Celery, killed between the effect and its report."""

import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

from tests.support.endpoint import STALL
from tests.support.live import run
from tests.support.waiting import eventually, missing

pytestmark = pytest.mark.slow

SCRIPT = Path(__file__).with_name("frameworks.py")
QUIET = {
    "LANGSMITH_TRACING": "false",
    "LANGCHAIN_TRACING_V2": "false",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "OTEL_SDK_DISABLED": "true",
}


@pytest.mark.parametrize("framework", ["langgraph", "pydantic_ai", "agents", "celery"])
def test_a_killed_run_is_not_repeated(live, client, provider, framework):
    if not find_spec(framework):
        missing(framework)
    command = [sys.executable, SCRIPT, framework, f"killed-{framework}", provider.url]
    provider.will(STALL)
    with subprocess.Popen(command, env={**live.env, **QUIET}) as process:
        try:
            eventually(lambda: provider.effects or process.poll() is not None)
        finally:
            process.kill()
    assert len(provider.effects) == 1
    assert "It is unknown whether refund" in run(live, *command, **QUIET).stdout
    [row] = client.find(key=f"killed-{framework}")
    assert (row.state, len(provider.effects)) == ("unknown", 1)
    assert provider.effects[0].headers["Idempotency-Key"] == row.id


def test_an_agent_asks_is_approved_and_refunds_once(live, client, owner, provider):
    example = Path(__file__).parents[2] / "client/examples/refund_agent.py"

    def ask():
        return run(
            live, sys.executable, example, "A-1", "900000", REFUNDS_URL=provider.url, **QUIET
        ).stdout

    told = ask()
    assert "It waits for a person" in told
    assert told.strip().endswith("Do not try it another way.")
    [row] = client.find(key="refund-A-1")
    assert not provider.effects
    release = {"action": "release", "reason": "Agreed.", "version": 1}
    owner.post(f"/intents/{row.id}/decisions", json=release).raise_for_status()
    assert ask() == ask()
    assert [effect.json["cents"] for effect in provider.effects] == [900000]
