"""Checks stored entries by making each decision again, on the ledger as it then stood."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import msgspec
from msgspec.structs import astuple

from domain.errors import Refusal
from domain.ledger import alerts, plans, spending
from domain.ledger.events import (
    AlertRaised,
    AlertSent,
    Charged,
    HoldOpened,
    HoldReleased,
    LedgerEvent,
    Refunded,
    SubscriptionChanged,
    TokensPurchased,
    WindowAmended,
    WindowOpened,
)
from domain.ledger.plans import Moment
from domain.ledger.state import Ledger, evolve
from domain.ledger.usage import Usage, is_factor


class BadEntry(Exception):
    def __init__(self, index: int, cause: str) -> None:
        super().__init__(cause)
        self.index = index


class _Impossible(Exception):
    """What would have been refused before it could reach a decision."""


_NEGATIVE = "a count of tokens in it is negative"
_NO_MULTIPLIER = "its tokenMultiplier is out of range"
_NO_DURATION = "its durationSeconds is out of range"


def replay(ledger: Ledger, entries: Sequence[LedgerEvent]) -> Ledger:
    """The ledger after a commit, which holds whole decisions, one after another."""
    done = 0
    while done < len(entries):
        for expected in _decided_again(ledger, entries, done):
            if done == len(entries):
                raise BadEntry(done - 1, f"{_type(expected)} should follow it, and does not")
            if entries[done] != expected:
                raise BadEntry(done, _difference(entries[done], expected))
            ledger, done = evolve(ledger, expected), done + 1
    return ledger


def _decided_again(ledger: Ledger, entries: Sequence[LedgerEvent], first: int) -> list[LedgerEvent]:
    """A decision is the turning of the window where that is due, one entry, and what follows it."""
    index, at = first, entries[first].at
    while (decide := _DECISIONS.get(type(entry := entries[index]))) is None:
        if (index := index + 1) == len(entries):
            raise BadEntry(first, "no entry follows for which the window had to turn")
    limit = ledger.window.token_limit or 0
    if index > first or not ledger.window.number:
        limit = _default_limit(entries[first : index + 2], limit)
    try:
        if at < ledger.at:
            raise BadEntry(first, "its time is before that of the entry before it")
        decided = decide(ledger, Moment(at, limit), entry)
    except _Impossible as impossible:
        raise BadEntry(index, str(impossible)) from None
    except Refusal, spending.HoldMustWait:
        raise BadEntry(index, "the ledger had no room for it") from None
    except TypeError, OverflowError:
        raise BadEntry(index, "a time in it has no offset, or is out of range") from None
    if not decided:
        closes = isinstance(entry, Charged | HoldReleased)
        raise BadEntry(index, "it closes no open hold" if closes else "no such alert was due")
    return decided


def _default_limit(turn: Sequence[LedgerEvent], otherwise: int) -> int:
    """The configuration is not in the ledger, so its own word is taken for this."""
    for entry in turn:
        if isinstance(entry, WindowOpened | WindowAmended):
            terms = entry.window if isinstance(entry, WindowOpened) else entry
            return max(0, terms.token_limit or 0)
    return otherwise


def _hold(ledger: Ledger, moment: Moment, entry: HoldOpened) -> list[LedgerEvent]:
    call, prompt, output = entry.call, entry.max_prompt_tokens, entry.max_output_tokens
    if call.id in ledger.holds:
        raise _Impossible("a hold with its id is open already")
    if not is_factor(call.token_multiplier):
        raise _Impossible(_NO_MULTIPLIER)
    if call.duration_seconds is not None and not is_factor(call.duration_seconds):
        raise _Impossible(_NO_DURATION)
    if prompt < 0 or output < 0:
        raise _Impossible(_NEGATIVE)
    return spending.hold(ledger, moment, call, prompt, output)


def _charge(ledger: Ledger, moment: Moment, entry: Charged) -> list[LedgerEvent]:
    prompt, completion = entry.prompt_tokens, entry.completion_tokens
    if prompt < 0 or completion < 0 or entry.cached_tokens < 0 or entry.reasoning_tokens < 0:
        raise _Impossible(_NEGATIVE)
    if not entry.token_multiplier.is_finite():
        raise _Impossible(_NO_MULTIPLIER)
    if entry.duration_seconds is not None and not entry.duration_seconds.is_finite():
        raise _Impossible(_NO_DURATION)
    seconds = hold.call.duration_seconds if (hold := ledger.holds.get(entry.id)) else None
    parts = entry.cached_tokens, entry.reasoning_tokens
    usage = Usage(prompt, completion, *parts, entry.estimated, seconds)
    return spending.charge(ledger, moment, entry.id, usage, entry.client_id)


def _purchase(ledger: Ledger, moment: Moment, entry: TokensPurchased) -> list[LedgerEvent]:
    if entry.tokens < 0:
        raise _Impossible(_NEGATIVE)
    return plans.purchase(ledger, moment, entry.cause, entry.tokens)


def _subscribe(ledger: Ledger, moment: Moment, entry: SubscriptionChanged) -> list[LedgerEvent]:
    start, end, limit = astuple(entry.subscription)
    if limit and limit < 0:
        raise _Impossible(_NEGATIVE)
    if end and end <= start:
        raise _Impossible("its period ends before it starts")
    return plans.subscribe(ledger, moment, entry.cause, start, end, limit)


def _note_refusal(ledger: Ledger, moment: Moment, entry: AlertRaised) -> list[LedgerEvent]:
    request_id = entry.refused_request_id
    return alerts.note_refusal(ledger, moment, request_id, moment.now) if request_id else []


_DECISIONS: dict[type, Callable[[Ledger, Moment, Any], list[LedgerEvent]]] = {
    HoldOpened: _hold,
    Charged: _charge,
    TokensPurchased: _purchase,
    SubscriptionChanged: _subscribe,
    AlertRaised: _note_refusal,
    AlertSent: lambda ledger, moment, e: alerts.mark_sent(ledger, moment, e.number),
    HoldReleased: lambda ledger, moment, e: spending.release(ledger, moment, e.id, e.reason),
    Refunded: lambda ledger, moment, e: spending.refund(
        ledger, moment, e.cause, e.reason, e.charge
    ),
}


def _type(entry: LedgerEvent) -> str:
    return str(entry.__struct_config__.tag)


def _difference(found: LedgerEvent, expected: LedgerEvent) -> str:
    if type(found) is not type(expected):
        return f"the rules give {_type(expected)} in its place"
    return "; ".join(differences(found, expected, "the rules give"))


def differences(found: object, expected: object, source: str) -> Iterator[str]:
    """In words, for each field of two values' JSON that is not the same in both."""

    def compare(path: str, one: Any, other: Any) -> Iterator[str]:
        if isinstance(one, dict) and isinstance(other, dict):
            for name in one | other:
                yield from compare(f"{path}.{name}", one.get(name), other.get(name))
        elif one != other:
            shown, wanted = (msgspec.json.encode(each).decode()[:100] for each in (one, other))
            yield f"{path[1:]} is {shown}, and {source} {wanted}"

    return compare("", *msgspec.to_builtins((found, expected)))
