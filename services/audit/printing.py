"""Reports and statements as tables for people, and as JSON for scripts."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from typing import TextIO

import msgspec

from domain.ledger.events import Charged, Refunded, TokensPurchased
from services.audit.spreadsheet import printable
from services.audit.statement import Line, Statement, shown_time
from services.contracts.audit import Check, NotChecked, Report
from services.contracts.resources import Charge, Refund

WIDEST_COLUMN = 64  # a longer cell is shown whole, and pushes only its own row aside

_CHECKS: dict[Check, str] = {
    "ledger": "every hash, hold, charge, split and balance",
    "head": "a head noted earlier",
    "requests": "the charges against the recorded answers",
    "projections": "the rows in PostgreSQL",
}

Cells = Sequence[str | int]


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()


def _shown(cell: str | int) -> str:
    return printable(cell) if isinstance(cell, str) else f"{cell:,}"


def _time(moment: datetime) -> str:
    return shown_time(moment.replace(microsecond=0))


def _write_table(out: TextIO, measured: Iterable[Cells], rows: Iterable[Cells]) -> None:
    """It takes the rows twice, and so never holds them."""
    widths: list[int] = []
    is_number: list[bool] = []
    for row in measured:
        lengths = [min(len(_shown(cell)), WIDEST_COLUMN) for cell in row]
        widths = list(map(max, lengths, widths or lengths, strict=True))
        numbers = [isinstance(cell, int) for cell in row]
        is_number = list(map(max, numbers, is_number or numbers, strict=True))
    layout = "  ".join(f"{{:{'<>'[n]}{width}}}" for n, width in zip(is_number, widths, strict=True))
    out.writelines(layout.format(*map(_shown, row)).rstrip() + "\n" for row in rows)


def write_report_json(report: Report, out: TextIO) -> None:
    print(_json(report), file=out)


def write_report_table(report: Report, out: TextIO) -> None:
    if report.ledgers:
        rows: list[Cells] = [
            ("Workspace", "Commits", "Charges", "Billed", "Refunded", "Balance", "Holds", "Head")
        ]
        rows += [msgspec.structs.astuple(each) for each in report.ledgers]
        _write_table(out, rows, rows)
        print(file=out)
    for each in report.expected:
        place = f"commit {each.commit:,} of {each.workspace}"
        print(f"The head {each.head} is {place}; {each.later_commits:,} follow it.", file=out)
    failed = {problem.check for problem in report.problems}
    for check in report.checked:
        print(f"{'Failed' if check in failed else 'Checked'}: {_CHECKS[check]}.", file=out)
    _write_skipped(report.not_checked, report.checked, out)
    for problem in report.problems:
        print(f"Problem: {printable(str(problem))}.", file=out)
    print("OK" if report.ok else "FAILED", file=out)


def _write_skipped(skipped: list[NotChecked], checked: list[Check], out: TextIO) -> None:
    for each in skipped:
        how = "Only partly checked" if each.check in checked else "Not checked"
        print(f"{how}: {_CHECKS[each.check]}. {each.reason}", file=out)


def write_statement_json(statement: Statement, out: TextIO) -> None:
    """In pieces, as there may be millions of charges."""
    out.write(_json(statement.summary).removesuffix("}"))
    for name, kind in (("purchases", TokensPurchased), ("refunds", Refunded), ("charges", Charged)):
        out.write(f',\n"{name}":[')
        for index, line in enumerate(statement.lines(kind)):
            out.write(f"{',' if index else ''}\n{_json(_resource(line))}")
        out.write("]")
    out.write("}\n")


def _resource(line: Line) -> object:
    if isinstance(line, Charged):
        return Charge.of(line)
    if isinstance(line, Refunded):
        return Refund.of(line)
    return {"id": line.cause.id, "at": line.at, "actor": line.cause.actor, "tokens": line.tokens}


def write_statement_table(statement: Statement, out: TextIO) -> None:
    """The totals come last, where a long statement leaves them on the screen."""
    s = statement.summary
    if next(statement.lines(), None):
        _write_table(out, _line_rows(statement), _line_rows(statement))
        print(file=out)
    period = f"{_time(s.period_start)} to {_time(s.period_end)}"
    print(f"Workspace {s.workspace}, {period}: {s.status}, as of {_time(s.at)}\n", file=out)
    rows: list[Cells] = [
        ("Token limit", "none" if s.token_limit is None else s.token_limit),
        ("Charges", s.charge_count),
        ("Billed", s.billed_tokens),
        ("  from the plan", s.from_plan),
        ("  from the balance", s.from_balance),
        ("  overage", s.overage),
        ("Refunded of that", s.refunded),
        ("Used", s.used),
        ("Held", s.held),
        ("", ""),
        ("Opening balance", s.opening_balance),
        ("  purchased", s.purchased),
        ("  spent", -s.from_balance),
        ("  refunded", s.refunded_to_balance),
        ("Closing balance", s.closing_balance),
    ]
    _write_table(out, rows, rows)
    print(f"\nHead, at commit {s.commit:,}, to keep for --expect: {s.head}", file=out)
    _write_skipped(s.not_checked, ["ledger"], out)


def _line_rows(statement: Statement) -> Iterator[Cells]:
    yield "At", "Entry", "Id", "User", "Request", "Level", "Tokens", "Times", "Billed", "Balance"
    for line, balance in statement.with_balances():
        cells: Cells
        if isinstance(line, TokensPurchased):
            cells = "purchase", line.cause.id, "", "", "", line.tokens, "", ""
        else:
            c, sign = (line, 1) if isinstance(line, Charged) else (line.charge, -1)
            seconds = c.duration_seconds and f"{c.duration_seconds} s"
            tokens = seconds or c.prompt_tokens + c.completion_tokens, str(c.token_multiplier)
            names = c.id, c.user_id, c.request_id, c.level
            cells = "charge" if sign > 0 else "refund", *names, *tokens, sign * c.billed_tokens
        yield _time(line.at), *cells, balance
