"""A process that dies in mid-meeting loses and doubles no segment and no charge."""

import asyncio
import signal

import aiohttp
import pytest
import yaml

from tests.support.meetings import Meeting, is_wrapped_up, stored_objects
from tests.support.processes import DOOMED, eventually, serving
from tests.support.site import asr_configuration, configuration
from tests.support.standin import Gate

ALL_BUT_STT = "event-router,llm-router,projector,api"


async def assert_each_counts_once(ws, meeting, words, billed):
    assert await meeting.texts() == words

    async def is_wound_up():
        return not ((await ws.window())["held"] or await stored_objects(ws, "audio"))

    await eventually(is_wound_up)
    ready = await ws.outbox("transcript.ready", len(words))
    assert sorted(each["text"] for each in ready) == sorted(words)
    assert len(await ws.outbox("transcript.pending")) == len(words)
    assert await ws.outbox("transcript.dropped") == []
    charges = await ws.charges()
    assert sorted(each["requestId"] for each in charges) == sorted(e["requestId"] for e in ready)
    assert sum(each["billedTokens"] for each in charges) == billed
    return charges


async def test_stt_workers_are_killed_at_each_write_and_in_mid_call(site):
    """Each dies with its own chunk in hand, and the last to start mends them all."""
    await site.start(MODE=ALL_BUT_STT)
    ws, ear = site.workspace(), site.standin.ear
    meeting = await Meeting(ws).connect()
    deaths = ["after:hold_opened", "after:call_answered", "after:ledger.charged"]
    deaths += ["after:transcript.ready", "in the call"]
    for start, death in enumerate(deaths):
        gates = [Gate()] if death == "in the call" else []
        worker = await site.start(DOOMED, MODE="stt-worker", DIE=death)
        await meeting.send(ear.say(death, *gates), start, via=site.replicas[0])
        for gate in gates:
            await gate.reached.wait()
            await worker.stop(signal.SIGKILL)
        assert await worker.process.wait() == -signal.SIGKILL
    await site.start(MODE="stt-worker")
    await assert_each_counts_once(ws, meeting, deaths, 50)

    verified = await site.run("audit", "verify")
    assert verified.status == 0, verified.out
    before = await meeting.minutes()
    assert (await site.run("rebuild")).status == 0
    assert await meeting.minutes() == before


async def test_a_client_is_killed_in_mid_meeting_and_so_is_the_replica_that_takes_the_audio(site):
    asr = asr_configuration(None, provider="worker")
    del asr["providers"][0]["endpoint"]
    site.configure_llm(configuration(site.standin.url), asr=asr)
    (path := site.folder / "client.yaml").write_text(
        yaml.safe_dump({"asr": asr_configuration(site.standin.url)})
    )

    def client(name):
        variables = {"NATS_URL": site.variables["NATS_URL"], "CONFIG_PATH": path}
        return serving(site.folder, MODE="client", CLIENT_ID=name, **variables)

    doomed, _ = await asyncio.gather(
        site.start(DOOMED, MODE="projector", DIE="after:request.accepted"), site.start()
    )
    site.replicas.remove(doomed)
    ws, ear, gate = site.workspace(), site.standin.ear, Gate()
    meeting = await Meeting(ws).connect()
    # The second is 5 MB, which is more than one message can carry.
    chunks = [ear.say("one"), ear.say("two", gate, seconds=26, rate=48_000, channels=2)]
    chunks += [ear.say("three", other := Gate()), ear.say("four")]
    async with client("first") as first:
        assert "serving fine-ear, ear, short-ear." in first.log.read_text()
        with pytest.raises(aiohttp.ClientError):
            await meeting.post(chunks[0], 0, via=doomed)
        await meeting.send(chunks[0], 0)
        await ws.outbox("transcript.ready", 1)
        await asyncio.gather(meeting.send(chunks[1], 1), meeting.send(chunks[2], 2))
        await asyncio.gather(gate.reached.wait(), other.reached.wait())
        await first.stop(signal.SIGKILL)
    await meeting.send(chunks[3], 3)
    async with client("second"):
        charges = await assert_each_counts_once(ws, meeting, ["one", "two", "three", "four"], 290)
    assert [each["clientId"] for each in charges] == ["second"] * 3 + ["first"]


async def test_a_worker_that_dies_as_it_wraps_up_a_meeting_leaves_one_summary(site):
    _, doomed = await asyncio.gather(
        site.start(MODE=ALL_BUT_STT), site.start(DOOMED, MODE="stt-worker", DIE="before:wrapped_up")
    )
    site.replicas.remove(doomed)
    meeting = await Meeting(ws := site.workspace()).connect()
    await meeting.send(site.standin.ear.say("words"))
    await meeting.disconnect()
    assert await doomed.process.wait() == -signal.SIGKILL
    await ws.outbox("document.created", 1)
    await site.start(MODE="stt-worker")
    await eventually(lambda: is_wrapped_up(meeting))
    log = [each.data for each in await ws.stored("LOG", "log.conversation.>")]
    assert sum(each.count(b'"kind":"summary"') for each in log) == 1
