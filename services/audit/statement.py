"""One window's statement, from a ledger that has been verified whole."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, date, datetime, time
from decimal import Decimal
from typing import IO, Literal

import msgspec

from domain.errors import SetupError
from domain.ledger import plans
from domain.ledger.events import (
    Charged,
    LedgerEvent,
    Refunded,
    TokensPurchased,
    WindowClosed,
    WindowOpened,
)
from domain.ledger.state import END_OF_TIME, Ledger, evolve, standing_at_close
from domain.ledger.windows import Window
from services.audit.chains import Chains, LedgerCommit
from services.audit.sources import Source
from services.audit.walk import walk
from services.contracts.audit import NotChecked
from services.contracts.resources import Resource

Line = Charged | Refunded | TokensPurchased
Period = datetime | date | int  # a window's start, the day of that in UTC, or its number

_decode_line = msgspec.json.Decoder(Line).decode
_encode = msgspec.json.Encoder().encode


class Summary(Resource, kw_only=True):
    workspace: str
    period_start: datetime
    period_end: datetime
    token_limit: int | None
    at: datetime
    # `ended` is a window whose time is up, and which no entry has closed yet.
    status: Literal["open", "ended", "closed"]
    charge_count: int = 0
    prompt_tokens: int = 0
    completion_tokens: int = 0
    duration_seconds: Decimal = Decimal(0)
    billed_tokens: int = 0
    from_plan: int = 0
    from_balance: int = 0
    overage: int = 0
    refunded: int
    used: int
    held: int
    opening_balance: int
    purchased: int = 0
    refunded_to_balance: int = 0
    closing_balance: int
    commit: int
    head: str
    not_checked: list[NotChecked]


@dataclass
class Statement:
    summary: Summary
    _lines: IO[bytes]

    def lines(self, kind: type[Line] | None = None) -> Iterator[Line]:
        """In the ledger's order. Only one pass may be under way at a time."""
        self._lines.seek(0)
        start = b'{"type":' + _encode(kind.__struct_config__.tag) if kind else b""
        return (_decode_line(line) for line in self._lines if line.startswith(start))

    def with_balances(self) -> Iterator[tuple[Line, int]]:
        balance = self.summary.opening_balance
        for line in self.lines():
            if isinstance(line, Charged):
                balance -= line.from_balance
            else:
                balance += line.to_balance if isinstance(line, Refunded) else line.tokens
            yield line, balance


@dataclass(frozen=True)
class _Point:
    ledger: Ledger
    commit: int = 0
    head: str = ""


class _Sheet:
    """Follows the entries, and keeps those of the last window that `period` allows."""

    def __init__(self, lines: IO[bytes], period: Period | None) -> None:
        self.point = self.last = _Point(Ledger())
        self.opening_balance = 0
        self.closing: WindowClosed | None = None
        self.windows: list[Window] = []
        self.matches: list[Window] = []
        self._is_kept = False
        self._lines = lines
        self._period = period

    def take(self, entry: LedgerEvent, commit: int, head: str) -> None:
        self.point = _Point(evolve(self.point.ledger, entry), commit, head)
        if isinstance(entry, WindowOpened):
            self.windows.append(window := entry.window)
            names = window.period_start, window.period_start.astimezone(UTC).date(), window.number
            self._is_kept = self._period in (None, *names)
            if self._is_kept:
                self.matches.append(window)
                self.closing = None
                self.opening_balance = self.point.ledger.balance
                self._lines.seek(0)
                self._lines.truncate()
        if self._is_kept:
            self.last = self.point
            if isinstance(entry, Line):
                self._lines.write(_encode(entry) + b"\n")
            elif isinstance(entry, WindowClosed):
                self.closing = entry

    def wait(self, point: _Point, until: datetime) -> None:
        """Takes the turn of the window that time alone brings, and that no entry has recorded."""
        self.point = point
        for entry in plans.as_of(point.ledger, until)[1] if point.commit else ():
            self.take(entry, point.commit, point.head)


async def make_statement(
    source: Source, workspace: str, period: Period | None, at: datetime | None, lines: IO[bytes]
) -> Statement:
    """With neither `period` nor `at`, it is the current window, or an export's last."""
    chains, sheet = Chains(source.unit, workspace), _Sheet(lines, period)
    now, until = datetime.now(UTC), at or END_OF_TIME
    start, at_start = _end_of(period) if isinstance(period, date) else END_OF_TIME, sheet.point

    def take(_: int, commit: LedgerCommit) -> None:
        nonlocal at_start
        for entry in commit.events:
            if entry.at <= until:
                sheet.take(entry, commit.number, chains.by_workspace[workspace].head or "")
            if entry.at <= start:
                at_start = sheet.point

    await walk(source, chains, take)
    if not (recorded := list(sheet.windows)):
        why = (
            f"it has no entry by {shown_time(until)}"
            if chains.by_workspace
            else chains.why_missing()
        )
        raise SetupError(f"The workspace {workspace} has no statement: {why}.")
    last_at, is_export = chains.by_workspace[workspace].ledger.at, source.unit == "line"
    as_of = at or (last_at if is_export else max(now, last_at))
    if is_export and as_of > last_at and as_of >= sheet.point.ledger.standing.period_end:
        raise SetupError(f"The export ends at {shown_time(last_at)}, in an earlier window.")
    if period is None or (isinstance(period, date) and not sheet.matches):  # it may have no entry
        sheet.wait(at_start, min(start, as_of))
    if period and len(sheet.matches) != 1:
        raise SetupError(_which(period, sheet.matches, recorded))

    summary = _summary(workspace, sheet, as_of)
    if summary.status == "ended" and last_at >= summary.period_end:  # no entry can fall in it now
        summary.status, summary.at = "closed", summary.period_end
    if is_export and summary.status != "closed" and at in (None, max(as_of, last_at)):
        summary.not_checked.insert(
            0, NotChecked("ledger", f"The export ends at {shown_time(last_at)}.")
        )
    statement = Statement(summary, lines)
    _add_up(statement)
    return statement


def _which(period: Period, matches: list[Window], recorded: list[Window]) -> str:
    named = f"is number {period}" if isinstance(period, int) else f"starts at {shown_time(period)}"
    listed = [f"{w.number} from {shown_time(w.period_start)}" for w in (matches or recorded)[-12:]]
    problem = f"{'More than one' if matches else 'No'} window {named}"
    return f"{problem}. Give --window as one of these: {'; '.join(listed)}."


def _end_of(period: date) -> datetime:
    return period if isinstance(period, datetime) else datetime.combine(period, time.max, UTC)


def shown_time(moment: date) -> str:
    return str(msgspec.to_builtins(moment))


def _summary(workspace: str, sheet: _Sheet, as_of: datetime) -> Summary:
    closing, last = sheet.closing, sheet.last
    standing = standing_at_close(closing) if closing else last.ledger.standing
    return Summary(
        workspace=workspace,
        period_start=standing.period_start,
        period_end=standing.period_end,
        token_limit=standing.token_limit,
        at=closing.at if closing else as_of,
        status="closed" if closing else "ended" if as_of >= standing.period_end else "open",
        refunded=standing.refunded,
        used=standing.used,
        held=standing.held,
        opening_balance=sheet.opening_balance,
        closing_balance=standing.balance,
        commit=last.commit,
        head=last.head,
        not_checked=[
            NotChecked(check, "That is for `letopis audit verify`.")
            for check in ("head", "requests", "projections")
        ],
    )


def _add_up(statement: Statement) -> None:
    summary = statement.summary
    for line in statement.lines():
        match line:
            case Charged():
                summary.charge_count += 1
                summary.prompt_tokens += line.prompt_tokens
                summary.completion_tokens += line.completion_tokens
                summary.duration_seconds += line.duration_seconds or 0
                summary.billed_tokens += line.billed_tokens
                summary.from_plan += line.from_plan
                summary.from_balance += line.from_balance
                summary.overage += line.overage
            case Refunded():
                summary.refunded_to_balance += line.to_balance
            case TokensPurchased():
                summary.purchased += line.tokens
