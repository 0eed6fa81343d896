"""A projected row that is as current as a conversation, for a decision that must not repeat."""

from dataclasses import dataclass

from domain.base import Address
from domain.conversation.state import Conversation
from projections.table import Table
from services.store.heads import Head
from services.store.store import Store


@dataclass(frozen=True)
class Lookup[Row]:
    store: Store
    table: Table[Row]
    key: str
    row: Row | None
    sequence: int

    async def at(self, head: Head[Conversation]) -> Row | None:
        row = self.row
        async for commit in self.store.conversations.commits_after(head, self.sequence):
            for recorded in commit.events:
                if self.key in self.table.keys(recorded):
                    row = self.table.evolve(row, recorded)
        return row


async def look_up[Row](
    store: Store, table: Table[Row], conversation: Address, key: str
) -> Lookup[Row]:
    """Waits for projections that are far behind, so that few commits are left to read."""
    needed = (await store.conversations.at_least(conversation, 1)).before_tail
    while True:
        row, sequence = await table.get_with_sequence(store.database, conversation.workspace, key)
        if sequence >= needed:
            return Lookup(store, table, key, row, sequence)
        await store.database.reach({"LOG": needed})
