"""Opt-in: set E2E_BASE_URL and E2E_MODEL, and E2E_API_KEY if the server needs one."""

import asyncio
import json
import os
import re
import subprocess

import aiohttp
import nats
import pytest

from tests.support.adapters import entry, running_worker
from tests.support.meetings import Meeting
from tests.support.processes import LETOPIS, environment, eventually, run, serving
from tests.support.workspace import SECRET, Workspace, direct, event, subscription

pytestmark = pytest.mark.skipif("E2E_BASE_URL" not in os.environ, reason="E2E_BASE_URL is not set")
MODEL = {f"OPENAI_{n}": os.environ.get(f"E2E_{n}", "") for n in ("BASE_URL", "MODEL", "API_KEY")}
SPEECH = """Good morning, everyone. We have three things to discuss today. The first is the budget
for next year, which is smaller than we expected. The second is the new office, where we will move
in the spring. The last is the customer who called yesterday about a problem with his order. I
would like to hear what each of you thinks before we decide. Please send me your notes by the end
of the week. That is all from me. Thank you very much."""


async def test_a_real_model_answers_is_charged_exactly_and_stops_at_the_limit(tmp_path):
    variables = MODEL | {
        "OPENAI_MAX_OUTPUT_TOKENS": 200,
        "DATA_DIR": tmp_path,
        "SERVER_SECRET": SECRET,
    }
    async with serving(tmp_path, **variables) as replica, aiohttp.ClientSession() as http:
        credentials = json.loads((tmp_path / "nats" / "credentials.json").read_text())
        client = await nats.connect(credentials.pop("url"), **credentials)
        ws = Workspace(http, lambda: replica.url, client)

        await ws.publish(question := direct("What is the capital of France?"))
        first = await ws.apply(question)
        [reply] = await ws.outbox()
        second = await ws.apply(direct("Which river flows through that city?"))
        print(first, second, sep="\n")
        assert "paris" in reply["text"].lower()
        assert second["promptTokens"] > first["promptTokens"] + first["completionTokens"] / 2

        holds, charges = await ws.entries("hold_opened"), await ws.entries("charged")
        for hold, charge in zip(holds, charges, strict=True):
            assert not charge["estimated"]
            assert charge["billedTokens"] == charge["promptTokens"] + charge["completionTokens"]
            assert charge["billedTokens"] <= hold["tokens"]
        assert (await ws.window())["used"] == first["billedTokens"] + second["billedTokens"]

        await ws.apply(subscription(330))
        story = "Write a long story about a ship."
        statuses = [(await ws.post(direct(story, f"user-{n}"))).status for n in range(4)]
        window = await ws.window()
        print(statuses, window)
        assert (statuses[0], statuses[-1]) == (200, 402)
        assert window["used"] <= 330
        await client.close()


async def test_a_real_model_streams_through_a_worker_to_the_terminal(site):
    local = entry({"provider": "worker"}, MODEL["OPENAI_MODEL"], maxOutputTokens=40)
    site.configure_llm({"models": {"low": {}}, "providers": [local]})
    replica, ws = await site.start(), site.workspace()
    async with running_worker(site.folder, site.variables["NATS_URL"], CLIENT_ID="desk", **MODEL):
        chat = await asyncio.create_subprocess_exec(
            *(*LETOPIS, "chat", "--workspace", ws.name, "Tell me about Paris."),
            env=environment(site.variables | {"PORT": replica.port}),
            stdout=asyncio.subprocess.PIPE,
        )
        reads = []
        while printed := await chat.stdout.read(4096):
            reads.append(printed)
    [request], charges = await ws.items("/api/v1/requests"), await ws.charges()
    print(reads, charges, sep="\n")
    assert (await chat.wait(), len(reads) > 5) == (0, True)
    assert b"".join(reads).decode().startswith(request["reply"]["text"])
    assert {(each["clientId"], each["estimated"]) for each in charges} == {("desk", False)}


@pytest.mark.timeout(600)
@pytest.mark.skipif("E2E_ASR_MODEL" not in os.environ, reason="E2E_ASR_MODEL is not set")
async def test_real_speech_becomes_minutes_and_a_summary(tmp_path):
    def spoken(name, words):
        wav = tmp_path / f"{name}.wav"
        subprocess.run(["espeak-ng", "-v", "en-us", "-s", "140", "-w", wav, words], check=True)
        subprocess.run(["opusenc", "--quiet", wav, wav.with_suffix(".opus")], check=True)
        return wav

    variables = {"DATA_DIR": tmp_path, "SERVER_SECRET": SECRET, "OPENAI_MAX_OUTPUT_TOKENS": 200}
    variables |= MODEL | {"OPENAI_ASR_MODEL": os.environ["E2E_ASR_MODEL"]}
    async with serving(tmp_path, **variables) as replica, aiohttp.ClientSession() as http:
        ws = Workspace(http, lambda: replica.url)
        await ws.apply(event("user.updated", userId="u1", name="Anna"))
        meeting = await Meeting(ws).connect(language="en")
        first = spoken("first", "We have decided to release the new version on Friday.")
        second = spoken("second", "I will write the report and send it to the customer.")
        await meeting.send(second.with_suffix(".opus").read_bytes(), 5, "u2")
        await meeting.send(first.read_bytes(), 0, "u1")
        await meeting.disconnect()

        async def summarised():
            return (await ws.get(meeting.path))["documentId"]

        document = await ws.get(f"/api/v1/documents/{await eventually(summarised, 400)}")
        segments, charges = (await meeting.minutes())["segments"], await ws.charges()
        print(segments, document, charges, sep="\n")
        assert [each["name"] for each in segments] == ["Anna", "u2"]
        assert ("Friday" in segments[0]["text"], "report" in segments[1]["text"]) == (True, True)
        outline = r"(?is)overview.*release.*decisions.*actions.*report"
        assert re.search(outline, document["markdown"])
        for charge in charges[1:]:
            assert (
                3
                < charge["durationSeconds"]
                <= charge["billedTokens"]
                < charge["durationSeconds"] + 1
            )

        long = spoken("long", SPEECH)
        recording = str(long.with_suffix(".opus"))
        await Workspace(http, lambda: replica.url, name="demo").apply(
            event("settings.changed", meetingSummary=False)
        )
        done = await run("transcribe", recording, PORT=replica.port, **variables)
        print(done.out)
        assert (done.status, len(done.out.splitlines())) == (0, 2)
        assert ("morning" in done.out, "hank you" in done.out) == (True, True)
