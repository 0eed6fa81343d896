"""Refuses more events from a workspace that has too many waiting."""

from collections import Counter
from math import inf
from time import monotonic

from domain.errors import Refusal
from services.store import inbox
from services.store.broker import Broker

TRUSTED_S = 1


class InboxLimit:
    def __init__(self, broker: Broker, most_events: int) -> None:
        self._broker = broker
        self._most_events = most_events
        self._depths = Counter[str]()
        self._looked_at = -inf

    async def require_room(self, workspace: str) -> None:
        if monotonic() - self._looked_at > TRUSTED_S:
            self._looked_at = monotonic()
            self._depths = await inbox.depths(self._broker)
        if self._depths[workspace] >= self._most_events:
            message = f"{self._most_events} events of the workspace are waiting to be applied."
            raise Refusal("too_many_requests", message)
