"""The next step of a summary: to read a part of its source, to merge parts, or to end."""

from contextlib import aclosing
from datetime import UTC, datetime

from domain import summaries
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
from domain.errors import Refusal
from domain.summaries import MAX_SUMMARY_BYTES, Sheet
from services.calls.orders import Order, Route
from services.llm_router.context import Context
from services.llm_router.sources import lines_from


async def summary_step(context: Context, route: Route) -> Order | Ending:
    request, question, keyring = context.work.request, context.question, context.store.keyring
    parts = [part for part in request.parts if isinstance(part, PartSummarised)]
    if not all(texts := [await keyring.open(part.text) for part in parts]):
        raise _erased()
    sheet = Sheet(context.templates, question.language, route.limits(request))
    unread = parts[-1].unread if parts else Bookmark()
    if not (merged := sheet.merge(parts, texts, is_last=not unread)) and unread:
        unread = await _read(context, sheet, unread)
        if not (sheet.drawn_on or parts):
            raise Refusal("empty_source", "There are no words to summarise.")
        if not sheet.drawn_on:  # the rest has been deleted meanwhile
            merged = sheet.merge(parts, texts, is_last=True)
    if (key := await keyring.joint(context.key, sheet.drawn_on or [parts[0].text])) is None:
        raise _erased()

    def completed(at: datetime, text: str, *, is_whole: bool) -> Ending:
        markdown = summaries.finished(context.templates, question.language, text, is_whole=is_whole)
        finish: Finish = "stop" if is_whole else "length"
        return RequestCompleted(at, question.request_id, None, key.seal(markdown), finish)

    if not sheet.drawn_on:
        return completed(datetime.now(UTC), texts[0], is_whole=parts[0].is_whole)
    is_part = bool(unread) or merged < len(parts)

    def interpret(at: datetime, _call_id: str, answer: Answer) -> list[Sequel]:
        text = cut_to(answer.text.strip(), MAX_SUMMARY_BYTES, json_bytes)
        if not text or answer.finish == "filtered":
            error = FILTERED if answer.finish == "filtered" else NO_TEXT
            return [RequestFailed(at, question.request_id, error)]
        is_whole = sheet.is_whole and answer.finish == "stop" and text == answer.text.strip()
        if not is_part:
            return [completed(at, text, is_whole=is_whole)]
        depth = max(part.depth for part in parts[-merged:]) + 1 if merged else 0
        sealed = key.seal(text)
        return [PartSummarised(at, question.request_id, sealed, merged, depth, unread, is_whole)]

    prompt = sheet.prompt(is_merge=bool(merged), is_part=is_part)
    return Order("summary", prompt, interpret, tool_names=())


async def _read(context: Context, sheet: Sheet, unread: Bookmark) -> Bookmark | None:
    async with aclosing(lines_from(context, unread.order)) as lines:
        async for line in lines:
            if stop := sheet.add(line, unread.offset if line.order == unread.order else 0):
                return stop
    return None


def _erased() -> Refusal:
    return Refusal("cancelled", "Someone whose words it drew on has been erased. Ask again.")
