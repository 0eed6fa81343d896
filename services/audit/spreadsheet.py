"""A statement as CSV: one table, whose columns of tokens can be summed, and whose text is inert."""

import csv
import re
from collections.abc import Iterator
from typing import TextIO

import msgspec

from domain.ledger.events import Charged, Refunded
from services.audit.statement import Statement, shown_time

COLUMNS = (
    *("workspace", "entry", "at", "id", "chargeId", "requestId", "userId", "departmentId"),
    *("reason", "providerId", "model", "level", "clientId", "promptTokens", "completionTokens"),
    *("cachedTokens", "reasoningTokens", "durationSeconds", "estimated", "tokenMultiplier"),
    *("billedTokens", "fromPlan", "fromBalance", "overage", "refundedTokens", "toPlan"),
    *("toBalance", "purchasedTokens", "balance", "tokenLimit", "status", "head"),
)
# Text that is to be read as it looks.
_OURS = {"entry", "at", "durationSeconds", "tokenMultiplier", "status"}

_FORMULA = r"""[\s"]*[=+\-@＝＋－＠]"""
_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_CONVERTED = re.compile(
    rf"{_FORMULA}|['#]|\s*(?:true|false)\s*$"
    rf"|(?=.*\d)(?:[\d\s.,:/%$€£₽()+-]|[et](?=[\d+-])|[ap]m?\b|\b{_MONTH}|(?<=\d){_MONTH})++$",
    re.IGNORECASE,
)
# Where the list separator is a semicolon, a spreadsheet begins a cell after each.
_INNER_FORMULA = re.compile(rf";(?={_FORMULA})")
_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    """So that no id can break a line, or drive a terminal."""
    return _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], text)


def as_text(text: str) -> str:
    """An apostrophe goes before whatever would be taken for a formula, a number or a date."""
    text = _INNER_FORMULA.sub(";'", printable(text))
    return f"'{text}" if _CONVERTED.match(text) else text


def write_csv(statement: Statement, out: TextIO) -> None:
    out.write("\ufeff")  # or Excel does not take it for UTF-8
    writer = csv.writer(out)
    writer.writerow(COLUMNS)
    for row in _rows(statement):
        row["workspace"] = statement.summary.workspace
        cells = ((name, row.get(name)) for name in COLUMNS)
        writer.writerow(
            as_text(v) if isinstance(v, str) and n not in _OURS else v for n, v in cells
        )


def _rows(statement: Statement) -> Iterator[dict[str, object]]:
    summary = statement.summary
    start = shown_time(summary.period_start)
    yield {"entry": "opening", "at": start, "balance": summary.opening_balance}
    for line, balance in statement.with_balances():
        if isinstance(line, Charged):
            row = msgspec.to_builtins(line) | {"entry": "charge", "chargeId": line.id}
        elif isinstance(line, Refunded):
            charge = line.charge
            row = msgspec.to_builtins(line) | {"entry": "refund", "id": line.cause.id}
            row |= {"chargeId": charge.id, "requestId": charge.request_id}
            row |= {"userId": charge.user_id, "departmentId": charge.department_id}
            row["refundedTokens"] = charge.billed_tokens
        else:
            row = {"entry": "purchase", "at": shown_time(line.at), "id": line.cause.id}
            row["purchasedTokens"] = line.tokens
        yield row | {"balance": balance}
    yield {
        "entry": "closing",
        "at": shown_time(min(summary.at, summary.period_end)),
        "balance": summary.closing_balance,
        "tokenLimit": summary.token_limit,
        "status": summary.status,
        "head": summary.head,
    }
