"""Levels with several providers, GigaChat, and workers, from the question to the charge."""

import asyncio
import signal
from contextlib import AsyncExitStack

import pytest
from msgspec.structs import replace

from services.calls.failures import failed
from services.providers.base import ProviderError
from tests.domain.asking import FIRST, Asking
from tests.domain.books import START, Books
from tests.support.adapters import entry, openai_at, prompt_of, running_worker
from tests.support.meetings import Meeting
from tests.support.processes import eventually
from tests.support.standin import Gate, Streamed, calling, error, recording
from tests.support.workspace import direct, event, text_of, unique

TASK = ("propose_task", {"title": "T"})
WORKER = {"provider": "worker"}


async def start(site, **providers):
    listed = [entry(keys | {"id": name}, model=name) for name, keys in providers.items()]
    site.configure_llm({"models": {"low": {}}, "providers": listed})
    await site.start()
    return site.workspace()


def asked(standin):
    return [call.body["model"] for call in standin.calls]


def payees(charges):
    return [(each["providerId"], each["model"], each["clientId"]) for each in reversed(charges)]


@pytest.fixture
async def worker(site):
    async def worker(name):
        local, url = entry(openai_at(site.standin), model="local"), site.variables["NATS_URL"]
        return await stack.enter_async_context(
            running_worker(site.folder, url, local, CLIENT_ID=name)
        )

    async with AsyncExitStack() as stack:
        yield worker


async def test_the_next_provider_answers_is_kept_and_is_the_one_charged(site):
    ws = await start(site, main=openai_at(site.standin), spare=site.standin.gigachat.provider)
    site.standin.script("first", error(429, {"Retry-After": "100"}), calling(TASK))
    request = await ws.apply(direct("first"))
    await ws.apply(direct("second"))
    assert asked(site.standin) == ["main", "spare", "spare", "main"]
    assert (request["providerId"], request["model"]) == ("spare", "spare")
    assert request["reply"]["proposals"][0]["title"] == "T"
    assert payees(await ws.charges()) == [("spare", "spare", None)] * 2 + [("main", "main", None)]
    assert (await ws.window())["used"] == sum(call.tokens for call in site.standin.calls)

    site.standin.script("third", error(400, message="main does not support tools"))
    await ws.apply(direct("third"))
    assert site.standin.last("third").body["functions"], "what one model lacks, the next is given"


async def test_when_every_provider_has_failed_so_does_the_request(site):
    ws = await start(site, main=openai_at(site.standin), spare=openai_at(site.standin))
    site.standin.respond = lambda call: error(401 if call.body["model"] == "main" else 500)
    assert (await ws.post(direct())).refusal == (502, "provider_failed")
    assert asked(site.standin) == ["main"] + ["spare"] * 4
    window = await ws.window()
    assert (window["used"], window["held"]) == (0, 0)


async def test_recorded_gigachat_replies_are_billed_as_recorded(site):
    whole = {"model": "GigaChat", "capabilities": {"streaming": False}}
    serves = {"whole": whole, "streamed": {"model": "GigaChat"}}
    provider = entry(site.standin.gigachat.provider) | {"serves": serves}
    site.configure_llm({"models": {"whole": {}, "streamed": {"order": 1}}, "providers": [provider]})
    await site.start()
    ws, levels = site.workspace(), ("whole", "streamed", "streamed")
    names = "function-call.json", "text.json", "text.sse", "model-not-found-404.json"
    site.standin.script("q", *(recording(f"gigachat/{name}") for name in names))
    statuses = [(await ws.post(direct("q", level=level))).status for level in levels]
    counts = [(each["promptTokens"], each["completionTokens"]) for each in await ws.charges()]
    assert (statuses, counts[::-1]) == ([200, 200, 502], [(138, 21), (17, 3), (17, 42)])
    assert len(site.standin.calls) == 4


async def test_workers_share_the_calls_and_each_is_named_on_its_charges(site, worker):
    ws = await start(site, local=WORKER)
    await asyncio.gather(worker("one"), worker("two"))
    await ws.apply(*(direct(user=f"user-{n}") for n in range(24)))
    assert {client for *_, client in payees(await ws.charges())} == {"one", "two"}
    assert (await ws.window())["used"] == sum(call.tokens for call in site.standin.calls)


async def test_a_worker_that_dies_in_mid_call_loses_nothing(site, worker):
    ws, doomed = await start(site, local=WORKER), await worker("doomed")
    site.standin.script("q", calling(TASK), Streamed("Half", Gate()), Streamed("Whole."))
    live = await ws.listen_live()
    await ws.publish(question := direct("q"))
    await eventually(lambda: asyncio.sleep(0, live))
    await doomed.stop(signal.SIGKILL)
    await eventually(lambda: ws.entries("hold_released"))
    await worker("heir")
    request = await ws.apply(question)
    assert [client for *_, client in payees(await ws.charges())] == ["doomed", "heir"]
    assert (text_of(live), len(request["reply"]["proposals"])) == ("Whole.", 1)
    assert (len(site.standin.calls), (await ws.window())["held"]) == (3, 0)


async def test_cancelling_reaches_the_model_behind_a_worker(site, worker):
    ws, _ = await start(site, local=WORKER), await worker("one")
    site.standin.script("q", Streamed("Half", Gate()))
    live = await ws.listen_live()
    await ws.publish(question := direct("q"))
    await eventually(lambda: asyncio.sleep(0, live))
    await ws.apply(event("request.cancelled", requestId=question["id"]))
    await site.standin.calls[0].disconnected.wait()
    assert payees(await ws.charges()) == [("local", "local", "one")]


async def test_a_worker_refuses_what_its_model_would_ignore(site):
    ws = await start(site, local=WORKER)
    local = entry(openai_at(site.standin), model="local", parameters=["temperature"])
    body = {"model": "low", "messages": [{"role": "user", "content": "q"}], "seed": 1}
    async with running_worker(site.folder, site.variables["NATS_URL"], local):
        answer = await ws.call("POST", "/v1/chat/completions", body)
    assert (answer.refusal, site.standin.calls) == ((400, "invalid_request"), [])


@pytest.mark.parametrize(("fault", "attempts"), [("passing", 4), ("lost", 8)])
def test_a_lost_worker_is_waited_for_longer_than_a_failing_provider(fault, attempts):
    asking, call = Asking(), replace(Books().hold(1, 1).call, provider_id=FIRST.provider_id)
    for _ in range(attempts):
        failure = failed(START, asking.request, call, prompt_of("q"), ProviderError("no", fault))
        asking.events.append(failure)
    retried = [each.retry_at is not None for each in asking.events[1:]]
    assert retried == [True] * (attempts - 1) + [False]


async def test_with_no_worker_the_fallback_answers(site):
    ws = await start(site, local=WORKER, cloud=openai_at(site.standin))
    assert (await ws.apply(direct(unique("q"))))["providerId"] == "cloud"


async def test_a_router_serves_only_the_providers_it_is_given_and_still_takes_audio(site):
    await site.start(MODE="event-router,llm-router,projector", LLM_PROVIDER_IDS="impatient")
    ws = site.workspace()
    await ws.publish(direct("elsewhere"))
    await ws.apply(direct("here", "bob", level="inline"))
    assert asked(site.standin) == ["inline"]

    await (await Meeting(ws).connect()).send(site.standin.ear.say("Hello"))
    assert len(await ws.outbox("transcript.pending")) == 1
