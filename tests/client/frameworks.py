"""One run of a scripted agent or a task, whose one tool is guarded: FRAMEWORK ORDER PROVIDER."""

import asyncio
import sys
from uuid import uuid4

import httpx
from onceward_client import AsyncClient, Client, NoResult, provider_key

FRAMEWORK, ORDER, PROVIDER = sys.argv[1:]
OPTIONS = {"key": lambda order: order, "name": "refund", "may_differ": ["note"]}
# As a real model would, it words each run differently.
ARGUMENTS = {"order": ORDER, "note": str(uuid4())}


def act():
    return httpx.post(PROVIDER, headers={"Idempotency-Key": provider_key()}, timeout=None).json()


def langgraph():
    from langchain_core.messages import AIMessage
    from langchain_core.runnables import RunnableConfig
    from langchain_core.tools import tool
    from langgraph.graph import START, MessagesState, StateGraph
    from langgraph.prebuilt import ToolNode

    @tool
    @Client().once("brief", **OPTIONS)
    def refund(order: str, note: str, config: RunnableConfig) -> dict:
        """Refund an order."""
        return act()

    said = AIMessage("", tool_calls=[{"name": "refund", "args": ARGUMENTS, "id": str(uuid4())}])
    graph = StateGraph(MessagesState)
    graph.add_node("model", lambda state: {"messages": [said]})
    graph.add_node("tools", ToolNode([refund], handle_tool_errors=NoResult))
    graph.add_edge(START, "model").add_edge("model", "tools")
    return graph.compile().invoke({"messages": [("user", "Refund it.")]})["messages"][-1].content


def pydantic_ai():
    from pydantic_ai import Agent, RunContext
    from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
    from pydantic_ai.models.function import FunctionModel

    def model(messages, info):
        if len(messages) == 1:
            return ModelResponse([ToolCallPart("refund", ARGUMENTS)])
        return ModelResponse([TextPart(str(messages[-1].parts[0].content))])

    agent = Agent(FunctionModel(model))

    @agent.tool
    @AsyncClient().once("brief", **OPTIONS)
    async def refund(context: RunContext, order: str, note: str) -> dict:
        """Refund an order."""
        return await asyncio.to_thread(act)

    return asyncio.run(agent.run("Refund it.")).output


def agents():
    from agents import Agent, RunContextWrapper, Runner, function_tool, set_tracing_disabled
    from agents.testing.model import ScriptedModel, assistant_message, function_call

    set_tracing_disabled(True)

    @function_tool(failure_error_function=lambda _, error: str(error))
    @AsyncClient().once("brief", **OPTIONS)
    async def refund(context: RunContextWrapper, order: str, note: str) -> dict:
        """Refund an order."""
        return await asyncio.to_thread(act)

    call = function_call("refund", ARGUMENTS, call_id=str(uuid4()))
    model = ScriptedModel([[call], [assistant_message("Done.")]])
    done = asyncio.run(Runner.run(Agent("support", model=model, tools=[refund]), "Refund it."))
    return done.new_items[1].output


def celery():
    from celery import Celery

    @Celery(broker="memory://").task(bind=True, acks_late=True)
    @Client().once("brief", **OPTIONS)
    def refund(self, order: str, note: str) -> dict:
        return act()

    return refund.apply(kwargs=ARGUMENTS).get()


if __name__ == "__main__":
    try:
        print(globals()[FRAMEWORK]())
    except NoResult as error:
        print(error)
