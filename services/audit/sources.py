"""Where commits come from: a stream, or the lines of an export."""

import asyncio
import codecs
import os
from collections.abc import AsyncGenerator
from contextlib import aclosing
from functools import partial
from typing import BinaryIO, Literal, NamedTuple

from domain.base import Address
from domain.errors import SetupError, Unavailable
from services.audit.report import Broken, Progress
from services.contracts.audit import Problem
from services.store.aggregates import LEDGER
from services.store.broker import MAX_PAYLOAD, Broker, StoredMessage
from services.store.following import follow
from services.telemetry import pause_after

MAX_FAILURES = 5  # in a row
LINES_AT_ONCE_BYTES = 1024 * 1024
LANES, LANE_LENGTH = 32, 16  # for reading message by message

Batches = AsyncGenerator[list[StoredMessage]]


class Source(NamedTuple):
    """Each message's `seq` counts in the `unit`."""

    unit: Literal["line", "sequence"]
    batches: Batches


def from_file(file: BinaryIO, progress: Progress) -> Source:
    async def batches() -> Batches:
        size, done, told = os.fstat(file.fileno()).st_size or None, 0, 0
        batch, is_empty = [], True
        for number, line in enumerate(iter(partial(file.readline, 2 * MAX_PAYLOAD), b""), 1):
            done += len(line)
            # An editor may add these, and a commit has none of them at either end.
            if data := line.removeprefix(codecs.BOM_UTF8).strip():
                batch.append(StoredMessage(number, data))
                is_empty = False
            if done - told >= LINES_AT_ONCE_BYTES:
                yield batch
                batch, told = [], done
                progress("the file", done, size)
                await asyncio.sleep(0)  # or Ctrl-C would wait for the end
        if is_empty:
            raise Broken(Problem("ledger", "the file is empty, and an export never is", line=1))
        yield batch

    return Source("line", batches())


async def from_ledger(broker: Broker, workspace: str | None, progress: Progress) -> Source:
    if not await may_read(broker, LEDGER.stream):
        raise SetupError(
            "This NATS user may not call STREAM.INFO.LEDGER and STREAM.MSG.GET.LEDGER."
        )
    return Source("sequence", read(broker, LEDGER.stream, workspace, progress))


async def may_read(broker: Broker, stream: str) -> bool:
    return await broker.may_call(f"STREAM.INFO.{stream}", f"STREAM.MSG.GET.{stream}")


async def read(
    broker: Broker, stream: str, workspace: str | None, progress: Progress, after: int = 0
) -> Batches:
    """Up to where the stream ends now. It goes on after a lost connection or a long pause."""
    named = workspace or "*"
    subject = LEDGER.subject(Address(named)) if stream == LEDGER.stream else f"log.*.{named}.*"
    last, failures = await broker.last(stream, subject), 0
    consuming = (f"CONSUMER.{verb}.{stream}._" for verb in ("CREATE", "MSG.NEXT", "DELETE"))
    reading = follow if await broker.may_call(*consuming) else _one_by_one
    while last and after < last.seq:
        try:
            async with aclosing(reading(broker, stream, after, subject)) as batches:
                while after < last.seq:
                    if not (batch := await anext(batches)):
                        raise Unavailable(f"{stream} gives nothing after sequence {after}.")
                    yield [message for message in batch if message.seq <= last.seq]
                    after, failures = batch[-1].seq, 0
                    progress(stream, min(after, last.seq), last.seq)
        except Unavailable:
            if (failures := failures + 1) > MAX_FAILURES:
                raise
            await pause_after(failures, first_s=0.5)


async def _one_by_one(broker: Broker, stream: str, after: int, subject: str) -> Batches:
    """For a user who can only read. A consumer could be made to deliver into any stream."""

    async def lane(start: int) -> list[StoredMessage]:
        found, at, end = [], start, start + LANE_LENGTH
        while at < end and (each := await broker.next(stream, subject, at)) and each.seq <= end:
            found.append(each)
            at = each.seq
        return found

    while first := await broker.next(stream, subject, after):
        starts = range(first.seq, first.seq + LANES * LANE_LENGTH, LANE_LENGTH)
        lanes = await asyncio.gather(*map(lane, starts))
        yield (batch := [first, *(message for each in lanes for message in each)])
        after = batch[-1].seq
    yield []
