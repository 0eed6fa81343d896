"""The append loop and the streams, against a real server."""

import asyncio
import dataclasses
import signal
from contextlib import AsyncExitStack, aclosing
from datetime import UTC, datetime
from functools import partial

import pytest
from msgspec.structs import replace
from nats.js.errors import APIError

from domain.base import Address, Cause
from domain.errors import Refusal, SetupError, Unavailable
from domain.ledger.events import TokensPurchased
from domain.memory.profile import MessagesPassed
from projections.requests import REQUESTS
from services import projector
from services.contracts.internal import Job
from services.settings.environment import NatsFiles
from services.store import aggregates, memories, reader, strays
from services.store.connecting import connect
from services.store.consumer import exclusive_consumer, shared_consumer
from services.store.following import follow
from services.store.jobs import TOOLS
from services.store.leases import EVICT_AFTER_S, holder_prefix, with_lease
from services.store.repository import Repository
from services.store.topology import apply_streams
from services.telemetry import keep_running
from tests.support.processes import eventually, free_port
from tests.support.servers import Node
from tests.support.workspace import direct

LEDGER = Address("acme")


def add(tokens):
    return lambda _: [TokensPurchased(datetime.now(UTC), Cause("t", "1", "", None), tokens)]


async def test_racing_writers_lose_nothing_and_share_commits(site):
    stores = [await site.open_store() for _ in range(3)]
    await asyncio.gather(*(s.ledgers.execute(LEDGER, add(1)) for s in stores for _ in range(1500)))
    head = await stores[0].ledgers.latest(LEDGER)
    assert head.state.balance == 4500
    assert head.number < 20


async def test_a_stale_cache_never_decides_a_refusal(site):
    stale, other = await site.open_store(), await site.open_store()
    await stale.ledgers.execute(LEDGER, add(1))
    await other.ledgers.execute(LEDGER, add(99))

    def needs_100(ledger):
        if ledger.balance < 100:
            raise Refusal("tokens_exhausted", "")
        return []

    assert (await stale.ledgers.execute(LEDGER, needs_100)).head.state.balance == 100


@pytest.mark.parametrize("lost", ["the answer", "the write", "the write, and another's lands"])
async def test_an_append_that_gets_no_answer_is_stored_exactly_once(site, monkeypatch, lost):
    store, other = await site.open_store(), await site.open_store()
    append = store.broker.append

    async def unanswered(*arguments):
        monkeypatch.undo()
        if lost == "the answer":
            await append(*arguments)
        if lost != "the write":
            await other.ledgers.execute(LEDGER, add(10))
        raise Unavailable("timed out")

    monkeypatch.setattr(store.broker, "append", unanswered)
    await store.ledgers.execute(LEDGER, add(1))
    assert (await other.ledgers.latest(LEDGER)).state.balance == (1 if lost == "the write" else 11)


async def test_a_cold_load_reads_a_snapshot_and_a_few_commits(site):
    writer, *readers = [await site.open_store() for _ in range(4)]
    for _ in range(400):
        written = await writer.ledgers.execute(LEDGER, add(1))

    async def messages_sent_by(store):
        before = store.broker.client.stats["out_msgs"]
        for head in await asyncio.gather(*(store.ledgers.latest(LEDGER) for _ in range(2))):
            assert (head.state, head.hash) == (written.head.state, written.head.hash)
        return store.broker.client.stats["out_msgs"] - before

    assert await messages_sent_by(readers[0]) < 50
    await site.nats.jsm().purge_stream("SNAPSHOTS")
    assert await messages_sent_by(readers[1]) < 15, "without a snapshot it reads in bulk"
    assert await messages_sent_by(readers[2]) == 4, "and leaves one"


async def test_a_cold_load_spares_the_next_one_its_old_commits(site):
    writer, first, second = [await site.open_store() for _ in range(3)]
    for _ in range(10):
        await writer.ledgers.execute(LEDGER, add(1))
    await first.ledgers.latest(LEDGER)
    await writer.ledgers.execute(LEDGER, add(1))
    await second.ledgers.latest(Address("other"))
    before = second.broker.client.stats["out_msgs"]
    assert (await second.ledgers.latest(LEDGER)).state.balance == 11
    assert second.broker.client.stats["out_msgs"] - before == 2, "the last one, and the snapshot"


async def test_the_cache_gives_up_tails_before_heads_and_both_are_read_again(site):
    broker = (await site.open_store()).broker
    small = dataclasses.replace(aggregates.LEDGER, cached=3, all_tails_bytes=600)
    ledgers, names = Repository(broker, small), [Address(name) for name in "abcd"]
    written = [(await ledgers.execute(name, add(1))).head for name in names]
    assert 200 < written[0].tail_bytes <= 300
    heads = [ledgers.cached(name) for name in names]
    assert [(each.number, len(each.tail)) for each in heads] == [(0, 0), (1, 0), (1, 1), (1, 1)]

    before = broker.client.stats["out_msgs"]
    head = (await ledgers.execute(names[1], add(1))).head
    assert broker.client.stats["out_msgs"] - before == 1, "a bare head needs no load"
    read = [each.sequence async for each in ledgers.commits_after(head, 0)]
    assert read == [written[1].sequence, head.sequence]
    assert (await ledgers.execute(names[0], add(1))).head.state.balance == 2


async def test_a_prompt_notices_an_unsignalled_change_and_reads_no_unchanged_profile(
    site, monkeypatch
):
    monkeypatch.setattr(memories, "TRUSTED_S", 0)
    writer, deaf, ann = await site.open_store(), await site.open_store(), Address("acme", "ann")
    reads, read = [], deaf.broker.last
    monkeypatch.setattr(deaf.broker, "last", lambda *query: reads.append(query) or read(*query))
    for position in (1, 2):
        passed = MessagesPassed(datetime.now(UTC), position, 1)
        await writer.profiles.execute(ann, lambda _, passed=passed: [passed])
        for _ in range(3):
            assert (await deaf.profiles.for_a_prompt(ann)).reading.position == position
        assert len(reads) == position


@pytest.mark.parametrize("count", [5, 40])
async def test_commits_far_apart_are_found_by_their_links(site, monkeypatch, count):
    monkeypatch.setattr(reader, "SHORT_SEARCH", 0)
    writer, cold = await site.open_store(), await site.open_store()
    sequences = []
    for _ in range(count):
        await writer.ledgers.execute(Address("other"), add(1))
        sequences.append((await writer.ledgers.execute(LEDGER, add(1))).head.sequence)
    searches, search = [], cold.broker.next
    monkeypatch.setattr(
        cold.broker, "next", lambda *query: searches.append(query) or search(*query)
    )

    head = await cold.ledgers.latest(LEDGER)
    assert (head.state.balance, searches) == (count, [])
    head = replace(head, tail=(), before_tail=head.sequence)
    read = [each.sequence async for each in cold.ledgers.commits_after(head, sequences[0])]
    assert (read, len(searches)) == (sequences[1:], max(0, count - 1 - reader.FEW_COMMITS))


@pytest.mark.parametrize("stream", ["LOG", "LEDGER"])
async def test_the_log_and_the_ledger_cannot_be_purged(site, stream):
    await site.open_store()
    with pytest.raises(APIError, match="not permitted"):
        await site.nats.jsm().purge_stream(stream)


async def test_the_start_lifts_a_limit_and_refuses_to_tighten_one(site):
    broker = (await site.open_store()).broker

    async def update(stream, **changes):
        config = (await broker.api(f"STREAM.INFO.{stream}"))["config"]
        await broker.api(f"STREAM.UPDATE.{stream}", config | changes)

    await update("LEDGER", max_msgs=10**6)
    await apply_streams(broker)
    assert (await site.nats.jsm().stream_info("LEDGER")).config.max_msgs == -1
    await update("OUTBOX", max_age=0)
    with pytest.raises(SetupError, match=r"OUTBOX has max_age 0.*could drop events"):
        await apply_streams(broker)


async def test_a_follower_is_not_idle_in_a_backlog_that_takes_several_pulls(site):
    broker, sequences = (await site.open_store()).broker, []
    for _ in range(12):
        await broker.publish("log.large", bytes(900_000))
    async with aclosing(follow(broker, "LOG", 0)) as batches:
        while len(sequences) < 12 and (batch := await anext(batches)):
            sequences += [message.seq for message in batch]
    assert sequences == list(range(1, 13))


async def test_a_projector_hurries_for_a_read(site, monkeypatch):
    monkeypatch.setattr(projector, "MOST_LINGER_S", 3600)
    await projector.check_projections(store := await site.open_store())
    projecting = asyncio.create_task(projector.run_projector(store))
    for _ in range(3):
        written = await store.ledgers.execute(LEDGER, add(1))
        positions = await (await store.current_projections()).positions()
        assert positions["LEDGER"] == written.head.sequence
    projecting.cancel()
    await asyncio.wait([projecting])


async def test_a_new_consumer_is_waited_for_but_not_for_ever(site):
    store = await site.open_store()
    await store.ledgers.execute(LEDGER, add(1))
    async with exclusive_consumer(store.broker, "LEDGER", "feed", opt_start_seq=1) as consumer:
        # To a node that has not heard of it yet, it is as if it were not there.
        await site.nats.jsm().delete_consumer("LEDGER", consumer.name)
        async with aclosing(consumer.batches(10)) as batches:
            first = asyncio.create_task(anext(batches))
            await asyncio.sleep(0.1)
            await consumer.create()
            assert len(await first) == 1
        await site.nats.jsm().delete_consumer("LEDGER", consumer.name)
        with pytest.raises(Unavailable, match="no consumer"):
            await anext(consumer.batches(10))


async def test_a_reader_notices_a_delivery_that_went_elsewhere(site):
    broker = (await site.open_store()).broker
    for _ in range(2):
        await broker.publish("log.small", b"x")
    async with (
        exclusive_consumer(broker, "LOG", "feed", opt_start_seq=1) as consumer,
        aclosing(consumer.batches(10)) as batches,
    ):
        elsewhere = await site.nats.subscribe("elsewhere")
        await site.nats.publish(f"$JS.API.CONSUMER.MSG.NEXT.LOG.{consumer.name}", b"1", "elsewhere")
        await elsewhere.next_msg()
        with pytest.raises(Unavailable, match="out of order"):
            await anext(batches)


async def test_a_lease_is_taken_from_a_holder_that_is_gone_and_from_no_other(site):
    broker, subject = (await site.open_store()).broker, "work.test"
    for_good = {"durable_name": f"{holder_prefix('lease', subject)}-gone", "ack_policy": "explicit"}
    await site.nats.jsm().add_consumer("WORK", **for_good, filter_subject=subject)
    holders = []

    async def hold(consumer):
        holders.append(consumer.name)
        async for _ in consumer.batches(1):
            pass

    contend = partial(with_lease, broker, "WORK", "lease", subject, hold)
    contending = asyncio.gather(*(keep_running("Contending", contend) for _ in range(2)))
    await eventually(lambda: asyncio.sleep(0, holders))
    await asyncio.sleep(EVICT_AFTER_S + 1.5)
    assert [each.name for each in await site.nats.jsm().consumers_info("WORK")] == holders
    assert len(holders) == 1
    contending.cancel()
    await asyncio.wait([contending])


async def test_a_job_that_failed_comes_again_though_the_server_has_forgotten_it(site):
    store, repeats = await site.open_store(), []
    await site.start()
    await (ws := site.workspace()).apply(direct(id="q"))
    await ws.get("/readyz")
    await site.replicas[0].stop()
    row = await REQUESTS.get(store.database, ws.name, "q")

    async def handle(_, is_repeat):
        repeats.append(is_repeat)
        if len(repeats) == 1:
            await store.broker.api("STREAM.PURGE.WORK")
            raise Unavailable("The outbox has no leader.")

    await store.jobs.start(Job.of(ws.name, row.request.question).next(1, provider_id=None))
    serving = asyncio.create_task(store.jobs.serve_tools(handle))
    await eventually(lambda: asyncio.sleep(0, len(repeats) == 2))
    serving.cancel()
    await asyncio.wait([serving])
    assert repeats == [False, True]


async def test_a_job_in_nobodys_hands_is_queued_again_and_no_other(site, monkeypatch):
    monkeypatch.setattr(strays, "LOOK_EVERY_S", 0.1)
    monkeypatch.setattr(strays, "ANSWER_WITHIN_S", 0.4)
    broker = (await site.open_store()).broker
    consumer = shared_consumer(broker, "WORK", "tools", "t", filter_subject=TOOLS, ack_wait=10**12)
    await consumer.create()
    names = [b"running", b"redelivered", b"put off", b"forgotten"]
    running, redelivered, *_ = [await broker.publish(TOOLS, name) for name in names]
    assert len(await (await site.nats.jetstream().pull_subscribe_bind("t", "WORK")).fetch(4)) == 4
    await broker.publish(TOOLS, b"waiting")

    async def queued():
        found = [await broker.get("WORK", sequence) for sequence in range(1, 12)]
        return [(each.data, strays.REPEAT in each.headers) for each in found if each]

    async def is_mended():
        untouched = [(name, False) for name in (*names[:3], b"waiting")]
        return await queued() == [*untouched, (b"forgotten", True)]

    in_hand, is_put_off = {running}, b"put off".__eq__
    questions = await site.nats.subscribe("holder.t")
    looking = asyncio.gather(
        *(strays.gather_strays(consumer, TOOLS, each, is_put_off) for each in (in_hand, set()))
    )
    for _ in range(3):  # so that one replica has asked in vain
        while int((await questions.next_msg(10)).data) != redelivered:
            pass
    in_hand.add(redelivered)
    await eventually(is_mended)
    await asyncio.sleep(2.5)
    looking.cancel()
    assert await is_mended()


async def test_a_repeat_of_a_write_that_has_no_quorum_is_not_taken_for_stored(tmp_path):
    routes = {f"nats-{number}": free_port() for number in (1, 2, 3)}
    nodes = {name: Node(name, tmp_path, routes) for name in routes}
    async with AsyncExitStack() as stack:
        for name, node in nodes.items():
            node.variables["CLUSTER_LISTEN"] = f'"127.0.0.1:{routes[name]}"'
            stack.push_async_callback(node.stop)
            await node.start()
        broker = await stack.enter_async_context(connect(nodes["nats-1"].url(), NatsFiles()))
        await apply_streams(broker)
        leader = nodes.pop((await broker.api("STREAM.INFO.OUTBOX"))["cluster"]["leader"])
        broker = await stack.enter_async_context(connect(leader.url(), NatsFiles()))
        for follower in nodes.values():
            follower.send_signal(signal.SIGSTOP)

        headers = {"Nats-Msg-Id": "reply"}
        await broker.client.publish("ai.out.acme", b"{}", headers=headers)
        with pytest.raises(Unavailable):
            await broker.publish("ai.out.acme", b"{}", headers)


async def test_a_failure_on_a_connection_that_has_broken_is_the_servers(site):
    database = (await site.open_store()).database
    with pytest.raises(ValueError, match="ours"):
        async with database.transaction(5):
            raise ValueError("ours")
    with pytest.raises(Unavailable):
        async with database.transaction(5) as connection:
            await site.sql(f"SELECT pg_terminate_backend({connection.info.backend_pid}, 5000)")
            raise ValueError("too many values to unpack")
