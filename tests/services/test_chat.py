"""What the model is shown, and where its reply goes."""

import asyncio
import json
from datetime import UTC, datetime, timedelta

import pytest

from tests.support.standin import completion
from tests.support.workspace import channel, direct, event, mention, unique


def spoken(call):
    """A channel's prompt as a flat list: `name: text` for people, and the replies as they are."""
    lines = [line for turn in call.turns for line in turn.splitlines()]
    return ["{from}: {text}".format(**json.loads(x)) if x[0] == "{" else "reply" for x in lines]


async def test_an_event_on_nats_gets_a_reply_and_an_exact_charge(ws, standin):
    question = direct(level="mid")
    standin.script(question["text"], completion("Hello.", prompt_tokens=60, completion_tokens=40))
    await ws.publish(event("user.updated", userId="ann", departmentId="sales"), question)

    [reply] = await ws.outbox(at_least=1)
    assert reply == {
        "type": "reply.posted",
        "id": reply["id"],
        "at": reply["at"],
        "requestId": question["id"],
        "conversationId": "dm-ann",
        "threadId": None,
        "text": "Hello.",
        "proposals": [],
    }
    [charge] = await ws.charges()
    assert charge == {
        "id": charge["id"],
        "at": charge["at"],
        "requestId": question["id"],
        "userId": "ann",
        "departmentId": "sales",
        "reason": "chat",
        "providerId": "stand-in",
        "model": "medium",
        "level": "mid",
        "clientId": None,
        "promptTokens": 60,
        "completionTokens": 40,
        "cachedTokens": 0,
        "reasoningTokens": 0,
        "estimated": False,
        "tokenMultiplier": 1.1,
        "billedTokens": 110,
        "fromPlan": 110,
        "fromBalance": 0,
        "overage": 0,
        "links": charge["links"],
    }
    request = await ws.get(f"/api/v1/requests/{question['id']}")
    assert (request["status"], request["billedTokens"]) == ("done", 110)
    assert standin.last(question["text"]).headers["Authorization"] == "Bearer sk-test"


async def test_questions_in_a_thread_are_answered_in_order_each_seeing_the_last(ws, standin):
    texts = [unique("q") for _ in range(5)]
    await ws.publish(*map(direct, texts))
    replies = await ws.outbox(at_least=5)
    assert [reply["text"] for reply in replies] == [f"Re: {text}" for text in texts]
    assert standin.last(texts[2]).turns == [
        *(texts[0], f"Re: {texts[0]}", texts[1], f"Re: {texts[1]}", texts[2])
    ]


async def test_a_slow_thread_does_not_hold_up_another(ws, standin):
    slow = direct(threadId="one")
    gate = standin.hold(slow["text"])
    await ws.publish(slow)
    assert (await ws.apply(direct(threadId="two")))["status"] == "done"
    gate.opened.set()
    assert [reply["threadId"] for reply in await ws.outbox(at_least=2)] == ["two", "one"]


async def test_a_channel_is_answered_only_when_mentioned_and_shows_who_said_what(ws, standin):
    text = unique("q")
    await ws.apply(
        event("user.updated", userId="ann", name="Анна"),
        event("preference.changed", userId="ann", personalContext="I am job hunting"),
        channel("Lunch?", "ann"),
        channel("At one.", "bob"),
        mention(text, "ann"),
    )
    call = standin.last(text)
    assert spoken(call) == ["Анна: Lunch?", "bob: At one.", f"Анна: {text}"]
    assert "job hunting" not in json.dumps(call.body)
    assert len(await ws.outbox()) == 1


@pytest.mark.parametrize("filler", [0, 60], ids=["from the log", "from the projection"])
async def test_a_thread_sees_itself_its_root_and_the_reply_to_that(ws, standin, filler):
    long_ago = (datetime.now(UTC) - timedelta(days=9)).isoformat()
    await ws.apply(mention("root", messageId="root", at=long_ago))
    await ws.apply(
        channel("old", threadId="root", at=long_ago),
        channel("other thread", threadId="elsewhere"),
        *(channel("top level " * 100) for _ in range(filler + 1)),
    )
    await ws.get("/readyz")
    request = await ws.apply(mention(text := unique("q"), threadId="root"))
    assert spoken(standin.last(text)) == ["ann: root", "reply", "ann: old", f"ann: {text}"]
    assert request["threadId"] == "root"
    listed = await ws.items("/api/v1/conversations/general/messages?threadId=root")
    assert [each["text"] for each in listed] == ["old", text, request["reply"]["text"]]


@pytest.mark.parametrize("filler", [0, 60], ids=["from the log", "from the projection"])
async def test_a_top_level_question_sees_the_day_in_the_workspaces_zone(ws, standin, filler):
    await ws.apply(
        event("settings.changed", timeZone="asia/tokyo"),
        channel("yesterday", at="2026-08-01T14:59:59Z"),
        channel("today", at="2026-08-01T15:00:00Z"),
        channel("tomorrow", at="2026-08-02T15:00:00Z"),
        *(channel("in a thread " * 100, threadId="t") for _ in range(filler + 1)),
    )
    await ws.get("/readyz")
    await ws.apply(mention(text := unique("q"), at="2026-08-02T09:00:00+09:00"))
    assert spoken(standin.last(text)) == ["ann: today", f"ann: {text}"]


@pytest.mark.parametrize("filler", [0, 60], ids=["from the log", "from the projection"])
async def test_later_prompts_follow_edits_and_deletions(ws, standin, filler):
    await ws.apply(
        channel("wrong", messageId="1"),
        channel("regretted", messageId="2"),
        *(channel("in a thread " * 100, threadId="t") for _ in range(filler)),
    )
    await ws.get("/readyz")
    await ws.publish(
        event("message.edited", conversationId="general", messageId="1", text="right"),
        event("message.deleted", conversationId="general", messageId="2"),
        event("message.edited", conversationId="general", messageId="2", text="too late"),
    )
    await ws.apply(mention(text := unique("q")))
    assert spoken(standin.last(text)) == ["ann: right", f"ann: {text}"]
    listed = await ws.items("/api/v1/conversations/general/messages")
    assert [each["text"] for each in listed if not each["threadId"]][:2] == ["right", text]


async def test_a_question_deleted_while_it_waits_is_never_sent(ws, standin):
    first, second = direct(), direct()
    gate = standin.hold(first["text"])
    await ws.publish(first, second)
    await ws.apply(event("message.deleted", conversationId="dm-ann", messageId=second["id"]))
    gate.opened.set()
    [failed] = await ws.outbox("request.failed", at_least=1)
    assert failed["error"]["code"] == "message_deleted"
    assert standin.calls_for(second["text"]) == []


@pytest.mark.parametrize("echo_first", [False, True])
async def test_a_thread_grows_from_a_delivered_reply_whose_echo_is_ignored(ws, standin, echo_first):
    asked = await ws.apply(mention("root"))
    steps = [
        event("reply.delivered", requestId=asked["id"], messageId="bot-1"),
        channel("the echo", "the-bot", messageId="bot-1"),
    ]
    await ws.apply(*(reversed(steps) if echo_first else steps))
    await ws.apply(mention(text := unique("q"), threadId="bot-1"))
    assert spoken(standin.last(text)) == ["ann: root", "reply", f"ann: {text}"]
    listed = await ws.items("/api/v1/conversations/general/messages")
    assert [each["role"] for each in listed if each["messageId"] == "bot-1"] == ["assistant"]


async def test_a_deleted_reply_leaves_later_prompts(ws, standin):
    asked = await ws.apply(direct("first"))
    await ws.apply(
        event("reply.delivered", requestId=asked["id"], messageId="bot-1"),
        event("message.deleted", conversationId="dm-ann", messageId="bot-1"),
        question := direct(),
    )
    assert standin.last(question["text"]).turns == [f"first\n{question['text']}"]


async def test_a_delivery_cannot_take_the_id_of_the_question(ws):
    asked = await ws.apply(direct())
    answer = await ws.post(event("reply.delivered", requestId=asked["id"], messageId=asked["id"]))
    assert answer.refusal == (409, "id_conflict")


async def test_the_prompt_carries_the_shared_prompt_the_personal_context_and_passages(ws, standin):
    await ws.apply(
        event("settings.changed", sharedPrompt="Be formal.", language="de"),
        event("settings.changed", spaceId="hr", sharedPrompt="Cite the handbook."),
        event("preference.changed", userId="ann", personalContext="I work nights"),
        event("preference.changed", userId="ann", language="ru"),
        in_space := direct(spaceId="hr", passages=[{"title": "Leave", "text": "28 days"}]),
        elsewhere := direct(user="bob", spaceId="ops"),
    )
    call = standin.last(in_space["text"])
    for expected in ("Cite the handbook.", "I work nights", '"ru"'):
        assert expected in call.system
    assert '{"title":"Leave","text":"28 days"}' in call.turns[-1]
    call = standin.last(elsewhere["text"])
    assert "Be formal." in call.system
    assert '"de"' in call.system
    assert "nights" not in call.system


async def test_the_language_is_the_messages_else_the_users_else_the_spaces(ws, standin):
    await ws.apply(
        event("settings.changed", language="de", sharedPrompt="Be formal."),
        event("settings.changed", spaceId="hr", language="fr"),
        event("preference.changed", userId="ann", language="ru"),
    )
    for user, named, chosen in [("ann", "it", "it"), ("ann", None, "ru"), ("bob", None, "fr")]:
        await ws.apply(mention(text := unique("q"), user, spaceId="hr", language=named))
        assert f'"{chosen}"' in standin.last(text).system
        assert "Be formal." in standin.last(text).system


async def test_a_long_history_is_cut_to_fit_the_model(ws, standin):
    await ws.apply(*(channel(f"{n} " + "слово " * 20) for n in range(300)))
    await ws.apply(mention(text := unique("q"), level="tiny"))
    call = standin.last(text)
    size = sum(len(message["content"].encode()) for message in call.body["messages"])
    size += len(json.dumps(call.body["tools"]))
    assert 1200 < size + call.body["max_tokens"] <= 2000
    assert spoken(call)[-2].startswith("ann: 299 ")


async def test_a_question_too_long_for_the_model_fails_without_a_call(ws, standin):
    answer = await ws.post(direct((text := unique("q")) * 200, level="tiny"))
    assert answer.refusal == (413, "context_exceeded")
    assert standin.calls_for(text) == []


async def test_levels_ceilings_and_their_listing(ws, standin):
    assert await ws.get("/levels") == [
        {"level": "low", "order": 0, "label": "Basic", "tokenMultiplier": 1},
        {"level": "tiny", "order": 1, "label": "tiny", "tokenMultiplier": 1},
        {"level": "inline", "order": 2, "label": "inline", "tokenMultiplier": 1},
        {"level": "plain", "order": 3, "label": "plain", "tokenMultiplier": 1},
        {"level": "mid", "order": 5, "label": "Medium", "tokenMultiplier": 1.1},
        {"level": "pro", "order": 10, "label": "Pro", "tokenMultiplier": 9.24},
    ]
    assert (await ws.apply(question := direct(level="pro")))["model"] == "large"
    assert standin.last(question["text"]).body["max_completion_tokens"] == 4096
    await ws.publish(event("settings.changed", maxLevel="mid"))
    assert (await ws.apply(direct(level="pro")))["level"] == "mid"
    assert (await ws.post(direct(level="ultra"))).refusal == (400, "unknown_level")
    assert (await ws.post(event("settings.changed", level="ultra"))).refusal == (
        400,
        "unknown_level",
    )


async def test_special_tokens_and_nul_are_ordinary_text(ws, standin):
    odd = "a\0b"
    await ws.apply(event("user.updated", userId=odd, name=odd, departmentId=odd))
    asked = await asyncio.gather(
        ws.apply(direct(f"<|endoftext|>{odd}", odd, id=odd, threadId="t\0")),
        ws.apply(direct("neighbour", "a\\0b", id="a\\0b")),
    )
    assert asked[0]["reply"]["text"] == f"Re: <|endoftext|>{odd}"
    assert await ws.get("/api/v1/requests/a%00b") == asked[0]
    assert await ws.items("/api/v1/requests?userId=a%5C0b") == [asked[1]]
    assert len(await ws.items("/api/v1/conversations/dm-a%00b/messages")) == 2
    assert {charge["departmentId"] for charge in await ws.charges()} == {odd, None}
