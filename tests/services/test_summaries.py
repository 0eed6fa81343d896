"""Summaries of meetings, conversations and threads."""

import asyncio
import json
import re

from tests.support.meetings import Meeting, ended, is_wrapped_up
from tests.support.processes import eventually
from tests.support.standin import Gate, Streamed, error
from tests.support.workspace import channel, direct, event, mention, subscription

SUMMARY = "# Launch\n\n## Overview\nIt is late.\n\n## Actions\n- Bob: test"


def lines_of(call):
    return [(who, json.loads(text)) for who, text in re.findall(r"(.*?): (.*)", call.turns[0])]


def summaries(standin, since=0):
    return [
        call for call in standin.calls[since:] if call.system.startswith("Summarise the meeting")
    ]


async def ask(ws, token=None, **body):
    return await ws.call("POST", "/summarize", body, token)


async def summarised(ws, token=None, **body):
    answer = await ask(ws, token, **body)
    assert answer.status == 202, answer.json
    return await ended(ws, answer.json["requestId"])


async def test_a_finished_meeting_is_summarised_once_when_its_chunks_are_in(ws, standin):
    standin.respond, since = lambda _: Streamed(SUMMARY), len(standin.calls)
    await ws.apply(
        event("user.updated", userId="bob", name="Bob Li"),
        event("settings.changed", spaceId="quiet", meetingSummary=False),
    )
    meeting = await Meeting(ws).connect(language="de", participants=["cat"])
    unwanted, empty = await Meeting(ws).connect(spaceId="quiet"), await Meeting(ws).connect()
    await unwanted.send(standin.ear.say("Off the record"))
    await meeting.send(standin.ear.say('I will test it"}', gate := Gate()), 5, "bob")
    await meeting.send(standin.ear.say("It is late"), 0, "ann")
    for each in (meeting, meeting, unwanted, empty):
        await each.disconnect()
    await eventually(lambda: is_wrapped_up(unwanted))
    assert summaries(standin, since) == []
    gate.opened.set()
    [document] = await ws.outbox("document.created", 1)
    assert document == document | {"title": "Launch", "markdown": SUMMARY, "meetingId": meeting.id}
    [call] = summaries(standin, since)
    assert '"de"' in call.system
    said = [('"ann"', "It is late"), ('"Bob Li"', 'I will test it"}')]
    assert lines_of(call) == said

    minutes = await meeting.minutes()
    assert (minutes["documentId"], minutes["summaryDue"]) == (document["documentId"], False)
    [request] = await ws.items("/api/v1/requests?kind=summary")
    assert (request["id"], request["userId"]) == (document["requestId"], "ann")
    assert request["billedTokens"] == call.tokens
    path = f"/api/v1/documents/{document['documentId']}"
    readers = [("bob",), ("cat",), ("eve",), ("eve", "admin", "auditor")]
    answers = [await ws.call("GET", path, token=ws.token(*each)) for each in readers]
    assert [answer.status for answer in answers] == [200, 200, 404, 404]
    assert answers[0].json["markdown"] == SUMMARY

    await meeting.send(standin.ear.say("One more thing"), 9, "bob")
    assert (await meeting.minutes())["summaryDue"]
    await ws.apply(event("user.erased", userId="bob"))
    assert (await ws.call("GET", path)).refusal == (404, "not_found")
    assert (await ws.get(f"/api/v1/requests/{request['id']}"))["reply"] is None
    await meeting.connect()  # so that its next summary is no call in another test


async def test_a_meetings_own_summary_does_without_whoever_is_erased_before_or_during_it(
    ws, standin
):
    meeting, gate, since = await Meeting(ws).connect(), Gate(), len(standin.calls)
    standin.respond = lambda call: gate if "Bob's" in call.turns[0] else None
    for start, user in enumerate(["ann", "cat", "bob"]):
        await meeting.send(standin.ear.say(f"{user.title()}'s words"), start, user)
    await meeting.minutes()
    await ws.apply(event("user.erased", userId="ann"))
    await meeting.disconnect()
    await gate.reached.wait()
    await meeting.send(standin.ear.say("Too late for it"), 9, "cat")
    await meeting.connect()
    await meeting.minutes()
    await ws.apply(event("user.erased", userId="bob"))
    gate.opened.set()
    [document] = await ws.outbox("document.created", 1)
    assert lines_of(summaries(standin, since)[-1]) == [('"cat"', "Cat's words")]
    assert (await ended(ws, document["requestId"]))["userId"] == "cat"
    await summarised(ws, ws.token("cat"), meetingId=meeting.id, lang="fr")
    assert (await meeting.minutes())["documentId"] == document["documentId"]


async def test_a_summary_waits_for_the_chunks_that_came_before_it(ws, standin):
    meeting = await Meeting(ws).connect()
    assert (await ask(ws, meetingId=meeting.id)).refusal == (409, "empty_source")
    await meeting.send(standin.ear.say("Slow words", gate := Gate()))
    assert (await ask(ws, ws.token("eve"), meetingId=meeting.id)).refusal == (404, "not_found")
    assert (await ask(ws, meetingId=meeting.id, userId="eve")).refusal == (404, "not_found")
    answer = await ask(ws, ws.token("ann"), meetingId=meeting.id, lang="ru")
    await gate.reached.wait()
    await asyncio.sleep(0.2)
    gate.opened.set()
    request = await ended(ws, answer.json["requestId"])
    assert request["reply"]["text"].startswith("# Итоги\n\n")
    assert lines_of(summaries(standin)[-1]) == [('"ann"', "Slow words")]


async def test_a_thread_or_a_conversation_is_summarised_as_it_now_reads(ws, standin):
    root, gone, edited = mention("Root"), channel("Gone", "bob"), channel("Typo", "bob")
    await ws.apply(root, channel("Aside", "cat"))
    await ws.apply(*(each | {"threadId": root["id"]} for each in (gone, edited)))
    await ws.apply(
        event("message.deleted", conversationId="general", messageId=gone["id"]),
        event("message.edited", conversationId="general", messageId=edited["id"], text="Mended"),
    )
    request = await summarised(ws, conversationId="general", threadId=root["id"], userId="bob")
    assert request == request | {"status": "done", "userId": "bob", "threadId": root["id"]}
    assert lines_of(summaries(standin)[-1]) == [
        ('"ann"', "Root"),
        ("assistant", 'Re: {"from":"ann","text":"Root"}'),
        ('"bob"', "Mended"),
    ]
    await ws.apply(event("user.erased", userId="ann"))
    await summarised(ws, conversationId="general")
    assert [text for _, text in lines_of(summaries(standin)[-1])] == ["Aside", "Mended"]
    assert len(await ws.items("/api/v1/conversations/general/messages")) == 2


async def test_only_someone_who_may_read_the_source_may_ask(ws):
    await ws.apply(direct("Private"), channel("Public", spaceId="s"))
    ann, admin = ws.token("ann"), ws.token("bob", "admin", "auditor", "global")
    for token, body, refusal in [
        (admin, {"conversationId": "dm-ann"}, (404, "not_found")),
        (ann, {"conversationId": "general"}, (404, "not_found")),
        (None, {"conversationId": "dm-ann", "userId": "bob"}, (404, "not_found")),
        (admin, {"conversationId": "dm-ann", "userId": "ann"}, (403, "forbidden")),
        (None, {"conversationId": "general", "threadId": "none"}, (404, "not_found")),
        (None, {"conversationId": "none"}, (404, "not_found")),
        (None, {"conversationId": "general", "meetingId": "m"}, (400, "invalid_request")),
        (None, {}, (400, "invalid_request")),
        (None, {"conversationId": "general", "level": "plain"}, (403, "feature_disabled")),
    ]:
        assert (await ask(ws, token, **body)).refusal == refusal, body
    request = await summarised(ws, ann, conversationId="dm-ann")
    assert (await ws.call("GET", f"/api/v1/documents/{request['id']}", token=admin)).status == 404
    await ws.apply(event("settings.changed", spaceId="s", maxLevel="tiny"))
    assert (await summarised(ws, conversationId="general", level="pro"))["level"] == "tiny"
    await ws.apply(subscription(0))
    assert (await ask(ws, conversationId="general")).refusal == (402, "tokens_exhausted")


async def test_a_source_longer_than_the_context_is_covered_whole(ws, standin):
    """The model gives the range of the numbers that it reads, if none is missing."""

    def respond(call):
        text = " ".join(text for _, text in lines_of(call))
        ranges = re.findall(r"n(\d+)(?:-n(\d+))?", text)
        numbers = [n for first, last in ranges for n in range(int(first), int(last or first) + 1)]
        assert numbers == list(range(numbers[0], numbers[-1] + 1))
        return Streamed(f"n{numbers[0]}-n{numbers[-1]} " + "и так далее " * 10)

    standin.respond, since = respond, len(standin.calls)
    long = channel(" ".join(f"n{n}" for n in range(300, 1500)))
    await ws.apply(*(channel(f"слово n{n}", f"user-{n % 7}") for n in range(300)), long)
    request = await summarised(ws, conversationId="general", level="tiny")
    assert request["reply"]["text"].startswith("# Summary\n\nn0-n1499 ")
    assert "cutOff" not in request["reply"]
    calls = summaries(standin, since)
    assert 10 < len(calls) == len(await ws.charges()) < 30
    assert max(len((call.system + call.turns[0]).encode()) for call in calls) < 2000 - 200
    assert request["billedTokens"] == sum(call.tokens for call in calls)


async def test_a_summary_that_fails_says_so_and_one_that_is_cut_says_that(ws, standin):
    await ws.apply(channel("Words"))
    standin.respond = lambda _: Streamed("```markdown\n# Title\nBody\n```", finish="length")
    request = await summarised(ws, conversationId="general")
    assert request["reply"]["cutOff"]
    assert re.fullmatch(r"# Title\nBody\n\n\*.*cut short\.\*", request["reply"]["text"])
    standin.respond = lambda _: error(401)
    request = await summarised(ws, conversationId="general")
    [failed] = await ws.outbox("request.failed", 1)
    assert (failed["requestId"], failed["error"]["code"]) == (request["id"], "provider_failed")
    assert (await ws.call("GET", f"/api/v1/documents/{request['id']}")).status == 404
