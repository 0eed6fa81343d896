"""OpenAI's protocol, as the servers that imitate it really speak it."""

import asyncio
import json
from codecs import BOM_UTF8
from decimal import Decimal

import pytest
from aiohttp import web
from hypothesis import given
from hypothesis import strategies as st

from domain.dialogue.turns import Options, Speech, ToolCall, ToolSpec, Turn
from services.providers.openai.framing import MAX_DOCUMENT_BYTES, Framing
from tests.support.adapters import entry, fold, open_adapter, openai_at
from tests.support.openai_wire import DONE, chunk, sse
from tests.support.processes import free_port
from tests.support.standin import Gate, Streamed, completion, error, serve_standin
from tests.support.workspace import unique

TOOL = ToolSpec("find")
USAGE = sse({"choices": [], "usage": {"prompt_tokens": 3, "completion_tokens": 4}})


@pytest.fixture(scope="module")
async def adapter():
    async with (
        serve_standin() as standin,
        open_adapter(entry(openai_at(standin)), standin) as adapter,
    ):
        yield adapter


def body(*parts):
    return web.Response(body=b"".join(parts))


def whole(**message):
    return web.json_response({"choices": [{"message": message}]})


@given(st.sampled_from([b"\n", b"\r\n", b"\r"]), st.sets(st.integers(1, 90)))
def test_events_are_the_same_wherever_the_reads_cut_them(newline, cuts):
    text = 'data: "я\u2028"\n\n: ping\n\nid: 1\nevent: message\ndata:[1,\ndata: 2]\n\n\ndata: 3'
    wire, framing = BOM_UTF8 + text.encode().replace(b"\n", newline), Framing()
    edges = [0, *sorted(cut for cut in cuts if cut < len(wire)), len(wire)]
    reads = [wire[edges[at] : edges[at + 1]] for at in range(len(edges) - 1)]
    documents = [each for read in reads for each in framing.feed(read)] + framing.end()
    assert [json.loads(each) for each in documents] == ["я\u2028", [1, 2], 3]


async def test_the_request_holds_calls_results_names_and_options(adapter):
    call = ToolCall("c1", "find", "{}", state="a state of another protocol")
    options = Options(seed=0, stop=["."], tool_choice="required", parallel_tool_calls=False)
    turns = [Turn("user", "Where?", name="ann"), Turn("assistant", "", (call,))]
    await adapter.ask(*turns, Turn("tool", "Here.", call_id="c1"), tools=(TOOL,), options=options)
    sent = {"id": "c1", "type": "function", "function": {"name": "find", "arguments": "{}"}}
    parameters = {"type": "object", "properties": {}}
    function = {"name": "find", "description": "", "parameters": parameters}
    assert adapter.standin.last("Where?").body == options.given() | {
        "model": "small",
        "max_tokens": 500,
        "stream": True,
        "stream_options": {"include_usage": True},
        "tools": [{"type": "function", "function": function}],
        "messages": [
            {"role": "user", "content": "Where?", "name": "ann"},
            {"role": "assistant", "content": None, "tool_calls": [sent]},
            {"role": "tool", "content": "Here.", "tool_call_id": "c1"},
        ],
    }


async def test_options_that_the_server_would_refuse_are_left_out(adapter):
    provider = entry(openai_at(adapter.standin), parameters=["seed", "tool_choice"])
    options = Options(temperature=1, seed=2, tool_choice="required")
    async with open_adapter(provider) as narrow:
        await narrow.ask(question := unique("q"), options=options)
    assert adapter.standin.last(question).body.keys() & options.given().keys() == {"seed"}


async def test_a_thought_signature_goes_back_with_its_call(adapter):
    signature = {"google": {"thought_signature": "EjQK"}}
    piece = {"id": "c1", "function": {"name": "find"}, "extra_content": signature}
    calls = (await adapter.given(Streamed({"tool_calls": [piece]}))).calls
    await adapter.ask(question := unique("q"), Turn("assistant", "", calls))
    [sent] = adapter.standin.last(question).body["messages"][1]["tool_calls"]
    assert sent["extra_content"] == signature


async def sent_to(model, standin, *turns, **fields):
    async with open_adapter(entry(openai_at(standin), model)) as named:
        await named.ask(question := unique("q"), *turns, **fields)
    return standin.last(question).body


@pytest.mark.parametrize(
    ("model", "asked", "effort", "limit_field"),
    [
        ("gpt-6-luna", None, "none", "max_completion_tokens"),
        ("gpt-6-luna", "high", "high", "max_completion_tokens"),
        ("gpt-5.6-terra", None, "none", "max_completion_tokens"),
        ("gpt-6.1-sol", None, None, "max_completion_tokens"),  # which refuses "none"
        ("gpt-oss:20b", None, None, "max_tokens"),
    ],
)
async def test_openais_models_are_asked_as_they_demand(adapter, model, asked, effort, limit_field):
    sent = await sent_to(model, adapter.standin, options=Options(reasoning_effort=asked))
    limits = {name: sent[name] for name in sent if name.startswith("max_")}
    assert (sent.get("reasoning_effort"), limits) == (effort, {limit_field: 500})


async def test_deepseek_gets_a_reasoning_field_in_each_of_its_turns(adapter):
    turns = [Turn("assistant", "", (ToolCall("a", "find", "{}"),)), Turn("tool", "", call_id="a")]
    sent = await sent_to("deepseek-v4-pro", adapter.standin, *turns, tools=(TOOL,))
    assert [each.get("reasoning_content") for each in sent["messages"]] == [None, " ", None]


async def test_gemini_gets_a_signature_with_the_first_call_of_each_turn(adapter):
    own, plain = ToolCall("a", "find", "{}", '{"google":1}'), ToolCall("b", "find", "{}")
    turns = [Turn("assistant", "", (own, plain)), Turn("assistant", "", (plain,))]
    messages = (await sent_to("gemini-3-flash", adapter.standin, *turns))["messages"]
    extras = [call.get("extra_content") for each in messages[1:] for call in each["tool_calls"]]
    unsigned = {"google": {"thought_signature": "skip_thought_signature_validator"}}
    assert extras == [{"google": 1}, None, unsigned]


@pytest.mark.parametrize(
    ("model", "field"), [("gpt-transcribe", "languages[]"), ("whisper-1", "language")]
)
async def test_the_language_of_speech_goes_in_the_field_that_is_read(adapter, model, field):
    data = adapter.standin.ear.say("Привет")
    async with open_adapter(entry(openai_at(adapter.standin), model), registry="asr") as ear:
        result = await ear.ask(speech=Speech(data, "wav", Decimal(1), "RU-ru"))
    [call] = adapter.standin.ear.calls_for(data)
    assert (result.text, call.fields) == ("Привет", {"model": model, field: "ru", "name": "a.wav"})


@pytest.mark.parametrize(
    ("status", "fields", "fault"),
    [(413, {}, "final"), (200, {"text": "", "error": "no"}, "passing"), (200, {}, "passing")],
)
async def test_a_failed_transcription_is_not_taken_for_silence(adapter, status, fields, fault):
    data = adapter.standin.ear.say("Привет", web.json_response(fields, status=status))
    async with open_adapter(entry(openai_at(adapter.standin)), registry="asr") as ear:
        assert (await ear.ask(speech=Speech(data, "wav", Decimal(1), None))).fault == fault


async def test_a_redirect_does_not_take_the_prompt_elsewhere(adapter):
    moved = web.Response(status=307, headers={"Location": "/v1/chat/completions"})
    assert (await adapter.given(moved)).fault == "final"


async def test_the_proxy_variables_are_honoured(adapter, monkeypatch):
    monkeypatch.setenv("http_proxy", adapter.standin.url.removesuffix("/v1"))
    monkeypatch.setenv("no_proxy", "")
    down = entry({"provider": "openai", "endpoint": f"http://127.0.0.1:{free_port()}/v1"})
    async with open_adapter(down) as proxied:
        assert (await proxied.ask("Hi")).text == "Re: Hi"


async def test_the_chunks_of_one_read_make_one_delta(adapter):
    words = [chunk({"content": word}) for word in "abc"]
    result = await adapter.given(body(*words, chunk({}, "stop"), USAGE, DONE))
    assert (len(result.deltas), result.text, result.tokens) == (1, "abc", (3, 4))


async def test_the_connection_is_used_again(adapter):
    async with open_adapter(entry(openai_at(adapter.standin)), adapter.standin) as fresh:
        await fresh.given(Streamed("Yes.", DONE, 0.0))
        await fresh.given(completion())
        await fresh.ask("Again?")
    assert len({call.peer for call in adapter.standin.calls[-3:]}) == 1


THINKING = {"type": "thinking", "thinking": [{"type": "text", "text": "Hmm."}]}
WHOLE_ANSWERS = {
    "no [DONE]": lambda: body(chunk({"content": "Yes."}, "stop")),
    "no finish reason": lambda: body(chunk({"content": "Yes."}), DONE),
    "no blank line at the end": lambda: body(chunk({"content": "Yes."}, "stop").strip()),
    "a break after the finish": lambda: Streamed("Yes.", chunk({}, "stop"), end=False),
    "a break inside the usage": lambda: Streamed("Yes.", chunk({}, "stop"), USAGE[:30], end=False),
    "no end after [DONE]": lambda: Streamed("Yes.", DONE, Gate()),
    "a chunk with no choice first": lambda: Streamed(sse({"choices": []}), "Yes."),
    "JSON after padding": lambda: body(BOM_UTF8, b"\n \n", completion("Yes.").body),
    "a refusal": lambda: Streamed({"content": None, "refusal": "Yes."}),
    "parts": lambda: whole(content=[THINKING, {"type": "text", "text": "Ye"}, "s."]),
    "reasoning": lambda: Streamed({"reasoning": "Hmm."}, {"reasoning": {}}, "Yes."),
    "broken usage": lambda: Streamed("Yes.", usage={"prompt_tokens": "many"}),
}


@pytest.mark.parametrize("case", WHOLE_ANSWERS)
async def test_an_odd_answer_is_still_whole(adapter, case):
    result = await adapter.given(WHOLE_ANSWERS[case]())
    assert (result.error, result.text) == (None, "Yes.")


async def test_what_came_before_a_break_reaches_a_slow_reader(adapter):
    step = Streamed("One", gate := Gate(), " two", chunk({}, "stop"), USAGE, end=False)
    adapter.standin.script(question := unique("q"), step)
    first = await anext(stream := adapter.stream(question))
    gate.opened.set()
    await asyncio.sleep(0.2)
    result = await fold(stream, first)
    assert (result.error, result.text, result.tokens) == (None, "One two", (3, 4))


async def test_half_a_character_does_not_lose_the_answer(adapter):
    cut = chunk({"content": "Да"}, "length").replace("а".encode(), b"\xd0")
    assert (await adapter.given(body(cut))).text == "Д\ufffd"


BREAKS = {
    "a clean end with no finish": (b"", "passing"),
    "an error": (sse({"error": {"message": "no"}}) + DONE, "passing"),
    "an error as text": (sse({"error": "no"}) + DONE, "passing"),
    "an error event": (b'event: error\ndata: {"message": "no"}\n\n' + DONE, "passing"),
    "an error field": (b'error: {"message": "over the context size"}\n\n' + DONE, "too_long"),
    "an error object": (sse({"object": "error", "code": 400}) + DONE, "invalid"),
    "no quota": (sse({"error": {"type": "insufficient_quota"}}), "final"),
    "an endless event": (b"data: " + b"x" * MAX_DOCUMENT_BYTES, "final"),
}


@pytest.mark.parametrize("case", BREAKS)
async def test_a_stream_that_goes_wrong_gives_its_text_and_then_a_fault(adapter, case):
    ending, fault = BREAKS[case]
    result = await adapter.given(body(chunk({"content": "Half"}), ending))
    assert (result.text, result.fault) == ("Half", fault)


@pytest.mark.parametrize("text", [b"", b"<html>", b"OK", b'{"choices": []}', b'{"choices": ['])
async def test_a_body_that_is_no_completion_is_a_passing_fault(adapter, text):
    assert (await adapter.given(body(text))).fault == "passing"


def find(arguments, **labels):
    return {"function": {"name": "find", "arguments": arguments}} | labels


TWO = [find('{"n":1}'), find({"n": 2})]
CALLS = {
    "whole, with no labels": lambda: whole(tool_calls=TWO),
    "whole, with one index": lambda: whole(tool_calls=[each | {"index": 0} for each in TWO]),
    "with no labels": lambda: Streamed({"tool_calls": TWO}),
    "with null labels": lambda: Streamed(
        *({"tool_calls": [each | {"id": None, "index": None}]} for each in TWO)
    ),
    "with odd labels, interleaved": lambda: Streamed(
        {"tool_calls": [find(None, id=7, index="0"), None, find("", id={}, index=1.0)]},
        {"tool_calls": [{"index": "0", "function": {"name": None, "arguments": '{"n":1}'}}]},
        {"tool_calls": [{"index": 1, "function": {"arguments": '{"n":2}'}}]},
    ),
}


@pytest.mark.parametrize("case", CALLS)
async def test_calls_are_told_apart_however_they_are_labelled(adapter, case):
    calls = (await adapter.given(CALLS[case]())).calls
    assert [(call.name, call.arguments) for call in calls] == [
        ("find", '{"n":1}'),
        ("find", '{"n":2}'),
    ]


async def test_a_call_in_the_older_form_is_read(adapter):
    pieces = [{"name": "find", "arguments": '{"n"'}, {"arguments": ":1}"}]
    [call] = (await adapter.given(Streamed(*({"function_call": each} for each in pieces)))).calls
    assert (call.name, call.arguments) == ("find", '{"n":1}')


@pytest.mark.parametrize(
    ("status", "message", "without_tools"),
    [
        (400, "library/gemma:2b does not support tools", "invalid"),
        (400, '"auto" tool choice requires --enable-auto-tool-choice', "invalid"),
        (400, "Function tools with reasoning_effort are not supported for small", "invalid"),
        (500, "tools param requires --jinja flag", "passing"),
    ],
)
async def test_a_refusal_of_tools_counts_only_if_some_were_sent(
    adapter, status, message, without_tools
):
    assert (await adapter.given(error(status, message=message), tools=(TOOL,))).fault == "no_tools"
    assert (await adapter.given(error(status, message=message))).fault == without_tools


async def test_a_prompt_echoed_beside_the_error_does_not_decide_the_fault(adapter):
    refusal = error(400, message="Bad schema.", input="What is a context window?")
    assert (await adapter.given(refusal, tools=(TOOL,))).fault == "invalid"


@pytest.mark.parametrize(
    ("status", "message"),
    [
        (400, "This model's maximum prompt length is 900 but the request contains 1000 tokens"),
        (400, "Your request exceeded model token limit: 900"),
        (400, "Input is too long for requested model."),
        (400, "input length and `max_tokens` exceed context limit: 800 + 200 > 900"),
        (400, "Please reduce the length of the messages or completion."),
        (400, "Input length (1000 tokens) exceeds the maximum allowed length (900 tokens)."),
        (422, "`inputs` tokens + `max_new_tokens` must be <= 900."),
        (422, "`inputs` must have less than 900 tokens."),
        (429, "Request too large for small on tokens per min (TPM): Limit 900, Requested 1000."),
    ],
)
async def test_a_prompt_that_is_too_long_is_known_in_each_servers_words(adapter, status, message):
    result = await adapter.given(error(status, {"Retry-After": "60"}, message=message))
    assert (result.fault, result.error.retry_after_s) == ("too_long", 0)


@pytest.mark.parametrize(
    ("headers", "fields", "fault", "wait_s"),
    [
        ({"retry-after-ms": "1500"}, {}, "passing", 1.5),
        ({"retry-after-ms": "soon", "retry-after": "2"}, {}, "passing", 2),
        ({}, {"message": "Over the quota.\nPlease retry in 34.5s."}, "passing", 34.5),
        ({"x-should-retry": "false"}, {}, "final", 0),
        ({}, {"code": "credit_balance_exhausted"}, "final", 0),
        ({}, {"code": "project_spend_limit_exceeded"}, "final", 0),
        ({}, {"code": "organization_usage_limit_exceeded"}, "final", 0),
        ({}, {"code": "rate_limit_exceeded"}, "passing", 0),
    ],
)
async def test_a_429_says_whether_and_when_to_ask_again(adapter, headers, fields, fault, wait_s):
    result = await adapter.given(error(429, headers, **fields))
    assert (result.fault, result.error.retry_after_s) == (fault, wait_s)
