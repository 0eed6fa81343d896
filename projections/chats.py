"""Each user's direct chats, by their last message."""

from datetime import datetime

from domain.base import Event, Recorded, Value
from domain.conversation.events import MessagePosted
from projections.table import Table


class ChatRow(Value, frozen=True):
    conversation_id: str
    user_id: str
    position: int
    at: datetime


def _keys(recorded: Recorded[Event]) -> list[str]:
    event = recorded.event
    is_direct = isinstance(event, MessagePosted) and event.kind == "direct"
    return [recorded.address.key] if is_direct else []


def _evolve(row: ChatRow | None, recorded: Recorded[Event]) -> ChatRow | None:
    if isinstance(event := recorded.event, MessagePosted):
        return ChatRow(recorded.address.key, event.user_id, recorded.position, event.sent_at)
    return row


CHATS = Table(
    "chats",
    ChatRow,
    _keys,
    _evolve,
    columns={
        "user_id": ('text COLLATE "C"', lambda row: row.user_id),
        "position": ("bigint", lambda row: row.position),
    },
    indexes=["(workspace, user_id, position)"],
    evolve_reads_row=False,
)
