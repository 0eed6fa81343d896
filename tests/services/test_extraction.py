"""The memory-worker, with a stand-in for its model."""

import asyncio
import json
import signal
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from urllib.parse import quote

import pytest

from domain.base import Address
from domain.conversation.replies import UNREADABLE
from domain.memory.profile import ExtractionDropped
from projections.backlogs import Pace, is_due
from tests.support.extractions import at_version, finding, own, remembering
from tests.support.processes import DOOMED, eventually
from tests.support.standin import Gate, Streamed, error
from tests.support.workspace import channel, direct, event, mention, subscription

A_FEW_POLLS_S = 1.5


async def test_ten_messages_are_one_billed_call_and_then_in_the_prompt(site):
    _, ws, model = await remembering(site, every=10)
    found = {"summary": "Тестирует.", "frequentIntents": ["отчёты"], "metadata": {"город": "Омск"}}
    model.answers.append(finding(currentProjects=["Ромашка", "Borealis"], **found))
    site.standin.script("что дальше?", Streamed("Try Borealis."))
    texts = ["Работаю над Ромашкой", "что дальше?", "ок", "спасибо", "пока"]
    await ws.apply(event("preference.changed", userId="ann", language="ru"), channel("chatter"))
    await ws.apply(event("user.updated", userId="ann", departmentId="qa"))
    for number, text in enumerate(texts):
        await ws.apply((mention if number == 2 else direct)(text, id=f"m{number}"))

    profile = await at_version(ws, 1)
    assert (profile["currentProjects"], model.read) == (["Ромашка"], [texts])
    assert {name: profile[name] for name in found} == found
    [project] = [fact for fact in profile["facts"] if fact["value"] == "Ромашка"]
    assert project["sources"] == [
        {"conversationId": "dm-ann", "messageId": "m0", "excerpt": texts[0]}
    ]
    [charge] = [each for each in await ws.charges() if each["reason"] == "memory"]
    assert (charge["userId"], charge["departmentId"]) == ("ann", "qa")
    request = await ws.get(f"/api/v1/requests/{charge['requestId']}")
    assert (request["kind"], request["status"], request["reply"]) == ("memory", "done", None)
    assert [name async for name, _ in ws.stream(charge["requestId"])] == ["end"]
    [notice] = await ws.outbox("notice.posted", at_least=1)
    assert (notice["code"], "отключите" in notice["text"]) == ("memory_started", True)
    assert all(who in notice["text"] for who in ("вашего отдела", "вышестоящих", "всем профилям"))

    await ws.apply(direct("private"), mention("public"))
    await ws.call("POST", "/v1/chat/completions", asking("api"), ws.token("ann"))
    systems = {text: site.standin.last(text).system for text in ("private", "api", "public")}
    assert ["Ромашка" in system for system in systems.values()] == [True, True, False]
    assert "Омск" not in systems["private"]
    assert (await site.run("audit", "verify")).status == 0


def asking(text):
    return {"model": "low", "messages": [{"role": "user", "content": text}]}


async def test_it_is_due_at_the_nth_message_or_after_the_quiet_spell_and_no_sooner(shared_site, ws):
    await ws.apply(direct(), channel("chatter"), direct(user="bob"))
    database = await (await shared_site.open_store()).current_projections()
    ann, quiet = Address(ws.name, "ann"), timedelta(hours=1)

    async def due(every, later=timedelta()):
        return await is_due(database, Pace(every, quiet), datetime.now(UTC) + later, ann)

    assert [await due(2), await due(3)] == [True, False]
    assert [await due(3, quiet), await due(3, quiet / 2)] == [True, False]


async def test_a_quiet_spell_takes_what_remains_and_history_keeps_what_is_finished(site):
    _, ws, model = await remembering(site, every=10, MEMORY_QUIET_SECONDS=1)
    model.answers.append(finding(currentProjects=["Atlas"]))
    model.answers.append(
        finding("Here: ", currentProjects=["Borealis"], finishedProjects=["Atlas"])
    )
    await ws.apply(direct("I am on Atlas", id="first"))
    first, then = await at_version(ws, 1), quote(datetime.now(UTC).isoformat())
    await ws.apply(direct("Atlas is done, I am on Borealis now"))
    assert (await at_version(ws, 2))["currentProjects"] == ["Borealis"]
    assert json.loads(model.calls[1].turns[0])["profile"] == {"currentProjects": ["Atlas"]}

    async def history():
        revisions = (await own(ws, suffix="/history")).json["items"]
        return [[(c["action"], c["value"]) for c in each["changes"]] for each in revisions]

    assert await history() == [[("removed", "Atlas"), ("added", "Borealis")], [("added", "Atlas")]]
    assert (await own(ws, suffix=f"?at={then}")).json == first
    [notice] = await ws.outbox("notice.posted")
    for words in ("your department", "above it", "all profiles", "turn memory off"):
        assert words in notice["text"]

    await ws.apply(event("message.deleted", conversationId="dm-ann", messageId="first"))
    assert await history() == [[("added", "Borealis")], []]
    assert (await own(ws, suffix=f"?at={then}")).json["currentProjects"] == []


async def test_an_edit_and_a_message_during_an_extraction_both_survive(site):
    _, ws, model = await remembering(site)
    model.answers.append(finding(gate := Gate(), summary="Theirs.", preferences={"tone": "dry"}))
    await ws.apply(direct("one"))
    await gate.reached.wait()
    await own(ws, "PATCH", {"summary": "Mine."})
    await ws.apply(direct("two"))
    gate.opened.set()
    profile = await at_version(ws, 2)
    assert (profile["summary"], profile["preferences"]) == ("Mine.", {"tone": "dry"})
    assert model.read == [["one"], ["two"]]


async def test_a_deleted_message_leaves_no_fact_even_if_it_was_being_read(site):
    _, ws, model = await remembering(site, every=4, MEMORY_QUIET_SECONDS=1)
    model.answers += [finding(gate := Gate(), summary="Likes it."), finding(summary="In Kazan.")]
    await ws.apply(direct("I like secrets", id="1"), direct("I am in Kazan", id="2"))
    await gate.reached.wait()
    await ws.apply(event("message.deleted", conversationId="dm-ann", messageId="1"))
    gate.opened.set()
    assert (await at_version(ws, 1))["summary"] == "In Kazan."
    assert model.read[1] == ["I am in Kazan"]
    await ws.apply(event("message.deleted", conversationId="dm-ann", messageId="2"), direct("next"))
    assert (await own(ws)).json["summary"] == ""
    assert "Kazan" not in site.standin.last("next").system


async def test_a_deleted_reply_leaves_no_fact_though_the_projections_lag(site):
    projector = await site.start(MODE="projector")
    _, ws, model = await remembering(site, MODE="api,event-router,llm-router,memory-worker")
    model.answers += [finding(gate := Gate(), summary="From the reply."), finding(summary="Clean.")]
    await ws.apply(direct("one", id="1"))
    await gate.reached.wait()
    await ws.apply(event("reply.delivered", requestId="1", messageId="reply"))
    await ws.window()  # which waits for the projections
    await projector.stop()
    await ws.apply(event("message.deleted", conversationId="dm-ann", messageId="reply"))
    gate.opened.set()
    await asyncio.sleep(1)
    await site.start(MODE="projector")
    assert (await at_version(ws, 1))["summary"] == "Clean."


async def test_what_cannot_be_read_is_retried_then_a_dead_letter_and_loses_no_message(site):
    _, ws, model = await remembering(site)
    model.answers += [Streamed("Sorry."), error(500), Streamed('{"summary": "Cut'), Streamed("No")]
    await ws.apply(direct("one"))
    [letter] = await eventually(lambda: ws.stored("DEAD_LETTERS", f"ai.dead.{ws.name}"))
    assert json.loads(letter.data)["userId"] == "ann"
    assert "JSON" in letter.headers["Letopis-Error"]
    first, second, third, fourth = (call.at for call in model.calls)
    assert min(second - first, (third - second) / 2, (fourth - third) / 4) >= 0.5
    await asyncio.sleep(A_FEW_POLLS_S)
    assert ((await own(ws)).status, len(model.calls)) == (404, 4)

    await ws.apply(direct("two"))
    await at_version(ws, 1)
    assert model.read[-1] == ["one", "two"]
    assert {each["type"] for each in await ws.outbox()} <= {"reply.posted", "notice.posted"}


async def test_with_the_budget_spent_it_waits_in_silence(site):
    _, ws, model = await remembering(site)
    await ws.apply(subscription(1000), direct("one"))
    await asyncio.sleep(A_FEW_POLLS_S)
    assert (model.calls, len(await ws.outbox())) == ([], 1)
    await ws.apply(event("tokens.purchased", tokens=10_000))
    await at_version(ws, 1)
    assert model.read == [["one"]]


@pytest.mark.parametrize(("slots", "limit"), [(1, None), (16, 4500)])
async def test_it_gives_its_slot_or_its_tokens_to_a_question_for_free(site, slots, limit):
    site.configure(concurrency=slots)
    _, ws, model = await remembering(site)
    model.answers.append(finding("Thinking", gate := Gate()))
    await ws.apply(subscription(limit), direct("one"))
    await gate.reached.wait()
    await asyncio.wait_for(ws.apply(direct("two", "bob")), 10)
    assert not gate.opened.is_set()
    assert {charge["reason"] for charge in await ws.charges() if charge["userId"] == "ann"} == {
        "chat"
    }
    await ws.apply(subscription(None))
    await at_version(ws, 1)
    assert await ws.stored("DEAD_LETTERS", f"ai.dead.{ws.name}") == []


async def test_opting_out_and_clearing(site):
    _, ws, model = await remembering(site, every=4)
    model.answers.append(finding(summary="A tester.", frequentIntents=["reports"]))
    await ws.apply(direct("1"), direct("2"))
    await at_version(ws, 1)
    await own(ws, "PATCH", {"frequentIntents": []})

    async def as_ann(kind, **fields):
        await ws.apply(event(kind, userId="ann", **fields), token=ws.token("ann"))

    await as_ann("preference.changed", memoryEnabled=False)
    await ws.apply(direct("off 1"), direct("off 2"))
    assert "tester" not in site.standin.last("off 2").system
    await as_ann("preference.changed", memoryEnabled=True)
    await ws.apply(direct("on 1"), direct("on 2"))
    await at_version(ws, 2)
    assert "tester" in site.standin.last("on 1").system

    await ws.apply(direct("unread"))
    await as_ann("memory.cleared")
    model.answers.append(finding(frequentIntents=["reports", "charts"]))
    await ws.apply(direct("new 1"), direct("new 2"))
    profile = await at_version(ws, 3)
    assert (profile["summary"], profile["frequentIntents"]) == ("", ["charts"])
    assert model.read == [["1", "2"], ["on 1", "on 2"], ["new 1", "new 2"]]
    assert "tester" not in str((await own(ws, suffix="/history")).json)
    assert len(await ws.items("/api/v1/conversations/dm-ann/messages")) == 18
    assert (
        await ws.post(event("memory.cleared", userId="ann"), token=ws.token("bob"))
    ).status == 403


async def test_what_is_cleared_during_an_extraction_stays_cleared(site):
    _, ws, model = await remembering(site)
    model.answers.append(finding(gate := Gate(), summary="Old."))
    await ws.apply(direct("old"))
    await gate.reached.wait()
    await ws.apply(event("memory.cleared", userId="ann"))
    gate.opened.set()
    await ws.apply(direct("new"))
    assert ((await at_version(ws, 1))["summary"], model.read) == ("", [["old"], ["new"]])


async def test_a_backlog_larger_than_a_prompt_is_read_in_parts_with_none_skipped(site):
    _, ws, model = await remembering(site, MEMORY_QUIET_SECONDS=1)
    site.standin.script("first", Streamed("r" * 5000))
    texts = ["first", *(f"{n} {'x' * 20_000}" for n in range(5))]
    await ws.apply(*(direct(text, conversationId=text[:5]) for text in texts))

    async def has_read_all():
        return sum(map(len, model.read)) >= len(texts)

    await eventually(has_read_all)
    assert [text for batch in model.read for text in batch] == texts
    assert max(len(call.turns[0]) for call in model.calls) < 48_000
    assert "r" * 601 not in str([call.turns for call in model.calls])


async def test_opting_out_stops_a_call_that_is_running(site):
    _, ws, model = await remembering(site)
    model.answers.append(finding(gate := Gate(), summary="Unwanted."))
    await ws.apply(direct())
    await gate.reached.wait()
    await ws.apply(event("preference.changed", userId="ann", memoryEnabled=False))
    await asyncio.wait_for(model.calls[0].disconnected.wait(), 10)
    assert (await own(ws)).status == 404


async def test_after_many_failures_only_a_message_that_is_refused_alone_is_skipped(site):
    _, ws, model = await remembering(site, every=1, MODE="api,event-router,llm-router,projector")
    await ws.apply(direct("refused"), *(direct(str(n)) for n in range(2)))
    failure = ExtractionDropped(datetime.now(UTC) - timedelta(days=1), "earlier", UNREADABLE)
    await (await site.open_store()).profiles.execute(
        Address(ws.name, "ann"), lambda _: [failure] * 6
    )
    model.answers.append(error(400))
    await site.start(
        MODE="memory-worker", MEMORY_EXTRACT_EVERY_N_MESSAGES=1, MEMORY_QUIET_SECONDS=1
    )
    await at_version(ws, 1)
    assert model.read == [["refused"], ["0", "1"]]
    [letter] = await ws.stored("DEAD_LETTERS", f"ai.dead.{ws.name}")
    assert json.loads(letter.data)["messageSkipped"]


async def test_a_crash_after_a_deletion_still_takes_the_fact(site):
    doomed, ws, model = await remembering(site, command=DOOMED, DIE="after:message_deleted")
    model.answers.append(finding(currentProjects=["Atlas"]))
    await ws.apply(direct("Atlas", id="1"))
    await at_version(ws, 1)
    await ws.publish(event("message.deleted", conversationId="dm-ann", messageId="1"))
    await doomed.process.wait()
    await site.start()
    await ws.apply(event("user.updated", userId="bob"))
    assert (await own(ws)).json["currentProjects"] == []


async def test_on_two_replicas_one_runs_at_a_time_and_each_message_is_read_once(site):
    (_, ws, _), (_, _, model) = [await remembering(site, 4, MEMORY_QUIET_SECONDS=1) for _ in "12"]
    model.answers += [finding(0.1) for _ in range(100)]
    texts = {user: [f"{user} {n}" for n in range(9)] for user in ("ann", "bob", "eve")}

    async def talk(user):
        for text in texts[user]:
            await ws.apply(direct(text, user))
            await asyncio.sleep(0.2)

    async def has_read_all():
        return sum(map(len, model.read)) >= 27

    await asyncio.gather(*map(talk, texts))
    await eventually(has_read_all)
    await asyncio.sleep(A_FEW_POLLS_S)
    read = [text for batch in model.read for text in batch]
    assert {user: [text for text in read if user in text] for user in texts} == texts
    times = [call.at for call in model.calls]
    assert all(later - earlier >= 0.1 for earlier, later in pairwise(times))


@pytest.mark.parametrize(
    "step",
    [
        "after:profile.extraction_started",
        'after:"kind":"memory"',
        "before:profile.extracted",
        "before:profile.notice_sent",
    ],
)
async def test_killed_at_each_step_it_extracts_once(site, step):
    _, ws, model = await remembering(site, MODE="api,event-router,llm-router,projector")
    worker = {"MODE": "memory-worker", "MEMORY_EXTRACT_EVERY_N_MESSAGES": 2}
    doomed = await site.start(DOOMED, DIE=step, **worker)
    await ws.apply(direct("one"))
    assert await asyncio.wait_for(doomed.process.wait(), 30) == -signal.SIGKILL
    await site.start(**worker)
    assert (await at_version(ws, 1))["profileVersion"] == 1
    assert len(await ws.outbox("notice.posted", at_least=1)) == 1
    assert model.read == [["one"]]


async def test_the_level_is_the_one_that_serves_the_model(site):
    unserved = await site.run("serve", MEMORY_EXTRACTION_MODEL="huge")
    assert (unserved.status, "'huge', which no level serves" in unserved.err) == (1, True)
    _, ws, _ = await remembering(site, MEMORY_EXTRACTION_MODEL="medium")
    await ws.apply(direct())
    await at_version(ws, 1)
    assert (await ws.charges())[0]["level"] == "mid"
