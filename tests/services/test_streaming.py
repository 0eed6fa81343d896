"""Text in the making, continuing it, and stopping it."""

import asyncio
import signal
from contextlib import aclosing

import pytest

from tests.support.processes import LETOPIS, environment, eventually
from tests.support.standin import Gate, Streamed, calling, error, recording
from tests.support.workspace import direct, event, text_of, unique


async def rest_of(events):
    *pieces, (name, request) = [each async for each in events]
    assert name == "end"
    return [piece for _, piece in pieces], request


def cancel(question):
    return event("request.cancelled", requestId=question["id"])


async def test_live_text_holds_the_reply_and_nothing_else(ws, standin):
    inline = '<tool_call>{"name": "load_thread_history"}</tool_call>'
    slowly = [part for letter in f"<think>hm</think>Wait.{inline}" for part in (letter, 0.002)]
    second = Streamed({"reasoning_content": "hm"}, "Да 👍", 0.05, ", done.")
    standin.script(text := unique("q"), Streamed(*slowly), second)
    live = await ws.listen_live()
    request = await ws.apply(direct(text, threadId="t"))
    await ws.hear_out()
    assert text_of(live) == request["reply"]["text"] == "Wait.\n\nДа 👍, done."
    place = {"requestId": request["id"], "conversationId": "dm-ann", "threadId": "t"}
    assert live[-1] == place | {"attempt": 1, "offset": 11, "text": ", done."}


async def test_a_reader_gets_the_whole_text_whenever_it_joins(ws, standin):
    standin.script(text := unique("q"), Streamed("One ", gate := Gate(), "two ", 0.05, "three"))
    await ws.publish(question := direct(text))
    early = ws.stream(question["id"])
    _, first = await anext(early)
    late = ws.stream(question["id"], token=ws.token("ann"))
    assert (await anext(late))[1] == first
    assert (first["offset"], first["text"]) == (0, "One ")
    gate.opened.set()
    for events in (early, late):
        pieces, request = await rest_of(events)
        assert text_of([first, *pieces]) == request["reply"]["text"] == "One two three"
    pieces, _ = await rest_of(ws.stream(question["id"]))
    assert [piece["text"] for piece in pieces] == ["One two three"]


async def test_only_the_asker_and_the_platform_may_read_a_stream(ws):
    path = f"/api/v1/requests/{(await ws.apply(direct()))['id']}/stream"
    assert (await ws.call("GET", path, token=ws.token("boss", "admin"))).status == 403
    assert (await ws.call("GET", path, token=ws.token("bob"))).status == 404


async def test_a_reader_that_leaves_in_mid_stream_does_not_stop_the_charge(ws, standin):
    standin.script(text := unique("q"), Streamed("One ", gate := Gate(), "two"))
    await ws.publish(question := direct(text))
    async with aclosing(ws.stream(question["id"])) as events:
        await anext(events)
    gate.opened.set()
    assert (await ws.apply(question))["reply"]["text"] == "One two"
    assert [charge["billedTokens"] for charge in await ws.charges()] == [standin.last(text).tokens]


BREAKS = {
    "stops": lambda: Streamed("Wrong", 0.1, end=False),
    "stalls": lambda: Streamed("Wrong", Gate()),
    "has an error inside": lambda: Streamed("Wrong", 0.1, b'data: {"error": {"code": 1}}\n\n'),
    "has broken JSON": lambda: Streamed("Wrong", 0.1, b'data: {"choices": [{\n\n', "more"),
}


@pytest.mark.parametrize("fault", BREAKS)
async def test_a_stream_that_breaks_is_replaced_by_a_new_attempt_and_costs_nothing(
    ws, standin, fault
):
    standin.script(text := unique("q"), BREAKS[fault](), Streamed("Right"))
    live = await ws.listen_live()
    request = await ws.apply(direct(text, level="inline"))
    assert [charge["billedTokens"] for charge in await ws.charges()] == [standin.last(text).tokens]
    assert [(piece["attempt"], piece["text"]) for piece in live] == [(1, "Wrong"), (2, "Right")]
    assert (request["reply"]["text"], (await ws.window())["held"]) == ("Right", 0)


def continuing(standin, text, *steps):
    """A continuation's last line is not the question, so it takes no script."""
    steps = list(steps)
    standin.respond = lambda call: steps.pop(0) if call.turns[0] == text else None


async def test_a_reply_cut_off_by_length_is_continued_as_one_text(ws, standin):
    cut = recording("openai/cut-off-by-length.sse")
    steps = cut, Streamed("a", finish="length"), error(500), Streamed('": 1}')
    continuing(standin, text := unique("q"), *steps)
    live = await ws.listen_live()
    request = await ws.apply(direct(text))
    charges = await ws.charges()
    assert request["reply"] == {"text": '{"a": 1}', "proposals": []}
    assert [(p["attempt"], p["offset"], p["text"]) for p in live] == [
        (1, 0, '{"'),
        (1, 2, "a"),
        (2, 0, '{"a": 1}'),
    ]
    assert (len(charges), charges[-1]["billedTokens"]) == (3, 80)


async def test_a_continuation_that_reasons_first_keeps_its_leading_space(ws, standin):
    steps = Streamed("Hello", finish="length"), Streamed("<think>hm</think>\n\n world")
    continuing(standin, text := unique("q"), *steps)
    assert (await ws.apply(direct(text)))["reply"]["text"] == "Hello world"


async def test_words_that_prove_to_be_reasoning_are_withdrawn(ws, standin):
    first = Streamed("Secret plan", 0.05, "\n</think>\n\nOne ", finish="length")
    continuing(standin, text := unique("q"), first, Streamed("two"))
    live = await ws.listen_live()
    request = await ws.apply(direct(text))
    await ws.hear_out()
    assert text_of(live) == request["reply"]["text"] == "One two"


async def test_an_answer_that_outlasts_its_call_is_charged_and_continued(site):
    site.configure(timeout_s=3)
    await site.start()
    ws, endless = site.workspace(), Streamed(*["word ", 0.05] * 500)
    continuing(site.standin, "q", endless, Streamed("end"))
    assert (await ws.apply(direct("q")))["reply"]["text"].endswith("word word end")
    assert [charge["estimated"] for charge in await ws.charges()] == [False, True]


async def test_a_reply_that_cannot_be_continued_is_delivered_as_cut_off(ws, standin):
    continuing(standin, text := unique("q"), Streamed("Half", finish="length"), error(401))
    assert (await ws.apply(direct(text)))["reply"] == {
        "text": "Half",
        "proposals": [],
        "cutOff": True,
    }


@pytest.mark.parametrize(
    ("name", "tokens", "words"),
    [("text", 44, "weather"), ("long-text", 196, "San Francisco"), ("refusal", 90, "sorry")],
)
async def test_a_recorded_stream_is_billed_by_its_last_chunk(ws, standin, name, tokens, words):
    standin.script(text := unique("q"), recording(f"openai/{name}.sse"))
    request = await ws.apply(direct(text))
    assert (request["billedTokens"], words in request["reply"]["text"]) == (tokens, True)


async def test_cancelling_stops_the_call_and_charges_what_it_produced(ws, standin):
    standin.script(text := unique("q"), Streamed("x" * 400, Gate()))
    live = await ws.listen_live()
    await ws.publish(question := direct(text), following := direct())
    await eventually(lambda: asyncio.sleep(0, live))
    assert (await ws.post(cancel(question), token=ws.token("bob"))).refusal == (404, "not_found")
    request = await ws.apply(once := cancel(question), token=ws.token("ann"))
    assert (request["status"], request["completionTokens"]) == ("cancelled", 100)
    await standin.last(text).disconnected.wait()

    await ws.apply(following, once)
    assert (await ws.post(question)).refusal == (409, "cancelled")
    [failed], [replied] = await ws.outbox("request.failed"), await ws.outbox("reply.posted")
    assert (failed["error"]["code"], replied["requestId"]) == ("cancelled", following["id"])
    charge = (await ws.charges())[-1]
    assert (charge["billedTokens"], charge["estimated"]) == (request["billedTokens"], True)
    assert (await ws.window())["held"] == 0
    assert (await ws.timeline(question["id"]))[1:] == [
        "ledger.hold_opened",
        "request.cancel_requested",
        "request.call_answered",
        "ledger.charged",
        "request.failed",
    ]


async def test_cancelling_before_any_output_or_while_waiting_costs_nothing(ws, standin):
    running, waiting = direct(), direct()
    gate = standin.hold(running["text"])
    await ws.publish(running, waiting)
    await gate.reached.wait()
    for question in (waiting, running):
        assert (await ws.apply(cancel(question)))["status"] == "cancelled"
    window = await ws.window()
    assert (window["used"], window["held"], standin.calls_for(waiting["text"])) == (0, 0, [])
    assert len(await ws.items("/api/v1/requests?status=cancelled")) == 2


async def test_cancelling_between_attempts_keeps_the_rounds_that_were_charged(ws, standin):
    steps = calling(("propose_task", {"title": "T"})), error(429, {"Retry-After": "60"})
    standin.script(text := unique("q"), *steps)
    await ws.publish(question := direct(text))
    await eventually(lambda: ws.entries("hold_released"))
    request = await ws.apply(cancel(question))
    assert (request["status"], request["reply"]) == ("cancelled", None)
    assert request["billedTokens"] == standin.calls_for(text)[0].tokens


async def test_cancelling_a_request_that_has_ended_changes_nothing(ws):
    request = await ws.apply(question := direct())
    assert await ws.apply(cancel(question)) == request
    assert (await ws.post(cancel({"id": "unknown"}))).refusal == (404, "not_found")


async def test_a_reader_and_a_cancellation_reach_a_call_on_another_replica(site):
    await site.start(MODE="llm-router")
    await site.start(MODE="event-router,projector")
    ws = site.workspace()
    site.standin.script(text := unique("q"), Streamed("One", gate := Gate()))
    await ws.publish(question := direct(text))
    await gate.reached.wait()
    events = ws.stream(question["id"])
    assert (await anext(events))[1]["text"] == "One"
    await ws.publish(cancel(question))
    assert (await rest_of(events))[1]["status"] == "cancelled"
    assert len(await ws.charges()) == 1


async def test_a_cancelled_job_frees_its_slot_while_no_projector_runs(site):
    site.configure(concurrency=1)
    projector = await site.start(MODE="projector")
    await site.start(MODE="event-router,llm-router")
    ws, (running, cancelled, last) = site.workspace(), [direct(user=name) for name in "abc"]
    first, reached = (site.standin.hold(each["text"]) for each in (running, last))
    await ws.publish(running)
    await first.reached.wait()
    assert (await ws.call("POST", "/events", [cancelled, last])).status == 202
    await eventually(lambda: has_accepted(ws, 3))
    await projector.stop()
    await ws.publish(cancel(cancelled))
    await ws.outbox("request.failed", at_least=1)
    first.opened.set()
    await asyncio.wait_for(reached.reached.wait(), 30)


async def has_accepted(ws, count):
    return len(await ws.items("/api/v1/requests")) == count


async def test_chat_prints_words_as_they_come_and_ctrl_c_cancels(shared_site, ws, standin):
    standin.script(text := unique("q"), Streamed("Once upon", Gate()))
    variables = environment(shared_site.variables | {"PORT": shared_site.replicas[-1].port})
    chat = await asyncio.create_subprocess_exec(
        *LETOPIS,
        "chat",
        "--workspace",
        ws.name,
        text,
        env=variables,
        stdout=asyncio.subprocess.PIPE,
    )
    assert await chat.stdout.readexactly(9) == b"Once upon"
    chat.send_signal(signal.SIGINT)
    assert b"tokens billed" in (await chat.communicate())[0]
    assert len(await ws.items("/api/v1/requests?status=cancelled")) == 1
