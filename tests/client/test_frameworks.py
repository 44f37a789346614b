"""`once` inside agent frameworks and Celery, killed between the effect and its report."""

import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

from tests.client.helpers import run
from tests.support.endpoint import STALL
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
