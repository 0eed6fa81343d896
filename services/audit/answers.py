"""Reconciles the ledger with the requests: each recorded answer is one charge, and no more."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import msgspec

from domain.base import Event, Recorded
from domain.conversation.events import Question, RequestAccepted
from domain.conversation.steps import CallAnswered, ModelRef
from domain.ledger.events import Charged
from domain.ledger.replay import differences
from domain.ledger.usage import Usage
from services.audit.report import MOST_PROBLEMS
from services.audit.scratch import Scratch
from services.contracts.audit import Problem
from services.store.commits import position_after, sequence_of


class Uncharged(NamedTuple):
    workspace: str
    call_id: str
    request_id: str
    billed_tokens: int

    def problem(self, *, is_held: bool) -> Problem:
        answer = f"the answer {self.call_id!r} to the request {self.request_id!r}"
        held = "; its hold is still open, for a running Letopis to settle" if is_held else ""
        message = f"{answer} is recorded at {self.billed_tokens} tokens, and has no charge{held}"
        return Problem("requests", message, self.workspace)


def _facts(event: Charged | CallAnswered) -> bytes:
    usage: Charged | Usage
    if isinstance(event, Charged):
        usage, model = event, ModelRef(event.provider_id, event.model)
    else:
        usage, model = event.usage, event.model
    return msgspec.json.encode(
        {
            "requestId": event.request_id,
            "reason": event.reason,
            "model": model,
            "clientId": event.client_id,
            "promptTokens": usage.prompt_tokens,
            "completionTokens": usage.completion_tokens,
            "cachedTokens": usage.cached_tokens,
            "reasoningTokens": usage.reasoning_tokens,
            "durationSeconds": usage.duration_seconds,
            "estimated": usage.estimated,
            "billedTokens": event.billed_tokens,
        }
    )


def _payer(of: Charged | Question) -> bytes:
    payer = {"userId": of.user_id, "departmentId": of.department_id, "level": of.level}
    return msgspec.json.encode(payer)


class Answers:
    def __init__(self, scratch: Scratch) -> None:
        self._scratch = scratch
        scratch.executescript("""
            CREATE TABLE charges (workspace, id, request_id, position, facts, payer);
            CREATE TABLE answers (workspace, id, request_id, position, facts, billed);
            CREATE TABLE requests (workspace, id, payer);""")

    def add(self, events: Sequence[Recorded[Event]]) -> None:
        charges, answers, requests = [], [], []
        for each in events:
            workspace, position = each.address.workspace, each.position
            match event := each.event:
                case Charged():
                    place = workspace, event.id, event.request_id, position
                    charges.append((*place, _facts(event), _payer(event)))
                case CallAnswered():
                    place = workspace, event.call_id, event.request_id, position
                    answers.append((*place, _facts(event), event.billed_tokens))
                case RequestAccepted(question=question):
                    requests.append((workspace, question.request_id, _payer(question)))
        self._scratch.executemany("INSERT INTO charges VALUES (?, ?, ?, ?, ?, ?)", charges)
        self._scratch.executemany("INSERT INTO answers VALUES (?, ?, ?, ?, ?, ?)", answers)
        self._scratch.executemany("INSERT INTO requests VALUES (?, ?, ?)", requests)

    def finish(self) -> None:
        for table in ("charges", "answers", "requests"):
            self._scratch.execute(f"CREATE INDEX {table}_by_id ON {table} (workspace, id)")

    def uncharged(self, up_to_sequence: int) -> Iterator[Uncharged]:
        sql = """
            SELECT workspace, id, request_id, billed FROM answers AS a
            WHERE position < ? AND NOT EXISTS (
                SELECT 1 FROM charges WHERE (workspace, id) = (a.workspace, a.id))
            ORDER BY position"""
        return map(Uncharged._make, self._scratch.execute(sql, [position_after(up_to_sequence)]))

    def wrong_charges(self) -> Iterator[Problem]:
        sql = f"""
            SELECT c.workspace, c.id, c.position, c.facts, a.facts, c.payer, r.payer
            FROM charges AS c
            LEFT JOIN answers AS a ON (a.workspace, a.id) = (c.workspace, c.id)
            LEFT JOIN requests AS r ON (r.workspace, r.id) = (c.workspace, c.request_id)
            WHERE a.facts IS NOT c.facts OR r.payer IS NOT c.payer
            ORDER BY c.position LIMIT {MOST_PROBLEMS}"""
        for workspace, name, position, facts, answer, payer, asker in self._scratch.execute(sql):
            if answer and asker:
                charged, recorded = _joined(facts, payer), _joined(answer, asker)
                fault = "differs: " + "; ".join(differences(charged, recorded, "the log has"))
            else:
                fault = f"has no recorded {'request' if answer else 'answer'}"
            message = f"the charge {name!r} {fault}"
            yield Problem("requests", message, workspace, sequence=sequence_of(position))


def _joined(facts: bytes, payer: bytes) -> object:
    return msgspec.json.decode(facts) | msgspec.json.decode(payer)
