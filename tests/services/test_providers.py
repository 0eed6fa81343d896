"""Whatever a provider sends, the request ends and the ledger is right."""

import json

import pytest
import tiktoken
from aiohttp import web

from domain.retries import MAX_ATTEMPTS
from services.providers.tokenizer import Tokenizer
from tests.support.standin import completion, error
from tests.support.workspace import channel, direct, mention, unique

TOO_LONG = "This model's maximum context length is 2048 tokens."
FAILED_ATTEMPT = ["ledger.hold_opened", "request.call_failed", "ledger.hold_released"]


@pytest.mark.parametrize(
    ("usage", "prompt", "output"),
    [
        ({"prompt_tokens": 35, "completion_tokens": 12, "total_tokens": 109}, 35, 74),
        ({"prompt_tokens": 35, "completion_tokens": 12, "total_tokens": 0}, 35, 12),
        ({"completion_tokens": 12, "total_tokens": 47}, 35, 12),
        ({"prompt_tokens": "35", "completion_tokens": 12.0, "prompt_tokens_details": None}, 35, 12),
    ],
)
async def test_usage_is_the_providers_own(ws, standin, usage, prompt, output):
    standin.script(text := unique("q"), completion(**usage))
    await ws.apply(direct(text))
    [charge] = await ws.charges()
    assert (charge["promptTokens"], charge["completionTokens"]) == (prompt, output)
    assert (charge["billedTokens"], charge["estimated"]) == (prompt + output, False)


async def test_cached_and_reasoning_tokens_are_recorded_and_not_added(ws, standin):
    details = {
        "prompt_tokens_details": {"cached_tokens": 20},
        "completion_tokens_details": {"reasoning_tokens": 5},
    }
    standin.script(
        text := unique("q"), completion(prompt_tokens=30, completion_tokens=9, **details)
    )
    await ws.apply(direct(text))
    [charge] = await ws.charges()
    assert (charge["cachedTokens"], charge["reasoningTokens"], charge["billedTokens"]) == (
        20,
        5,
        39,
    )


@pytest.mark.parametrize("usage", [{}, {"total_tokens": 0}, {"prompt_tokens": -5}])
async def test_without_usable_usage_the_charge_is_a_marked_estimate(ws, standin, usage):
    standin.script(text := unique("q"), completion("x" * 400, **usage))
    await ws.apply(direct(text))
    [charge] = await ws.charges()
    assert (charge["estimated"], charge["completionTokens"]) == (True, 100)
    assert 0.7 < charge["promptTokens"] / (len(json.dumps(standin.last(text).body)) / 4) < 1.3


@pytest.mark.parametrize(
    "message",
    [{"content": None, "refusal": "No."}, {"content": [{"type": "text", "text": "No."}]}],
)
async def test_text_is_found_wherever_the_protocol_puts_it(ws, standin, message):
    standin.script(text := unique("q"), web.json_response({"choices": [{"message": message}]}))
    assert (await ws.apply(direct(text)))["reply"]["text"] == "No."


async def test_a_provider_that_keeps_answering_500_is_retried_by_one_layer(ws, standin):
    question = direct()
    standin.script(question["text"], *(error(500, message=question["text"]) for _ in range(9)))
    answer = await ws.post(question)
    assert answer.refusal == (502, "provider_failed")
    assert question["text"] not in json.dumps(answer.json)
    assert len(standin.calls_for(question["text"])) == 4
    timeline = await ws.timeline(question["id"])
    assert timeline == ["request.accepted", *FAILED_ATTEMPT * 4, "request.failed"]
    window = await ws.window()
    assert (window["used"], window["held"]) == (0, 0)


PASSING = {
    "an error inside a 200": lambda: error(200, message="overloaded"),
    "broken JSON": lambda: web.Response(text='{"choices": ['),
    "a proxy's page": lambda: web.Response(status=502, text="<html>"),
    "no choices": lambda: web.json_response({"choices": []}),
    "an empty answer": lambda: completion("", prompt_tokens=9, completion_tokens=0),
}


@pytest.mark.parametrize("fault", PASSING)
async def test_a_passing_fault_is_retried_and_costs_nothing(ws, standin, fault):
    standin.script(text := unique("q"), PASSING[fault]())
    request = await ws.apply(direct(text))
    assert [charge["billedTokens"] for charge in await ws.charges()] == [standin.last(text).tokens]
    assert (await ws.timeline(request["id"]))[1:4] == FAILED_ATTEMPT


async def test_retry_after_is_honoured(ws, standin):
    standin.script(text := unique("q"), error(429, {"Retry-After": "2"}))
    await ws.apply(direct(text))
    first, second = standin.calls_for(text)
    assert second.at - first.at >= 2


@pytest.mark.parametrize(
    ("status", "headers", "fields", "shown"),
    [
        (429, None, {"type": "insufficient_quota"}, "insufficient_quota"),
        (401, None, {"code": "invalid_api_key"}, "401 (invalid_api_key)"),
        (429, {"Retry-After": "Fri, 01 Jan 2100 00:00:00 GMT"}, {}, "429"),
        (307, {"Location": "/v1/chat/completions"}, {}, "307"),
    ],
)
async def test_a_final_error_is_not_retried(ws, standin, status, headers, fields, shown):
    standin.script(text := unique("q"), error(status, headers, **fields))
    answer = await ws.post(direct(text))
    assert answer.refusal == (502, "provider_failed")
    assert shown in answer.json["error"]["message"]
    assert len(standin.calls_for(text)) == 1


async def test_output_spent_on_no_text_is_charged_and_not_repeated(ws, standin):
    standin.script(text := unique("q"), completion(None, prompt_tokens=9, completion_tokens=1000))
    assert (await ws.post(direct(text))).refusal == (502, "provider_failed")
    [request] = await ws.items("/api/v1/requests?status=failed")
    assert request["billedTokens"] == (await ws.window())["used"] == 1009


async def test_a_prompt_that_the_model_finds_too_long_is_sent_again_shorter(ws, standin):
    await ws.apply(*(channel("word " * 40) for _ in range(50)))
    text = unique("q")
    too_long = error(400, message=TOO_LONG)
    standin.script(json.dumps({"from": "ann", "text": text}, separators=(",", ":")), too_long)
    await ws.apply(mention(text))
    first, second = (len(call.turns[0]) for call in standin.calls_for(text))
    assert second < first / 2


async def test_halving_goes_on_past_the_limit_of_repeats(ws, standin):
    await ws.apply(*(channel("word " * 400) for _ in range(60)))
    text = unique("q")
    asked = json.dumps({"from": "ann", "text": text}, separators=(",", ":"))
    standin.script(asked, *(error(400, message=TOO_LONG) for _ in range(MAX_ATTEMPTS)))
    await ws.apply(mention(text))
    assert len(standin.calls_for(text)) == MAX_ATTEMPTS + 1
    assert [each["type"] for each in await ws.outbox()] == ["reply.posted"]


async def test_a_reply_beyond_any_limit_is_cut_and_still_delivered(ws, standin):
    standin.script(text := unique("q"), completion("\x01" * 2_000_000))
    await ws.apply(direct(text))
    [reply] = await ws.outbox()
    assert (449_000 < len(json.dumps(reply["text"])) <= 450_000, reply["cutOff"]) == (True, True)


async def test_a_stalled_provider_ends_in_a_timeout_at_the_deadline(site):
    site.configure(deadline_s=3)
    await site.start()
    ws = site.workspace()
    site.standin.hold(text := unique("q"))
    assert (await ws.post(direct(text))).refusal == (504, "timeout")
    assert (await ws.window())["held"] == 0


async def test_with_no_vocabulary_to_be_had_it_starts_at_once_and_estimates(site):
    variables = {
        "OPENAI_BASE_URL": site.standin.url + "/",
        "OPENAI_MODEL": "gpt-4o",
        "CONFIG_PATH": "",
    }
    replica = await site.start(**variables, TIKTOKEN_CACHE_DIR=site.folder)
    assert (await site.workspace().apply(direct()))["model"] == "gpt-4o"
    assert "No vocabulary" in replica.log.read_text()


def test_a_loaded_vocabulary_counts_special_tokens_as_text():
    ranks = {bytes([byte]): byte for byte in range(256)} | {b"ab": 256}
    special = {"<|endoftext|>": 257}
    encoding = tiktoken.Encoding(
        "test", pat_str=r"\S+|\s+", mergeable_ranks=ranks, special_tokens=special
    )
    assert Tokenizer(encoding).at_most("abab <|endoftext|>") == 2 + 1 + 13
    assert Tokenizer(encoding).at_most("ab" * 5000) == 5000
    assert Tokenizer().at_most("abab я") == 7
