"""The next step of a translation: to ask for a part, or to put the whole together."""

import asyncio
from datetime import UTC, datetime

import msgspec
from async_lru import alru_cache

from domain.conversation.replies import FILTERED
from domain.conversation.steps import (
    Ending,
    PartTranslated,
    RequestCompleted,
    RequestFailed,
    Sequel,
)
from domain.dialogue.draft import Answer
from domain.dialogue.sizes import bounded
from domain.dialogue.turns import as_data
from domain.errors import Refusal
from domain.translation import parts
from domain.translation.documents import Answers, Document, Source
from services.calls.orders import Order, Route
from services.llm_router.context import Context

MAX_TRANSLATION_BYTES = 700_000  # sealed, that still fits in one commit
PARSED_FOR_S = 60  # so that a long text is not parsed again for each of its parts

_ANSWERS = msgspec.json.Decoder(dict[int, str | None])


async def translation_step(context: Context, route: Route) -> Order | Ending:
    request, key, request_id = context.work.request, context.key, context.question.request_id
    document = await _document(context)
    done = [part for part in request.parts if isinstance(part, PartTranslated)]
    answers = {
        document.texts[place]: answer
        for part in done
        for place, answer in _ANSWERS.decode(key.unseal(part.translations)).items()
    }
    most, language = (
        done[-1].most_passages if done else parts.MAX_PASSAGES,
        context.question.language,
    )
    part = parts.next_part(
        context.templates, language, document, answers, most, route.limits(request)
    )
    if part is None:
        return await _completed(context, document, answers)
    if len(done) >= parts.MAX_CALLS:
        raise Refusal("too_large", f"The model would need more than {parts.MAX_CALLS} calls.")

    def interpret(at: datetime, _call_id: str, answer: Answer) -> list[Sequel]:
        if answer.finish == "filtered":
            return [RequestFailed(at, request_id, FILTERED)]
        read = parts.read_answer(part.texts, bounded(answer))
        sealed = key.seal(as_data({document.places[text]: each for text, each in read.items()}))
        next_most = parts.most_passages_after(len(part.texts), len(read), most)
        return [PartTranslated(at, request_id, sealed, next_most)]

    return Order("translation", part.prompt, interpret)


async def _document(context: Context) -> Document:
    source = await context.materials(Source)
    assert source
    return await _parsed(source)


@alru_cache(maxsize=16, ttl=PARSED_FOR_S)
async def _parsed(source: Source) -> Document:
    return await asyncio.to_thread(Document, source)


async def _completed(context: Context, document: Document, answers: Answers) -> Ending:
    request_id = context.question.request_id
    text, is_whole = await asyncio.to_thread(document.translated, answers)
    if len(text.encode()) > MAX_TRANSLATION_BYTES:
        raise Refusal("too_large", f"The translation takes over {MAX_TRANSLATION_BYTES} bytes.")
    reply = context.key.seal(text)  # a partial one is marked as a reply that was cut off is
    return RequestCompleted(
        datetime.now(UTC), request_id, None, reply, "stop" if is_whole else "length"
    )
