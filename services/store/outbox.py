"""The outbox: events on their way to a platform."""

import msgspec

from services.contracts.outbound import Outbound
from services.store.broker import Broker


async def send(broker: Broker, workspace: str, event: Outbound) -> None:
    headers = {"Nats-Msg-Id": event.id}
    await broker.publish(f"ai.out.{workspace}", msgspec.json.encode(event), headers)
