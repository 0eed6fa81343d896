"""The latest known state of the aggregates in use, kept in memory."""

from collections import OrderedDict
from math import inf

from msgspec import Struct
from msgspec.structs import replace

from domain.base import Address
from services.store.broker import StoredMessage


class Head[S](Struct, frozen=True):
    """An aggregate as of its commit at `sequence`."""

    address: Address
    state: S
    sequence: int = 0
    number: int = 0
    hash: str | None = None
    tail: tuple[StoredMessage, ...] = ()  # left encoded, so that its size is known
    tail_bytes: int = 0
    before_tail: int = 0  # the sequence of the last commit that is not in it
    confirmed_at: float = -inf  # when, on the monotonic clock, it was last known to be the latest


class Heads[S]:
    """Tails take most of the room, so they go first: a bare head still saves a load."""

    def __init__(self, most: int, most_tail_bytes: int) -> None:
        self._most = most
        self._room = most_tail_bytes
        self._heads: OrderedDict[Address, Head[S]] = OrderedDict()  # the last used comes last
        self._tails: dict[Address, int] = OrderedDict()  # their sizes, the last put coming last

    def get(self, address: Address) -> Head[S] | None:
        if head := self._heads.get(address):
            self._heads.move_to_end(address)
        return head

    def put(self, head: Head[S]) -> None:
        self.remove(head.address)
        self._heads[head.address] = head
        if head.tail:
            self._tails[head.address] = head.tail_bytes
            self._room -= head.tail_bytes
        if len(self._heads) > self._most:
            self.remove(next(iter(self._heads)))
        while self._room < 0:
            self.drop_tail(next(iter(self._tails)))

    def remove(self, address: Address) -> None:
        self._heads.pop(address, None)
        self._room += self._tails.pop(address, 0)

    def drop_tail(self, address: Address) -> None:
        if address in self._tails:
            self._room += self._tails.pop(address)
            head = self._heads[address]
            self._heads[address] = replace(head, tail=(), tail_bytes=0, before_tail=head.sequence)
