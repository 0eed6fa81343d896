"""`MODE=client` processes behind a `worker` provider, on a real nats-server."""

import asyncio
import json
import signal
import socket
from contextlib import AsyncExitStack
from decimal import Decimal

import msgspec
import pytest

from domain.dialogue.draft import Delta
from domain.dialogue.turns import Speech, ToolSpec
from domain.ledger.usage import Usage
from services.local_servers.nats import private_nats
from services.providers.worker import wire
from services.store.connecting import connect
from tests.support.adapters import entry, fold, open_adapter, openai_at, prompt_of, running_worker
from tests.support.processes import eventually, run
from tests.support.servers import Node
from tests.support.standin import Gate, Streamed, calling, serve_standin


class Fleet:
    def __init__(self, stack, folder):
        self.enter, self.folder = stack.enter_async_context, folder

    async def open(self):
        self.standin = await self.enter(serve_standin())
        self.nats_stack = await self.enter(AsyncExitStack())
        self.url = (await self.nats_stack.enter_async_context(private_nats(self.folder))).url
        self.nats = (await self.enter(connect(self.url))).client
        self.router = await self.router_for("small")

    async def router_for(self, model):
        provider = entry({"provider": "worker"}, model)
        return await self.enter(open_adapter(provider, self.standin, self.nats))

    async def start(self, name="one", model="small", concurrency=16, **capabilities):
        provider = entry(openai_at(self.standin, concurrency=concurrency), model, **capabilities)
        return await self.enter(running_worker(self.folder, self.url, provider, CLIENT_ID=name))

    async def begin(self, question="Slow?"):
        """A call that has given its first word, and waits at the gate."""
        self.standin.script(question, Streamed("One", gate := Gate(), " two"))
        first = await anext(stream := self.router.stream(question))
        return asyncio.create_task(fold(stream, first)), gate


@pytest.fixture
async def fleet(tmp_path):
    async with AsyncExitStack() as stack:
        await (fleet := Fleet(stack, tmp_path)).open()
        yield fleet


async def test_workers_share_the_calls_for_their_own_model(fleet):
    await fleet.start("one"), await fleet.start("two"), await fleet.start("three", "a.b *:7b")
    results = [await fleet.router.ask("Hi") for _ in range(40)]
    assert {result.client_id for result in results} == {"one", "two"}
    assert len(fleet.standin.calls) == 40
    assert (await (await fleet.router_for("a.b *:7b")).ask("Hi")).client_id == "three"


async def test_a_model_that_no_worker_offers_is_named(fleet):
    result = await fleet.router.ask("Hi")
    assert (result.fault, str(result.error)) == ("lost", "No worker offers the model 'small'.")


async def test_calls_wait_for_a_busy_worker(fleet):
    await fleet.start(concurrency=2)
    fleet.standin.delay_s = 0.05
    results = await asyncio.gather(*(fleet.router.ask(str(number)) for number in range(12)))
    assert [result.text for result in results] == [f"Re: {number}" for number in range(12)]
    assert (len(fleet.standin.calls), fleet.standin.most_in_flight) == (12, 2)


async def test_a_busy_workers_calls_go_to_another(fleet):
    await fleet.start("one", concurrency=1)
    slow, gate = await fleet.begin()
    await fleet.start("two")
    assert {(await fleet.router.ask("Hi")).client_id for _ in range(10)} == {"two"}
    gate.opened.set()
    assert (await slow).client_id == "one"


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGSTOP])
async def test_a_worker_that_dies_or_freezes_is_lost(fleet, how):
    worker = await fleet.start()
    slow, _ = await fleet.begin()
    worker.process.send_signal(how)
    result = await slow
    assert (result.text, result.fault) == ("One", "lost")


async def test_a_silent_model_or_a_slow_reader_is_not_taken_for_a_lost_worker(fleet):
    await fleet.start()
    words = [f" {number}" for number in range(3000)]
    fleet.standin.script("Long?", Streamed("One", gate := Gate(), *words))
    first = await anext(unread := fleet.router.stream("Long?"))
    gate.opened.set()
    result = await fleet.router.given(Streamed(wire.SILENCE_S + 1.5, "Yes."))
    assert (result.error, result.text) == (None, "Yes.")
    assert (await fold(unread, first)).text == "One" + "".join(words)


async def test_a_call_stops_when_its_router_dies(fleet):
    await fleet.start(concurrency=1)
    gate = fleet.standin.hold("Slow?")
    async with connect(fleet.url) as doomed:
        await doomed.client.subscribe(reply := wire.new_reply_subject())
        call = msgspec.json.encode(wire.Call(prompt_of("Slow?")))
        await doomed.client.publish(wire.model_subject("small"), call, reply=reply)
        await gate.reached.wait()
    await asyncio.wait_for(fleet.standin.last("Slow?").disconnected.wait(), 30)
    assert (await fleet.router.ask("Hi")).text == "Re: Hi"


@pytest.mark.parametrize("second", [msgspec.json.encode(wire.End(2)), b"no frame"])
async def test_a_missing_or_unreadable_frame_is_never_passed_over(fleet, second):
    async def answer(message):
        for frame in (msgspec.json.encode(wire.Output(0, Delta("One"))), second):
            await message.respond(frame)

    await fleet.nats.subscribe(wire.model_subject("small"), cb=answer)
    result = await fleet.router.ask("Hi")
    assert (result.text, result.fault) == ("One", "lost")


async def test_a_worker_is_not_trusted_with_counts_or_with_where_we_publish(fleet):
    async def answer(message):
        for frame in (wire.Output(0, Delta("One", usage=Usage(-5, 1))), wire.End(1)):
            await fleet.nats.publish(message.reply, msgspec.json.encode(frame), reply="elsewhere")

    elsewhere = await fleet.nats.subscribe("elsewhere")
    await fleet.nats.subscribe(wire.model_subject("small", "asr"), cb=answer)
    result = await fleet.router.ask(speech=Speech(b"", "wav", Decimal(1), None))
    assert (result.error, result.text, result.usage) == (None, "One", None)
    await fleet.nats.publish("elsewhere", b"the first")
    assert (await elsewhere.next_msg(30)).data == b"the first"


async def test_a_call_and_an_answer_of_any_size_arrive(fleet):
    await fleet.start(streaming=False)
    text = "я\x01" * 400_000
    result = await fleet.router.given(calling(("save", {"text": text}), text=text))
    assert (result.text, json.loads(result.calls[0].arguments)) == (text, {"text": text})
    assert (await fleet.router.ask(text, "Bye")).text == "Re: Bye"
    assert fleet.router.standin.calls[-1].turns == [text, "Bye"]
    assert (await fleet.router.ask("Hi")).text == "Re: Hi"


async def test_a_worker_refuses_tools_that_its_model_lacks_and_calls_it_cannot_read(fleet):
    await fleet.start(tools="none")
    assert (await fleet.router.ask("Hi", tools=(ToolSpec("find"),))).fault == "no_tools"
    inbox = await fleet.nats.subscribe(reply := wire.new_reply_subject())
    await fleet.nats.publish(wire.model_subject("small"), b"{}", reply=reply)
    _, last = [wire.FRAMES.decode((await inbox.next_msg(30)).data) for _ in range(2)]
    assert (last.fault, fleet.standin.calls) == ("final", [])


async def test_on_sigterm_it_takes_no_more_finishes_what_it_can_and_exits(fleet):
    worker = await fleet.start()
    (finishing, gate), (endless, _) = await fleet.begin("Slow?"), await fleet.begin("Endless?")
    worker.process.send_signal(signal.SIGTERM)

    async def is_withdrawn():
        return "No worker" in str((await fleet.router.ask("Hi")).error)

    await eventually(is_withdrawn)
    gate.opened.set()
    assert ((await finishing).error, (await finishing).text) == (None, "One two")
    assert str((await endless).error) == "The worker was stopped in mid-call."
    assert await worker.process.wait() == 0


async def test_a_worker_outlives_a_restart_of_nats(fleet):
    worker = await fleet.start()
    slow, _ = await fleet.begin()
    await fleet.nats_stack.aclose()
    assert ((await slow).fault, (await fleet.router.ask("Hi")).fault) == ("lost", "lost")

    async def answers():
        return (await fleet.router.ask("Hi")).text

    async with private_nats(fleet.folder):
        assert await eventually(answers) == "Re: Hi"
        await asyncio.wait_for(fleet.standin.last("Slow?").disconnected.wait(), 30)
    assert await worker.stop() == 0


async def test_the_shipped_user_and_three_variables_are_enough(fleet):
    (home := fleet.folder / "shipped").mkdir()
    node = Node("nats", home)
    assert await node.start()
    try:
        variables = {"OPENAI_BASE_URL": fleet.standin.url, "OPENAI_MODEL": "small"}
        variables["DATA_DIR"] = fleet.folder / "unused"
        async with (
            running_worker(fleet.folder, node.url("worker"), **variables) as one,
            connect(node.url()) as broker,
            open_adapter(entry({"provider": "worker"}), nats=broker.client) as router,
        ):
            assert (await router.ask("Hi", "x" * 600_000)).client_id == socket.gethostname()
            assert one.log.read_text().endswith("is serving small.\n")
        assert not variables["DATA_DIR"].exists()
        refused = await run("serve", MODE="client", NATS_URL=node.url("platform"))
        assert (refused.status, "may not subscribe" in refused.err) == (1, True)
    finally:
        await node.stop()


async def test_a_client_needs_a_nats_and_installs_no_server(tmp_path):
    finished = await run("serve", MODE="client")
    assert (finished.status, "NATS_URL" in finished.err) == (1, True)
    absent = {"NATS_SERVER_PATH": tmp_path / "absent", "POSTGRES_PATH": tmp_path / "absent"}
    finished = await run("install-servers", MODE="client", **absent)
    assert (finished.status, finished.err) == (0, "")
