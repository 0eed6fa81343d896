"""The summary of a thread's older part: the one in force, and the call that extends it."""

from datetime import datetime
from functools import partial
from typing import NamedTuple

from domain.base import Sealed
from domain.conversation.steps import Step, ThreadCompacted
from domain.dialogue.compaction import summarising
from domain.dialogue.draft import Answer
from domain.dialogue.limits import Limits
from domain.dialogue.sizes import bounded
from domain.dialogue.turns import as_data
from projections import history
from projections.summaries import scope_of
from services.calls.orders import Order
from services.llm_router.context import Context
from services.llm_router.history import as_records, readable
from services.store.commits import position_after


class Summary(NamedTuple):
    text: str = ""
    through_position: int = -1
    is_whole: bool = True
    sealed: Sealed | None = None


def _day_start(context: Context) -> datetime | None:
    return None if context.question.thread_id else context.day.start


async def current_summary(context: Context) -> Summary:
    database, workspace, question = context.store.database, context.workspace, context.question
    await database.reach({"LOG": context.head.sequence})
    scope = scope_of(question.conversation_id, question.thread_id, _day_start(context))
    skip = 0  # those that drew on someone who has been erased
    read = partial(history.summaries_in_force, database, workspace, question, context.day, scope)
    while candidates := await read(skip):
        for found in candidates:
            if text := await context.store.keyring.open(found.summary):
                return Summary(text, found.through_position, found.is_whole, found.summary)
        skip += len(candidates)
    return Summary()


async def extending(
    context: Context, summary: Summary, before_position: int, limits: Limits
) -> Order | None:
    """Oldest first, so that no message is passed over, however many calls that takes."""
    question, store = context.question, context.store
    found = await history.oldest(
        store.database,
        context.workspace,
        question,
        context.day,
        limits.context_tokens,
        range(summary.through_position + 1, before_position),
    )
    if not (messages := await readable(context, found)):
        return None
    lines = [as_data(record) for record in await as_records(context, messages)]
    prompt, taken, reads_all = summarising(context.templates, summary.text, lines, limits)
    drawn_on = [summary.sealed, *(message.text for message in messages[:taken])]
    if (key := await store.keyring.joint(context.key, filter(None, drawn_on))) is None:
        return None

    def interpret(at: datetime, _call_id: str, answer: Answer) -> list[Step]:
        if not (text := bounded(answer).text.strip()) or answer.finish == "filtered":
            return []
        compacted = ThreadCompacted(
            at=at,
            request_id=question.request_id,
            thread_id=question.thread_id,
            day_start=_day_start(context),
            through_position=messages[taken - 1].position,
            read_at_position=position_after(context.head.sequence),
            summary=key.seal(text),
            is_whole=summary.is_whole and reads_all and answer.finish == "stop",
        )
        return [compacted]

    return Order("compaction", prompt, interpret, tool_names=())
