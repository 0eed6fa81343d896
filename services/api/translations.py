"""POST /translate."""

import asyncio

import msgspec
from litestar import post
from litestar.openapi import ResponseSpec
from litestar.types import ASGIApp
from msgspec.structs import replace

from domain.base import Address
from domain.conversation.events import Question
from domain.dialogue.sizes import json_bytes
from domain.dialogue.turns import as_data
from domain.errors import Refusal
from domain.ledger.usage import fewest_billed
from domain.translation.documents import MAX_SOURCE_BYTES, Document, Source
from domain.translation.parts import part_bytes
from services.api.attending import attending, completed, ended
from services.api.sending import Sender, event, sending
from services.api.session import HttpRequest, Session, read_json
from services.calls.opening import Asker, find_asker, new_request_id
from services.contracts.documents import Translation, TranslationWanted

MAX_BODY_BYTES = 6 * MAX_SOURCE_BYTES + 4096  # a client may spell each byte with six characters

_ANSWER = ResponseSpec(Translation, generate_examples=False, description="Translated.")


@post("/translate", status_code=200, request_max_body_size=MAX_BODY_BYTES, responses={200: _ANSWER})
async def post_translation(request: HttpRequest, session: Session) -> ASGIApp:
    """Translates the words of a text, and leaves its structure as it is."""
    wanted = await read_json(request, TranslationWanted, MAX_BODY_BYTES)
    user = session.acting_for(wanted.user_id)
    source = _source_of(wanted)
    size = (await asyncio.to_thread(Document, source)).size
    asker = await find_asker(session.store, user, wanted.space_id)
    question = await _question(session, asker, wanted, size)
    address = Address(session.workspace, question.conversation_id)

    async def write(sender: Sender) -> None:
        with attending(session, sender, address, question.request_id) as ticket:
            ticket.deadline, materials = question.deadline, asker.key.seal(as_data(source))
            await session.open(question, materials)
            ending = await completed(session, await ended(session, ticket))
        text = await session.store.keyring.open(ending.reply)
        shown = text if isinstance(wanted.text, str) else msgspec.json.decode(text)
        await sender.json(Translation(shown, wanted.lang, ending.is_cut_off))

    return sending(write, event)


def _source_of(wanted: TranslationWanted) -> Source:
    text = wanted.text if isinstance(wanted.text, str) else as_data(wanted.text)
    if len(text.encode()) > MAX_SOURCE_BYTES or json_bytes(text) > 2 * MAX_SOURCE_BYTES + 2:
        raise Refusal("too_large", f"`text` takes at most {MAX_SOURCE_BYTES} bytes.")
    return msgspec.convert({"text": text, "format": wanted.format}, Source)


async def _question(
    session: Session, asker: Asker, wanted: TranslationWanted, size: int
) -> Question:
    backend, request_id = session.backend, new_request_id("translation")
    llm, level = backend.config.llm, asker.level(backend.levels, wanted.level)
    least = fewest_billed(2 * size, level.token_multiplier)  # it is read, and written
    await backend.settlement.require_tokens(session.workspace, request_id, least)
    calls = 1 + 2 * size // part_bytes(llm.least_capabilities(level.id).max_output_tokens)
    # It holds no messages, so a chat of the same id takes no harm.
    place = f"translations/{asker.key.owner}"
    question = asker.question("translation", request_id, place, llm, level, calls)
    return replace(question, language=wanted.lang.strip())
