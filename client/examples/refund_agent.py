"""A LangGraph agent whose large refunds wait for an owner.

    python refund_agent.py ORDER CENTS

It needs ONCEWARD_URL and ONCEWARD_TOKEN, REFUNDS_URL for the payment provider, and this channel:

    [[channels]]
    name = "agent-refunds"
    service = "quotes"
    provider = "caller"
    amount_at = "/arguments/cents"
    currency = "USD"
    approve_above = 50000

Run it, approve the request in the console, and run it again. A third run refunds nothing.
"""

import json
import os
import sys
from typing import Any
from urllib.request import Request, urlopen
from uuid import uuid4

from langchain_core.messages import AIMessage
from langchain_core.tools import tool
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from onceward_client import Client, NoResult, provider_key


@tool
@Client().once("agent-refunds", key=lambda order: f"refund-{order}")
def refund(order: str, cents: int) -> Any:
    """Refund an order."""
    body = json.dumps({"order": order, "cents": cents}).encode()
    request = Request(os.environ["REFUNDS_URL"], body, {"Idempotency-Key": provider_key()})
    with urlopen(request, timeout=10) as reply:
        return json.load(reply)


def model(state: MessagesState) -> dict[str, list[AIMessage]]:
    """Put a chat model here. This one always asks for the refund on the command line."""
    arguments = {"order": sys.argv[1], "cents": int(sys.argv[2])}
    call = {"name": "refund", "args": arguments, "id": str(uuid4())}
    return {"messages": [AIMessage("", tool_calls=[call])]}


def tell_the_model(error: NoResult) -> str:
    """Such as that the refund waits. LangGraph's own words would ask it to fix its call."""
    return str(error)


graph = StateGraph(MessagesState)
graph.add_node("model", model)
graph.add_node("tools", ToolNode([refund], handle_tool_errors=tell_the_model))
graph.add_edge(START, "model").add_edge("model", "tools")

if __name__ == "__main__":
    print(graph.compile().invoke({"messages": [("user", "Refund it.")]})["messages"][-1].content)
