"""A chat platform in miniature: each line that you type is a message, and its reply is printed.

.venv/bin/python examples/small_platform.py DATA_DIR/nats/platform.json

It takes all of the outbox, as a real platform does. So run it only where there is no other.
"""

import asyncio
import json
import sys
import uuid
from contextlib import suppress
from pathlib import Path

import nats
from nats.js import JetStreamContext

WORKSPACE = "demo"


async def send(inbox: JetStreamContext, text: str) -> str:
    event = {"type": "message.posted", "id": str(uuid.uuid4()), "kind": "direct", "text": text}
    event |= {"userId": "ann", "conversationId": "dm-ann"}
    # This returns once the event is on disk. After a timeout, sending it again is safe.
    await inbox.publish(f"ai.in.{WORKSPACE}", json.dumps(event).encode())
    return event["id"]


async def show_outbox(
    outbox: JetStreamContext.PullSubscription, until_id: str, seen: set[str]
) -> None:
    while True:
        with suppress(TimeoutError):
            [message] = await outbox.fetch(1)
            event = json.loads(message.data)
            # An event can come twice. A real platform keeps these ids beside its messages.
            if message.subject == f"ai.out.{WORKSPACE}" and event["id"] not in seen:
                seen.add(event["id"])
                if event["type"] in ("reply.posted", "notice.posted"):
                    print(event["text"], flush=True)
                elif event["type"] in ("request.failed", "event.rejected"):
                    print(f"Failed: {event['error']['message']}", flush=True)
            await message.ack_sync()  # last, so that a crash loses nothing
            if until_id in (event.get("requestId"), event.get("eventId")):
                return


async def main(account: dict[str, str]) -> None:
    async with await nats.connect(
        account["url"], user=account["user"], password=account["password"]
    ) as client:
        outbox = await client.jetstream(prefix="outbox").pull_subscribe_bind("platform", "OUTBOX")
        seen: set[str] = set()
        while line := await asyncio.to_thread(sys.stdin.readline):
            await show_outbox(outbox, await send(client.jetstream(), line.strip()), seen)


if __name__ == "__main__":
    asyncio.run(main(json.loads(Path(sys.argv[1]).read_text())))
