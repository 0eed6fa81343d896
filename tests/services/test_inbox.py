"""Events in: in order, safe to repeat, rejected visibly."""

import asyncio
import codecs
import json
from urllib.parse import urlsplit

import pytest

from tests.support.workspace import channel, direct, event, subscription, unique


async def test_events_apply_in_the_order_published(ws):
    await ws.publish(
        *(
            each
            for n in range(30)
            for each in (
                event("settings.changed", level="mid" if n % 2 else "low"),
                direct(user=f"user-{n}", id=f"q{n}"),
                channel(str(n)),
            )
        )
    )
    await ws.outbox(at_least=30)
    levels = {request["id"]: request["level"] for request in await ws.items("/api/v1/requests")}
    assert levels == {f"q{n}": "mid" if n % 2 else "low" for n in range(30)}
    await ws.apply(channel("30"))
    listed = await ws.items("/api/v1/conversations/general/messages?limit=7")
    assert [message["text"] for message in listed] == [str(n) for n in range(31)]


async def test_a_repeat_changes_nothing_at_once_or_after_a_restart(site):
    replica = await site.start()
    ws = site.workspace()
    question, purchase = direct(), event("tokens.purchased", tokens=500)
    old, new = (event("settings.changed", language=language) for language in ("en", "ru"))
    await ws.publish(question, question, purchase, purchase, old, new, old)
    first, second = await asyncio.gather(ws.apply(question), ws.apply(question))
    await replica.stop()
    await site.start()
    await ws.apply(purchase | {"at": "2026-01-01T00:00:00Z"}, old)

    assert first == second == await ws.apply(question)
    assert (await ws.window())["balance"] == 500
    assert (await ws.get("/api/v1/settings"))["language"] == "ru"
    assert len(site.standin.calls) == len(await ws.charges()) == len(await ws.outbox()) == 1


async def test_a_late_repeat_undoes_nothing_that_came_after_it(ws):
    profile, token = "/api/v1/employees/ann/profile", ws.token("ann")
    edit = {"conversationId": "general", "messageId": "m"}
    earlier = [
        event("message.edited", **edit, text="second"),
        event("meeting.started", meetingId="daily"),
        event("user.updated", userId="ann", departmentId="old"),
        event("department.updated", departmentId="new", name="Old name"),
        event("preference.changed", userId="ann", memoryEnabled=True),
        event("memory.cleared", userId="ann"),
        subscription(100),
    ]
    await ws.apply(
        channel("first", messageId="m", at="2026-08-01T03:00:00+03:00"),
        *earlier,
        event("message.edited", **edit, text="third"),
        event("meeting.finished", meetingId="daily"),
        event("user.updated", userId="ann", departmentId="new"),
        event("department.updated", departmentId="new", name="New name"),
        event("preference.changed", userId="ann", memoryEnabled=False),
        subscription(200),
    )
    await ws.call("PATCH", profile, {"summary": "Mine."}, token)

    await ws.apply(*earlier)

    [message] = await ws.items("/api/v1/conversations/general/messages")
    assert (message["text"], message["at"]) == ("third", "2026-08-01T00:00:00Z")
    assert (await ws.get("/api/v1/meetings/daily"))["status"] == "finished"
    shown = await ws.get(profile, token=token)
    assert (shown["summary"], shown["departmentId"]) == ("Mine.", "new")
    assert (await ws.get("/api/v1/names?departmentId=new"))["departments"] == {"new": "New name"}
    assert (await ws.get("/api/v1/employees/ann/preferences"))["memoryEnabled"] is False
    assert (await ws.window())["tokenLimit"] == 200


async def test_a_purchase_id_with_another_amount_is_refused(ws):
    await ws.apply(purchase := event("tokens.purchased", tokens=500))
    assert (await ws.post(purchase | {"tokens": 900})).refusal == (409, "id_conflict")
    assert (await ws.window())["balance"] == 500


async def test_a_reused_id_neither_overwrites_nor_exposes_the_first(ws):
    first = direct("my secret")
    await ws.publish(first, direct("mine", "bob", id=first["id"]))
    stolen = await ws.post(direct("my secret", "bob", id=first["id"]), token=ws.token("bob"))
    assert stolen.refusal == (409, "id_conflict")
    assert "secret" not in json.dumps(stolen.json)
    assert (await ws.post(direct("other", messageId=first["id"]))).refusal == (409, "id_conflict")
    assert (await ws.apply(first))["reply"]["text"] == "Re: my secret"
    assert len(await ws.items("/api/v1/requests")) == 1


async def test_an_id_is_unique_only_within_its_type_and_workspace(shared_site):
    shared_id = unique()
    for ws in (shared_site.workspace(), shared_site.workspace()):
        await ws.publish(direct(id=shared_id), headers={"Nats-Msg-Id": shared_id})
        await ws.apply(event("tokens.purchased", id=shared_id, tokens=7))
        assert len(await ws.outbox("reply.posted", at_least=1)) == 1
        assert (await ws.window())["balance"] == 7
        await asyncio.sleep(0.3)  # the server's duplicate window


BAD_EVENTS = {
    "broken JSON": (b'{"type": ', None, "invalid_event", "JSON"),
    "nothing": (b"", None, "invalid_event", "empty"),
    "UTF-16": (json.dumps(direct()).encode("utf-16"), None, "invalid_event", "it is UTF-16"),
    "half an emoji": (direct("cut \ud83d", id="e"), None, "invalid_event", "half of a character"),
    "seconds for a time": (direct(id="e", at=1797724800), "e", "invalid_event", "RFC 3339"),
    "not UTF-8": (
        json.dumps(direct("Иван", id="e"), ensure_ascii=False).encode("cp1251"),
        "e",
        "invalid_event",
        "UTF-8",
    ),
    "deep nesting": (b'{"x":' + b"[" * 100_000, None, "invalid_event", "nested"),
    "unknown type": (event("message.sent", id="e"), "e", "invalid_event", "message.posted"),
    "missing field": (event("tokens.purchased", id="e"), "e", "invalid_event", "tokens"),
    "negative tokens": (
        event("tokens.purchased", id="e", tokens=-1),
        "e",
        "invalid_event",
        "tokens",
    ),
    "long id": (direct(id="e", threadId="x" * 201), "e", "invalid_event", "threadId"),
    "no offset": (direct(id="e", at="2026-08-01T00:00:00"), "e", "invalid_event", "$.at"),
    "year one": (direct(id="e", at="0001-01-01T00:00:00+09:00"), "e", "invalid_event", "`at`"),
    "empty period": (
        subscription(1, id="e", periodEnd="2020-01-01T00:00:00Z"),
        "e",
        "invalid_event",
        "periodEnd",
    ),
    "unknown zone": (
        event("settings.changed", id="e", timeZone="MSK"),
        "e",
        "invalid_event",
        "timeZone",
    ),
    "too large": (direct("x" * 1_030_000, id="e"), "e", "too_large", "limit"),
    "unknown message": (
        event("message.deleted", id="e", conversationId="c", messageId="m"),
        "e",
        "not_found",
        "'m'",
    ),
    "unknown request": (
        event("reply.delivered", id="e", requestId="r", messageId="m"),
        "e",
        "not_found",
        "'r'",
    ),
}


@pytest.mark.parametrize("case", BAD_EVENTS)
async def test_a_bad_event_is_rejected_kept_and_delays_no_other(ws, case):
    bad, event_id, code, cause = BAD_EVENTS[case]
    await ws.publish(bad)
    assert (await ws.apply(direct()))["status"] == "done"
    [rejected] = await ws.outbox("event.rejected", at_least=1)
    assert (rejected["eventId"], rejected["error"]["code"]) == (event_id, code)
    assert cause in rejected["error"]["message"]
    [letter] = await ws.stored("DEAD_LETTERS", f"ai.dead.{ws.name}")
    assert (letter.data or b"") == (bad if isinstance(bad, bytes) else json.dumps(bad).encode())


async def test_a_bad_workspace_id_is_rejected_under_its_own_name(ws):
    ws.name = unique("команда")
    await ws.publish(direct())
    [rejected] = await ws.outbox(at_least=1)
    assert "workspace" in rejected["error"]["message"]


async def test_a_subject_that_is_not_utf8_stops_nothing(shared_site, ws):
    server = urlsplit(shared_site.variables["NATS_URL"])
    login = json.dumps({"user": server.username, "pass": server.password, "verbose": False})
    reader, writer = await asyncio.open_connection(server.hostname, server.port)
    writer.write(f"CONNECT {login}\r\nPUB ai.in.{ws.name}я 2\r\n{{}}\r\nPING\r\n".encode("cp1251"))
    await reader.readuntil(b"PONG")
    writer.close()
    assert (await ws.apply(direct()))["status"] == "done"
    ws.name += "\N{REPLACEMENT CHARACTER}"
    assert len(await ws.outbox("event.rejected", at_least=1)) == 1


async def test_a_message_that_contradicts_its_conversation_is_refused(ws):
    await ws.apply(direct())
    for intruder in (direct(user="bob", conversationId="dm-ann"), direct(kind="channel")):
        assert (await ws.post(intruder)).refusal == (409, "conversation_mismatch")


async def test_an_event_saved_on_windows_with_unknown_fields_is_read(ws):
    def saved(body):
        return codecs.BOM_UTF8 + json.dumps(body, indent=2).replace("\n", "\r\n").encode() + b"\r\n"

    untitled = [{"title": None, "text": "28 days", "url": None}]
    await ws.publish(saved(direct("one", colour="red", at="2026-08-01 10:00:00+03:00")))
    await ws.apply(saved([direct("two", threadId=None, mentionsBot=None, passages=untitled)]))
    assert [reply["text"] for reply in await ws.outbox(at_least=2)] == ["Re: one", "Re: two"]


async def test_a_spelling_with_one_meaning_is_the_same_event(ws):
    purchase, question = event("tokens.purchased", tokens=500), direct()
    await ws.apply(purchase | {"tokens": 500.0}, purchase | {"tokens": "500"}, purchase)
    assert (await ws.window())["balance"] == 500
    asked = await ws.apply(question | {"type": "Message.Posted", "kind": "DIRECT "})
    assert asked == await ws.apply(question)
    for ambiguous in ("1.000", "1,000", 0.5):
        answer = await ws.post(event("tokens.purchased", tokens=ambiguous))
        assert answer.refusal == (400, "invalid_event")


async def test_an_absent_field_is_left_alone_and_null_clears_it(ws):
    await ws.apply(
        event("settings.changed", level="mid", language="ru", sharedPrompt="Hi"),
        event("settings.changed", language=None),
        event("settings.changed", spaceId="hr", sharedPrompt="Hello"),
        event("preference.changed", userId="ann", personalContext="Nights", language="ru"),
        event("preference.changed", userId="ann", language=None, memoryEnabled=False),
    )
    space = await ws.get("/api/v1/settings?spaceId=hr")
    assert (space["level"], space["language"], space["sharedPrompt"]) == ("mid", None, "Hello")
    assert space["inherited"] == ["level"]
    assert await ws.get("/api/v1/employees/ann/preferences") == {
        "personalContext": "Nights",
        "language": None,
        "memoryEnabled": False,
    }


async def test_the_directory_keeps_an_absent_field_and_clears_a_null_one(ws):
    async def named_for_boss():
        path = "/api/v1/names?userId=ann&departmentId=sales"
        names = await ws.get(path, token=ws.token("boss"))
        return [*names["users"].values(), *names["departments"].values()]

    await ws.apply(
        event("user.updated", userId="boss", departmentId="top"),
        event("user.updated", userId="ann", name="Ann", departmentId="sales"),
        event("user.updated", userId="ann", name="Anna"),
        event("department.updated", departmentId="sales", name="Sales"),
        event("department.updated", departmentId="sales", parentId="top"),
    )
    assert await named_for_boss() == ["Anna", "Sales"]
    await ws.apply(event("user.updated", userId="ann", departmentId=None))
    assert await named_for_boss() == ["Sales"]
    await ws.apply(event("department.updated", departmentId="sales", parentId=None))
    assert await named_for_boss() == []


async def test_the_largest_event_is_stored_and_read_back(ws):
    await ws.publish(*(channel(text := "я" * 87_000) for _ in range(24)))
    await ws.apply(channel(largest := "x" * 524_000))
    listed = await ws.items("/api/v1/conversations/general/messages")
    assert [message["text"] for message in listed] == [text] * 24 + [largest]
    assert len((await ws.get("/api/v1/conversations/general/messages"))["items"]) < 24
