"""The tools for agents."""

import asyncio
import json

import mcp

from tests.client.helpers import mails
from tests.support.mail import DROP
from tests.support.manual import blocks, page


def test_an_agent_that_retries_rewords_and_restarts_causes_one_effect(live, client):
    [example] = json.loads(blocks(page("clients.md"), "json")[0])["mcpServers"].values()
    server = mcp.StdioServerParameters(
        command=example["command"], env={**example["env"], **live.env}
    )

    async def session(*calls):
        async with mcp.Client(server) as agent:
            tools = {tool.name for tool in (await agent.list_tools()).tools}
            assert tools == {"send_email", "submit_action", "get_action"}
            return [(await agent.call_tool(*call)).structured_content for call in calls]

    def attempt(n):
        worded = {
            "to": ["Agent <a@example.com>", "A@example.com"][n % 2],
            "purpose": ["Quote note", "quote_note"][n % 2],
        }
        return "send_email", {
            "subject": f"Agent try {n}",
            "text": "Hi",
            "reference": "Q-9",
            **worded,
        }

    live.mail.faults["."] = DROP
    answers = asyncio.run(session(*map(attempt, range(5)))) + asyncio.run(
        session(*map(attempt, range(5, 10)))
    )
    assert {(answer["outcome"], answer["id"]) for answer in answers} == {
        ("unknown", answers[0]["id"])
    }
    assert "with a person" in answers[9]["message"]
    assert len(mails(live, "Agent try")) == 1
    refund = {"channel": "crm", "reference": "INV-9", "purpose": "refund", "recipient": "cus_1"}
    calls = [("submit_action", {**refund, "payload": {"amount": n}}) for n in (1, 1, 2)]
    later = asyncio.run(session(*calls, ("get_action", {"id": answers[0]["id"]})))
    assert [answer["outcome"] for answer in later] == [
        "done_now",
        "done_earlier",
        "done_earlier",
        "unknown",
    ]
