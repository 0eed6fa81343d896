"""Holds what Letopis has to the platform's and the provider's own records. Each yields faults."""

import json
import re
from collections import Counter, defaultdict

from services.store.connecting import connect
from tests.faults.platform import CHUNK_TOKENS, PLAN, TIGHT
from tests.faults.provider import TOOL
from tests.support.site import sql


def billed(tokens):
    return -(-tokens * 11 // 10)


async def ledger_of(ws):
    return [
        entry
        for commit in await ws.items("/api/v1/ledger?limit=1000")
        for entry in commit["events"]
    ]


def endings(platform):
    for request_id in (*platform.questions, *platform.chunks):
        if (count := len(platform.received.get(request_id, ()))) != 1:
            yield f"{request_id} has {count} endings"
    for request_id, (_, words) in platform.chunks.items():
        for sent in platform.received.get(request_id, {}).values():
            if sent.get("text", words) != words:
                yield f"{request_id} has another's words"


async def whereabouts(cluster, request_ids):
    """Tells a job that is stuck from an ending that was stored and not delivered."""
    async with connect(cluster.urls("letopis")) as broker:
        for stream in ("INBOX", "LINES", "WORK", "OUTBOX"):
            after = 0
            while request_ids and (message := await broker.next(stream, ">", after)):
                after = message.seq
                for each in [each for each in request_ids if f'"{each}"'.encode() in message.data]:
                    yield f"{each} is on {message.subject}, at {after}, since {message.time}"


def charges(platform, provider, entries):
    """A reply names the answers that it was made from, and so what it must have cost."""
    paid, extractions = defaultdict(list), Counter()
    for entry in [each for each in entries if each["type"] == "ledger.charged"]:
        if entry["reason"] == "memory":
            extractions[entry["billedTokens"]] += 1
        else:
            paid[entry["requestId"]].append(entry["billedTokens"])
    if unknown := extractions - Counter(map(billed, provider.costs[None])):
        yield f"extractions were charged {dict(unknown)}, which none cost"
    for request_id in paid.keys() - platform.received.keys():
        yield f"{request_id} was charged, and has no ending"
    heard = Counter()
    for request_id, received in platform.received.items():
        (data, sent), *_ = received.items()
        costs = [billed(provider.tokens[int(n)]) for n in re.findall(rb"answer (\d+)\.", data)]
        if sent["type"] == "transcript.ready":
            costs = [CHUNK_TOKENS]
            heard[sent["segmentId"]] += 1
        elif sent["type"] == "request.failed" and platform.questions[request_id].endswith(TOOL):
            # It may have had its round of tools.
            costs = list({*paid[request_id]} & {*map(billed, provider.costs[request_id])})[:1]
        if sorted(paid[request_id]) != sorted(costs):
            yield f"{request_id} cost {costs}, and was charged {paid[request_id]}"
    yield from (f"the segment {name} is there {n} times" for name, n in heard.items() if n > 1)


async def budgets(platform, ledgers):
    for number, (ws, entries) in enumerate(zip(platform.workspaces, ledgers, strict=True)):
        window, spent, bought = await ws.window(), 0, 0
        for entry in entries:
            bought += entry["tokens"] if entry["type"] == "ledger.tokens_purchased" else 0
            spent += entry["billedTokens"] if entry["type"] == "ledger.charged" else 0
            if number == TIGHT and spent > PLAN + bought:
                yield f"{ws.name} had spent {spent} of {PLAN + bought} at {entry['at']}"
                break
        if bought != platform.purchased[ws.name] and spent <= PLAN + bought:
            yield f"{ws.name} bought {platform.purchased[ws.name]} tokens, and was given {bought}"
        if window["held"] or window["overage"]:
            yield f"{ws.name} is left with {window}"


async def order(platform):
    found = await platform.workspaces[1].items("/api/v1/conversations/general/messages?limit=1000")
    if (texts := [each["text"] for each in found]) != platform.said:
        pairs = [pair for pair in zip(texts, platform.said, strict=False) if pair[0] != pair[1]]
        yield f"the channel has {len(texts)} of {len(platform.said)} messages, with {pairs[:3]}"


async def projections(cluster):
    async def checksums():
        url, found = cluster.database.url, {}
        query = "SELECT schemaname, tablename FROM pg_tables WHERE schemaname LIKE 'letopis%'"
        for schema, table in await sql(url, query):
            rows = f"SELECT md5(t::text) AS row FROM {schema}.{table} t"
            found[table] = await sql(
                url, f"SELECT md5(string_agg(row, '' ORDER BY row)) FROM ({rows}) r"
            )
        return found

    live = await checksums()
    if (rebuilt := await cluster.run("rebuild")).status:
        yield f"the rebuild failed: {rebuilt.err}"
    again = await checksums()
    for table in [table for table in live if live[table] != again[table]]:
        yield f"the rebuilt table {table} is not the live one"


async def audit(cluster):
    verified = await cluster.run("audit", "verify", "--format", "json")
    if verified.status:
        yield f"audit verify fails: {verified.out[-1000:]} {verified.err[-500:]}"
    elif skipped := {each["check"] for each in json.loads(verified.out)["notChecked"]} - {"head"}:
        yield f"audit verify did not check {skipped}"


def logs(cluster):
    """An error that Letopis did not expect is a fault, though it be mended."""
    for replicas in cluster.replicas.values():
        for replica in replicas:
            lines = replica.log.read_text().splitlines()
            for line in [
                each for each in lines if '"level": "error"' in each or "Traceback" in each
            ][:2]:
                yield f"{replica.name} logged {line}"
