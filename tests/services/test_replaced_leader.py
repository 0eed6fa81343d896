"""As a cluster's parts rejoin, a replaced leader may answer first. Here one answer is its."""

import json
from datetime import UTC, datetime
from time import monotonic

import pytest

from domain.base import Address
from domain.errors import Unavailable
from projections.claims import ClaimFinder
from services.calls.chunks import Chunks, Place
from services.calls.finding import find_open
from services.calls.orders import Order, Route
from services.calls.path import CallPath
from services.calls.settlement import Settlement
from services.contracts.inbound import decode_event
from services.contracts.internal import Job, Origin
from services.event_router.intake import Intake, Lease
from services.event_router.known_ids import KnownIds
from services.event_router.outcomes import see_through
from services.settings.loading import load_config
from services.store.broker import Conflict
from services.store.feed import last_sequences
from services.store.inbox import Delivery
from services.store.nats_client import NatsClient
from tests.support.adapters import prompt_of
from tests.support.meetings import Meeting, ended
from tests.support.processes import eventually
from tests.support.workspace import direct, event


@pytest.fixture
async def ws(site):
    await site.start()
    return site.workspace()


@pytest.fixture
async def store(site, ws):
    return await site.open_store()


def config_of(site):
    return load_config(site.folder / "letopis.yaml", {})


def find_nothing_once(broker, read, stream):
    real = getattr(broker, read)

    async def outdated(name, *query):
        if name != stream:
            return await real(name, *query)
        setattr(broker, read, real)
        return None

    setattr(broker, read, outdated)


async def take_in(site, store, ws, sent):
    config, now, data = config_of(site), datetime.now(UTC), json.dumps(sent).encode()
    known = KnownIds(ClaimFinder(store.database), await last_sequences(store.broker))
    lease = Lease(store, config, config.llm.levels(), known, monotonic())
    delivery = Delivery(999, now, ws.name, Origin(), data)
    await see_through(Intake(lease, ws.name, Origin(), now), delivery, decode_event(data))


async def test_a_chunk_that_is_stored_despite_a_conflict_keeps_its_audio(
    site, ws, store, monkeypatch
):
    meeting, append = await Meeting(ws).connect(), store.broker.append

    async def refused_but_stored(subject, data, after):
        sequence = await append(subject, data, after)
        if subject.startswith("log."):
            raise Conflict
        return sequence

    store.broker.append = refused_but_stored
    monkeypatch.setattr(NatsClient, "is_clustered", True)
    place, audio = Place(meeting.id, "ann", 0.0, 1.0), site.standin.ear.say("hi")
    request_id = await Chunks(store, config_of(site)).take(ws.name, place, audio)
    assert (await ended(ws, request_id))["status"] == "done"


async def test_a_request_is_not_taken_for_ended_on_a_read_from_before_it(site, ws, store):
    gate = site.standin.hold((question := direct())["text"])
    await ws.publish(question)
    await gate.reached.wait()
    head = await (await site.open_store()).conversations.latest(Address(ws.name, "dm-ann"))
    job = Job.of(ws.name, head.state.open[question["id"]].question)
    find_nothing_once(store.broker, "last", "LOG")
    with pytest.raises(Unavailable):
        await find_open(store, job)
    request = await find_open(store, job)
    with pytest.raises(Unavailable):
        await find_open(store, job.next(request.progress + 1, provider_id=None))
    gate.opened.set()


async def test_no_hold_is_released_on_a_read_from_before_a_request_that_left_the_cache(site):
    await site.start(MODE="api,event-router,projector")
    ws, store, config = site.workspace(), await site.open_store(), config_of(site)
    await ws.publish(question := direct())

    async def accepted():
        head = await store.conversations.latest(Address(ws.name, "dm-ann"))
        return head.state.open.get(question["id"])

    request, cold = await eventually(accepted), await site.open_store()
    provider = config.llm.providers[0]
    route = Route(config.llm.levels().named("low"), provider, provider.serves["low"], None, None)
    path, order = CallPath(cold, config.billing, None, None), Order("chat", prompt_of("q"), None)
    hold = await path._hold(ws.name, request, route, order)
    find_nothing_once(cold.broker, "last", "LOG")
    with pytest.raises(Unavailable):
        await Settlement(cold, config.billing).recover(ws.name, hold.call)


@pytest.mark.parametrize("read", ["last", "get"])
async def test_an_erasure_destroys_a_key_that_one_read_missed(site, ws, store, read):
    await ws.apply(direct())
    find_nothing_once(store.broker, read, "KEYS")
    await take_in(site, store, ws, event("user.erased", userId="ann"))
    assert await store.keyring.id_of(ws.name, "ann") is None


async def test_a_charge_that_one_read_missed_is_refunded(site, ws, store):
    await ws.apply(direct())
    [charge] = await ws.charges()
    find_nothing_once(store.broker, "next", "LEDGER")
    await take_in(site, store, ws, event("charge.refunded", chargeId=charge["id"], reason="x"))
    assert len(await ws.entries("refunded")) == 1
