"""Audio in, minutes out."""

import asyncio
import io
import json
import random
import re
import struct

import numpy
import pytest
from aiohttp import web

from domain.errors import Refusal
from services import audio
from services.calls.chunks import Chunks, Place
from services.settings.loading import load_config
from services.store import objects
from tests.support.meetings import Meeting, ended, is_wrapped_up, stored_objects
from tests.support.processes import eventually
from tests.support.speech import OPUS, WAV, encoded, silence, tone
from tests.support.standin import Gate, error
from tests.support.workspace import event, subscription


@pytest.fixture
async def meeting(ws):
    return await Meeting(ws).connect()


@pytest.fixture
def ear(standin):
    return standin.ear


async def no_audio_is_left(ws):
    async def is_gone():
        return not await stored_objects(ws, "audio")

    return await eventually(is_gone)


async def test_a_chunk_waits_sealed_and_becomes_a_segment_and_one_charge(shared_site, ws, ear):
    meeting = await Meeting(ws, "план_1/2 %").connect(language="ru-RU")
    await ws.apply(event("user.updated", userId="Иван", name="Иван Петров", departmentId="ops"))
    data = ear.say("Привет", gate := Gate(), seconds=2.35)
    accepted = await meeting.send(data, 7.5, "Иван")

    [pending] = await ws.outbox()
    place = {"meetingId": meeting.id, "userId": "Иван", "start": 7.5, "end": 8.5} | accepted
    assert pending == pending | place | {"type": "transcript.pending"}
    await gate.reached.wait()
    assert (await ws.window())["held"] == 24
    assert [gap["error"] for gap in (await ws.get(meeting.path))["gaps"]] == [None]
    bucket = await shared_site.nats.jetstream().object_store("audio")
    [record] = await stored_objects(ws, "audio", "M")
    sealed = (await bucket.get(json.loads(record.data)["name"])).data
    assert len(sealed) > len(data)
    assert data[100:120] not in sealed

    gate.opened.set()
    [ready] = await ws.outbox("transcript.ready", 1)
    assert ready == ready | place | {"text": "Привет"}
    [call], [charge] = ear.calls_for(data), await ws.charges()
    assert call.fields == {"model": "ear", "language": "ru", "name": "a.wav"}
    paid = {"reason": "transcription", "userId": "Иван", "departmentId": "ops", "estimated": False}
    assert charge == charge | paid | {"durationSeconds": 2.35, "billedTokens": 24}
    request = await ended(ws, accepted["requestId"])
    assert request == request | {
        "kind": "transcription",
        "meetingId": meeting.id,
        "billedTokens": 24,
    }
    [segment] = (await meeting.minutes())["segments"]
    assert segment == segment | {"name": "Иван Петров", "start": 7.5, "text": "Привет"}
    await no_audio_is_left(ws)
    assert "Привет" not in await shared_site.dump()


async def test_any_usual_audio_is_billed_by_its_measured_length(ws, meeting, ear):
    kinds = [(rate, 1 + rate % 3 % 2, WAV) for rate in (8000, 22_050, 44_100, 48_000, 96_000)]
    kinds += [(16_000, 1, OPUS), (48_000, 2, OPUS), (44_100, 2, ("WAVEX", "PCM_24"))]
    kinds += [(16_000, 1, ("WAV", "FLOAT")), (8000, 1, ("WAV", "ULAW"))]
    await ws.apply(event("settings.changed", asrLevel="fine"))
    for start, (rate, channels, kind) in enumerate(kinds):
        await meeting.send(
            ear.say(str(start), seconds=10, rate=rate, channels=channels, kind=kind), start
        )
    streamed = bytearray(encoded(tone(10)))  # as written to a pipe, with no length in its header
    streamed[4:8] = streamed[40:44] = struct.pack("<I", 0xFFFFFFFF)
    await meeting.send(bytes(streamed), 99)
    assert await meeting.texts() == [*map(str, range(len(kinds))), "10 s"]
    await ws.outbox("transcript.ready", len(kinds) + 1)
    billed = [(c["durationSeconds"], c["billedTokens"], c["model"]) for c in await ws.charges()]
    assert billed == [(10, 11, "fine-ear")] * (len(kinds) + 1)  # floating point gives 12


async def test_chunks_that_come_late_twice_or_out_of_order_count_once(ws, meeting, ear):
    await ws.apply(event("settings.changed", meetingSummary=False))
    chunks = [(ear.say(f"word {n}"), n * 2.5, "ann" if n % 2 else "bob") for n in range(20)]
    sent = random.Random(1).sample(chunks[1:] * 3, 57)
    await asyncio.gather(*(meeting.send(*chunk) for chunk in sent))
    await meeting.disconnect()
    await meeting.minutes()
    for chunk in (chunks[0], chunks[5]):
        await meeting.send(*chunk)

    assert await meeting.texts() == [f"word {n}" for n in range(20)]
    assert [len(ear.calls_for(data)) for data, _, _ in chunks] == [1] * 20
    await ws.outbox("transcript.ready", 20)
    assert len(await ws.charges()) == 20
    types = {}
    for each in await ws.outbox():
        types.setdefault(each["segmentId"], []).append(each["type"])
    assert list(types.values()) == [["transcript.pending", "transcript.ready"]] * 20
    await no_audio_is_left(ws)

    page = await ws.get(f"{meeting.path}?limit=15")
    rest = await ws.get(f"{meeting.path}?cursor={page['next']}")
    assert [each["start"] for each in page["segments"] + rest["segments"]] == [c[1] for c in chunks]
    assert rest["next"] is None


async def test_a_repeat_may_be_encoded_anew_but_may_not_be_other_audio(meeting):
    samples = tone()
    first, again = encoded(samples, kind=OPUS), encoded(samples, kind=OPUS)
    assert first != again
    assert await meeting.send(first) == await meeting.send(again, headers={"X-Start-Time": "0.000"})
    assert (await meeting.post(encoded(tone()))).refusal == (409, "id_conflict")
    assert await meeting.texts() == ["1 s"]


async def test_of_different_audio_for_one_place_at_one_moment_one_is_taken(ws, meeting):
    answers = await asyncio.gather(*(meeting.post(encoded(tone())) for _ in range(6)))
    assert sorted(answer.status for answer in answers) == [202] + [409] * 5
    await no_audio_is_left(ws)


async def test_a_workspaces_id_may_hold_the_underscore_that_ends_it(ws, ear):
    ws.name += "_a"
    meeting = await Meeting(ws, "b_c").connect()
    await meeting.send(ear.say("Hello"))
    assert await meeting.texts() == ["Hello"]


async def test_silence_and_noise_are_dropped_and_cost_nothing(ws, meeting, ear):
    hiss = numpy.random.default_rng(1).normal(0.2, 0.001, 16_000)  # on a constant offset
    unsent = [silence(), encoded(hiss), encoded(tone(0.05)), encoded(tone(volume=0), kind=OPUS)]
    for start, data in enumerate([*unsent, noise := ear.say("")]):
        await meeting.send(data, start)
    dropped = await ws.outbox("transcript.dropped", 5)
    assert [each["error"] for each in dropped] == [None] * 5
    assert [len(ear.calls_for(data)) for data in [*unsent, noise]] == [0, 0, 0, 0, 1]
    assert (await ws.charges(), (await ws.window())["held"]) == ([], 0)
    minutes = await meeting.minutes()
    assert (minutes["segments"], minutes["gaps"]) == ([], [])
    await no_audio_is_left(ws)

    one_quiet_word = numpy.concatenate(
        [tone(20, 16_000, 2, 0), tone(0.2, 16_000, 2, 0.01) * (1, -1)]
    )
    await meeting.send(encoded(one_quiet_word), 9)
    assert await meeting.texts() == ["20 s"]


async def test_a_chunk_that_keeps_failing_is_kept_delays_no_other_and_can_be_sent_again(
    ws, meeting, ear
):
    failures = [
        error(500),
        web.json_response({"error": "no"}),
        web.Response(text="<html>"),
        error(503),
    ]
    poisoned = ear.say("mended", *failures)
    accepted = await meeting.send(poisoned)
    await meeting.send(ear.say("next"), 1)
    await ws.outbox("transcript.ready", 1)
    assert len(ear.calls_for(poisoned)) < 4

    [dropped] = await ws.outbox("transcript.dropped", 1)
    [letter] = await ws.stored("DEAD_LETTERS", f"ai.dead.{ws.name}")
    assert dropped["error"]["code"] == "provider_failed"
    assert json.loads(letter.data) | dropped == json.loads(letter.data)
    assert [gap["error"] for gap in (await meeting.minutes())["gaps"]] == [dropped["error"]]
    assert len(await stored_objects(ws, "audio", "M")) == len(await ws.charges()) == 1

    again = await meeting.send(poisoned)
    assert again["segmentId"] == accepted["segmentId"]
    assert await meeting.texts() == ["mended", "next"]
    await no_audio_is_left(ws)
    assert len(await ws.charges()) == 2


async def test_failed_audio_counts_towards_the_cap_and_can_be_sent_again_at_it(
    shared_site, ws, meeting, ear, monkeypatch
):
    failed = ear.say("mended", error(400))
    await meeting.send(failed)
    await ws.outbox("transcript.dropped", 1)
    monkeypatch.setattr(objects, "MAX_WORKSPACE_BYTES", 1)
    config = load_config(shared_site.folder / "letopis.yaml", {})
    chunks = Chunks(await shared_site.open_store(), config)
    with pytest.raises(Refusal, match=r"its cap of .* of stored audio"):
        await chunks.take(ws.name, Place(meeting.id, "ann", 1.0, 2.0), ear.say("next"))
    await chunks.take(ws.name, Place(meeting.id, "ann", 0.0, 1.0), failed)
    assert await meeting.texts() == ["mended"]
    await no_audio_is_left(ws)


async def test_each_refusal_has_its_status_and_leaves_nothing_behind(ws, meeting):
    good, opus = encoded(tone()), encoded(tone(), kind=OPUS)
    not_numbers = encoded(tone() * numpy.nan, kind=("WAV", "FLOAT"))
    for data, refusal in [
        (b"", (400, "empty_audio")),
        (encoded(tone(0)), (400, "empty_audio")),
        (b"ID3 and so on", (400, "damaged_audio")),
        (good[:30], (400, "damaged_audio")),
        (opus[:200], (400, "damaged_audio")),
        (opus + encoded(tone(), kind=OPUS), (400, "damaged_audio")),
        (not_numbers, (400, "damaged_audio")),
        (encoded(tone(601, 1000), 1000), (413, "too_large")),
        (good + bytes(25_000_000), (413, "too_large")),
    ]:
        assert (await meeting.post(data)).refusal == refusal, data[:40]
    for name, value in [
        *[("X-Start-Time", each) for each in (None, "nan", "-1", "1,5", "1e999", "1767225600")],
        *[("X-Participant", each) for each in (None, "%ff", "a" * 201)],
        *[("X-Room-Name", each) for each in (None, "room")],
        ("X-End-Time", "0.5"),
    ]:
        answer = await meeting.post(good, 1, headers={name: value})
        assert (answer.status, name in answer.json["error"]["message"]) == (400, True), value
    assert (await Meeting(ws).post(good)).refusal == (404, "not_found")
    elsewhere = {"X-Room-Name": f"other_{meeting.id}"}
    assert (await meeting.post(good, headers=elsewhere)).refusal == (404, "not_found")
    assert (await meeting.post(good, token=ws.token("ann", "admin"))).refusal == (403, "forbidden")
    assert await ws.outbox() == await stored_objects(ws, "audio") == []


async def test_the_chunk_that_the_budget_cannot_cover_is_refused_at_once(ws, meeting, ear):
    await ws.apply(subscription(25))
    for start, gate in enumerate(gates := [Gate(), Gate()]):
        await meeting.send(ear.say("paid", gate), start)
    last = ear.say("late")
    assert (await meeting.post(last, 2)).refusal == (402, "tokens_exhausted")
    await meeting.send(silence(), 3)
    for gate in gates:
        gate.opened.set()
    await ws.outbox("transcript.ready", 2)
    assert (await meeting.post(last, 2)).refusal == (402, "tokens_exhausted")
    assert [each["threshold"] for each in await ws.outbox("budget.alert")] == [80, 100]
    await ws.apply(event("tokens.purchased", tokens=5))
    await meeting.send(last, 2)
    await ws.outbox("transcript.ready", 3)
    window = await ws.window()
    assert (window["used"], window["available"], window["overage"]) == (30, 0, 0)


async def test_a_meeting_by_events_takes_its_spaces_level_and_is_read_by_those_who_took_part(
    ws, ear
):
    meeting = Meeting(ws)
    started = event("meeting.started", meetingId=meeting.id, spaceId="s", participants=["cat"])
    await ws.publish(event("settings.changed", spaceId="s", asrLevel="short"), started)
    words = numpy.concatenate([tone(4), tone(0.4, volume=0), tone(3.6)])
    await meeting.send(encoded(words))
    assert await meeting.texts() == ["4 s 4 s"]  # cut at the pause, for a model that hears 5
    await ws.outbox("transcript.ready", 1)
    assert [(c["level"], c["billedTokens"]) for c in await ws.charges()] == [("short", 8)]

    readers = [("ann",), ("cat",), ("eve",), ("eve", "admin", "auditor", "global")]
    answers = [await ws.call("GET", meeting.path, token=ws.token(*each)) for each in readers]
    assert [answer.status for answer in answers] == [200, 200, 404, 404]
    assert (await ws.post(event("meeting.finished", meetingId="other"))).refusal == (
        404,
        "not_found",
    )
    assert (await ws.post(started, token=ws.token("cat"))).refusal == (403, "forbidden")
    connected = await ws.call("POST", "/love/connect", {"meetingId": "m"}, ws.token("cat"))
    assert connected.refusal == (403, "forbidden")
    assert (await ws.post(event("settings.changed", asrLevel="pro"))).refusal == (
        400,
        "unknown_level",
    )
    assert [(each["level"], each["tokenMultiplier"]) for each in await ws.get("/asr-levels")] == [
        ("low", 10),
        ("short", 1),
        ("fine", 1.1),
    ]


async def test_erasure_takes_a_speakers_words_and_audio_and_leaves_the_others(ws, meeting, ear):
    await meeting.send(hers := ear.say("hers"), 0, "ann")
    await meeting.send(ear.say("his"), 1, "bob")
    await ws.outbox("transcript.ready", 2)
    await meeting.send(unheard := ear.say("unheard", gate := Gate()), 2, "ann")
    await gate.reached.wait()
    await ws.apply(event("user.erased", userId="ann"))
    [dropped] = await ws.outbox("transcript.dropped", 1)
    assert dropped["error"]["code"] == "cancelled"
    await meeting.send(hers, 0, "ann")
    await meeting.send(unheard, 2, "ann")
    assert await meeting.texts() == ["his"]
    requests = await ws.items("/api/v1/requests?userId=ann")
    assert [each["reply"] for each in requests] == [None, None]
    await no_audio_is_left(ws)
    assert (await ws.window())["used"] == 20


async def test_an_erased_user_reads_no_meeting_until_they_take_part_anew(ws, ear):
    named = await Meeting(ws).connect(participants=["ann"], meetingSummary=False)
    spoken, joined = await Meeting(ws).connect(), await Meeting(ws).connect()
    await named.send(ear.say("his"), 0, "bob")
    await spoken.send(ear.say("hers"), 0, "ann")
    asked = await ws.call("POST", "/summarize", {"meetingId": named.id})
    summary = f"/api/v1/documents/{(await ended(ws, asked.json['requestId']))['id']}"
    token = ws.token("ann")

    async def reach():
        listed = [each["meetingId"] for each in await ws.items("/api/v1/meetings", token=token)]
        answers = [await ws.call("GET", path, token=token) for path in (named.path, summary)]
        return listed, [answer.status for answer in answers]

    assert await reach() == ([spoken.id, named.id], [200, 200])
    await ws.apply(event("user.erased", userId="ann"))
    await named.disconnect()
    await ws.apply(event("meeting.finished", meetingId=spoken.id, participants=["ann"]))
    assert await reach() == ([], [404, 404])
    assert (await ws.call("POST", "/summarize", {"meetingId": named.id}, token)).status == 404

    await spoken.send(ear.say("back"), 1, "ann")
    await joined.connect(participants=["ann"])
    new = await Meeting(ws).connect(participants=["ann"])
    assert await reach() == ([new.id, joined.id, spoken.id], [404, 404])


async def test_the_command_cuts_a_recording_at_pauses_and_prints_the_minutes(
    shared_site, ws, ear, tmp_path
):
    parts = [tone(25, 44_100, 2), tone(1, 44_100, 2, 0), tone(14, 44_100, 2)]
    (path := tmp_path / "call.flac").write_bytes(
        encoded(numpy.concatenate(parts), 44_100, ("FLAC", "PCM_16"))
    )
    command = "transcribe", "--workspace", ws.name, "--url", shared_site.replicas[-1].url
    done = await shared_site.run(*command, "--user", "Иван", "--summary", str(path))
    assert done.status == 0, done.err
    assert done.out.splitlines()[:4] == [
        "[00:00:00] Иван: 25 s",
        "[00:00:25] Иван: 15 s",
        "",
        "# Summary",
    ]
    charges = await ws.charges()
    assert [each["reason"] for each in charges] == ["summary", "transcription", "transcription"]
    assert round(sum(each.get("durationSeconds", 0) for each in charges), 3) == 40

    recording = encoded(numpy.concatenate([tone(25), tone(1, volume=0)] * 3))
    [first, *_] = audio.pieces(io.BytesIO(recording), 30)
    ear.script(first.wav, error(401))
    done = await shared_site.run(*command, "-", stdin=recording)
    assert done.status == 1
    assert "[00:00:00] is not transcribed" in done.err
    assert len(done.out.splitlines()) == 2
    meeting_id = re.search(r"id is (.*)\.", done.err)[1]
    await eventually(lambda: is_wrapped_up(Meeting(ws, meeting_id)))
    assert len(await ws.items("/api/v1/requests?kind=summary")) == 1

    path.write_text("not audio")
    done = await shared_site.run(*command, str(path))
    assert (done.status, done.out, done.err[:13]) == (1, "", "damaged_audio")
