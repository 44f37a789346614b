"""`once`, against a running server. Effects are what the guarded functions append to a list."""

import asyncio
import inspect
import pickle
import sys
import threading
from dataclasses import dataclass, make_dataclass
from datetime import UTC, datetime, timedelta, timezone
from decimal import Decimal
from uuid import UUID, uuid4

import onceward_client as onceward
import pytest
from onceward_client import claims, values
from onceward_client.calls import Answer, Policy
from onceward_client.operations import encode
from pydantic import BaseModel, Field, HttpUrl, SecretStr

from ledger.formats import documents
from ledger.intake import names
from tests.support.live import Proxy, decide, run
from tests.support.manual import blocks, page
from tests.support.server import Reply, free_port
from tests.support.waiting import eventually, together

pytestmark = pytest.mark.slow


class Action:
    """One guarded function under a new key, called alike whether or not it is a coroutine."""

    def __init__(self, live, is_async, does=None, *, channel="sms", **options):
        self.live, self.is_async, self.channel = live, is_async, channel
        self.does = does or (lambda: {"sid": "SM1"})
        self.key, self.effects, self.options = uuid4(), [], options

    def __call__(self, text="Hi", *, url=None, retry_for=60, **more):
        def send(text):
            self.effects.append(onceward.provider_key())
            return self.does()

        where = (url or self.live.installed.url, self.live.app.token)
        options = {"key": self.key, "name": "send", **self.options, **more}

        async def asynchronously():
            async def send_soon(text):
                return send(text)

            async with onceward.AsyncClient(*where, retry_for=retry_for) as client:
                return await client.once(self.channel, **options)(send_soon)(text)

        if self.is_async:
            return asyncio.run(asynchronously())
        with onceward.Client(*where, retry_for=retry_for) as client:
            return client.once(self.channel, **options)(send)(text)

    @property
    def row(self):
        [row] = self.live.app.get("/intents", params={"key": str(self.key)}).json()["items"]
        return self.live.app.row(row["id"])


@pytest.fixture(params=[False, True], ids=["sync", "async"])
def action(request, live):
    return lambda *does, **options: Action(live, request.param, *does, **options)


def raising(error):
    def does():
        raise error

    return does


def in_doubt(action, **options):
    send = action(raising(TimeoutError()), **options)
    with pytest.raises(TimeoutError):
        send()
    return send


class Meddler(Proxy):
    """`meddle` sees each reply to a path with this ending, and says what to send instead."""

    def __init__(self, live, ending, meddle):
        super().__init__(live.installed.url, [])
        self.ending, self.meddle = ending, meddle

    def answer(self, request):
        reply = super().answer(request)
        return self.meddle(reply) if request.path.endswith(self.ending) else reply


def test_a_repeat_returns_the_first_result(action):
    send = action(reference=f"order-{uuid4()}", recipient="+447700900123")
    assert send() == send("Reworded", may_differ=["text"]) == send("Other", strict=False)
    assert send() == {"sid": "SM1"}
    row = send.row
    assert (send.effects, row["purpose"], row["recipient"]) == (
        [row["id"]],
        "send",
        "+447700900123",
    )
    for other in ({}, {"name": "refund", "strict": False}):
        with pytest.raises(onceward.KeyReused) as reused:
            send("Reworded", **other)
    assert isinstance(reused.value, onceward.NoResult)
    with pytest.raises(onceward.OncewardError, match="only in a `once` function"):
        onceward.provider_key()


def test_callers_that_race_share_one_run(live):
    send = Action(live, False)
    assert together(6, lambda _: send()) == [{"sid": "SM1"}] * 6
    assert len(send.effects) == 1


@pytest.mark.parametrize("error", [OSError("card 4242"), SystemExit("card 4242")], ids=repr)
def test_an_unlisted_exception_is_unknown(action, error):
    send = action(raising(error), refused=(ValueError,))
    with pytest.raises(type(error)):
        send()
    for text in ("Hi", "Reworded"):
        with pytest.raises(onceward.InDoubt) as doubt:
            send(text, may_differ=["text"])
    row = send.row
    assert (row["state"], len(send.effects)) == ("unknown", 1)
    assert pickle.loads(pickle.dumps(doubt.value)).intent_id == row["id"]
    assert row["attempts"][0]["error"] == f"send raised {type(error).__name__}."
    assert "card 4242" not in str(row)


def test_doubt_about_an_inner_action_is_never_a_refusal(action):
    send = action(raising(onceward.InDoubt("Inner.")), refused=Exception)
    with pytest.raises(onceward.InDoubt):
        send()
    assert send.row["state"] == "unknown"


def test_a_cancelled_coroutine_is_unknown(live, client):
    async def main():
        async with onceward.AsyncClient(live.installed.url, live.app.token) as own:
            started = asyncio.Event()

            @own.once("sms", key="cancelled", refused=Exception)
            async def send():
                started.set()
                await asyncio.Event().wait()

            task = asyncio.create_task(send())
            await started.wait()
            task.cancel()
            await task

    with pytest.raises(asyncio.CancelledError):
        asyncio.run(main())
    assert [row.state for row in client.find(key="cancelled")] == ["unknown"]


def test_a_refusal_runs_again_only_when_a_person_retries(action, owner):
    send = action(raising(ValueError()), refused=(ValueError,))
    with pytest.raises(ValueError):  # noqa: PT011
        send()
    with pytest.raises(onceward.NotDone) as not_done:
        send()
    assert not_done.value.receipt.state == "failed"
    owner.post(f"/intents/{send.row['id']}/retry", json={"reason": "Mended."}).raise_for_status()
    send.does = lambda: 7
    with pytest.raises(onceward.KeyReused):
        send("Not what was approved")
    assert (send(), send(), send.effects) == (7, 7, [send.row["id"]] * 2)


def test_a_temporary_refusal_runs_again_after_its_backoff(action):
    send = action(raising(ConnectionRefusedError()), temporary=ConnectionRefusedError)
    with pytest.raises(ConnectionRefusedError):
        send()
    send.does = lambda: None
    assert (send(), send(), len(send.effects)) == (None, None, 2)


def test_a_paused_channel_is_waited_for(live, client, action, owner):
    def switch(to):
        owner.post(f"/channels/pausable/{to}", json={"reason": "Checking."}).raise_for_status()

    switch("pause")
    send, dropped = action(channel="pausable"), action(channel="pausable")
    with pytest.raises(onceward.StillWaiting) as waiting:
        dropped(wait_for=0)
    client.cancel(waiting.value.intent_id, reason="Not wanted.")
    with pytest.raises(onceward.NotDone) as not_done:
        dropped()
    assert not_done.value.receipt.state == "closed"
    with Meddler(live, "/claims", lambda r: (r.status == 202 and switch("resume")) or r) as proxy:
        assert send(url=proxy.url) == {"sid": "SM1"}
    assert (len(send.effects), dropped.effects) == (1, [])


def test_a_persons_decision_lets_the_caller_go_on(live, action, owner):
    told, untold, resent = (in_doubt(action) for _ in range(3))
    decide(live, owner, told.row["id"], "accepted", "mark_accepted", result={"sid": "SM9"})
    decide(live, owner, untold.row["id"], "accepted", "mark_accepted")
    decide(live, owner, resent.row["id"], "nothing_found", "resend_at_risk")
    assert told() == {"sid": "SM9"}
    with pytest.raises(onceward.ResultNotKept):
        untold()
    resent.does = lambda: "again"
    assert resent() == resent() == "again"
    assert [len(send.effects) for send in (told, untold, resent)] == [1, 1, 2]


def test_a_resend_that_cannot_start_yet_asks_its_caller_back(live, action, owner):
    def switch(verb):
        owner.post(f"/channels/pausable/{verb}", json={"reason": "Now."}).raise_for_status()

    resent = in_doubt(action, channel="pausable")
    decide(live, owner, resent.row["id"], "nothing_found", "resend_at_risk")
    resent.does = lambda: "again"
    switch("pause")
    try:
        with pytest.raises(onceward.StillWaiting) as waiting:
            resent(wait_for=0)
    finally:
        switch("resume")
    assert (resent(), len(resent.effects)) == ("again", 2)

    outer = action(raising(waiting.value), refused=Exception)
    with pytest.raises(onceward.StillWaiting):
        outer()
    assert outer.row["state"] == "unknown"


def test_a_look_up_can_only_prove_acceptance(action):
    send = in_doubt(action)
    for look_up in (lambda: None, lambda text: [], raising(OSError())):
        with pytest.raises(onceward.InDoubt):
            send(look_up=look_up)

    async def soon(text):
        return [text, onceward.provider_key()]

    found = send(look_up=soon if send.is_async else lambda t: [t, onceward.provider_key()])
    assert found == send() == ["Hi", *send.effects]


def test_nothing_runs_without_onceward(action):
    send = action()
    with pytest.raises(onceward.Unreachable):
        send(url=f"http://127.0.0.1:{free_port()}", retry_for=0)
    with pytest.raises(onceward.InvalidRequest) as refusal:
        action(raising(AssertionError()), channel="crm")()
    assert (refusal.value.code, refusal.value.problem["field"]) == ("invalid_request", "channel")
    assert send.effects == []


@pytest.mark.parametrize("ending", ["/claims", "/outcome"])
def test_lost_replies_make_no_unknown(live, action, ending):
    send, losses = action(), [None, Reply(502)]
    with Meddler(live, ending, lambda reply: losses.pop() if losses else reply) as proxy:
        assert send(url=proxy.url) == {"sid": "SM1"}
    bodies = [request.body for request in proxy.requests if request.path.endswith(ending)]
    assert (len(bodies), len(set(bodies))) == (3, 1)
    assert (send.row["state"], len(send.row["attempts"]), len(send.effects)) == ("accepted", 1, 1)


def test_an_undelivered_report_costs_neither_the_value_nor_a_second_run(live, action, caplog):
    class Deaf(Proxy):
        def answer(self, request):
            return None if request.path.endswith("/outcome") else super().answer(request)

    send = action()
    with Deaf(live.installed.url, []) as proxy:
        assert send(url=proxy.url, retry_for=0) == {"sid": "SM1"}
    assert ("not delivered" in caplog.text, "SM1" in caplog.text) == (True, False)
    with pytest.raises(onceward.StillWaiting) as waiting:
        send(wait_for=0)
    assert waiting.value.receipt.state == "in_flight"
    assert len(send.effects) == 1


def test_a_spent_lease_is_given_back_unused(live):
    def call(is_reply_lost):
        send, held = Action(live, False, channel="brief"), []

        def hold_up(reply):
            if held:
                return reply
            held.append(live.app.reaches(send.row["id"], "unknown"))
            return None if is_reply_lost else reply

        with Meddler(live, "/claims", hold_up) as proxy, pytest.raises(onceward.InDoubt):
            send(url=proxy.url)
        [attempt] = send.row["attempts"]
        return attempt["outcome"], attempt["answered_late"], send.effects

    assert together(2, call) == [("refused", True, [])] * 2


def test_a_lease_is_counted_from_before_its_reply_was_held_up(live):
    lease = {"id": str(uuid4()), "provider_key": "k", "lease_seconds": 30}
    won = Answer(lease, replayed=False, has_id=True)
    with onceward.Client(live.installed.url, live.app.token) as client:
        assert client._run(claims._start(Policy(0), won, "c", asked_at=-30)) is None


def test_the_lease_is_renewed_even_while_the_event_loop_is_blocked(live):
    def outlast_a_renewal():
        first = send.row["attempts"][0]["lease_until"]
        return eventually(lambda: send.row["attempts"][0]["lease_until"] != first)

    send = Action(live, True, outlast_a_renewal, channel="brief")
    assert (send(), send.row["state"]) == (True, "accepted")
    eventually(lambda: all(t.name != "onceward-lease" for t in threading.enumerate()))


@pytest.mark.parametrize(
    "value",
    [object(), float("nan"), "x" * 300_000, "x" * 2_000_000, {"paid": Decimal("1.10")}, "\ud800"],
    ids=["object", "nan", "large", "huge", "decimal", "surrogate"],
)
def test_a_result_that_cannot_be_kept_is_still_returned_once(live, value):
    send = Action(live, False, lambda: value)
    assert send() is value
    with pytest.raises(onceward.ResultNotKept):
        send()
    assert (send.row["state"], len(send.effects)) == ("accepted", 1)


class Refund(BaseModel):
    amount: Decimal
    token: SecretStr | None = None


def test_restore_rebuilds_a_result(action):
    send = action(lambda: Refund(amount=Decimal("47500.10")), restore=Refund.model_validate)
    assert repr(send()) == repr(send())
    assert len(send.effects) == 1


def test_without_a_key_the_name_and_arguments_make_one(live, client):
    effects = []

    def pay(order: str, amount: float = 5, *, note=None, **more) -> str:
        """Pay an order."""
        effects.append(onceward.provider_key())
        return effects[-1]

    guarded = client.once("sms", ignore=["note"])(pay)
    assert (guarded.__doc__, inspect.signature(guarded)) == (pay.__doc__, inspect.signature(pay))
    assert guarded("A") == guarded(amount=5.0, order="A") == guarded("A", 5, note=object())
    assert guarded("A", a=1, b=2) == guarded("A", b=2, a=1)
    guarded("A", 6)
    client.once("sms", ignore=["note"], name="other")(pay)("A")
    assert len(effects) == 4
    assert client.get(effects[0]).key.startswith("content1:")
    loop = []
    loop.append(loop)
    for wrong in (object(), loop, {1: 1, "1": 2}, Refund(amount=1, token="secret")):
        with pytest.raises(TypeError, match="No key can be made from its argument 'amount'"):
            guarded("B", wrong)
    assert len(effects) == 4


def test_the_key_of_given_arguments_never_changes():
    @dataclass
    class Line:
        sku: UUID
        tags: frozenset

    noon = datetime(2027, 1, 1, 12, tzinfo=UTC)
    given = [Line(UUID(int=1), frozenset("cab")), Decimal("10.50"), noon, b"x", (1, None)]
    alike = [given[0], 10.5, noon.astimezone(timezone(timedelta(hours=1))), b"x", [1.0, None]]
    pinned = "db2797de76b1985fb4aee8c3de470ac4149f8f2598e31674a92aec818581421e"

    def key(value):
        return names.of_call(documents.load(encode(values.as_json(value))), "").key

    assert key(given) == key(alike) == f"content1:{pinned}"
    assert key(10**40) != key(10**40 + 1)


def test_a_values_class_and_a_functions_module_tell_actions_apart(client):
    Charge, Credit = (make_dataclass(name, ["order"]) for name in ("Charge", "Credit"))
    order, effects = str(uuid4()), []

    def move(item):
        effects.append(item)

    for module in ("billing", "shipping", "billing"):
        move.__module__ = module
        for item in (Charge(order), Credit(order)):
            client.once("sms")(move)(item)
    assert effects == [Charge(order), Credit(order)] * 2


class Link(BaseModel):
    url: HttpUrl = Field(alias="href")
    paid: Decimal


def test_pydantic_writes_and_restores_its_own(client):
    effects = []

    @client.once("sms")
    def shorten(link: Link) -> list[Link]:
        effects.append(link)
        return [link]

    links = [Link(href=f"https://example.com/{uuid4()}", paid="1.10") for _ in range(2)]
    assert [shorten(link) for link in links * 2] == [[link] for link in links * 2]
    assert effects == links


def test_a_langgraph_interrupt_is_a_pause_and_not_a_doubt(live, client):
    types = pytest.importorskip("langgraph.types")
    from langgraph.checkpoint.memory import InMemorySaver
    from langgraph.graph import START, StateGraph

    key, effects, thread = str(uuid4()), [], {"configurable": {"thread_id": "1"}}

    @client.once("sms", key=key)
    def refund(order):
        for _ in range(10):
            types.interrupt("Are you sure?")
        effects.append(order)

    graph = (
        StateGraph(dict).add_node("refund", lambda state: refund("A-1")).add_edge(START, "refund")
    )
    run = graph.compile(checkpointer=InMemorySaver())
    run.invoke({}, thread)
    [row] = client.find(key=key)
    assert (row.state, effects) == ("queued", [])
    for _ in range(10):
        run.invoke(types.Command(resume="yes"), thread)
    assert (client.get(row.id).state, effects) == ("accepted", ["A-1"])


def test_a_twin_of_an_accepted_call_waits_for_approval(live, action, owner):
    first, second = (action(reference=reference) for reference in [str(uuid4())] * 2)
    first()
    with pytest.raises(onceward.AwaitingApproval) as waiting:
        second()
    assert waiting.value.receipt.awaits_approval == {"why": "look_alike", "intent": first.row["id"]}
    said = {"action": "same_action", "reason": "One order.", "intents": [second.row["id"]]}
    owner.post("/decisions", json=said).raise_for_status()
    assert (second(), second.effects) == ({"sid": "SM1"}, [])


def test_self_is_never_guessed_at(client):
    @dataclass
    class Account:
        number: str

        @client.once("sms")
        def close(self):
            raise AssertionError

        @client.once("sms", key=lambda self: f"account-{self.number}")
        def freeze(self) -> None:
            frozen.append(self.number)

    frozen = []
    with pytest.raises(TypeError, match=r"ignore=\['self'\]"):
        Account("1").close()
    for number in "121":
        Account(number).freeze()
    assert frozen == ["1", "2"]


def test_mistakes_are_named_before_anything_runs(client):
    def plain(order):
        raise AssertionError

    async def coroutine():
        raise AssertionError

    def generator():
        yield

    for says, mistake in (
        ("AsyncClient.once", lambda: client.once("sms")(coroutine)),
        ("use Client.once", lambda: onceward.AsyncClient("http://x", "x").once("sms")(plain)),
        ("generator", lambda: client.once("sms")(generator)),
        ("no name", lambda: client.once("sms")(lambda: 1)),
        ("name of a channel", lambda: client.once(plain)(plain)),
        ("no option 'refuse'", lambda: client.once("sms", refuse=ValueError)(plain)),
        ("subclasses of Exception", lambda: client.once("sms", refused=[ValueError])(plain)),
        ("`ignore`", lambda: client.once("sms", ignore=["ordre"])(plain)),
        ("not NoneType", lambda: client.once("sms", key=lambda order: None)(plain)(1)),
        ("missing a required", lambda: client.once("sms")(plain)()),
    ):
        with pytest.raises(TypeError, match=says):
            mistake()


def test_the_manuals_examples(live):
    first, lost, look_up = blocks(page("once.md"), "python")
    assert run(live, sys.executable, "-c", first).stdout == "sending\n"
    assert run(live, sys.executable, "-c", lost).stdout == "TimeoutError\nInDoubt\n"
    assert run(live, sys.executable, "-c", look_up).stdout == "{'sid': 'SM1'}\n"
