"""POST /translate."""

import asyncio
import json
import re

import pytest

from tests.support.processes import eventually
from tests.support.standin import Gate, Streamed, error
from tests.support.workspace import event, subscription


def shouting(call):
    return Streamed(call.turns[0].upper())


async def translate(ws, text, token=None, **fields):
    return await ws.call("POST", "/translate", {"text": text, "lang": "de"} | fields, token)


async def test_a_translation_is_a_request_with_a_charge_and_goes_with_its_user(ws, standin):
    standin.respond = shouting
    source = "See [the plan](https://a.example/p) and `code`, @bob."
    answer = await translate(ws, source, ws.token("ann"), format=" Markdown", level="mid")
    text = "SEE [THE PLAN](https://a.example/p) AND `code`, @bob."
    assert (answer.status, answer.json) == (200, {"text": text, "lang": "de"})
    call = standin.calls[-1]
    assert ('"de"' in call.system, call.turns) == (
        True,
        ["<p1>See <g1>the plan</g1> and <x2/>, <x3/>.</p1>"],
    )
    path = f"/api/v1/requests/{answer.headers['x-request-id']}"
    request, [charge] = await ws.get(path), await ws.charges()
    assert request == request | {"kind": "translation", "userId": "ann", "status": "done"}
    assert (request["reply"]["text"], charge["reason"]) == (text, "translation")
    assert request["billedTokens"] == charge["billedTokens"] == -(-call.tokens * 11 // 10)
    assert await ws.outbox() == []
    await ws.apply(event("user.erased", userId="ann"))
    assert (await ws.get(path))["reply"] is None


async def test_it_runs_at_the_spaces_level_and_under_the_ceiling(ws, standin):
    standin.respond = shouting
    await ws.apply(
        event("settings.changed", maxLevel="mid"),
        event("settings.changed", spaceId="s", level="tiny"),
    )
    await translate(ws, "Hello", spaceId="s")
    await translate(ws, "Hello", level="pro")
    assert [charge["level"] for charge in await ws.charges()] == ["mid", "tiny"]


async def test_markup_comes_back_as_it_was_given_and_what_has_no_words_costs_nothing(ws, standin):
    standin.respond = shouting

    def document(text):
        return {"type": "doc", "content": [{"type": "text", "text": text}]}

    assert (await translate(ws, document("hi"), format="markup")).json["text"] == document("HI")
    text = (await translate(ws, json.dumps(document("hi")), format="markup")).json["text"]
    assert json.loads(text) == document("HI")
    await ws.apply(subscription(0))
    for text in ("", " 12 https://a.example\n"):
        assert (await translate(ws, text)).json == {"text": text, "lang": "de"}
    assert (await translate(ws, "Hello")).refusal == (402, "tokens_exhausted")
    assert len(await ws.charges()) == 2


async def test_a_long_document_goes_in_parts_and_outlasts_a_model_that_stumbles(ws, standin):
    since = len(standin.calls)
    stumbles = {
        2: lambda call: error(500),
        4: lambda call: Streamed(call.turns[0].upper()[:70], finish="length"),
        6: lambda call: Streamed("I cannot help with that."),
        8: lambda call: Streamed(re.sub(r"</?g\d>", "", call.turns[0]).upper()),
    }
    standin.respond = lambda call: stumbles.get(len(standin.calls) - since, shouting)(call)
    source = "".join(f"<P>Line {n} is <B>bold</B></P>\n" for n in range(30))
    source += "<P>" + " ".join(f"Long sentence {n}." for n in range(30)) + "</P>"
    answer = await translate(ws, source, format="html", level="tiny")
    assert answer.json == {"text": source.upper(), "lang": "de"}
    calls = standin.calls[since:]
    assert max(len(call.turns[0]) for call in calls) <= 200
    assert (await ws.window())["used"] == sum(call.tokens for call in calls)


async def test_words_that_the_model_does_not_give_stay_and_the_answer_says_so(ws, standin):
    standin.respond = lambda _: Streamed("<script>alert(1)</script>")
    answer = await translate(ws, "<p>Hi <b>you</b></p>", format="html")
    assert answer.json == {"text": "<p>Hi <b>you</b></p>", "lang": "de", "partial": True}
    standin.respond = lambda _: error(401)
    assert (await translate(ws, "Hi")).refusal == (502, "provider_failed")


async def test_a_caller_who_leaves_cancels_it(ws, standin):
    gate = Gate()
    standin.respond = lambda _: gate
    asking = asyncio.create_task(translate(ws, "Hello"))
    await gate.reached.wait()
    asking.cancel()
    await eventually(lambda: ws.items("/api/v1/requests?status=cancelled"))
    await standin.calls[-1].disconnected.wait()


@pytest.mark.parametrize(
    ("fields", "status", "named"),
    [
        ({"lang": " "}, 400, "`lang`"),
        ({"text": 5}, 400, "text"),
        ({"text": {"type": "doc"}}, 400, "`text`"),
        ({"format": "pdf"}, 400, "`format`"),
        ({"format": "markup"}, 400, "ProseMirror"),
        ({"format": "markup", "text": '{"type": "doc", "content": [5]}'}, 400, "ProseMirror"),
        ({"format": "markup", "text": '{"type":"a","content":[' * 200 + "]}" * 200}, 413, "deep"),
        ({"format": "html", "text": f"&#{'9' * 5000};"}, 400, "entity"),
        ({"text": "я" * 150_001}, 413, "300000"),
        ({"level": "none"}, 400, "none"),
        ({"userId": "bob"}, 403, "platform"),
    ],
    ids=lambda value: str(value)[:30],
)
async def test_a_mistake_is_named(ws, fields, status, named):
    answer = await translate(ws, **{"text": "Hello", "token": ws.token("ann")} | fields)
    assert (answer.status, named in answer.json["error"]["message"]) == (status, True)
