"""`letopis audit verify` against servers, which may be taking requests all the while."""

import asyncio
from collections.abc import AsyncIterator, Collection
from contextlib import AbstractAsyncContextManager, aclosing, suppress
from dataclasses import dataclass, field
from itertools import islice
from time import monotonic
from typing import NamedTuple

import msgspec
from psycopg import ProgrammingError

from domain.base import Address, Event, Recorded
from domain.errors import SetupError, Unavailable
from domain.ledger.events import Charged
from projections.database import Database, Pool
from projections.schema import find_schemas
from services.audit import sources
from services.audit.answers import Answers
from services.audit.chains import Chains, LedgerCommit
from services.audit.report import MOST_PROBLEMS, Broken, Progress
from services.audit.rows import Rows
from services.audit.scratch import Scratch, open_scratch
from services.audit.verify import verify_alone, verify_ledger
from services.contracts.audit import Problem, Report
from services.store import commits
from services.store.aggregates import EVENTS_BY_STREAM
from services.store.broker import Broker

SETTLING_S = 5  # how long an answer's charge is waited for
EVENTS_AT_ONCE = 2000


class Projections(NamedTuple):
    pool: AbstractAsyncContextManager[Pool]  # which raises `SetupError` where there is none
    schema: str | None


async def verify_servers(
    broker: Broker,
    projections: Projections,
    workspace: str | None,
    expected: Collection[str],
    progress: Progress,
) -> Report:
    with open_scratch() as scratch:
        return await _Audit(broker, workspace, progress, scratch).run(projections, expected)


async def verify_stream(
    broker: Broker, workspace: str | None, expected: Collection[str], progress: Progress
) -> Report:
    source = await sources.from_ledger(broker, workspace, progress)
    report = await verify_alone(source, workspace, expected, "That was not asked for.")
    report.problems += await _removals(broker)
    report.ok = not report.problems
    return report


async def _removals(broker: Broker) -> list[Problem]:
    """The end of a chain, or all of one, can go and leave what remains whole."""
    state = (await broker.api("STREAM.INFO.LEDGER"))["state"]
    lost = state["last_seq"] - state["messages"]
    cause = f"{lost} of the {state['last_seq']} messages of the stream LEDGER are gone"
    return [Problem("ledger", cause)] if lost else []


@dataclass
class _Audit:
    broker: Broker
    workspace: str | None
    progress: Progress
    scratch: Scratch
    answers: Answers | None = None
    rows: Rows | None = None
    untaken: list[Recorded[Event]] = field(default_factory=list)

    async def run(self, projections: Projections, expected: Collection[str]) -> Report:
        """The order makes a busy system look whole: the projections are copied first, so the
        streams cover them, and the log is read last, so it holds the answer to every charge."""
        source = await sources.from_ledger(self.broker, self.workspace, self.progress)
        streams = ["LEDGER", "LOG"] if await sources.may_read(self.broker, "LOG") else ["LEDGER"]
        began, ends = monotonic(), await self.broker.last_sequences(*streams)
        self.answers = Answers(self.scratch) if "LOG" in streams else None
        no_rows = await self._copy_rows(projections, ends)

        take = self._take_commit if self.answers or self.rows else None
        report, chains = await verify_ledger(source, self.workspace, expected, take)
        if chains is None:
            return report
        self._take("LEDGER", self.untaken)
        report.problems += await _removals(self.broker)

        if self.answers:
            try:
                async for events in self._events("LOG", self.workspace):
                    self._take("LOG", events)
            except Broken as broken:
                report.note("requests", [broken.problem])
                report.skip("projections", "The log is broken.")
                return report
            self.answers.finish()
            uncharged = await self._uncharged(self.answers, chains, ends["LOG"], began)
            report.note("requests", [*self.answers.wrong_charges(), *uncharged])
        else:
            report.skip("requests", "This NATS user may not read the stream LOG.")

        if self.rows:
            await self._compare_rows(self.rows, report, ends)
        elif isinstance(no_rows, Problem):
            report.note("projections", [no_rows])
        else:
            report.skip("projections", no_rows)
        report.ok = not report.problems
        return report

    async def _copy_rows(self, projections: Projections, ends: dict[str, int]) -> Problem | str:
        """Returns the fault in them, or else the reason, if it cannot."""
        try:
            async with projections.pool as pool:
                if not (found := await find_schemas(pool)):
                    return "The database holds none of this release."
                chosen = [name for name in found if projections.schema in (None, name)]
                if len(chosen) != 1:
                    return Problem("projections", f"give --schema as one of {', '.join(found)}")
                database, rows = Database(pool, chosen[0]), Rows(self.scratch, list(ends))
                with suppress(Unavailable, ProgrammingError):  # what they do hold is checked
                    await database.reach(ends)
                await rows.copy(database, self.workspace, self.progress)
        except Broken as broken:
            return broken.problem
        except (SetupError, Unavailable) as error:
            return str(error)
        self.rows = rows
        return ""

    def _take_commit(self, sequence: int, commit: LedgerCommit) -> None:
        self.untaken += commits.recorded(Address(commit.workspace), sequence, commit.events)
        if len(self.untaken) >= EVENTS_AT_ONCE:
            self._take("LEDGER", self.untaken)
            self.untaken = []

    def _take(self, stream: str, events: list[Recorded[Event]]) -> None:
        if self.answers:
            self.answers.add(events)
        if self.rows:
            self.rows.add(stream, events)

    async def _events(
        self, stream: str, workspace: str | None, after: int = 0
    ) -> AsyncIterator[list[Recorded[Event]]]:
        decoder = commits.decoder_of(EVENTS_BY_STREAM[stream])
        reading = sources.read(self.broker, stream, workspace, self.progress, after)
        async with aclosing(reading) as batches:
            async for batch in batches:
                events = []
                for message in batch:
                    try:
                        events += commits.events_in(decoder, message)
                    except msgspec.DecodeError, UnicodeDecodeError, RecursionError:
                        cause = f"the message at sequence {message.seq} of {stream} is no commit"
                        raise Broken(Problem("requests", cause)) from None
                yield events

    async def _uncharged(
        self, answers: Answers, chains: Chains, log_end: int, began: float
    ) -> list[Problem]:
        """A charge follows its answer by a moment, so one whose hold is open is waited for."""
        holds = {(name, id_) for name, c in chains.by_workspace.items() for id_ in c.ledger.holds}
        found = list(islice(answers.uncharged(log_end), len(holds) + MOST_PROBLEMS))
        awaited = {each[:2] for each in found} & holds
        settled: set[tuple[str, str]] = set()
        after = max((chain.place for chain in chains.by_workspace.values()), default=0)
        while awaited - settled:
            is_last_look = monotonic() - began > SETTLING_S
            async for events in self._events("LEDGER", self.workspace, after):
                for each in events:
                    after = commits.sequence_of(each.position)
                    if isinstance(each.event, Charged):
                        settled |= awaited & {(each.address.workspace, each.event.id)}
            if is_last_look:
                break
            await asyncio.sleep(0.1)
        unsettled = [each for each in found if each[:2] not in settled][:MOST_PROBLEMS]
        return [each.problem(is_held=each[:2] in holds) for each in unsettled]

    async def _compare_rows(self, rows: Rows, report: Report, first_ends: dict[str, int]) -> None:
        problems, ends = [], await self.broker.last_sequences(*first_ends)
        for stream, position in rows.positions.items():
            if position > ends[stream]:
                cause = (
                    f"they hold {stream} up to sequence {position}, and it ends at {ends[stream]}"
                )
                problems.append(Problem("projections", f"the projections are ahead: {cause}"))
            elif position < first_ends[stream]:
                reason = f"They hold {stream} only up to sequence {position} of {ends[stream]}."
                report.skip("projections", f"{reason} Is a projector running?")
        if "LOG" not in ends:
            report.skip("projections", "The tables that draw on the stream LOG were left out.")
        report.note("projections", [*problems, *rows.problems()])
