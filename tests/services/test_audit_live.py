"""`letopis audit` against running servers, and against people with access to them."""

import asyncio
import json
import re

import pytest

from tests.support.exports import chained, export_of, head_of
from tests.support.histories import eventful, two_months
from tests.support.processes import DOOMED, eventually, run, serving
from tests.support.standin import error
from tests.support.workspace import direct, event, subscription


async def used(site):
    """A workspace with every usual kind of entry."""
    ws = site.workspace()
    site.standin.script("refused", error(401))
    await ws.apply(subscription(400), event("tokens.purchased", tokens=9000))
    await ws.post(direct("refused"))
    await ws.apply(direct(id="asked"), direct(user="a\\0\0", level="mid"), direct(level="mid"))
    await ws.apply(event("charge.refunded", chargeId=(await ws.charges())[0]["id"], reason="no"))
    await ws.get("/readyz")
    return ws


async def verify(variables, *options):
    finished = await run("audit", "verify", "--format", "json", *options, **variables)
    report = json.loads(finished.out or "null")
    assert (finished.status, finished.err) == (0 if report and report["ok"] else 1, "")
    return report


def problems(report):
    return "\n".join(problem["message"] for problem in report["problems"])


async def test_an_auditor_with_only_the_ledger_verifies_exports_and_is_told_the_rest(shared_site):
    ws = await used(shared_site)
    commits, window, auditor = await ws.ledger(), await ws.window(), shared_site.auditor
    head, chosen = head_of(commits[-1]), ("--workspace", ws.name)

    report = await verify(auditor, *chosen, "--expect", head)
    assert (report["ok"], report["checked"]) == (True, ["ledger", "head"])
    assert {each["check"]: each["reason"] for each in report["notChecked"]} == {
        "requests": "This NATS user may not read the stream LOG.",
        "projections": "DATABASE_URL is not set.",
    }
    assert (await run("audit", "export", *chosen, **auditor)).out.encode() == export_of(commits)
    made = await run("audit", "statement", *chosen, "--format", "json", **auditor)
    statement = json.loads(made.out)
    assert (statement["head"], statement["used"]) == (head, window["used"])
    assert statement["closingBalance"] == window["balance"]

    assert "no ledger" in problems(await verify(auditor, "--workspace", "mistyped"))
    assert (await run("audit", "export", "--workspace", "mistyped", **auditor)).status == 2


async def test_message_by_message_it_reads_the_same_as_through_a_consumer(site):
    await site.open_store()
    spaces = [site.workspace() for _ in range(3)]
    for seed, ws in enumerate(spaces):
        await site.load(ws, eventful(seed, 900).decisions)
    for options in ([], ["--workspace", spaces[1].name]):
        report = await verify(site.variables, "--ledger-only", *options)
        assert report["ok"]
        assert (await verify(site.auditor, *options))["ledgers"] == report["ledgers"]


async def test_everything_reconciles_while_requests_go_on(site):
    await asyncio.gather(site.start(), site.start())
    ws, site.standin.delay_s = await used(site), 0.05
    await ws.apply(subscription(None))

    async def ask(user):
        while not audits.done():
            await ws.apply(direct(user=user))

    async def audit():
        return [await verify(site.variables, *more) for more in ([], ["--workspace", ws.name])]

    audits = asyncio.create_task(audit())
    await asyncio.gather(*(ask(f"user-{n}") for n in range(8)))
    for report in await audits:
        assert (report["problems"], report["checked"]) == (
            [],
            ["ledger", "requests", "projections"],
        )
        assert [each["check"] for each in report["notChecked"]] == ["head"]


ALTERATIONS = {
    "UPDATE {}.entries SET body = replace(body, 'mid', 'low')": "`entries` has been altered",
    "UPDATE {}.entries SET user_id = 'bob' WHERE charges = 1": "`entries` has been altered",
    "DELETE FROM {}.entries WHERE refunded_tokens > 0": "`entries` is missing",
    "UPDATE {}.usage SET billed_tokens = 1 WHERE value = 'mid'": "the level 'mid' in `usage`",
    """UPDATE {}.ledgers SET body = replace(body, '"balance":', '"balance":1')""": "`ledgers`",
    "UPDATE {}.requests SET status = 'failed'": 'the row "asked" of `requests` has been altered',
    "INSERT INTO {}.closed_windows VALUES ('x', '1', 1, '')": "comes from no event",
    "UPDATE {}.positions SET sequence = sequence + 1": "the projections are ahead",
}


async def test_an_altered_row_is_caught_and_a_rebuild_mends_it(site):
    replica = await site.start()
    await used(site)
    await replica.stop()
    [schema] = await site.schemas()
    for statement, words in ALTERATIONS.items():
        table = re.search(r"\{\}\.(\w+)", statement)[1]
        await site.sql(f"CREATE TABLE kept AS TABLE {schema}.{table}; {statement.format(schema)}")
        assert words in problems(await verify(site.variables))
        restore = f"DELETE FROM {schema}.{table}; INSERT INTO {schema}.{table} TABLE kept"
        await site.sql(f"{restore}; DROP TABLE kept")

    await site.sql(f"DELETE FROM {schema}.entries")
    with_database = site.auditor | {"DATABASE_URL": site.variables["DATABASE_URL"]}
    assert "`entries` is missing" in problems(await verify(with_database))
    await site.sql(f"ALTER TABLE {schema}.usage RENAME TO gone")
    assert "not as Letopis made them" in problems(await verify(with_database))
    await site.run("rebuild")
    await site.sql(f"CREATE SCHEMA letopis_00_{schema.rpartition('_')[2]}")
    assert "--schema" in problems(await verify(with_database))
    assert (await verify(with_database, "--schema", schema))["ok"]


async def test_an_answer_with_no_charge_is_caught_until_it_is_settled(site):
    doomed = await site.start(DOOMED, DIE="before:ledger.charged")
    ws = site.workspace()
    await ws.publish(direct(id="asked"))
    await doomed.process.wait()
    ledger_and_log = {"NATS_URL": site.variables["NATS_URL"]}
    found = problems(await verify(ledger_and_log))
    assert re.fullmatch(
        r"the answer .* to the request 'asked' .* has no charge; its hold .*", found
    )

    await site.start()
    await eventually(ws.charges)
    assert (await verify(ledger_and_log))["ok"]


@pytest.mark.parametrize("forgery", ["released", "cheaper", "moved"])
async def test_a_ledger_that_replays_but_differs_from_the_log_is_caught(site, forgery):
    replica = await site.start()
    ws = site.workspace()
    await ws.apply(direct())
    await replica.stop()
    opening, closing = [json.loads(commit)["events"] for commit in await ws.ledger()]
    [charge] = closing
    if forgery == "released":
        closing = [charge | {"type": "ledger.hold_released", "reason": "call_failed"}]
    elif forgery == "cheaper":
        charge |= {"promptTokens": 1, "completionTokens": 0, "billedTokens": 1, "fromPlan": 1}
    else:
        moved = {"userId": "bob", "departmentId": "hr", "level": "mid", "reason": "memory"}
        for entry in (charge, opening[-1]["call"]):
            entry |= moved | {"model": "other"}
    await site.nats.jsm().delete_stream("LEDGER")
    await site.open_store()
    await site.load(ws, [opening, closing])

    assert (await verify(site.auditor))["ok"]
    found = problems(await verify({"NATS_URL": site.variables["NATS_URL"]}))
    for words in {
        "released": ["and has no charge"],
        "cheaper": ["promptTokens is 1, and the log has", "completionTokens is 0"],
        "moved": ['userId is "bob", and the log has "ann"', '"hr"', '"mid"', '"memory"', '"other"'],
    }[forgery]:
        assert words in found


async def test_charges_that_no_request_made_and_a_foreign_message_are_caught(site):
    await site.open_store()
    await site.load(ws := site.workspace(), two_months().decisions)
    assert "the charge 'first' has no recorded answer" in problems(await verify(site.variables))
    stored = await site.nats.jetstream().publish(f"ai.ledger.{ws.name}", b"hello")
    [problem] = (await verify(site.variables))["problems"]
    assert problem["sequence"] == stored.seq


async def test_an_export_keeps_bytes_that_letopis_would_have_written_otherwise(site):
    await site.open_store()
    ws = site.workspace()
    first = next(chained(two_months().decisions, ws.name))
    respaced = json.dumps(json.loads(first), sort_keys=True).encode() + b" "
    await site.nats.jetstream().publish(f"ai.ledger.{ws.name}", respaced)
    exported = await run("audit", "export", "--workspace", ws.name, **site.auditor)
    assert exported.out.encode() == respaced + b"\n"
    assert head_of(respaced) in exported.err


async def test_commits_that_a_changed_limit_has_dropped_are_missed(site):
    await site.open_store()
    decisions = two_months().decisions
    for ws in (dropped := site.workspace(), site.workspace()):
        await site.load(ws, decisions)
    dropped_head = head_of((await dropped.ledger())[-1])
    config = (await site.nats.jsm().stream_info("LEDGER")).config
    await site.nats.jsm().update_stream(config.evolve(max_msgs=len(decisions)))
    for options in ([], ["--ledger-only"]):
        found = problems(await verify(site.auditor, "--expect", dropped_head, *options))
        assert f"{len(decisions)} of the {2 * len(decisions)}" in found
        assert f"has the hash {dropped_head}" in found


async def test_with_private_servers_it_needs_no_setting_running_or_not(tmp_path):
    private = {"DATA_DIR": tmp_path / "data"}
    async with serving(tmp_path, **private) as replica:
        assert (await run("chat", "Hello", PORT=replica.port, **private)).status == 0
        running = await verify(private)
        await replica.stop()
    assert running["checked"] == ["ledger", "requests", "projections"]
    assert running["ledgers"][0]["charges"] == 1
    assert await verify(private) == running
