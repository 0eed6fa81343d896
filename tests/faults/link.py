"""Relays the routes between two NATS nodes, so that stopping this process cuts them apart.

Run it with pairs of ports: one to listen on, and one to pass on to.
"""

import asyncio
import sys
from contextlib import suppress
from functools import partial

import uvloop


class End(asyncio.Protocol):
    def __init__(self, other=None):
        self.other = other

    def connection_made(self, transport):
        self.transport = transport

    def data_received(self, data):
        self.other.transport.write(data)

    def connection_lost(self, _):
        if self.other:
            self.other.transport.close()


class Caller(End):
    def __init__(self, port):
        super().__init__()
        self._port, self._early = port, []

    def connection_made(self, transport):
        self.transport, self._dialling = transport, asyncio.create_task(self._dial())

    def data_received(self, data):
        return super().data_received(data) if self.other else self._early.append(data)

    async def _dial(self):
        with suppress(OSError):
            loop = asyncio.get_running_loop()
            _, self.other = await loop.create_connection(
                partial(End, self), "127.0.0.1", self._port
            )
            self.other.transport.writelines(self._early)
        if not self.other or self.transport.is_closing():
            self.transport.close()
            self.connection_lost(None)


async def main(ports):
    for own, theirs in zip(ports[::2], ports[1::2], strict=True):
        await asyncio.get_running_loop().create_server(partial(Caller, theirs), "127.0.0.1", own)
    await asyncio.Future()


if __name__ == "__main__":
    uvloop.run(main([*map(int, sys.argv[1:])]))
