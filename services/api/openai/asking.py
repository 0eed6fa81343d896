"""Makes a completion a request."""

from collections.abc import Iterator

from msgspec.structs import replace

from domain.base import Address
from domain.conversation.events import Question
from domain.conversation.steps import ModelRef
from domain.dialogue.materials import CallerPrompt
from domain.dialogue.turns import Options, as_data
from domain.errors import Refusal
from services.api.session import Session
from services.calls.opening import find_asker
from services.contracts.openai_request import BadParameter, ChatCompletionRequest
from services.settings.config import ProviderConfig

MAX_PROMPT_BYTES = 700_000  # sealed, that still fits in one commit


def address_of(session: Session) -> Address:
    """One subject for each user. It holds no messages, so a chat of the same id takes no harm."""
    return Address(session.workspace, f"completions/{session.caller.user_id}")


async def ask(
    session: Session, request_id: str, asked: ChatCompletionRequest, given: CallerPrompt
) -> Question:
    store, llm, user_id = session.store, session.backend.config.llm, session.caller.user_id
    if len((text := as_data(given)).encode()) > MAX_PROMPT_BYTES:
        raise Refusal("too_large", f"The messages and tools take at most {MAX_PROMPT_BYTES} bytes.")
    asker = await find_asker(store, Address(session.workspace, user_id))
    level = asker.level(session.backend.levels, asked.model, "chat")
    question = replace(
        asker.question("completion", request_id, address_of(session).key, llm, level),
        models=_able_models(llm.serving(level.id), level.id, asked, given),
    )
    await session.open(question, asker.key.seal(text))
    return question


def _able_models(
    providers: list[ProviderConfig],
    level_id: str,
    asked: ChatCompletionRequest,
    given: CallerPrompt,
) -> tuple[ModelRef, ...]:
    objections = [next(_objections(each, level_id, asked, given), None) for each in providers]
    able = [each for each, no in zip(providers, objections, strict=True) if no is None]
    if not able and objections[0]:
        raise objections[0]
    return tuple(provider.model_at(level_id) for provider in able)


def _objections(
    provider: ProviderConfig, level_id: str, asked: ChatCompletionRequest, given: CallerPrompt
) -> Iterator[BadParameter]:
    capabilities, here = provider.serves[level_id].capabilities, f"at the level {level_id!r}"
    for name in provider.cannot_honour(level_id, given.options):
        yield BadParameter(name, f"cannot be honoured {here}")
    if given.tools and capabilities.tools == "none":
        yield BadParameter("tools", f"cannot be honoured {here}")
    # Holding a call to its schema takes what holding an answer to one does.
    has_schemas = not provider.cannot_honour(level_id, Options(response_format={}))
    if any(tool.strict for tool in given.tools) and not (
        has_schemas and capabilities.tools == "native"
    ):
        yield BadParameter("tools", f"cannot be `strict` {here}")
    for name in ("max_tokens", "max_completion_tokens"):
        if (getattr(asked, name) or 0) > capabilities.max_output_tokens:
            yield BadParameter(name, f"is at most {capabilities.max_output_tokens} {here}")
