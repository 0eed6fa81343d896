"""Ollama is configured as OpenAI-compatible, and must never be left to cut a prompt."""

import pytest
from aiohttp import web

from domain.dialogue.turns import Options, ToolCall, Turn
from services.providers import compatible
from services.providers.openai.endpoint import Endpoint
from services.settings.config import ProviderConfig
from tests.support.adapters import entry, open_adapter, openai_at
from tests.support.meetings import ended
from tests.support.standin import Streamed, calling, serve_standin
from tests.support.workspace import channel, direct


@pytest.fixture
async def adapter():
    async with (
        serve_standin() as standin,
        open_adapter(entry(standin.ollama.provider), standin) as adapter,
    ):
        yield adapter


@pytest.fixture
async def ws(site):
    site.configure_llm({"models": {"low": {}}, "providers": [entry(site.standin.ollama.provider)]})
    await site.start()
    return site.workspace()


async def test_a_source_over_its_context_is_summarised_whole_with_the_default_limits(site, ws):
    words = [f"w{n:05}" for n in range(3000)]
    await ws.apply(channel(" ".join(words)))
    asked = await ws.call("POST", "/summarize", {"conversationId": "general"})
    request, calls = await ended(ws, asked.json["requestId"]), site.standin.calls
    assert request["status"] == "done"
    read = "".join(call.turns[0] for call in calls)
    assert [word for word in words if word not in read] == []
    assert len(await ws.charges()) == len(calls) > 1
    window = await ws.window()
    assert (window["used"], window["held"]) == (sum(call.tokens for call in calls), 0)


async def test_a_question_that_fits_only_alone_is_answered(ws):
    await ws.apply(direct("alpha " * 1500))
    assert (await ws.post(direct("beta " * 2200))).json["status"] == "done"
    assert (await ws.post(direct("gamma " * 4000))).refusal == (413, "context_exceeded")


async def test_an_answer_that_fills_the_context_is_delivered_and_charged(site, ws):
    usage = {"prompt_tokens": 3000, "completion_tokens": 1096}
    answers = [Streamed("So far", finish="length", usage=usage)] * 2 + [Streamed(", so good")]
    site.standin.respond = lambda _call: answers.pop(0)
    body = {"model": "low", "messages": [{"role": "user", "content": "q"}]}
    [choice] = (await ws.call("POST", "/v1/chat/completions", body)).json["choices"]
    assert (choice["message"]["content"], choice["finish_reason"]) == ("So far", "length")
    assert (await ws.apply(direct("q")))["reply"]["text"] == "So far, so good"
    charges = [(each["billedTokens"], each["estimated"]) for each in await ws.charges()]
    assert charges.count((4096, False)) == 2


@pytest.mark.parametrize("option", [{"tool_choice": "required"}, {"parallel_tool_calls": False}])
async def test_an_option_that_it_would_ignore_is_refused(adapter, option):
    result = await adapter.ask("q", options=Options(**option))
    assert (result.fault, adapter.standin.calls) == ("invalid", [])
    assert next(iter(option)) in str(result.error)


@pytest.mark.parametrize(
    ("prompt", "answer", "expected"),
    [(4000, 96, ("too_long", None)), (3000, 500, (None, "length")), (90, 400, (None, "length"))],
)
async def test_a_prompt_that_crowds_out_its_answer_is_too_long(adapter, prompt, answer, expected):
    usage = {"prompt_tokens": prompt, "completion_tokens": answer}
    result = await adapter.given(Streamed("So", finish="length", usage=usage))
    assert (result.fault, result.deltas[-1].finish) == expected
    assert result.tokens == (prompt, answer)


async def test_options_and_results_go_under_its_own_names(adapter):
    schema = {"type": "json_schema", "json_schema": {"name": "n", "schema": {"type": "object"}}}
    options = Options(temperature=0, stop=["."], reasoning_effort="none", response_format=schema)
    turns = Turn("assistant", "", (ToolCall("c", "find", '{"n":1}'),)), Turn("tool", "2", (), "c")
    await adapter.ask("q", *turns, options=options)
    await adapter.ask("q", options=Options(response_format={"type": "json_object"}))
    first, second = (call.body for call in adapter.standin.calls)
    assert first["options"] == {"temperature": 0, "stop": ["."], "num_predict": 500}
    assert (first["think"], first["format"], second["format"]) == (
        False,
        {"type": "object"},
        "json",
    )
    assert first["messages"][1]["tool_calls"][0]["function"]["arguments"] == {"n": 1}
    assert first["messages"][2]["tool_name"] == "find"


async def test_two_calls_of_one_tool_stay_two(adapter):
    result = await adapter.given(calling(("find", {}), ("find", {"n": 2})))
    assert [call.arguments for call in result.calls] == ["{}", '{"n":2}']


async def test_it_is_recognised_though_it_was_down_at_the_first_call(adapter):
    adapter.standin.ollama.greetings.append(web.Response(status=502))
    assert (await adapter.ask("q")).error
    assert (await adapter.ask("q")).text == "Re: q"


@pytest.mark.parametrize("status", [429, 502])
async def test_it_is_recognised_though_only_its_first_greeting_failed(adapter, monkeypatch, status):
    monkeypatch.setattr(compatible, "FIRST_PAUSE_S", 0)
    adapter.standin.ollama.takes_openai_calls = True
    adapter.standin.ollama.greetings.append(web.Response(status=status))
    assert [(await adapter.ask("q")).text for _ in range(2)] == ["Re: q"] * 2
    assert ["truncate" in call.body for call in adapter.standin.calls] == [False, True]


@pytest.mark.parametrize("timeout_s", [5, 0])
async def test_another_server_is_not_asked_what_it_is_at_every_call(monkeypatch, timeout_s):
    monkeypatch.setattr(compatible, "FIRST_PAUSE_S", 600)
    asked, get = [], Endpoint.get
    monkeypatch.setattr(Endpoint, "get", lambda self: asked.append(self) or get(self))
    monkeypatch.setattr(compatible, "GREETING_TIMEOUT_S", timeout_s)
    async with serve_standin() as standin, open_adapter(entry(openai_at(standin))) as other:
        assert [(await other.ask("q")).text for _ in range(3)] == ["Re: q"] * 3
    assert len(asked) == 1


@pytest.mark.parametrize("endpoint", [None, "https://api.openai.com/v1/", "https://a.example/chat"])
def test_a_server_that_cannot_be_ollama_is_not_asked(endpoint):
    assert not compatible.may_be_ollama(ProviderConfig("id", "openai", {}, endpoint=endpoint))


async def test_an_error_in_mid_answer_is_a_fault_though_an_end_follows(adapter):
    result = await adapter.given(Streamed("Half", b'{"error": "the runner has stopped"}\n'))
    assert (result.text, result.fault) == ("Half", "passing")
