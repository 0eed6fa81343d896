"""After `user.erased`, nothing of that user's can be read, and all of everyone else's can."""

import asyncio
import json
import signal

import pytest

from services.store.keyring import MASTER, TRUSTED_S, opened_master
from tests.support.extractions import PROFILE, at_version, finding, is_extraction, own, remembering
from tests.support.processes import DOOMED, eventually
from tests.support.standin import Gate, Streamed, calling
from tests.support.workspace import channel, direct, event, mention, unique

THREAD = {"threadId": "root"}


def erasure(user="ann"):
    return event("user.erased", userId=user)


async def everything(ws, replica):
    """Every answer that the API has for anyone."""
    found = []
    for user in ("ann", "bob"):
        token = ws.token(user, "platform", "global")
        paths = ["requests?limit=999", "charges", "ledger?limit=999", "employee-profiles"]
        paths += [f"conversations/{name}/messages?limit=999" for name in ("general", f"dm-{user}")]
        paths += [f"employees/{user}/{p}" for p in ("preferences", "profile", "profile/history")]
        paths += [f"employees/{user}/profile?at=2999-01-01T00:00:00Z", "requests/reading/events"]
        for path in paths:
            answer = await ws.call("GET", f"/api/v1/{path}", token=token, via=replica)
            assert answer.status in (200, 404)
            found.append(answer.json)
    return json.dumps(found)


async def test_a_marker_is_in_no_answer_prompt_table_or_log_and_the_books_stand(site):
    other = await site.start(MODE="api,llm-router")
    first, ws, _ = await remembering(site)

    def respond(call):
        """A model that repeats what it is shown, but for a reply to someone else."""
        echo = "MARKER" if "MARKER" in "".join(call.turns) else "plain"
        if is_extraction(call):
            return finding(summary=echo, metadata={"word": echo})
        return Streamed(f"Of {echo}") if "Summarise" in call.system else None

    site.standin.respond = respond
    await ws.apply(
        event("user.updated", userId="ann", name="MARKER name", departmentId="hr"),
        event("preference.changed", userId="ann", personalContext="MARKER context"),
        channel("the root", "bob", messageId="root"),
        *(channel(f"MARKER {n}", **THREAD) for n in range(150)),
        *(channel(f"kept {n}", "bob", **THREAD) for n in range(30)),
        direct("MARKER question", id="asked", about={"kind": "issue", "body": "MARKER"}),
        direct("kept question", "bob"),
    )
    in_thread = THREAD | {"level": "tiny"}
    await ws.apply(mention("summarised", "bob", **in_thread))
    assert "Of MARKER" in "".join(site.standin.last("summarised").turns)
    reading = mention("read", "bob", id="reading", conversationId="general", **THREAD)
    site.standin.respond = lambda call: (
        calling(("load_thread_history", {"before": "reading", "limit": 200}))
        if '"read"' in call.question and not call.results and not is_extraction(call)
        else respond(call)
    )
    await ws.apply(reading)
    await own(ws, "PATCH", {"preferences": {"word": "MARKER"}})
    assert (await at_version(ws, 1))["summary"] == "MARKER"

    async def has_extracted_all():
        """Or else the books would still be growing."""
        calls = [call for call in site.standin.calls if is_extraction(call)]
        is_read = any('"read"' in call.turns[-1] for call in calls)
        return is_read and not (await ws.window())["held"]

    await eventually(has_extracted_all)
    await at_version(ws, 1, "bob")
    assert "MARKER" in str(await ws.items("/api/v1/requests/reading/events"))
    assert all(["MARKER" in await everything(ws, replica) for replica in (first, other)])
    books = json.loads((await site.run("audit", "verify", "--format", "json")).out)

    await ws.apply(erasure())
    await asyncio.sleep(TRUSTED_S)
    for is_rebuilt in (False, True):
        for replica in (first, other):
            answers = await everything(ws, replica)
            assert "MARKER" not in answers
            assert all(f'"kept {n}"' in answers for n in [*range(30), "question"])
        assert is_rebuilt or (await site.run("rebuild")).status == 0
    assert books["ok"]
    assert json.loads((await site.run("audit", "verify", "--format", "json")).out) == books

    site.standin.calls.clear()
    await ws.apply(mention("later", "bob", **in_thread), reading | {"id": "again"}, direct("back"))
    assert await at_version(ws, 1)
    notices = await ws.outbox("notice.posted", at_least=3)
    assert sorted(each["userId"] for each in notices) == ["ann", "ann", "bob"]
    assert "kept 29" in "".join(site.standin.last("later").turns)
    assert "MARKER" not in json.dumps([call.body for call in site.standin.calls])
    assert "MARKER" not in await site.dump() + first.log.read_text() + other.log.read_text()


async def test_the_key_is_gone_from_the_stream_and_from_its_files(site):
    await site.start()
    ws, elsewhere = site.workspace(), site.workspace()
    await ws.apply(direct(), direct(user="bob"))
    await elsewhere.apply(namesake := direct("Hers"))
    keys = {message.data for message in await ws.stored("KEYS", "key.user.>")}
    await ws.apply(erasure())
    kept = {message.data for message in await ws.stored("KEYS", "key.user.>")}
    assert (len(keys), len(kept)) == (3, 2)
    assert (await elsewhere.apply(namesake))["reply"]["text"] == "Re: Hers"
    files = (site.folder / "nats/jetstream/LETOPIS/streams/KEYS").rglob("*")
    on_disk = b"".join(path.read_bytes() for path in files if path.is_file())
    assert {key for key in keys if key in on_disk} == kept

    # Erasing a key is worth nothing if another user has the same, or if it lies about unwrapped.
    [record] = await ws.stored("KEYS", MASTER)
    master, _ = opened_master(record.data, site.variables["MASTER_KEY"])
    unwrapped = {master.decrypt(key) for key in keys}
    assert [(len(key), key in on_disk) for key in unwrapped] == [(32, False)] * 3


@pytest.mark.parametrize("stream", ["OUTBOX", "DEAD_LETTERS"])
async def test_what_no_key_seals_expires(shared_site, stream):
    assert (await shared_site.nats.jsm().stream_info(stream)).config.max_age


async def test_a_user_who_returns_starts_empty_and_old_events_change_nothing(ws, standin):
    old, erased = direct("old words"), erasure()
    await ws.apply(event("user.updated", userId="ann", departmentId="hr"), old)
    await own(ws, "PATCH", {"summary": "Old."})
    assert (await ws.post(erased, token=ws.token("ann", "admin"))).status == 403
    await ws.apply(erased, erasure("nobody"))
    assert (await own(ws)).status == 404

    await ws.apply(new := direct())
    await own(ws, "PATCH", {"currentProjects": ["New"]})
    assert standin.last(new["text"]).turns == [new["text"]]
    gate = standin.hold((running := direct(conversationId="other"))["text"])
    await ws.publish(running)
    await gate.reached.wait()
    await ws.apply(erased)
    gate.opened.set()
    assert (await ws.apply(running))["status"] == "done"
    late = event("message.edited", conversationId="dm-ann", messageId=old["id"], text="old words")
    assert (await ws.post(late)).status == 404
    assert (await ws.apply(old))["reply"] is None
    assert (await ws.post(direct(user="bob", id=old["id"]), token=ws.token("bob"))).status == 409
    profile, messages = (
        (await own(ws)).json,
        await ws.items("/api/v1/conversations/dm-ann/messages"),
    )
    assert (profile["summary"], profile["currentProjects"], profile["departmentId"]) == (
        "",
        ["New"],
        None,
    )
    assert (len(messages), messages[0]["text"]) == (2, new["text"])


async def test_an_erased_users_messages_take_no_room_from_anyone_elses(ws, standin):
    await ws.apply(
        channel("the root", "bob", messageId="root"),
        channel("an early fact", "bob", **THREAD),
        *(channel("filler", **THREAD) for _ in range(400)),
        erasure(),
    )
    await ws.get("/readyz")
    await ws.apply(question := mention(unique(), "bob", level="tiny", **THREAD))
    assert "an early fact" in "".join(standin.last(question["text"]).turns)


async def test_an_erasure_needs_no_projector(site):
    await site.start(MODE="api,event-router,llm-router")
    ws = site.workspace()
    await ws.apply(direct(user="bob"), erasure(), direct(user="bob", conversationId="other"))
    assert len(await ws.outbox("reply.posted")) == 2


async def test_work_in_flight_drops_its_text_and_settles_its_charge(site):
    _, ws, model = await remembering(site)
    model.answers.append(finding(extracting := Gate(), summary="MARKER"))
    await ws.apply(direct("MARKER"))
    await extracting.reached.wait()
    site.standin.script("running", Streamed("MARKER", answering := Gate(), " more"))
    await ws.publish(direct("running", id="running"), direct("waiting", id="waiting"))
    await answering.reached.wait()

    await ws.apply(erasure())
    failed = await ws.outbox("request.failed", at_least=2)
    assert {(each["requestId"], each["error"]["code"]) for each in failed} == {
        ("running", "cancelled"),
        ("waiting", "cancelled"),
    }
    await asyncio.wait_for(model.calls[0].disconnected.wait(), 10)
    await eventually(lambda: ws.entries("hold_released"))
    assert (await ws.charges())[0]["requestId"] == "running"
    assert ((await ws.window())["held"], (await own(ws)).status) == (0, 404)
    assert site.standin.calls_for("waiting") == []


@pytest.mark.parametrize("step", ["after:employee.erased", "after:key.erased"])
async def test_an_erasure_that_a_crash_interrupts_is_finished(site, step):
    doomed = await site.start(DOOMED, DIE=step)
    ws = site.workspace()
    await own(ws, "PATCH", {"summary": "Old."})
    await ws.publish(erasure())
    assert await asyncio.wait_for(doomed.process.wait(), 30) == -signal.SIGKILL
    await site.start()
    await ws.apply(event("user.updated", userId="bob"))
    assert len(await ws.stored("KEYS", "key.user.>")) == 1
    assert (await ws.call("GET", PROFILE.format("ann"), token=ws.token("ann"))).status == 404


async def test_an_erased_users_file_cannot_be_read_even_where_no_signal_comes(site):
    store, unsignalled = await site.open_store(), await site.open_store()

    async def content():
        yield b"%PDF-"

    stored = await store.files.put("acme", "a.pdf", content(), owner_id="ann", uploader_id="bot")
    assert await store.files.get("acme", stored.id)
    assert await unsignalled.files.get("acme", stored.id)
    await store.keyring.destroy(await store.keyring.id_of("acme", "ann"))
    assert await store.files.get("acme", stored.id) is None

    async def has_noticed():
        return await unsignalled.files.get("acme", stored.id) is None

    assert await eventually(has_noticed, 10)
