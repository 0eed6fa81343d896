"""A chat platform in miniature: each line that you type is a message, and its reply is printed.

Usage: .venv/bin/python examples/small_platform.py DATA_DIR/nats/platform.json

`letopis serve` prints that path. The outbox has one reader for all workspaces, and this takes its
place: do not run it beside a real platform.
"""

import asyncio
import json
import sys
import uuid
from contextlib import suppress
from pathlib import Path
from typing import Any

import nats
from nats.js import JetStreamContext

WORKSPACE, USER, CONVERSATION = "demo", "ann", "dm-ann"


async def send(inbox: JetStreamContext, text: str) -> str:
    event = {"type": "message.posted", "id": str(uuid.uuid4()), "kind": "direct", "text": text}
    event |= {"userId": USER, "conversationId": CONVERSATION}
    # This returns once the event is on disk. After a timeout, sending it again is safe.
    await inbox.publish(f"ai.in.{WORKSPACE}", json.dumps(event).encode())
    return event["id"]


def show(event: dict[str, Any]) -> None:
    match event["type"]:
        # The console and `letopis chat` have conversations of their own, which we pass over.
        case "reply.posted" if event["conversationId"] == CONVERSATION:
            print(event["text"], flush=True)
        case "request.failed" if event["conversationId"] == CONVERSATION:
            print(f"Failed: {event['error']['message']}", flush=True)
        case "notice.posted" if event["userId"] == USER:
            print(event["text"], flush=True)
        case "event.rejected":
            print(f"Rejected: {event['error']['message']}", flush=True)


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
                show(event)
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
            if text := line.strip():
                await show_outbox(outbox, await send(client.jetstream(), text), seen)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    asyncio.run(main(json.loads(Path(sys.argv[1]).read_text())))
