"""A program whose module-level clients make a call, and are then used on both sides of a fork.

`python forking.py WAY FILE` prints what each call returned. An effect is a line in the file.
"""

import asyncio
import json
import multiprocessing
import os
import sys
from pathlib import Path

import onceward_client as onceward

WAY, EFFECTS = sys.argv[1], Path(sys.argv[2])
ORDERS = [f"{EFFECTS.parent.name}-{n}" for n in range(40)]
client, async_client = onceward.Client(timeout=20), onceward.AsyncClient(timeout=20)


def act(order):
    with EFFECTS.open("a") as file:
        file.write(f"{order}\n")
    return order


@client.once("sms", key=lambda order: order)
def refund(order):
    return act(order)


@async_client.once("sms", key=lambda order: order)
async def refund_soon(order):
    return act(order)


def in_a_new_loop(order):
    return asyncio.run(refund_soon(order))


def submit(order):
    return act(client.submit("crm", {"order": order}, key=order).key)


@client.once("sms", key=lambda order: order)
def with_a_child_that_exits(order):
    """The child leaves through the decorator, before its parent does."""
    if not (child := os.fork()):
        client.close()
        sys.exit()
    os.waitpid(child, 0)
    return act(order)


if WAY == "inside":
    print(json.dumps([(order, with_a_child_that_exits(order)) for order in ORDERS[:1] * 2]))
else:
    call = {"once": refund, "async": in_a_new_loop, "submit": submit}[WAY]
    first, *rest, last = ORDERS
    answers = [call(first)]
    with multiprocessing.get_context("fork").Pool(4) as pool:
        answers += pool.map(call, rest, chunksize=1)
    print(json.dumps(list(zip(ORDERS, [*answers, call(last)], strict=True))))
