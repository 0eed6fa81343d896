"""Limits on what one conversation or workspace may bring, and that it holds up no other."""

import asyncio

from services.store.inbox import depths
from tests.support.processes import eventually
from tests.support.site import configuration
from tests.support.standin import Gate
from tests.support.workspace import channel, direct, unique


async def neighbour_of(site, ws):
    """A workspace in the same partition of the inbox. No event-router may be running."""

    async def partition_of(each):
        await each.publish(channel("Hello"))
        [message] = await each.stored("INBOX", f"inbox.*.{each.name}")
        return message.subject.split(".")[1]

    wanted = await partition_of(ws)
    while await partition_of(other := site.workspace()) != wanted:
        pass
    return other


async def test_a_backlog_of_5000_questions_holds_up_no_other_workspace(site):
    site.configure(concurrency=2)
    store, busy = await site.open_store(), site.workspace()
    quiet = await neighbour_of(site, busy)
    for first in range(0, 5000, 250):
        batch = [direct(conversationId=f"c{n}") for n in range(first, first + 250)]
        await asyncio.gather(*map(busy.publish, batch))
    await quiet.publish(*(channel(str(n)) for n in range(10)), first := direct("First"))
    site.standin.delay_s = 0.2

    await site.start()
    await quiet.outbox("reply.posted", 1)
    assert (await depths(store.broker))[busy.name] > 2000  # it has overtaken them in the inbox
    listed = await quiet.items("/api/v1/conversations/general/messages")
    assert [each["text"] for each in listed] == ["Hello", *map(str, range(10))]

    async def has_lined_up():
        return not await depths(store.broker)

    await eventually(has_lined_up, 120)
    before = len(site.standin.calls)
    await quiet.apply(direct("Second"))
    assert site.standin.calls.index(site.standin.last("Second")) - before < 20
    assert site.standin.most_in_flight == 2
    assert (len(await quiet.outbox()), len(await quiet.charges())) == (2, 2)

    text = await (
        await site.http.get(
            f"{site.replicas[0].url}/metrics",
            headers={"Authorization": f"Bearer {busy.token('a', 'operator')}"},
        )
    ).text()
    waiting = float(
        text.partition('letopis_queue_depth{provider="stand-in",queue="llm"} ')[2].split()[0]
    )
    assert 4000 < waiting < 5000


async def test_past_each_limit_of_rate_and_backlog_the_refusal_is_quick_and_no_one_elses(site):
    limits = {"repliesPerMinute": 3, "backlog": 4, "inbox": 5}
    site.configure_llm(configuration(site.standin.url, concurrency=1), limits=limits)
    api = await site.start(MODE="api,projector")
    ws, other = site.workspace(), site.workspace()

    async def is_refused(send):
        answer = await send()
        return (
            answer.status == 429
            and answer.headers["Retry-After"]
            and answer.json["error"]["message"]
        )

    full = await eventually(lambda: is_refused(lambda: ws.call("POST", "/events", channel("x"))))
    assert "5 events of the workspace are waiting" in full
    assert (await other.call("POST", "/events", channel("x"))).status == 202

    await site.start(MODE="event-router,llm-router")
    looping = await eventually(lambda: is_refused(lambda: other.post(direct())))
    assert "3 replies a minute" in looping
    assert (await other.post(direct(user="bob"))).status == 200

    gate, crowded = Gate(), site.workspace()
    site.standin.respond = lambda _: gate
    await crowded.publish(*(direct(user=unique()) for _ in range(60)))
    await gate.reached.wait()
    await asyncio.sleep(1.1)  # a process looks at the lines once a second
    refusal = await asyncio.wait_for(is_refused(lambda: crowded.post(direct())), 20)
    assert "4 requests of the workspace" in refusal
    completion = {"model": "low", "messages": [{"role": "user", "content": "Hi"}]}
    assert await is_refused(
        lambda: crowded.call("POST", "/v1/chat/completions", completion, via=api)
    )
