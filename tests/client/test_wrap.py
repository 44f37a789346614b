"""`onceward-mcp wrap`, as a process between an MCP client and a real MCP server."""

import asyncio
import json
import subprocess
from contextlib import suppress

import mcp
import pytest
from onceward_client.mcp import options as mcp_options

from tests.client import shop
from tests.support.agents import SHOP, agent, outcome, wrapped
from tests.support.endpoint import STALL
from tests.support.live import Proxy
from tests.support.manual import blocks, page
from tests.support.server import Reply, free_port, is_listening
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow


async def everything(server):
    return [
        server.instructions,
        server.server_info.name,
        (await server.list_tools()).tools,
        (await server.list_resources()).resources,
        (await server.list_resource_templates()).resource_templates,
        (await server.list_prompts()).prompts,
        (await server.read_resource("shop://terms")).contents,
        (await server.read_resource("shop://orders/7")).contents,
        (await server.get_prompt("apologise", {"name": "the customer"})).messages,
    ]


def test_the_manuals_example_changes_nothing_but_repeats(live, provider):
    [example] = json.loads(blocks(page("mcp.md"), "json")[1])["mcpServers"].values()

    async def main():
        async with agent(live, provider, *example["args"]) as one, mcp.Client(shop.shop) as direct:
            assert await everything(one) == await everything(direct)
            first = await one.call_tool("refund", {"order": "W-1"})
            for name, seen in (("ONCEWARD_TOKEN", "not set"), ("SHOP_PROVIDER", provider.url)):
                assert (await one.call_tool("setting", {"name": name})).content[0].text == seen
        async with agent(live, provider, *example["args"], mode="legacy") as restarted:
            return first, await restarted.call_tool("refund", {"order": "W-1", "note": "Again"})

    first, repeat = asyncio.run(main())
    assert first.structured_content == repeat.structured_content == {"id": "effect-1"}
    assert (repeat.content[1:], outcome(first)) == (first.content, None)
    assert (outcome(repeat), "done earlier" in repeat.content[0].text) == ("done_earlier", True)
    assert len(provider.effects) == 1


def test_only_a_listed_error_is_a_refusal(live, provider):
    options = ("--pass", "ping", "--refused", "refund=said 402")
    provider.will(402, 402, 500)
    progress = []

    async def note(done, total, message):
        progress.append((done, total))

    async def main():
        async with wrapped(live, provider, *options, *SHOP) as server:
            pings = [await server.call_tool("ping", progress_callback=note) for _ in range(2)]
            assert pings[0].content != pings[1].content
            return [
                outcome(await server.call_tool(*call))
                for call in (
                    *[("refund", {"order": "W-2"})] * 2,
                    *[("refund", {"order": "W-3"})] * 2,
                    ("refund", {"order": 4}),
                    ("nonsense", {}),
                    ("comment", {"text": "W-5"}),
                    ("comment", {"text": "W-5", "is_public": True}),
                    ("crash", {"order": "W-6"}),
                )
            ]

    assert asyncio.run(main()) == [
        *["not_done"] * 2,
        *["unknown"] * 2,
        *["not_done"] * 2,
        None,
        "done_earlier",
        "unknown",
    ]
    assert (len(provider.requests), (1, 2) in progress) == (5, True)


def test_what_names_a_call_and_what_is_safe_to_do_again(live, provider):
    def charge(order, key):
        return "charge", {"request": {"order": order}, "idempotency_key": key}

    async def main(*options):
        async with wrapped(live, provider, *options, *SHOP) as server:
            return [outcome(await server.call_tool(*call)) for call in calls]

    calls = [charge("N-1", "a"), charge("N-1", "a"), charge("N-1", "b"), charge("N-2", "c")]
    calls += [("paint", {"colour": colour}) for colour in ("red", "blue", "red")]
    assert asyncio.run(main()) == [None, "done_earlier", "pending", None, None, None, None]
    assert len(provider.effects) == 5

    provider.will(404, *[500] * 6)
    calls = [("paint", {"colour": "green"}), *(("comment", {"text": f"N-{n}"}) for n in range(6))]
    calls += [("paint", {"colour": "green"}), charge("N-3", "d"), charge("N-3", "e")]
    answers = asyncio.run(main("--key", "charge=request.order"))
    assert answers == [None, *["unknown"] * 6, None, None, "done_earlier"]
    assert len(provider.effects) == 7


def test_an_agent_that_stops_waiting_makes_no_unknown(live, provider):
    provider.will(STALL)

    async def main():
        async with wrapped(live, provider, *SHOP) as server:
            call = asyncio.create_task(server.call_tool("refund", {"order": "W-7"}))
            await asyncio.to_thread(eventually, lambda: provider.effects)
            call.cancel()
            with suppress(asyncio.CancelledError):
                await call
            await server.list_tools()
            provider.release.set()
            return await server.call_tool("refund", {"order": "W-7"})

    assert (outcome(asyncio.run(main())), len(provider.effects)) == ("done_earlier", 1)


def test_over_streamable_http_a_timeout_is_unknown(live, provider):
    port = free_port()
    env = {**live.env, "SHOP_PROVIDER": provider.url}
    options = ("--header", "X-Shop=SHOP_KEY", "--refused", "refund", "--timeout", "4")

    async def main(url):
        async with wrapped(live, provider, *options, "--", url, SHOP_KEY="k") as server:
            assert (await server.read_resource("shop://orders/7")).contents[0].text == "Order 7"
            answers = [await server.call_tool("refund", {"order": "W-8"}) for _ in range(2)]
            provider.will(STALL)
            return answers + [await server.call_tool("refund", {"order": "W-9"}) for _ in range(2)]

    with subprocess.Popen([*SHOP[1:], str(port)], env=env) as process:
        try:
            eventually(lambda: is_listening(port))
            with Watcher(f"http://127.0.0.1:{port}", []) as watcher:
                answers = asyncio.run(main(f"{watcher.url}/mcp"))
        finally:
            process.kill()
    assert list(map(outcome, answers)) == [None, "done_earlier", "unknown", "unknown"]
    assert len(provider.effects) == 2
    sent = {(asked.headers["X-Shop"], asked.headers["Authorization"]) for asked in watcher.requests}
    assert sent == {("k", None)}


class Watcher(Proxy):
    def answer(self, request):
        return super().answer(request) if request.method == "POST" else Reply(405)


def test_without_onceward_only_unguarded_tools_work(live, provider):
    async def main(url):
        async with wrapped(live, provider, *SHOP, ONCEWARD_URL=url) as server:
            assert not (await server.call_tool("setting", {"name": "X"})).is_error
            return await server.call_tool("refund", {"order": "W-10"})

    class Stranger(Proxy):
        def answer(self, request):
            return Reply(404, b"<html>", {"Content-Type": "text/html"})

    with Stranger("", []) as stranger:
        assert (outcome(asyncio.run(main(stranger.url))), provider.requests) == ("pending", [])


@pytest.mark.parametrize(
    ("arguments", "says"),
    [
        (("--channel", "crm", *SHOP), "no channel 'crm' whose provider is `caller`"),
        (("--channel", "tools", "--key", "refund=ordre", *SHOP), "no argument 'ordre'"),
        (("--channel", "tools", "--key", "charge=request.id", *SHOP), "no argument 'request.id'"),
        (("--channel", "tools", "--", "./no-such-server"), "did not start"),
    ],
)
def test_a_mistake_stops_the_start(live, arguments, says):
    done = subprocess.run(
        ["onceward-mcp", "wrap", *arguments], env=live.env, input="", capture_output=True, text=True
    )
    assert (done.returncode, says in done.stderr, "Traceback" in done.stderr) == (1, True, False)


@pytest.mark.parametrize(
    ("options", "says"),
    [
        ("--key refund", "TOOL=ARG"),
        ("--key a=b --key a=c", "twice"),
        ("--key a=b --pass a", "both"),
        ("--refused a=(", "regular expression"),
        ("--timeout 0", "above 0"),
        ("--header A=NOT_SET_ANYWHERE", "that is set"),
    ],
)
def test_bad_options_are_named(capsys, options, says):
    with pytest.raises(SystemExit):
        mcp_options.read(["wrap", "--channel", "tools", *options.split(), "--", "server"])
    assert says in capsys.readouterr().err.splitlines()[-1]
