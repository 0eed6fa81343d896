"""Follows each workspace's chain of commits, and replays its entries."""

import codecs
from collections.abc import Collection
from dataclasses import dataclass

import msgspec

from domain.base import Address
from domain.ledger.events import Charged, LedgerEvent, Refunded
from domain.ledger.replay import BadEntry, replay
from domain.ledger.state import Ledger
from services.audit.report import Broken
from services.contracts.audit import FoundHead, LedgerSummary, Problem
from services.contracts.inbound import WORKSPACE_ID
from services.store.aggregates import LEDGER
from services.store.broker import MAX_PAYLOAD, StoredMessage
from services.store.commits import MAX_EVENTS, Commit, hash_of

LedgerCommit = Commit[LedgerEvent]
_decode = msgspec.json.Decoder(LedgerCommit).decode


@dataclass
class Chain:
    subject: str
    ledger: Ledger = LEDGER.initial
    head: str | None = None
    number: int = 0
    place: int = 0  # of the last commit
    charges: int = 0
    billed_tokens: int = 0
    refunded_tokens: int = 0


class Chains:
    def __init__(self, unit: str, workspace: str | None, expected: Collection[str] = ()) -> None:
        self.by_workspace: dict[str, Chain] = {}
        self._unit = unit
        self._workspace = workspace
        self._expected = expected
        self._first_other = ""
        self._found: dict[str, tuple[str, int]] = {}

    def add(self, message: StoredMessage) -> LedgerCommit | None:
        """None for a line of a workspace that was not asked for."""
        try:
            commit = _decode(message.data)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            raise Broken(self.problem(_unreadable(message.data, error), message.seq)) from None
        if not (chain := self.by_workspace.get(commit.workspace) or self._begin(message, commit)):
            return None
        if cause := self._bad_link(chain, message, commit):
            raise Broken(self.problem(cause, message.seq, commit.workspace, commit.number))
        try:
            chain.ledger = replay(chain.ledger, commit.events)
        except BadEntry as bad:
            cause = f"{commit.events[bad.index].__struct_config__.tag}: {bad}"
            place = message.seq, commit.workspace, commit.number, bad.index + 1
            raise Broken(self.problem(cause, *place)) from None

        chain.head, chain.number, chain.place = hash_of(message.data), commit.number, message.seq
        if chain.head in self._expected:
            self._found[chain.head] = commit.workspace, commit.number
        for entry in commit.events:
            if isinstance(entry, Charged):
                chain.charges += 1
                chain.billed_tokens += entry.billed_tokens
            elif isinstance(entry, Refunded):
                chain.refunded_tokens += entry.charge.billed_tokens
        return commit

    def _begin(self, message: StoredMessage, commit: LedgerCommit) -> Chain | None:
        name = commit.workspace
        if not WORKSPACE_ID.fullmatch(name):
            raise Broken(self.problem("its workspace is not a workspace id", message.seq))
        if self._unit == "line" and self._workspace not in (None, name):
            self._first_other = (
                self._first_other or f"line {message.seq} is of the workspace {name}"
            )
            return None
        chain = self.by_workspace[name] = Chain(LEDGER.subject(Address(name)))
        return chain

    def _bad_link(self, chain: Chain, message: StoredMessage, commit: LedgerCommit) -> str | None:
        if commit.number != chain.number + 1:
            is_early = commit.number > chain.number
            fault = "is missing, or comes later" if is_early else "is due, and this one is a repeat"
            return f"commit {chain.number + 1} {fault}"
        if commit.previous_hash != chain.head:
            if chain.head is None:
                return "it is the first commit, and yet has a previousHash"
            before = f"the commit at {self._unit} {chain.place}"
            return f"its previousHash is not the hash of {before}: one of the two has been changed"
        if commit.key or not 0 < len(commit.events) <= MAX_EVENTS:
            return f"a ledger's commit has an empty key, and 1 to {MAX_EVENTS} events"
        if self._unit == "line":
            return None
        if message.subject != chain.subject:
            return f"it is stored under another workspace's subject, {message.subject}"
        if commit.previous_sequence != chain.place:
            return f"its previousSequence is {commit.previous_sequence}, and not {chain.place}"
        return None

    def problem(
        self,
        cause: str,
        place: int,
        workspace: str | None = None,
        commit: int | None = None,
        entry: int | None = None,
    ) -> Problem:
        line, sequence = (place, None) if self._unit == "line" else (None, place)
        return Problem("ledger", cause, workspace, line, sequence, commit, entry)

    def why_missing(self) -> str:
        return f"it has no ledger here{self._first_other and '; '}{self._first_other}"

    def found_heads(self) -> list[FoundHead]:
        return [
            FoundHead(head, workspace, number, self.by_workspace[workspace].number - number)
            for head, (workspace, number) in self._found.items()
        ]

    def missing_heads(self) -> list[Problem]:
        end = max((chain.place for chain in self.by_workspace.values()), default=0)
        cause = (
            f"no commit up to the end, at {self._unit} {end}, has the hash {{}}: "
            "the ledger has been cut short or rewritten, or the head is another's"
        )
        return [Problem("head", cause.format(h)) for h in self._expected if h not in self._found]

    def summaries(self) -> list[LedgerSummary]:
        return [
            LedgerSummary(
                workspace=workspace,
                commits=chain.number,
                charges=chain.charges,
                billed_tokens=chain.billed_tokens,
                refunded_tokens=chain.refunded_tokens,
                balance=chain.ledger.balance,
                open_holds=len(chain.ledger.holds),
                head=chain.head,
            )
            for workspace, chain in sorted(self.by_workspace.items())
        ]


def _unreadable(data: bytes, error: Exception) -> str:
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "it is in UTF-16, as PowerShell's `>` writes, and an export is in UTF-8"
    if data.startswith((b"\x1f\x8b", b"PK\x03\x04")):
        return "it is compressed: unpack it first"
    if len(data) > MAX_PAYLOAD:
        return f"it is longer than {MAX_PAYLOAD} bytes, which no commit is"
    if not data.startswith(b'{"'):
        return "it is not a ledger's commit, which is one JSON object on a line of its own"
    if isinstance(error, msgspec.ValidationError):
        if "`$.format`" in str(error):
            return "its format is not 1, the only one that this release reads"
        return f"it is not a ledger's commit: {str(error)[:200]}"
    if "truncated" in str(error):
        return "it is cut off in the middle"
    reason = error if isinstance(error, msgspec.DecodeError) else "it is not JSON in UTF-8"
    return f"it is damaged: {reason}"
