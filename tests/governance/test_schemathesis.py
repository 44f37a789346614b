from contextlib import suppress

import pytest
import schemathesis
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.errors import Unsatisfiable
from schemathesis import GenerationMode
from schemathesis.checks import not_a_server_error
from schemathesis.core.control import SkipTest

from console.web.wsgi import application

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("mode", [GenerationMode.POSITIVE, GenerationMode.NEGATIVE])
def test_nothing_that_the_openapi_document_suggests_is_a_5xx(team, mode):
    intent = team.unknown(team.channel(timeout="500ms"))
    team.owner.post("/channels/crm/pause", reason="So that no caller waits.")
    team.support.find(intent, "nothing_found")
    decision = team.support.decide(intent, "resend_at_risk").json()["id"]
    real = {"intent_id": str(intent.id), "decision_id": str(decision), "name": "none"}
    headers = {"Authorization": f"Bearer {team.owner.token}"}
    schema, calls = schemathesis.openapi.from_wsgi("/api/v1/openapi.json", application), []
    for operation in (found.ok() for found in schema.get_all_operations()):

        @settings(max_examples=15)
        @given(operation.as_strategy(generation_mode=mode), st.booleans())
        def call(case, on_real_rows):
            if on_real_rows and isinstance(case.path_parameters, dict):
                case.path_parameters.update(
                    {k: v for k, v in real.items() if k in case.path_parameters}
                )
            if on_real_rows and isinstance(case.body, dict) and "channel" in case.body:
                case.body["channel"] = "crm"
            case.call_and_validate(headers=headers, checks=[not_a_server_error])
            calls.append(case)

        # A route that takes only text has no invalid input to offer.
        with suppress(Unsatisfiable, SkipTest):
            call()
    assert len(calls) > 100
