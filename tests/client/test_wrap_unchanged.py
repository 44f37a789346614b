"""`wrap` is invisible but for its guard, with the MCP project's own test server and our shop."""

import asyncio
import re
import subprocess
from contextlib import ExitStack, contextmanager

import mcp
import pytest
from mcp import types

from tests.support import node
from tests.support.agents import SHOP, outcome, wrapped
from tests.support.server import free_port, is_listening
from tests.support.waiting import eventually

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::mcp.MCPDeprecationWarning")]

EVERYTHING = "node_modules/@modelcontextprotocol/server-everything/dist/index.js"
DOCUMENT = "demo://resource/static/document/features.md"
CALLS = {
    "echo": {"message": "Grüße"},
    "get-sum": {"a": 1, "b": 2.5},
    "get-tiny-image": {},
    "get-structured-content": {"location": "Chicago"},
    "get-annotated-message": {"messageType": "error", "includeImage": True},
    "get-resource-links": {"count": 2},
    "get-roots-list": {},
    "trigger-sampling-request": {"prompt": "Hello"},
    "trigger-elicitation-request": {},
    "toggle-subscriber-updates": {},
}


def able(heard, action="accept"):
    """A client's callbacks, each of which notes that it was called."""

    async def elicit(_, asked):
        heard.add("elicitation")
        if action == "untick":
            return types.ElicitResult(action="accept", content={"sure": False})
        content = {"name": "support1", "sure": True} if action == "accept" else None
        return types.ElicitResult(action=action, content=content)

    async def sample(_, asked):
        heard.add("sampling")
        return types.CreateMessageResult(
            role="assistant", model="none", content=types.TextContent(text="Hi")
        )

    async def roots(_):
        heard.add("roots")
        return types.ListRootsResult(roots=[types.Root(uri="file:///shop")])

    async def notice(message):
        heard.add(getattr(message, "method", ""))

    return {
        "elicitation_callback": elicit,
        "sampling_callback": sample,
        "list_roots_callback": roots,
        "message_handler": notice,
    }


async def tour(server, heard):
    async def progress(*_):
        heard.add("progress")

    seen = {"about": (server.server_info, server.instructions, server.server_capabilities)}
    for listing in ("tools", "resources", "resource_templates", "prompts"):
        seen[listing] = await getattr(server, f"list_{listing}")()
    await server.session.set_logging_level("debug")
    await server.session.subscribe_resource(DOCUMENT)
    seen["read"] = await server.read_resource(DOCUMENT)
    seen["prompt"] = await server.get_prompt("args-prompt", {"city": "Oslo"})
    reference = types.PromptReference(name="completable-prompt")
    seen["complete"] = await server.complete(reference, {"name": "department", "value": "E"})
    for name, arguments in CALLS.items():
        seen[name] = await server.call_tool(name, arguments)
    brief = {"duration": 0.2, "steps": 2}
    seen["slow"] = await server.call_tool(
        "trigger-long-running-operation", brief, progress_callback=progress
    )
    with pytest.raises(mcp.MCPError) as raised:
        await server.read_resource("demo://nothing")
    await asyncio.to_thread(eventually, lambda: "notifications/resources/updated" in heard)
    await server.call_tool("trigger-long-running-operation", brief)
    return {name: re.sub(r"\d+:\d\d:\d\d", "", str(value)) for name, value in seen.items()} | {
        "error": raised.value.error
    }


def test_straight_and_wrapped_are_alike(live, provider):
    command, *arguments = node.command(EVERYTHING, "stdio")
    straight, through = set(), set()

    async def main():
        direct = mcp.StdioServerParameters(command=command, args=arguments)
        async with mcp.Client(direct, **able(straight)) as one:
            expected = await tour(one, straight)
        async with wrapped(
            live, provider, "--", command, *arguments, client=able(through)
        ) as other:
            assert await tour(other, through) == expected

    asyncio.run(main())
    assert (
        through
        == straight
        >= {"elicitation", "sampling", "roots", "progress", "notifications/message"}
    )


@pytest.mark.parametrize("mode", ["legacy", "auto"])
def test_a_tool_that_asks_first_acts_once_and_only_on_a_yes(live, provider, mode):
    async def main(action):
        async with wrapped(
            live,
            provider,
            "--key",
            "close_account=name",
            *SHOP,
            mode=mode,
            client=able(set(), action),
        ) as server:
            return [
                outcome(await server.call_tool("close_account", {"name": mode})) for _ in range(2)
            ]

    for no in ("decline", "untick"):
        assert (asyncio.run(main(no)), provider.effects) == ([None, None], [])
    assert (asyncio.run(main("accept")), len(provider.effects)) == ([None, "done_earlier"], 1)


@pytest.mark.parametrize("mode", ["legacy", "auto"])
def test_a_tool_that_acts_without_the_data_that_it_asked_for_acts_once(live, provider, mode):
    async def main():
        client = able(set(), "decline")
        async with wrapped(live, provider, *SHOP, mode=mode, client=client) as server:
            return [outcome(await server.call_tool("send_gift", {"name": mode})) for _ in range(2)]

    assert (asyncio.run(main()), len(provider.effects)) == ([None, "done_earlier"], 1)


@pytest.mark.parametrize("mode", ["legacy", "auto"])
def test_a_no_to_a_question_that_may_follow_the_action_proves_nothing(live, provider, mode):
    async def main():
        options, client = ("--refused", "pay", *SHOP), able(set(), "decline")
        async with wrapped(live, provider, *options, mode=mode, client=client) as server:
            return [outcome(await server.call_tool("pay", {"name": mode})) for _ in range(2)]

    assert (asyncio.run(main()), len(provider.effects)) == (["unknown", "unknown"], 1)


def test_a_session_that_the_server_forgot_is_renewed(live, provider):
    port = free_port()

    @contextmanager
    def serving():
        with subprocess.Popen(
            [*SHOP[1:], str(port)], env={**live.env, "SHOP_PROVIDER": provider.url}
        ) as process:
            try:
                eventually(lambda: is_listening(port))
                yield
            finally:
                process.kill()

    async def main():
        with (first := ExitStack()):
            first.enter_context(serving())
            async with wrapped(
                live, provider, "--", f"http://127.0.0.1:{port}/mcp", mode="legacy"
            ) as server:
                before = await server.call_tool("refund", {"order": "S-1"})
                first.close()
                with serving():
                    return [before, await server.call_tool("refund", {"order": "S-2"})]

    assert ([outcome(each) for each in asyncio.run(main())], len(provider.effects)) == (
        [None] * 2,
        2,
    )
