"""The next step of a summary: to read a part of its source, to merge parts, or to end."""

from contextlib import aclosing
from datetime import UTC, datetime
from typing import NamedTuple

from domain import summaries
from domain.base import Sealed
from domain.conversation.replies import FILTERED, NO_TEXT
from domain.conversation.steps import (
    Bookmark,
    Ending,
    PartSummarised,
    RequestCompleted,
    RequestFailed,
    Sequel,
)
from domain.dialogue.draft import Answer, Finish
from domain.dialogue.limits import cut_to
from domain.dialogue.sizes import json_bytes
from domain.dialogue.turns import Prompt
from domain.errors import Refusal, Unavailable
from domain.summaries import MAX_SUMMARY_BYTES, Sheet
from services.calls.orders import Order, Route
from services.llm_router.context import Context
from services.llm_router.sources import lines_from
from services.store.keyring import DataKey


class _Place(NamedTuple):
    """Of a new part, in the stack and in the source."""

    replaces: int
    depth: int
    unread: Bookmark | None


async def summary_step(context: Context, route: Route) -> Order | Ending:
    request, keyring = context.work.request, context.store.keyring
    parts = [part for part in request.parts if isinstance(part, PartSummarised)]
    texts, discarded = [await keyring.open(part.text) for part in parts], 0
    if not all(texts):  # someone has been erased, so it begins again without them
        parts, texts, discarded = [], [], len(parts)

    sheet = Sheet(context.templates, context.question.language, route.limits(request))
    unread = parts[-1].unread if parts else Bookmark()
    if unread and not sheet.count_to_merge(parts, texts, is_last=False):
        unread = await _read(context, sheet, unread)
        if sheet.drawn_on:
            prompt = sheet.prompt(is_merge=False, is_part=bool(parts or unread))
            return await _order(context, sheet, prompt, _Place(discarded, 0, unread))
    if not parts:
        raise Refusal("empty_source", "There are no words to summarise.")
    if count := sheet.count_to_merge(parts, texts, is_last=unread is None):
        sheet.add_summaries(parts[-count:], texts[-count:])
        prompt = sheet.prompt(is_merge=True, is_part=bool(unread) or count < len(parts))
        depth = max(part.depth for part in parts[-count:]) + 1
        return await _order(context, sheet, prompt, _Place(count, depth, unread))

    [whole], language = parts, context.question.language
    markdown = summaries.finished(context.templates, language, texts[0], is_whole=whole.is_whole)
    reply = (await _key_for(context, [whole.text])).seal(markdown)
    finish: Finish = "stop" if whole.is_whole else "length"
    return RequestCompleted(datetime.now(UTC), context.question.request_id, None, reply, finish)


async def _read(context: Context, sheet: Sheet, unread: Bookmark) -> Bookmark | None:
    async with aclosing(lines_from(context, unread.order)) as lines:
        async for line in lines:
            if stop := sheet.add(line, unread.offset if line.order == unread.order else 0):
                return stop
    return None


async def _order(context: Context, sheet: Sheet, prompt: Prompt, place: _Place) -> Order:
    key, request_id = await _key_for(context, sheet.drawn_on), context.question.request_id

    def interpret(at: datetime, _call_id: str, answer: Answer) -> list[Sequel]:
        text = cut_to(answer.text.strip(), MAX_SUMMARY_BYTES, json_bytes)
        if not text or answer.finish == "filtered":
            error = FILTERED if answer.finish == "filtered" else NO_TEXT
            return [RequestFailed(at, request_id, error)]
        is_whole = sheet.is_whole and answer.finish == "stop" and text == answer.text.strip()
        return [PartSummarised(at, request_id, key.seal(text), *place, is_whole)]

    return Order("summary", prompt, interpret, tool_names=())


async def _key_for(context: Context, drawn_on: list[Sealed]) -> DataKey:
    if key := await context.store.keyring.joint(context.key, drawn_on):
        return key
    raise Unavailable("Someone has just been erased, so this step is taken again.")
