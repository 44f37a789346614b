"""The tools for agents."""

import asyncio
import json

import jsonschema
import mcp
import pytest
from onceward_client.mcp.server import build
from onceward_client.shapes import Channel

from tests.support.live import mails, run
from tests.support.mail import DROP
from tests.support.manual import blocks, page
from tests.support.server import Reply, Server, free_port

pytestmark = pytest.mark.slow

OWN = {"send_email", "submit_action", "get_action"}


def test_an_agent_that_retries_rewords_and_restarts_causes_one_effect(live, client):
    [example] = json.loads(blocks(page("mcp.md"), "json")[0])["mcpServers"].values()
    server = mcp.StdioServerParameters(
        command=example["command"], env={**example["env"], **live.env}
    )

    async def session(*calls):
        async with mcp.Client(server) as agent:
            tools = {tool.name for tool in (await agent.list_tools()).tools}
            assert tools == OWN | {"quote-mail", "crm", "orders", "payouts"}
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


def test_each_channel_has_a_typed_tool(live, client):
    email = {"from": "a@example.com", "to": ["b@example.com"], "subject": "Typed", "text": "Hi"}
    mail = {"payload": email, "reference": "Q-10", "purpose": "note", "recipient": "b@example.com"}
    payouts = [{"payload": {"invoice": "I-1", "try": n}, "reference": f"R{n}"} for n in range(2)]

    async def session():
        async with mcp.Client(build(client, client.channels())) as agent:
            calls = [("quote-mail", mail)] * 2 + [("payouts", given) for given in payouts]
            answers = [(await agent.call_tool(*call)).structured_content for call in calls]
            wrong = await agent.call_tool("quote-mail", {**mail, "payload": {"to": 1}})
            return {tool.name: tool for tool in (await agent.list_tools()).tools}, answers, wrong

    tools, answers, wrong = asyncio.run(session())
    assert [answer["outcome"] for answer in answers] == ["done_now", "done_earlier"] * 2
    assert (len(mails(live, "Typed")), live.endpoint.copies[answers[3]["id"]]) == (1, 1)
    assert (wrong.is_error, "invalid_payload" in wrong.content[0].text) == (True, True)
    assert tools["payouts"].description.startswith("Pay an invoice.")
    assert "/invoice" in tools["payouts"].description
    assert tools["payouts"].input_schema["required"] == ["payload"]
    schema = jsonschema.Draft202012Validator(tools["quote-mail"].input_schema)
    attached = {**email, "attachments": [{"filename": "a.txt", "content": "aGk="}]}
    assert schema.is_valid({**mail, "payload": attached})
    assert not schema.is_valid({**mail, "payload": {**email, "attachments": [1]}})


def test_a_channel_cannot_take_the_name_of_another_tool(client):
    channels = [Channel(name, "http", "", [], {}) for name in ("get_action", "a.b", "a_b")]
    tools = asyncio.run(build(client, channels).list_tools())
    assert {tool.name for tool in tools} == OWN | {"get_action_2", "a_b", "a_b_2"}


class Older(Server):
    def answer(self, request):
        problem = {"code": "not_found", "status": 404}
        return Reply(404, problem, {"Content-Type": "application/problem+json"})


@pytest.mark.parametrize("is_away", [True, False])
def test_it_starts_when_onceward_is_away_or_older(live, is_away):
    async def names(url):
        env = {**live.env, "ONCEWARD_URL": url}
        async with mcp.Client(mcp.StdioServerParameters(command="onceward-mcp", env=env)) as agent:
            return {tool.name for tool in (await agent.list_tools()).tools}

    with Older() as older:
        assert (
            asyncio.run(names(f"http://127.0.0.1:{free_port()}" if is_away else older.url)) == OWN
        )


def test_help_needs_no_settings(live):
    assert "wrap" in run(live, "onceward-mcp", "--help", ONCEWARD_URL="", ONCEWARD_TOKEN="").stdout
