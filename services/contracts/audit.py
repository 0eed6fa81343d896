"""What an audit has to say, on the command line and over HTTP."""

import re
from typing import Literal

from msgspec import field

from services.contracts.resources import Resource

Check = Literal["ledger", "head", "requests", "projections"]


def read_head(text: str) -> str:
    # From a spreadsheet's cell, it may come with an apostrophe.
    if not re.fullmatch(r"[0-9a-f]{64}", text := text.strip().lstrip("'").lower()):
        raise ValueError("Expected a head, which is 64 hex digits.")
    return text


class Problem(Resource, omit_defaults=True):
    check: Check
    message: str
    workspace: str | None = None
    line: int | None = None
    sequence: int | None = None
    commit: int | None = None
    entry: int | None = None  # from 1, among the commit's `events`

    def __str__(self) -> str:
        fields = ("workspace", "line", "sequence", "commit", "entry")
        place = [f"{name} {value}" for name in fields if (value := getattr(self, name)) is not None]
        return f"{', '.join(place)}: {self.message}" if place else self.message


class NotChecked(Resource):
    check: Check
    reason: str


class LedgerSummary(Resource):
    workspace: str
    commits: int
    charges: int
    billed_tokens: int
    refunded_tokens: int
    balance: int
    open_holds: int
    head: str | None


class FoundHead(Resource):
    head: str
    workspace: str
    commit: int
    later_commits: int


class Report(Resource):
    ok: bool = False
    ledgers: list[LedgerSummary] = field(default_factory=list)
    expected: list[FoundHead] = field(default_factory=list)
    checked: list[Check] = field(default_factory=list)
    not_checked: list[NotChecked] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)

    def note(self, check: Check, problems: list[Problem]) -> None:
        self.problems += problems
        self.checked.append(check)
        self.ok = not self.problems

    def skip(self, check: Check, reason: str) -> None:
        self.not_checked.append(NotChecked(check, reason))
