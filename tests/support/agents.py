"""An MCP client of `onceward-mcp`, and the shop's server for it to wrap."""

import sys

import mcp

from tests.support.processes import ROOT

CLIENT_TESTS = ROOT / "tests" / "client"
SHOP = ("--", sys.executable, str(CLIENT_TESTS / "shop.py"))


def agent(live, provider, *arguments, mode="auto", client=None, **env):
    env = {**live.env, "SHOP_PROVIDER": provider.url, **env}
    server = mcp.StdioServerParameters(
        command="onceward-mcp", args=list(arguments), env=env, cwd=CLIENT_TESTS
    )
    return mcp.Client(server, mode=mode, **client or {})


def wrapped(live, provider, *arguments, **more):
    return agent(live, provider, "wrap", "--channel", "tools", *arguments, **more)


def outcome(result):
    return (result.meta or {}).get("onceward/outcome")
