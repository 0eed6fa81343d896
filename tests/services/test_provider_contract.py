"""What every adapter does alike, whatever its protocol."""

import asyncio
import json
import traceback
from contextlib import AsyncExitStack

import pytest

from domain.dialogue.turns import Options, ToolSpec, Turn
from services.local_servers.nats import private_nats
from services.store.connecting import connect
from tests.support.adapters import entry, fold, open_adapter, openai_at, running_worker
from tests.support.processes import free_port
from tests.support.standin import Gate, Streamed, calling, error, serve_standin
from tests.support.workspace import unique

STREAMED = ["openai", "gigachat", "worker"]
REMOTE = [*STREAMED, "openai, unstreamed", "gigachat, unstreamed"]
OLLAMA = ["ollama", "ollama, unstreamed"]  # it has no filter, no total and no error as a finish
WEATHER = ToolSpec(
    "weather", "Tells the weather.", {"type": "object", "properties": {"city": {"type": "string"}}}
)

streamed = pytest.mark.parametrize("kind", [*STREAMED, "ollama"])
remote = pytest.mark.parametrize("kind", [*REMOTE, *OLLAMA])
every = pytest.mark.parametrize("kind", [*REMOTE, *OLLAMA, "mock"])
openai_like = pytest.mark.parametrize("kind", REMOTE)


@pytest.fixture(scope="module")
async def adapters(tmp_path_factory):
    async with AsyncExitStack() as stack:
        enter, folder = stack.enter_async_context, tmp_path_factory.mktemp("contract")
        standin, server = await enter(serve_standin()), await enter(private_nats(folder))
        await enter(running_worker(folder, server.url, entry(openai_at(standin))))
        nats = (await enter(connect(server.url))).client
        entries = {
            "openai": entry(openai_at(standin)),
            "openai, unstreamed": entry(openai_at(standin), streaming=False),
            "gigachat": entry(standin.gigachat.provider),
            "gigachat, unstreamed": entry(standin.gigachat.provider, streaming=False),
            "ollama": entry(standin.ollama.provider),
            "ollama, unstreamed": entry(standin.ollama.provider, streaming=False),
            "worker": entry({"provider": "worker"}),
            "mock": entry({"provider": "mock"}),
        }
        yield {kind: await enter(open_adapter(entries[kind], standin, nats)) for kind in entries}


@pytest.fixture
def adapter(adapters, kind):
    return adapters[kind]


@every
async def test_an_answer_has_text_and_an_end(adapter, kind):
    result = await adapter.ask("Привет 🙂")
    assert (result.error, result.finish, result.calls) == (None, "stop", ())
    assert "mock provider" in result.text if kind == "mock" else result.text == "Re: Привет 🙂"


@every
async def test_an_answer_cut_by_the_limit_says_so(adapter):
    cut = Streamed("This is", " the", finish="length")
    result = await adapter.given(cut, max_output_tokens=3)
    assert (result.error, result.text, result.finish) == (None, "This is the", "length")


@openai_like
async def test_one_call_carries_the_prompt(adapter, kind):
    turns = [Turn("system", "Be brief."), "Hi", Turn("assistant", "Hello"), question := unique("q")]
    await adapter.ask(*turns, max_output_tokens=77, options=Options(temperature=0.25))
    [call] = adapter.standin.calls_for(question)
    assert (call.system, call.turns) == ("Be brief.", ["Hi", "Hello", question])
    body = call.body
    assert (body["model"], body["max_tokens"], body["temperature"]) == ("small", 77, 0.25)
    assert body.get("stream", False) == (kind in STREAMED)


@openai_like
@pytest.mark.parametrize(("total", "completion"), [(47, 12), (109, 74)])
async def test_usage_is_the_providers_own(adapter, total, completion):
    usage = {"prompt_tokens": 35, "completion_tokens": 12, "total_tokens": total}
    assert (await adapter.given(Streamed("Yes.", usage=usage))).tokens == (35, completion)


@streamed
@pytest.mark.parametrize("usage", [None, {"prompt_tokens": -5, "completion_tokens": 1}])
async def test_an_answer_without_usable_usage_is_still_an_answer(adapter, usage):
    result = await adapter.given(Streamed("Yes.", usage=usage))
    assert (result.error, result.text, result.usage) == (None, "Yes.", None)


@remote
async def test_reasoning_is_kept_apart_from_the_text(adapter):
    result = await adapter.given(Streamed({"reasoning_content": "Hmm."}, "Yes."))
    assert ("".join(delta.reasoning for delta in result.deltas), result.text) == ("Hmm.", "Yes.")


@remote
async def test_a_tool_is_called_and_its_result_goes_back(adapter):
    adapter.standin.script(question := unique("q"), calling(("weather", {"city": "Тверь"})))
    [call] = (await adapter.ask(question, tools=(WEATHER,))).calls
    assert (call.name, json.loads(call.arguments)) == ("weather", {"city": "Тверь"})

    turns = [Turn("assistant", "", (call,)), Turn("tool", '{"degrees":3}', call_id=call.id)]
    assert (await adapter.ask(question, *turns, tools=(WEATHER,))).error is None
    first, second = adapter.standin.calls_for(question)
    assert WEATHER.description in json.dumps(first.body)
    assert "Тверь" in json.dumps(second.body["messages"][1], ensure_ascii=False)
    assert second.results == ['{"degrees":3}']


@openai_like
async def test_a_filtered_answer_says_so(adapter):
    result = await adapter.given(Streamed("Not that.", finish="content_filter"))
    assert (result.error, result.text, result.finish) == (None, "Not that.", "filtered")


@remote
@pytest.mark.parametrize(
    ("status", "words", "fault"),
    [
        (400, "", "invalid"),
        (422, "", "invalid"),
        (400, "This model's maximum context length is 2048 tokens.", "too_long"),
        (413, "", "too_long"),
        (402, "", "final"),
        (403, "", "final"),
        (404, "", "final"),
        (408, "", "passing"),
        (409, "", "passing"),
        (429, "", "passing"),
        (500, "", "passing"),
        (503, "", "passing"),
        (200, "", "passing"),
    ],
)
async def test_a_refusal_is_a_fault_in_our_words_after_one_call(adapter, status, words, fault):
    question = unique("secret")
    adapter.standin.script(question, error(status, message=f"{words} {question}"))
    result = await adapter.ask(question)
    assert result.fault == fault
    assert ("too long" in str(result.error)) == (fault == "too_long")
    assert question not in "".join(traceback.format_exception(result.error))
    assert len(adapter.standin.calls_for(question)) == 1


@remote
async def test_a_404_names_its_likely_causes(adapter):
    message = str((await adapter.given(error(404))).error)
    assert "model's name" in message and "/v1" in message
    assert "/v1" not in str((await adapter.given(error(403))).error)


@remote
async def test_retry_after_is_passed_on(adapter):
    assert (await adapter.given(error(429, {"Retry-After": "7"}))).error.retry_after_s == 7


@pytest.mark.parametrize("kind", ["openai", "openai, unstreamed", "worker", "ollama"])
async def test_a_server_that_takes_no_tools_is_told_apart(adapter):
    refusal = error(400, message="library/gemma:2b does not support tools")
    assert (await adapter.given(refusal, tools=(WEATHER,))).fault == "no_tools"


@openai_like
async def test_an_answer_that_ends_in_an_error_gives_its_text_first(adapter):
    result = await adapter.given(Streamed("Half", finish="error"))
    assert (result.text, result.fault) == ("Half", "passing")


@remote
async def test_a_dropped_connection_is_a_passing_fault(adapter, kind):
    result = await adapter.given(Streamed("Half", end=False))
    assert (result.text, result.fault) == ("" if "unstreamed" in kind else "Half", "passing")


@streamed
async def test_a_broken_chunk_is_never_skipped(adapter, caplog):
    result = await adapter.given(Streamed("One", b'data: {"choices": [{"secret\n\n', " three"))
    assert (result.text, result.fault) == ("One", "passing")
    assert "secret" not in "".join(traceback.format_exception(result.error)) + caplog.text


@pytest.mark.parametrize("kind", ["openai", "gigachat"])
async def test_a_provider_that_is_down_is_a_passing_fault(adapter, kind):
    keys = adapter.standin.gigachat.provider if kind == "gigachat" else {"provider": kind}
    async with open_adapter(entry(keys | {"endpoint": f"http://127.0.0.1:{free_port()}"})) as down:
        assert (await down.ask("Anyone?")).fault == "passing"


@streamed
async def test_text_comes_before_the_answer_ends(adapter):
    adapter.standin.script(question := unique("q"), Streamed("One", gate := Gate(), " two"))
    first = await anext(stream := adapter.stream(question))
    gate.opened.set()
    assert (first.text, (await fold(stream, first)).text) == ("One", "One two")


@streamed
async def test_closing_stops_the_call(adapter):
    adapter.standin.script(question := unique("q"), Streamed("One", Gate()))
    await anext(stream := adapter.stream(question))
    await stream.aclose()
    assert await asyncio.wait_for(adapter.standin.last(question).disconnected.wait(), 30)


@remote
async def test_cancelling_stops_a_call_that_has_said_nothing(adapter):
    gate = adapter.standin.hold(question := unique("q"))
    asking = asyncio.create_task(adapter.ask(question))
    await gate.reached.wait()
    asking.cancel()
    assert await asyncio.wait_for(adapter.standin.last(question).disconnected.wait(), 30)


@remote
async def test_calls_side_by_side_do_not_mix(adapter):
    questions = [unique("q") for _ in range(40)]
    results = await asyncio.gather(*map(adapter.ask, questions))
    assert [result.text for result in results] == [f"Re: {each}" for each in questions]
