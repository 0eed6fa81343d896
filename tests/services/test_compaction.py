"""Threads that outgrow a model's context."""

import json
import re

import pytest

from services.store.jobs import PARKING
from tests.support.adapters import entry, openai_at
from tests.support.site import configuration
from tests.support.standin import Streamed, calling, error, serve_standin
from tests.support.workspace import channel, direct, event, mention, subscription, unique

FACT = re.compile(r"F\d+")


def is_compaction(call):
    return call.system.startswith("Summarise")


def summarise(call):
    """A faithful model: it keeps the first fact, and the last."""
    if is_compaction(call):
        facts = FACT.findall(call.turns[0]) or ["none"]
        return Streamed(f"<think>hm</think>From {facts[0]} to {facts[-1]}.")
    return None


@pytest.fixture
def talk(ws, standin):
    """Asks in a long thread; gives the calls for summaries, and the one for the answer."""

    async def talk(**fields):
        before, standin.respond = len(standin.calls), summarise
        await ws.apply(mention(unique("q"), **{"threadId": "m0", "level": "tiny"} | fields))
        *summaries, answer = standin.calls[before:]
        return summaries, answer

    return talk


async def fill(ws, count, **fields):
    said = [
        channel(f"F{n} " + "word " * 20, messageId=f"m{n}", threadId="m0") for n in range(count)
    ]
    await ws.apply(*(message | fields for message in said))


async def test_every_message_is_summarised_or_shown_and_each_summary_is_billed_once(ws, talk):
    await fill(ws, 100)
    summaries, answer = await talk()
    lines = [line for call in (*summaries, answer) for line in call.turns[0].splitlines()]
    read = FACT.findall(" ".join(line for line in lines if line.startswith('{"from"')))
    assert read == [f"F{n}" for n in range(100)]
    assert "From F0 to" in answer.turns[0]
    assert "left out" not in answer.system
    charges = await ws.charges()
    assert [each["reason"] for each in charges] == ["chat"] + ["compaction"] * len(summaries)
    [request] = await ws.items("/api/v1/requests")
    assert request["billedTokens"] == sum(call.tokens for call in (*summaries, answer))

    again, answer = await talk()
    assert (again, "From F0 to" in answer.turns[0]) == ([], True)
    _, roomy = await talk(level="low")
    assert len(FACT.findall(" ".join(roomy.turns))) == 100


@pytest.mark.parametrize("change", [{"type": "message.deleted"}, {"text": "F999"}])
async def test_a_summary_goes_when_a_message_in_it_is_deleted_or_edited(ws, talk, change):
    await fill(ws, 20)
    await talk()
    await ws.apply(event("message.edited", conversationId="general", messageId="m0") | change)
    summaries, answer = await talk()
    assert "F0" not in str([call.turns for call in (*summaries, answer)])
    assert f"From {change.get('text', 'F1')} to" in answer.turns[0]


async def test_a_late_edit_costs_only_the_summaries_after_it(ws, talk):
    await fill(ws, 100)
    first, _ = await talk()
    await ws.apply(event("message.edited", conversationId="general", messageId="m85", text="F999"))
    again, answer = await talk()
    assert 0 < len(again) <= 2 < len(first)
    assert ("F999" in again[0].turns[0], "From F0 to" in answer.turns[0]) == (True, True)


async def test_a_summary_stays_in_its_own_conversation(ws, talk):
    await fill(ws, 20, conversationId="other", text="word " * 30)
    await fill(ws, 20)
    await talk()
    _, answer = await talk(conversationId="other")
    assert "From none to" in answer.turns[0]


async def test_a_message_too_long_to_summarise_whole_is_owned_up_to(ws, talk):
    await fill(ws, 1, text="F0 " + "word " * 2000)
    _, answer = await talk()
    assert ("From F0 to" in answer.turns[0], "left out" in answer.system) == (True, True)


async def test_a_long_thread_remembers_what_it_is_about(ws, talk):
    await fill(ws, 1)
    await ws.apply(channel("See", threadId="m0", about={"kind": "issue", "title": "Launch"}))
    await ws.apply(*(channel("word " * 20, threadId="m0") for _ in range(300)))
    await ws.get("/readyz")
    _, answer = await talk()
    assert "Launch" in answer.turns[-1]


async def test_a_thread_too_long_for_one_request_says_so_and_the_next_goes_on(ws, talk):
    await fill(ws, 250)
    summaries, answer = await talk()
    assert (len(summaries), "left out" in answer.system) == (16, True)
    summaries, answer = await talk()
    assert 0 < len(summaries) < 16
    assert ("From F0 to" in answer.turns[0], "left out" in answer.system) == (True, False)


async def test_a_channels_top_level_is_not_summarised_and_the_tool_goes_on_from_it(ws, standin):
    await fill(ws, 30, threadId=None)
    standin.respond = lambda call: None if call.results else calling(("load_thread_history", {}))
    await ws.apply(mention(text := unique("q"), level="tiny"))
    first, second = standin.calls_for(text)
    oldest_shown = int(FACT.findall(first.turns[0])[0][1:])
    assert FACT.findall(second.results[0])[0] == f"F{oldest_shown - 1}"
    assert "left out" in first.system


async def test_a_long_direct_chat_is_summarised(ws, standin):
    standin.respond = summarise
    await ws.apply(*(direct(f"F{n} " + "word " * 20, level="tiny") for n in range(10)))
    assert "From F0 to" in standin.last("F9").turns[0]


@pytest.mark.parametrize(("step", "charges"), [(Streamed("<think>"), 2), (error(400), 1)])
async def test_without_a_summary_the_question_is_still_answered(ws, standin, step, charges):
    await fill(ws, 20)
    standin.respond = lambda call: step if is_compaction(call) else None
    await ws.apply(mention(text := unique("q"), threadId="m0", level="tiny"))
    assert len(await ws.charges()) == charges
    assert "left out" in standin.last(text).system


@pytest.fixture
async def spare():
    async with serve_standin() as standin:
        yield standin


async def test_one_slot_serves_fifty_requests_with_rounds_compactions_and_waiting_holds(
    site, spare
):
    llm = configuration(site.standin.url, concurrency=1)
    vast = {"maxContextTokens": 10**7, "maxOutputTokens": 10**6}
    llm["models"]["hog"] = {"order": 99}
    llm["providers"].append(
        entry(openai_at(spare)) | {"serves": {"hog": {"model": "hog", "capabilities": vast}}}
    )
    site.configure_llm(llm)
    await site.start()
    await site.start()
    ws, standin = site.workspace(), site.standin
    await ws.apply(
        *(
            channel("word " * 30, threadId=f"t{thread}", conversationId=f"c{thread % 5}")
            for thread in range(0, 50, 2)
            for _ in range(12)
        )
    )
    # A call to the other provider holds all the tokens, so every hold must wait.
    await ws.apply(subscription(500_000))
    gate = spare.hold(hog := unique("q"))
    await ws.publish(direct(hog, level="hog"))
    await gate.reached.wait()

    def respond(call):
        if is_compaction(call) or len(call.results) == 3:
            return summarise(call)
        return calling(("load_thread_history", {"limit": 1}))

    standin.respond, standin.delay_s = respond, 0.005
    questions = [
        mention("Well?", threadId=f"t{n}", conversationId=f"c{n % 5}", level="tiny")
        for n in range(50)
    ]
    parking, unparked = await site.nats.subscribe(PARKING), {each["id"] for each in questions}
    await ws.publish(*questions)
    while unparked:
        unparked.discard(json.loads((await parking.next_msg(40)).data)["request_id"])
    await parking.unsubscribe()
    assert standin.calls == []
    gate.opened.set()
    results = (await ws.apply(*questions))["items"]

    charges, window = await ws.charges(), await ws.window()
    summaries = [call for call in standin.calls if is_compaction(call)]
    assert [each["request"]["status"] for each in results] == ["done"] * 50
    assert (len(standin.calls) - len(summaries), standin.most_in_flight) == (50 * 4, 1)
    assert len(summaries) == sum(each["reason"] == "compaction" for each in charges) >= 25
    tally = sum(call.tokens for call in (*standin.calls, *spare.calls))
    assert (window["used"], window["held"]) == (tally, 0)
