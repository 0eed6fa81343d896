"""The reads that go backwards, by name, or by a few ids."""

import asyncio
from urllib.parse import quote

from tests.support.meetings import Meeting
from tests.support.workspace import channel, direct, event, unique


async def test_a_users_chats_are_their_own_and_go_with_their_erasure(ws):
    await ws.apply(direct("я " * 200, conversationId="a"), direct("second", conversationId="b"))
    await ws.apply(direct(conversationId="a"), direct(user="bob"), channel("aside"))

    async def titles():
        chats = await ws.items("/api/v1/conversations?limit=1", token=ws.token("ann"))
        return [(each["conversationId"], each["title"]) for each in chats]

    assert await titles() == [("a", "я " * 79 + "я…"), ("b", "second")]
    await ws.apply(event("user.erased", userId="ann"))
    assert await titles() == []
    await ws.apply(direct("back", conversationId="b"))
    assert await titles() == [("b", "Re: back")]


async def test_messages_come_backwards_without_threads_or_by_a_turn(ws):
    for message in (direct("a", id="a"), direct("t", threadId="a"), direct("b")):
        await ws.apply(message)
    path = "/api/v1/conversations/dm-ann/messages"

    async def texts(query):
        return [(m["text"], m["threadSize"]) for m in await ws.items(f"{path}?{query}")]

    top_level = [("Re: b", 0), ("b", 0), ("Re: a", 0), ("a", 2)]
    assert await texts("topLevel=true&order=newest&limit=3") == top_level
    assert await texts("messageId=a") == [("a", 2), ("Re: a", 0)]
    assert await texts("messageId=none") == []
    assert (await ws.call("GET", f"{path}?messageId=a&threadId=a")).status == 400


async def test_requests_are_found_by_ids_and_paged_within_a_period(ws):
    made = [await ws.apply(direct(user=user)) for user in ("ann", "bob", "ann", "ann")]
    ids = [each["id"] for each in made]
    named = f"/api/v1/requests?id={ids[0]}&id={ids[1]}&id=none"
    assert await ws.items(named) == made[1::-1]
    assert await ws.items(named, token=ws.token("ann")) == made[:1]
    period = f"from={made[0]['createdAt']}&to={made[3]['createdAt']}"
    assert await ws.items(f"/api/v1/requests?limit=1&{period}") == made[2::-1]


async def test_a_question_may_be_waited_for_only_until_it_is_accepted(ws, standin):
    gate, path = standin.hold(text := unique()), "/events?wait=true&until=accepted"
    answer = await ws.call("POST", path, direct(text, id="q"))
    assert answer.json == {"id": "q", "status": "applied"}
    assert (await ws.get("/api/v1/requests/q"))["status"] == "processing"
    gate.opened.set()
    assert (await ws.call("POST", path, direct(level="none"))).refusal == (400, "unknown_level")


async def test_the_ledger_reads_backwards_and_no_cursor_leads_into_another(shared_site, ws):
    other = shared_site.workspace()
    for each in (ws, other, ws):
        await each.apply(direct())
    commits = await ws.items("/api/v1/ledger")
    assert await ws.items("/api/v1/ledger?order=newest&limit=3") == commits[::-1]
    then = await ws.get(f"/api/v1/ledger?at={commits[1]['events'][-1]['at']}")
    assert (then["items"], then["head"]) == (commits[:2], commits[1]["hash"])
    theirs = (await other.items("/api/v1/ledger"))[-1]["sequence"]
    answer = await ws.call("GET", f"/api/v1/ledger?order=newest&cursor={theirs}")
    assert answer.refusal == (404, "not_found")


async def test_a_workspace_has_one_replay_at_a_time(ws):
    path = "/api/v1/ledger/verify"
    assert (await ws.call("POST", path)).refusal == (404, "not_found")
    await ws.apply(event("tokens.purchased", tokens=5))
    assert (await ws.call("POST", path, token=ws.token("ann", "admin"))).status == 403
    assert (await ws.call("GET", "/api/v1/statement", token=ws.token("ann"))).status == 403
    answers = await asyncio.gather(ws.call("POST", path), ws.call("POST", path))
    done, refused = sorted(answers, key=lambda answer: answer.status)
    assert [each["workspace"] for each in done.json["ledgers"]] == [ws.name]
    assert (done.json["ok"], refused.refusal) == (True, (429, "too_many_requests"))
    past = await ws.call("GET", "/api/v1/statement?periodEnd=2020-01-01T00:00:00Z")
    assert past.refusal == (404, "not_found")


async def test_names_are_for_those_in_scope_and_meetings_for_those_who_took_part(ws, standin):
    odd = 'a\0\\,{}"'
    await ws.apply(
        event("department.updated", departmentId="low", parentId="top", name="Low"),
        event("department.updated", departmentId="top", name="Top"),
        event("user.updated", userId=odd, departmentId="low", name="Odd"),
        event("user.updated", userId="boss", departmentId="top", name="Boss"),
    )
    path = f"/api/v1/names?userId={quote(odd)}&userId=boss&departmentId=low&departmentId=top"
    for token, names in [
        (ws.token(odd), {"Odd", "Low"}),
        (ws.token("boss"), {"Odd", "Boss", "Low", "Top"}),
        (ws.token("eve", "auditor"), {"Low", "Top"}),
        (ws.token("eve"), set()),
    ]:
        found = await ws.get(path, token=token)
        assert {*found["users"].values(), *found["departments"].values()} == names

    first, second = await Meeting(ws).connect(participants=["boss"]), await Meeting(ws).connect()
    for meeting in (first, second):
        await meeting.send(standin.ear.say("Hello"), user=odd)
    for user, meetings in [(odd, [second, first]), ("boss", [first]), ("eve", [])]:
        found = await ws.items("/api/v1/meetings?limit=1", token=ws.token(user))
        assert [each["meetingId"] for each in found] == [each.id for each in meetings]
