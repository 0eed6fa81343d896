"""A process may die between any two lines."""

import asyncio
import signal
from datetime import UTC, datetime

import psutil
import pytest

from domain.base import Address
from domain.conversation.request import CANCELLED
from domain.conversation.steps import CallAnswered, ModelRef, RequestFailed
from domain.errors import Unavailable
from domain.ledger.usage import Usage
from services.calls.settlement import Settlement
from services.local_servers.nats import private_nats
from services.settings.config import BillingConfig
from tests.support.processes import DOOMED, eventually
from tests.support.standin import Streamed, calling
from tests.support.workspace import direct, event

# Where the process dies, and how many calls the provider then sees in all.
STEPS = {
    "before:request.accepted": 1,
    "after:request.accepted": 1,
    "after:work.llm": None,  # a race with the call
    "before:ledger.hold_opened": 1,
    "after:ledger.hold_opened": 1,
    "before:request.call_answered": 2,
    "after:request.call_answered": 1,
    "after:ledger.charged": 1,
    "after:reply.posted": 1,
    "after:table ledgers Charged": 1,
}


async def assert_answered_once(site, ws, *questions):
    async def queues_are_empty():
        infos = [await site.nats.jsm().stream_info(stream) for stream in ("INBOX", "WORK")]
        return not any(info.state.messages for info in infos)

    await ws.outbox(at_least=len(questions))
    await eventually(queues_are_empty)
    ids = [question["id"] for question in questions]
    sent, charges, window = await ws.outbox(), await ws.entries("charged"), await ws.window()
    assert [(each["type"], each["requestId"]) for each in sent] == [
        ("reply.posted", i) for i in ids
    ]
    assert [charge["requestId"] for charge in charges] == ids
    assert (window["held"], window["used"]) == (0, sum(c["billedTokens"] for c in charges))
    assert len(await ws.charges()) == len(ids)


async def die(site, step, *events):
    doomed = await site.start(DOOMED, DIE=step)
    ws = site.workspace()
    await ws.publish(*events)
    assert await asyncio.wait_for(doomed.process.wait(), 30) == -signal.SIGKILL
    return ws


@pytest.mark.parametrize("step", STEPS)
async def test_killed_at_each_step_one_reply_one_charge_no_hold(site, step):
    ws = await die(site, step, question := direct())
    await site.start()
    await assert_answered_once(site, ws, question)
    assert STEPS[step] in (None, len(site.standin.calls))


# Where a request of three calls dies, and how many calls the provider then sees in all.
ROUND_STEPS = {
    "before:request.tool_called": 4,
    "after:request.tool_called": 3,
    "after:work.tools": 3,
    "before:request.tool_answered": 3,
    "after:request.tool_answered": 3,
    "after:request.text_written": 3,
    "before:request.completed": 4,
}


@pytest.mark.parametrize("step", ROUND_STEPS)
async def test_killed_among_rounds_no_finished_one_is_paid_for_again(site, step):
    def respond(call):
        if not call.results:
            return calling(*(("propose_task", {"title": title}) for title in "AB"))
        return Streamed("two") if "One " in call.turns else Streamed("One ", finish="length")

    site.standin.respond = respond
    ws = await die(site, step, question := direct())
    await site.start()
    request = await ws.apply(question)
    [reply], window = await ws.outbox(at_least=1), await ws.window()
    assert (reply["text"], [each["title"] for each in reply["proposals"]]) == (
        "One two",
        ["A", "B"],
    )
    assert (len(site.standin.calls), len(await ws.charges())) == (ROUND_STEPS[step], 3)
    assert (window["used"], window["held"]) == (request["billedTokens"], 0)


async def test_killed_as_it_cancels_the_request_still_ends_as_cancelled(site):
    site.standin.hold((question := direct())["text"])
    cancel = event("request.cancelled", requestId=question["id"])
    ws = await die(site, "after:request.cancel_requested", question, cancel)
    await site.start()
    [failed] = await ws.outbox(at_least=1)
    assert (failed["error"]["code"], (await ws.window())["held"]) == ("cancelled", 0)


async def test_killed_before_starting_the_next_question_of_a_thread(site):
    site.standin.delay_s = 0.5
    ws = await die(site, "after:reply.posted", *(questions := [direct(), direct()]))
    await site.start()
    await assert_answered_once(site, ws, *questions)


async def test_killed_after_a_top_up_it_counts_once(site):
    ws = await die(site, "after:ledger.tokens_purchased", event("tokens.purchased", tokens=500))
    await site.start()
    await ws.apply(event("tokens.purchased", tokens=1))
    assert (await ws.window())["balance"] == 501


async def test_with_no_llm_router_left_the_sweeper_releases_and_times_out(site):
    site.configure(deadline_s=3)
    ws = await die(site, "after:ledger.hold_opened", question := direct())
    await site.start(MODE="event-router,projector")
    [failed] = await ws.outbox(at_least=1)
    assert failed["error"]["code"] == "timeout"
    window = await ws.window()
    assert (window["held"], window["used"]) == (0, 0)
    assert "ledger.hold_released" in await ws.timeline(question["id"])


async def test_with_no_llm_router_left_the_sweeper_charges_a_recorded_answer(site):
    site.configure(timeout_s=3)
    ws = await die(site, "after:request.call_answered", direct())
    await site.start(MODE="event-router,projector")
    [charge] = await eventually(ws.charges)
    assert charge["billedTokens"] == site.standin.calls[0].tokens
    assert (await ws.window())["held"] == 0


async def call_in_hand(site):
    await site.start()
    ws, question, store = site.workspace(), direct(), await site.open_store()
    gate = site.standin.hold(question["text"])
    await ws.publish(question)
    await gate.reached.wait()
    [hold] = (await store.ledgers.latest(Address(ws.name))).state.holds.values()
    return ws, store, hold.call, gate


async def test_an_answer_that_was_stored_though_its_write_was_refused_is_charged(site):
    ws, store, call, gate = await call_in_hand(site)
    now, model = datetime.now(UTC), ModelRef(call.provider_id, call.model)
    stored = [
        CallAnswered(now, call.request_id, call.id, model, "chat", Usage(5, 2), 7),
        RequestFailed(now, call.request_id, CANCELLED),
    ]
    await store.conversations.execute(Address(ws.name, call.conversation_id), lambda _: stored)
    gate.opened.set()
    await ws.outbox(at_least=1)
    assert [each["billedTokens"] for each in await ws.entries("charged")] == [7]


async def test_no_hold_is_released_on_a_reading_of_the_log_from_before_its_call(site):
    ws, store, call, gate = await call_in_hand(site)
    stale = store.conversations.cached(Address(ws.name, call.conversation_id))
    with pytest.raises(Unavailable):
        await Settlement(store, BillingConfig()).close_as_recorded(ws.name, call, stale)
    gate.opened.set()
    assert len(await eventually(ws.charges)) == 1


async def test_a_paused_replica_that_wakes_with_an_answer_doubles_nothing(site):
    sleeper = await site.start()
    ws, question = site.workspace(), direct()
    late, current = site.standin.hold(question["text"]), site.standin.hold(question["text"])
    await ws.publish(question)
    await late.reached.wait()
    sleeper.process.send_signal(signal.SIGSTOP)
    await site.start()
    await asyncio.wait_for(current.reached.wait(), 40)
    late.opened.set()
    sleeper.process.send_signal(signal.SIGCONT)
    await asyncio.sleep(1)
    # The job is its successor's now, so the sleeper has not acknowledged it.
    assert (await site.nats.jsm().stream_info("WORK")).state.first_seq == 1
    current.opened.set()
    await assert_answered_once(site, ws, question)
    assert "request.call_abandoned" in await ws.timeline(question["id"])


async def test_a_call_longer_than_the_acknowledgement_wait_is_made_once(ws, standin):
    gate = standin.hold((question := direct())["text"])
    asyncio.get_running_loop().call_later(12, gate.opened.set)
    assert (await ws.apply(question))["status"] == "done"
    assert len(standin.calls_for(question["text"])) == 1


async def test_on_sigterm_work_in_hand_is_finished_and_charged(site):
    replica = await site.start()
    ws, question = site.workspace(), direct()
    gate = site.standin.hold(question["text"])
    await ws.publish(question)
    await gate.reached.wait()
    asyncio.get_running_loop().call_later(1, gate.opened.set)
    assert await replica.stop() == 0
    assert len(await ws.outbox()) == len(await ws.entries("charged")) == 1
    assert "error" not in replica.log.read_text()


async def test_on_sigterm_a_call_that_will_not_end_is_handed_back(site):
    replica = await site.start()
    ws, question = site.workspace(), direct()
    gate = site.standin.hold(question["text"])
    waiting = asyncio.create_task(ws.post(question))
    await gate.reached.wait()
    assert await replica.stop() == 0
    assert (await waiting).refusal == (503, "unavailable")
    await site.start()
    await assert_answered_once(site, ws, question)


async def test_an_answer_in_hand_outlives_a_restart_of_nats(site):
    await site.start()
    ws, question = site.workspace(), direct()
    gate = site.standin.hold(question["text"])
    await ws.publish(question)
    await gate.reached.wait()
    site.nats_server.process.kill()
    gate.opened.set()
    await site.stop_nats()
    refused = await ws.call("POST", "/events", direct())
    assert (refused.refusal, refused.headers["Retry-After"]) == ((503, "unavailable"), "2")

    async def reconnected():
        return site.nats.is_connected

    async with private_nats(site.folder):
        await eventually(reconnected)
        await assert_answered_once(site, ws, question)
        assert len(site.standin.calls) == 1
        assert (await ws.apply(direct()))["status"] == "done"


async def test_a_long_call_is_not_thrown_away_by_a_restart_of_nats(site):
    await site.start()
    ws, question = site.workspace(), direct()
    gate = site.standin.hold(question["text"])
    await ws.publish(question)
    await gate.reached.wait()
    await site.stop_nats()
    async with private_nats(site.folder):
        await asyncio.sleep(16)  # past the failed pull, and a shutdown's grace after it
        gate.opened.set()
        await assert_answered_once(site, ws, question)
    assert len(site.standin.calls) == 1


async def test_a_replica_frozen_inside_a_projection_stops_no_other(site):
    frozen = await site.start(DOOMED, DIE="after:table requests", SIGNAL="SIGSTOP")
    ws = site.workspace()
    await ws.publish(question := direct())

    async def is_frozen():
        return psutil.Process(frozen.process.pid).status() == psutil.STATUS_STOPPED

    await eventually(is_frozen)
    await site.start()
    await assert_answered_once(site, ws, question)


async def test_work_goes_on_after_every_database_connection_is_cut(site):
    await site.start()
    ws = site.workspace()
    await ws.apply(first := direct())
    await site.sql(
        """SELECT pg_terminate_backend(pid) FROM pg_stat_activity
           WHERE datname = current_database() AND pid <> pg_backend_pid()"""
    )
    await ws.apply(second := direct())
    await assert_answered_once(site, ws, first, second)
