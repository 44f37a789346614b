"""An MCP server for `wrap` to stand in for. Its effects are requests to SHOP_PROVIDER."""

import os
import sys
from uuid import uuid4

import httpx
from mcp.server.mcpserver import Context, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import CallToolResult, InputRequiredResult, TextContent, ToolAnnotations
from pydantic import BaseModel

shop = MCPServer("shop", instructions="Be kind.", log_level="ERROR")


def act(**what):
    headers = {"Idempotency-Key": str(uuid4())}
    reply = httpx.post(os.environ["SHOP_PROVIDER"], json=what, headers=headers, timeout=None)
    if reply.is_error:
        raise ToolError(f"The provider said {reply.status_code}.")
    return reply.json()


@shop.tool()
def refund(order: str, note: str = "") -> dict[str, str]:
    """Refund an order."""
    return act(order=order)


@shop.tool()
def comment(text: str, is_public: bool = True) -> dict[str, str]:
    return act(text=text)


class Charge(BaseModel):
    order: str


@shop.tool()
def charge(request: Charge, idempotency_key: str) -> dict[str, str]:
    return act(order=request.order)


@shop.tool(annotations=ToolAnnotations(idempotent_hint=True))
def paint(colour: str) -> dict[str, str]:
    return act(colour=colour)


class Sure(BaseModel):
    sure: bool


class Note(BaseModel):
    note: str


async def ask(context, message, model):
    """What the person did, or else the result that asks them."""
    if context.protocol_version < "2026":
        answer = await context.elicit(message, model)
        return "decline" if getattr(answer, "data", None) == Sure(sure=False) else answer.action
    if context.input_responses:
        answer = context.input_responses["question"]
        return "decline" if answer.content == {"sure": False} else answer.action
    question = {"message": message, "requestedSchema": model.model_json_schema()}
    asked = {"question": {"method": "elicitation/create", "params": question}}
    return InputRequiredResult.model_validate({"inputRequests": asked})


@shop.tool()
async def close_account(name: str, context: Context) -> CallToolResult | InputRequiredResult:
    if not isinstance(action := await ask(context, "Are you sure?", Sure), str):
        return action
    said = str(act(name=name)) if action == "accept" else "It stays open."
    return CallToolResult(content=[TextContent(text=said)])


@shop.tool()
async def send_gift(name: str, context: Context) -> CallToolResult | InputRequiredResult:
    if not isinstance(action := await ask(context, "A note to go with it?", Note), str):
        return action
    return CallToolResult(content=[TextContent(text=str(act(name=name)))])


@shop.tool()
async def pay(name: str, context: Context) -> CallToolResult | InputRequiredResult:
    if not context.input_responses:
        act(name=name)
    if not isinstance(action := await ask(context, "Paid. Send a receipt?", Sure), str):
        return action
    return CallToolResult(content=[TextContent(text="Paid.")])


@shop.tool()
def crash(order: str) -> None:
    act(order=order)
    os._exit(1)


@shop.tool()
async def ping(context: Context) -> str:
    await context.report_progress(1, 2)
    return str(uuid4())


@shop.tool(annotations=ToolAnnotations(read_only_hint=True))
def setting(name: str) -> str:
    return os.environ.get(name, "not set")


@shop.resource("shop://terms")
def terms() -> str:
    return "No refunds on Sundays."


@shop.resource("shop://orders/{number}")
def order(number: str) -> str:
    return f"Order {number}"


@shop.prompt()
def apologise(name: str) -> str:
    return f"Apologise to {name}."


if __name__ == "__main__":
    if sys.argv[1:]:
        shop.run("streamable-http", port=int(sys.argv[1]))
    else:
        shop.run()
