"""Backups, restores and dead letters, as an operator meets them."""

import json
import stat
import zipfile

import nats

from tests.support.extractions import own
from tests.support.meetings import Meeting, stored_objects
from tests.support.processes import eventually, run, serving
from tests.support.standin import error
from tests.support.workspace import SECRET, Workspace, direct, event

ROUTES = "ledger", "window", "charges", "requests", "usage", "conversations/dm-ann/messages"


async def answers(ws):
    return [await ws.get(f"/api/v1/{route}") for route in ROUTES]


async def test_a_backup_restores_on_an_empty_machine_to_the_same_head_and_answers(site, tmp_path):
    replica, ws, file = await site.start(), site.workspace(), str(tmp_path / "backup.zip")
    await ws.apply(event("user.erased", userId="ann"), event("tokens.purchased", tokens=500))
    await ws.apply(question := direct("Hers"), direct("His", "bob"))
    await own(ws, "PATCH", {"summary": "His."}, "bob")
    before = await answers(ws)
    outbox = await site.nats.jetstream().pull_subscribe_bind("platform", "OUTBOX")
    await (await outbox.fetch(1))[0].ack_sync()

    running = await site.run("backup", file)
    assert (running.status, "is running" in running.err) == (1, True)
    await replica.stop()
    await ws.publish(waiting := direct("Still in the inbox", "cat"))
    saved = await site.run("backup", file)
    assert (saved.status, "MASTER_KEY opens it" in saved.out) == (0, True)
    assert stat.S_IMODE((tmp_path / "backup.zip").stat().st_mode) == 0o600
    with zipfile.ZipFile(file) as archive:
        members = {name.partition(".")[0] for name in archive.namelist()} - {"manifest"}
    assert members == {each.config.name for each in await site.nats.jsm().streams_info()}

    replica = await site.start()
    await ws.apply(event("user.erased", userId="bob"))
    (erasures := tmp_path / "erasures.jsonl").write_text((await site.run("erasures")).out, "utf-16")
    await replica.stop()
    undecided = await site.run("restore", file)
    assert (undecided.status, "--no-erasures" in undecided.err) == (2, True)
    restore = "restore", file, "--no-erasures"
    assert "holds data" in (await site.run(*restore)).err

    empty = {"DATA_DIR": tmp_path / "empty", "SERVER_SECRET": SECRET}
    assert "master-key" in (await run(*restore, **empty)).err
    assert "not the key" in (await run(*restore, **empty, MASTER_KEY="x" * 32)).err
    empty["MASTER_KEY"] = site.variables["MASTER_KEY"]
    data = bytearray((tmp_path / "backup.zip").read_bytes())
    data[200] ^= 1
    (damaged := tmp_path / "damaged.zip").write_bytes(data)
    assert "is damaged" in (await run("restore", str(damaged), "--no-erasures", **empty)).err
    assert "readable" in (await run(*restore, **empty)).out
    del empty["MASTER_KEY"]  # it is kept, and a second run goes on from the first
    restored = await run("restore", file, "--erasures", str(erasures), **empty)
    assert (restored.status, "applied again: 1." in restored.out) == (0, True), restored.err

    key_file = tmp_path / "empty" / "master-key"
    key_file.rename(kept := tmp_path / "kept")
    assert "not checked" in (await run("backup", str(tmp_path / "2.zip"), **empty)).out
    key_file.write_text("y" * 64)
    wrong = await run("backup", str(tmp_path / "3.zip"), **empty)
    assert (wrong.status, f"{key_file} does not open it" in wrong.err) == (1, True)
    kept.replace(key_file)

    # No projector, so the answers are the restore's own.
    async with serving(tmp_path, **empty, MODE="api") as reader:
        there = Workspace(site.http, lambda: reader.url, name=ws.name)
        before[ROUTES.index("requests")]["items"] = [
            each | {"reply": None} if each["userId"] == "bob" else each
            for each in before[ROUTES.index("requests")]["items"]
        ]
        assert await answers(there) == before
    async with serving(tmp_path, **empty, CONFIG_PATH=site.variables["CONFIG_PATH"]) as reader:
        assert (await there.apply(question))["reply"]["text"] == "Re: Hers"
        assert (await there.apply(waiting))["status"] == "done"
        assert len(await there.charges()) == 3
        assert (await own(there, user="bob")).status == 404
        account = json.loads((tmp_path / "empty/nats/credentials.json").read_text())
        client = await nats.connect(account.pop("url"), **account)
        assert (await client.jsm().consumer_info("OUTBOX", "platform")).num_pending == 2
        await client.close()


async def test_dead_letters_are_listed_and_sent_again_with_the_rights_that_they_had(site):
    await site.start()
    ws, ear = site.workspace(), site.standin.ear
    meeting = await Meeting(ws).connect()
    await meeting.send(ear.say("Heard at last", error(401)))
    await meeting.send(ear.say("Never heard", error(401)), 1)
    await ws.outbox("transcript.dropped", 2)
    early = event("message.edited", conversationId="dm-ann", messageId="m", text="Secret words")
    await ws.post(early)
    await ws.post(early | {"id": "not-his", "text": "Bob's words"}, token=ws.token("bob"))
    await ws.post(direct("Erased words", "cat", id="hers", level="none"))
    await ws.apply(direct(messageId="m"), event("user.erased", userId="cat"))

    listed = (await site.run("dead-letters")).out
    rows = [line.split("\t") for line in listed.splitlines()]
    assert [row[3] for row in rows] == ["transcript.dropped"] * 2 + ["message.edited"] * 2 + [
        "message.posted"
    ]
    assert (rows[2][2], rows[2][4], rows[2][5][:9]) == (ws.name, early["id"], "not_found")
    assert "words" not in listed
    elsewhere = await site.run("dead-letters", "--workspace", "other", "--discard", "--all")
    assert (elsewhere.status, elsewhere.out) == (0, "")

    letters = await ws.stored("DEAD_LETTERS", f"ai.dead.{ws.name}")
    unwanted = next(each.seq for each in letters if json.loads(each.data).get("start") == 1)
    assert (await site.run("dead-letters", "--discard")).status == 2
    assert (await site.run("dead-letters", "--discard", str(unwanted))).status == 0
    sent = await site.run("dead-letters", "--resend", "--workspace", ws.name)
    assert (sent.status, sent.out.count("sent again"), sent.out.count("erased")) == (1, 3, 1)
    await ws.outbox("event.rejected", 4)
    assert await meeting.texts() == ["Heard at last"]
    assert (await ws.items("/api/v1/conversations/dm-ann/messages"))[0]["text"] == "Secret words"
    left = await ws.stored("DEAD_LETTERS", f"ai.dead.{ws.name}")
    assert [json.loads(each.data)["id"] for each in left] == ["hers", "not-his"]
    await ws.outbox("transcript.ready", 1)
    assert await eventually(lambda: is_empty(ws))
    assert (await site.run("dead-letters", "--discard", "--all")).out.count("discarded") == 2


async def is_empty(ws):
    return not await stored_objects(ws, "audio")
