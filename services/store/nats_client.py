"""nats-py's client, with a shorter way for the messages that make up most of our traffic."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count
from typing import Any

import nats.errors
from nats.aio.client import Client
from nats.aio.msg import Msg

_NO_RESPONDERS = b"NATS/1.0 503"


@contextmanager
def _cancellable() -> Iterator[None]:
    """nats-py can drop a cancellation while it waits for its socket."""
    task = asyncio.current_task()
    assert task
    before = task.cancelling()
    try:
        yield
    finally:
        if task.cancelling() > before:
            raise asyncio.CancelledError


class NatsClient(Client):
    is_probing = False  # so a refusal is an answer, and not worth a warning

    def __init__(self) -> None:
        super().__init__()
        # By subscription. These get a stream's messages without headers, and without the queue
        # and the task that cost as much as all the rest of a read.
        self.takers: dict[int, Callable[[Msg], None]] = {}
        self._answers: dict[str, asyncio.Future[bytes]] = {}  # by their subject
        self._answers_to = ""
        self._numbers = count()

    @property
    def server_version(self) -> str:
        return str(self._server_info["version"])

    @property
    def is_clustered(self) -> bool:
        return bool(self._server_info.get("cluster"))

    async def ask(
        self, subject: str, data: bytes, timeout_s: float, headers: dict[str, str] | None = None
    ) -> bytes:
        """As `request`, at a fraction of its cost."""
        if not self._answers_to:  # not before, for a worker's user may not
            self._answers_to = self.new_inbox()
            await self.subscribe(f"{self._answers_to}.*", cb=_ignore_late_answer)
        loop, reply = asyncio.get_running_loop(), f"{self._answers_to}.{next(self._numbers)}"
        answer: asyncio.Future[bytes] = loop.create_future()
        self._answers[reply] = answer
        timer = None
        try:
            with _cancellable():
                await self.publish(subject, data, reply, headers)
            timer = loop.call_later(timeout_s, _fail, answer, nats.errors.TimeoutError)
            return await answer
        finally:
            del self._answers[reply]
            if timer:
                timer.cancel()

    async def flush(self, *arguments: Any, **options: Any) -> None:
        with _cancellable():
            await super().flush(*arguments, **options)

    async def _process_msg(
        self, sid: int, subject: bytes, reply: bytes, data: bytes, headers: bytes
    ) -> None:
        # nats-py stops reading for good at a subject that is not UTF-8, and any publisher can
        # put one into the inbox.
        name = subject.decode(errors="replace")
        if answer := self._answers.get(name):
            if headers and headers.startswith(_NO_RESPONDERS):
                _fail(answer, nats.errors.NoRespondersError)
            elif not answer.done():
                answer.set_result(data)
        elif reply and (take := self.takers.get(sid)):
            take(Msg(self, name, reply.decode(), data))
        else:
            await super()._process_msg(sid, name.encode(), reply, data, headers)


async def _ignore_late_answer(_: Msg) -> None:
    pass


def _fail(answer: asyncio.Future[bytes], error: type[Exception]) -> None:
    if not answer.done():
        answer.set_exception(error)
