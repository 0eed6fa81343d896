"""What a release has stored opens whole in every later one."""

import asyncio
import json
from collections import defaultdict
from functools import reduce

import pytest

from domain.base import Address
from services.store import aggregates
from services.store.reader import Aggregate, Reader
from tests.stored.answers import ask, looks_ahead
from tests.stored.history import workspace
from tests.stored.reading import EVENT_TYPES, Reading, commits_of, losses, types_in
from tests.stored.sets import MASTER_KEY, pinned_sets
from tests.support.site import open_site
from tests.support.workspace import direct

AGGREGATES = [each for each in vars(aggregates).values() if isinstance(each, Aggregate)]
BROKEN = "Stored data no longer reads as it did. Mend the code, and leave the set as it is."


def test_every_event_type_is_in_a_pinned_set():
    pinned = {tag for each in pinned_sets() for tag in types_in(each.read("meanings"))}
    assert not pinned - EVENT_TYPES, "Users have stored these types, so they must stay."
    assert not (new := sorted(EVENT_TYPES - pinned)), (
        f"No pinned set holds {new}. Make tests/stored/history.py lead to them, run `python -m "
        "tests.stored format-1-<feature>`, and commit that set beside the others."
    )


@pytest.mark.parametrize("pinned", pinned_sets(), ids=lambda pinned: pinned.folder.name)
async def test_a_pinned_set_opens_verifies_rebuilds_and_goes_on(pinned, tmp_path, postgres_url):
    """One restore serves all the checks, of which only the last writes."""
    async with open_site(tmp_path, postgres_url) as site:
        site.variables["MASTER_KEY"] = MASTER_KEY
        restored = await site.run("restore", str(pinned.backup), "--no-erasures")
        assert restored.status == 0, restored.err
        store = await site.open_store()
        await assert_means_the_same(store, pinned)
        await assert_folds(store.broker)
        await asyncio.gather(assert_verifies(site, pinned), assert_answers_the_same(site, pinned))
        await assert_goes_on(site, store.broker, pinned)


def assert_none(lost):
    assert not lost, "\n".join([BROKEN, *lost[:20]])


async def assert_means_the_same(store, pinned):
    reading = await Reading.of(store)
    assert_none(reading.lost)
    assert_none(list(losses(pinned.read("meanings"), reading.meanings, "commits")))
    events = [event for commit in reading.meanings.values() for event in commit["events"]]
    [destroyed] = [each["keyId"] for each in events if each["type"] == "employee.erased"]
    assert all(destroyed in each.keys for each in reading.erased)
    assert {each.owner for each in reading.erased} == {"user-3", "user-1"}  # who quoted user-3


async def assert_folds(broker):
    """From its commits alone, each aggregate comes to the state that the product loads."""
    histories = defaultdict(list)
    for _, message, commit in await commits_of(broker):
        histories[message.subject, Address(commit.workspace, commit.key)] += commit.events
    for (subject, address), events in histories.items():
        kinds = [each for each in AGGREGATES if each.subject(address) == subject]
        assert kinds, f"{BROKEN} No aggregate looks for {address} at {subject}."
        folded = reduce(kinds[0].evolve, events, kinds[0].initial)
        assert (await Reader(broker, kinds[0]).latest(address)).state == folded


async def assert_verifies(site, pinned):
    async def verify(ledgers, *arguments):
        heads = [f"--expect={each['head']}" for each in ledgers]
        verified = await site.run("audit", "verify", "--format=json", *heads, *arguments)
        assert verified.status == 0, verified
        report = json.loads(verified.out)
        assert_none(list(losses(ledgers, report["ledgers"], "ledgers")))
        return report

    ledgers = pinned.read("ledgers")
    assert (await verify(ledgers))["notChecked"] == []
    for each in ledgers:
        export = site.folder / f"{each['workspace']}.jsonl"
        export.write_bytes(pinned.read_bytes(export.name))
        await verify([each], "--file", str(export))


async def assert_answers_the_same(site, pinned):
    replica, lost = await site.start(MODE="api"), []  # no projector: these are the rebuild's own
    for name, recorded in pinned.read("answers").items():
        ws = workspace(site, name)
        for each in [each for each in recorded if not looks_ahead(each["path"])]:
            answer = await ask(ws, each["user"], each["path"])
            lost += losses(each["answer"], answer, f"{each['path']} for {each['user']}: ")
    assert_none(lost)
    await replica.stop()


async def assert_goes_on(site, broker, pinned):
    # No memory-worker, which would start on the unread messages at a moment of its own.
    await site.start(MODE="api,event-router,llm-router,projector")
    [(name, sent)] = pinned.read("sent").items()
    ws = workspace(site, name)
    # In a thread, since a question at the top level sees only its own day.
    question = direct("А теперь?", "user-1", conversationId="chat-of-user-1", threadId="reply-1")
    assert (await ws.apply(question))["reply"]["text"] == "Re: А теперь?"
    call = site.standin.last("А теперь?")
    for old in ("Сколько дней отпуска?", "Двадцать восемь 🌴", "One two"):
        assert old in "".join(call.turns)
    for remembered in ("Я тестировщик.", "Маяк"):
        assert remembered in call.system

    before = await broker.last_sequences("LOG", "LEDGER")
    for event in sent:
        await ws.apply(event)
    assert await broker.last_sequences("LOG", "LEDGER") == before
    assert len(site.standin.calls) == 1
    verified = await site.run("audit", "verify")
    assert verified.status == 0, verified
