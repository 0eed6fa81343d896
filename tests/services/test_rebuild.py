"""JetStream is the only truth, and holds personal text only sealed."""

import asyncio
import base64
import re
from datetime import UTC, datetime

from services.calls.sweeper import SWEEP_EVERY_S
from tests.support.extractions import own
from tests.support.standin import Streamed, calling, error
from tests.support.workspace import channel, direct, event, mention, subscription


async def fill(site, ws):
    site.standin.script("refused", error(401))
    await ws.apply(
        subscription(400),
        event("tokens.purchased", tokens=90_000),
        event("settings.changed", sharedPrompt="Be brief."),
        event("settings.changed", spaceId="hr", level="mid"),
        event("user.updated", userId="ann", name="MARKER name", departmentId="hr"),
        event("preference.changed", userId="ann", personalContext="MARKER context"),
        channel("MARKER first", messageId="1"),
        channel("MARKER second", messageId="2"),
        event("message.edited", conversationId="general", messageId="1", text="MARKER edit"),
        event("message.deleted", conversationId="general", messageId="2"),
        mention("MARKER mention", id="asked", spaceId="hr"),
        *(direct("MARKER", passages=[{"title": "MARKER", "text": "MARKER"}]) for _ in range(5)),
    )
    await own(ws, "PATCH", {"summary": "MARKER", "metadata": {"MARKER": "MARKER"}})
    await ws.post(direct("refused", id="failed"))
    site.standin.script(
        "MARKER task", calling(("propose_task", {"title": "MARKER"}), ("MARKER", ""))
    )
    site.standin.respond = lambda call: Streamed("MARKER") if "Summarise" in call.system else None
    await ws.apply(
        direct("MARKER task", id="task", about={"kind": "issue", "body": "MARKER"}),
        direct("MARKER " * 70, attachments=[{"fileId": "1", "name": "MARKER"}]),
        direct(level="tiny"),
    )
    await ws.apply(event("proposal.resolved", requestId="task", proposalId="p1", applied=True))
    completion = {"model": "low", "messages": [{"role": "user", "content": "MARKER"}]}
    assert (await ws.call("POST", "/v1/chat/completions", completion)).status == 200
    await ws.apply(
        event("charge.refunded", chargeId=(await ws.charges())[0]["id"], reason="Disputed"),
        event("reply.delivered", requestId="asked", messageId="bot-1"),
        subscription(900, periodStart=datetime.now(UTC).isoformat()),
    )


async def every_answer(ws):
    lists = ["requests?limit=3", "charges?limit=2", "windows", "requests/failed/events"]
    lists += ["requests/task/events", "usage?groupBy=user", "ledger"]
    lists += [f"conversations/{name}/messages?limit=4" for name in ("general", "dm-ann")]
    single = ["window", "requests/asked", "settings?spaceId=hr", "employees/ann/preferences"]
    answers = {path: await ws.items(f"/api/v1/{path}") for path in lists}
    answers |= {path: await ws.get(f"/api/v1/{path}") for path in single}
    answers["profile"] = await ws.items("/api/v1/employee-profiles", token=ws.token("ann"))
    assert all(answers.values())
    return answers


async def test_an_empty_database_rebuilds_to_identical_answers_with_no_call(site):
    replica = await site.start()
    ws = site.workspace()
    await fill(site, ws)
    before, calls = await every_answer(ws), len(site.standin.calls)
    await replica.stop()
    await site.sql(f"DROP SCHEMA {(await site.schemas())[0]} CASCADE")

    assert (await site.run("rebuild")).status == 0
    await site.start(MODE="api")  # no projector, so the answers are the rebuild's own
    assert await every_answer(ws) == before
    assert len(site.standin.calls) == calls
    assert (await site.run("audit", "verify")).status == 0


async def test_a_database_dropped_under_a_running_letopis_fills_again(site):
    await site.start()
    ws = site.workspace()
    await fill(site, ws)
    before = await every_answer(ws)
    await site.sql(f"DROP SCHEMA {(await site.schemas())[0]} CASCADE")
    assert (await ws.post(direct(user="bob", id="asked"))).refusal == (409, "id_conflict")
    assert await every_answer(ws) == before


async def test_a_rebuild_mends_a_damaged_row_while_reads_and_writes_go_on(site):
    await asyncio.gather(site.start(), site.start())
    ws, busy = site.workspace(), site.workspace()
    await fill(site, ws)
    before = await every_answer(ws)
    [schema] = await site.schemas()
    await site.sql(f"DELETE FROM {schema}.entries")
    assert await ws.charges() == []

    rebuild, billed = asyncio.create_task(site.run("rebuild")), 0
    while not rebuild.done():
        billed += (await busy.apply(direct(user=str(billed))))["billedTokens"]
        assert (await busy.window())["used"] == billed
        assert sum(charge["billedTokens"] for charge in await busy.charges()) == billed
        assert await ws.get("/api/v1/requests/asked") == before["requests/asked"]
    assert rebuild.result().status == 0
    assert await every_answer(ws) == before
    assert sum(charge["billedTokens"] for charge in await busy.charges()) == billed
    assert await site.schemas() == [schema]


async def test_a_projection_that_is_behind_makes_the_sweeper_repeat_nothing(site):
    replica = await site.start()
    ws = site.workspace()
    await ws.apply(direct())
    await ws.get("/readyz")
    await replica.stop()
    [schema] = await site.schemas()
    await site.sql(f"UPDATE {schema}.requests SET status = 'processing', deadline = '2020-01-01'")
    jobs_before = (await site.nats.jsm().stream_info("WORK")).state.last_seq
    await site.start()
    await asyncio.sleep(2.5 * SWEEP_EVERY_S)
    assert (await site.nats.jsm().stream_info("WORK")).state.last_seq == jobs_before


def reveals_marker(data):
    """Plainly, or merely in Base64."""
    runs = re.findall(rb"[A-Za-z0-9+/]{8,}", data)
    return b"MARKER" in data + b"".join(base64.b64decode(run[: len(run) // 4 * 4]) for run in runs)


async def test_personal_text_is_in_no_lasting_stream_no_table_and_no_log_line(site):
    replica = await site.start()
    ws = site.workspace()
    await fill(site, ws)
    assert "MARKER" in str(await every_answer(ws))

    streams = site.folder / "nats" / "jetstream" / "LETOPIS" / "streams"
    revealing = {
        stream.name
        for stream in streams.iterdir()
        if any(reveals_marker(block.read_bytes()) for block in stream.glob("msgs/*"))
    }
    assert revealing - {"INBOX"} == {"OUTBOX"}
    assert ws.name in (dump := await site.dump())
    assert not reveals_marker(dump.encode() + replica.log.read_bytes())
