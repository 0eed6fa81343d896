"""Readiness, metrics and logs."""

import asyncio
import json
import signal
from typing import get_args

from prometheus_client.parser import text_string_to_metric_families

from services.contracts.tokens import Permission
from tests.support.processes import eventually
from tests.support.servers import pgbouncer
from tests.support.standin import error
from tests.support.workspace import direct, event


async def metrics_of(site, replica, token):
    headers = {"Authorization": f"Bearer {token}"}
    async with site.http.get(f"{replica.url}/metrics", headers=headers) as response:
        assert response.content_type == "text/plain"
        families = text_string_to_metric_families(await response.text())
    return {
        (s.name, *sorted(s.labels.values())): s.value for each in families for s in each.samples
    }


async def test_only_an_operator_reads_the_metrics_and_gains_nothing_else(shared_site, ws):
    others = ws.token("ann", *(each for each in get_args(Permission) if each != "operator"))
    assert (await ws.call("GET", "/metrics", token=others)).refusal == (403, "forbidden")
    operator = ws.token("ann", "operator")
    assert ("letopis_server_up", "nats") in await metrics_of(
        shared_site, shared_site.replicas[-1], operator
    )
    for path in ("/api/v1/ledger", "/api/v1/settings", "/api/v1/charges?userId=bob"):
        assert (await ws.call("GET", path, token=operator)).refusal == (403, "forbidden")


async def test_a_replica_tells_what_it_has_done_and_when_it_cannot_work(site):
    worker, projector = await asyncio.gather(
        site.start(MODE="event-router,llm-router"), site.start(MODE="projector")
    )
    ws = site.workspace()
    site.standin.script("Private words", error(500))
    request = await ws.apply(direct("Private words", id="asked"))
    await ws.post(direct(id="refused", level="none"))
    found = await metrics_of(site, worker, token := ws.token("ann", "operator"))
    assert found == found | {
        ("letopis_tokens_total", "billed", "chat", "low", "stand-in"): request["billedTokens"],
        ("letopis_provider_call_seconds_count", "chat", "stand-in"): 2,
        ("letopis_provider_errors_total", "chat", "passing", "stand-in"): 1,
        ("letopis_requests_total", "chat", "done"): 1,
        ("letopis_events_total", "rejected"): 1,
        ("letopis_queue_depth", "", "dead_letters"): 1,
        ("letopis_queue_depth", "llm", "stand-in"): 0,
    }
    assert ws.name not in str(found)

    log = worker.log.read_text()
    lines = {each["event"]: each for each in map(json.loads, log.splitlines()[3:])}
    for name in ("A call failed", "A request has ended"):
        assert (lines[name]["workspace"], lines[name]["requestId"]) == (ws.name, "asked")
    assert lines["An event was rejected"]["eventId"] == "refused"
    assert "Private" not in log

    async def readiness():
        answer = await ws.call("GET", "/readyz", token="", via=worker)
        return answer.json.get("status") or answer.json["error"]["message"]

    assert await readiness() == "ok"
    projector.process.send_signal(signal.SIGSTOP)
    await ws.apply(event("tokens.purchased", tokens=1), via=worker)
    assert "projections are behind" in await readiness()
    assert (await metrics_of(site, worker, token))["letopis_projection_lag", "LEDGER"] > 0
    projector.process.send_signal(signal.SIGCONT)

    await site.nats.jsm().delete_stream("OUTBOX")
    assert "stream not found" in await readiness()
    await site.stop_nats()
    assert "NATS" in await readiness()
    assert (await metrics_of(site, worker, token))["letopis_server_up", "nats"] == 0
    assert (await ws.call("GET", "/healthz", token="", via=worker)).status == 200


async def test_event_routers_share_the_partitions_and_take_over_from_one_that_cannot_work(site):
    bouncer, through_it = pgbouncer(site.folder, site.variables["DATABASE_URL"])
    assert await bouncer.start()
    first, second = await asyncio.gather(
        site.start(), site.start(MODE="event-router", DATABASE_URL=through_it)
    )
    workspaces = [site.workspace() for _ in range(24)]

    async def applied_by_each():
        await asyncio.gather(*(ws.apply(event("settings.changed"), via=first) for ws in workspaces))
        found = [
            await metrics_of(site, each, workspaces[0].token("a", "operator"))
            for each in (first, second)
        ]
        return [each.get(("letopis_events_total", "applied"), 0) for each in found]

    async def do_both_work():
        before, after = await applied_by_each(), await applied_by_each()
        return all(now > then for now, then in zip(after, before, strict=True))

    try:
        await eventually(do_both_work)
    finally:
        await bouncer.stop()
    await asyncio.gather(*(ws.apply(event("settings.changed"), via=first) for ws in workspaces))
    assert await second.stop() == 0


async def test_a_cancellation_that_meets_an_answer_from_nats_is_not_lost(shared_site):
    broker = (await shared_site.open_store()).broker
    asking = asyncio.create_task(broker.api("INFO"))
    while not (waiting := list(broker.client._answers.values())):
        await asyncio.sleep(0)
    waiting[0].set_result(b"{}")
    asking.cancel()
    await asyncio.wait([asking])
    assert asking.cancelled()
