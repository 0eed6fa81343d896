"""POST /v1/chat/completions."""

from typing import Any, NamedTuple

from litestar import post
from litestar.openapi import ResponseSpec
from litestar.types import ASGIApp

from domain.conversation.events import Question
from domain.conversation.request import Request
from domain.conversation.steps import CallAnswered
from domain.dialogue.turns import ToolCall
from domain.errors import Refusal
from services.api.attending import attending, completed, ended
from services.api.errors import openai_error
from services.api.openai import asking
from services.api.readers import Reader
from services.api.sending import KEEP_ALIVE, Sender, event, sending
from services.api.session import HttpRequest, Session, read_body
from services.calls.opening import new_request_id
from services.contracts.openai_request import caller_prompt, decode_request
from services.contracts.openai_response import (
    ChatCompletion,
    ChatCompletionChunk,
    Choice,
    ChunkChoice,
    CompletionUsage,
    FinishReason,
)

MAX_BODY_BYTES = 4 * 1024 * 1024  # a client may spell each letter with six characters

_ANSWER = ResponseSpec(
    ChatCompletion, generate_examples=False, description="With `stream`, chunks as events."
)


class _Result(NamedTuple):
    text: str
    tool_calls: list[dict[str, Any]]
    finish_reason: FinishReason
    usage: CompletionUsage


@post(
    "/v1/chat/completions",
    status_code=200,
    request_max_body_size=MAX_BODY_BYTES,
    responses={200: _ANSWER},
)
async def post_completion(request: HttpRequest, session: Session) -> ASGIApp:
    """OpenAI's chat completions. `model` is a level."""
    asked = decode_request(await read_body(request, MAX_BODY_BYTES))
    given, request_id = caller_prompt(asked), new_request_id("chatcmpl")
    with_usage = bool(asked.stream_options and asked.stream_options.include_usage)

    async def write(sender: Sender) -> None:
        with attending(session, sender, asking.address_of(session), request_id) as ticket:
            if given.streamed:
                async with session.backend.readers.reader(ticket, "completion") as reader:
                    question = await asking.ask(session, request_id, asked, given)
                    await _stream(session, sender, reader, question, with_usage)
            else:
                question = await asking.ask(session, request_id, asked, given)
                await sender.json(await _whole(session, await ended(session, ticket), question))

    return sending(write, lambda failure: event(openai_error(failure)[1]))


async def _whole(session: Session, request: Request, question: Question) -> ChatCompletion:
    text, tool_calls, finish_reason, usage = await _result(session, request)
    message: dict[str, Any] = {"role": "assistant", "content": text, "refusal": None}
    if tool_calls:
        message |= {"content": text or None, "tool_calls": tool_calls}
    return ChatCompletion(*_heading(question), [Choice(message, finish_reason)], usage)


async def _stream(
    session: Session, sender: Sender, reader: Reader, question: Question, with_usage: bool
) -> None:
    heading, attempt = _heading(question), None

    def chunk(finish_reason: FinishReason | None = None, **delta: object) -> bytes:
        return event(ChatCompletionChunk(*heading, [ChunkChoice(delta, finish_reason)]))

    async for piece in session.backend.readers.follow(reader, question):
        if piece is None:
            if attempt:  # before the first words, silence leaves room for an error's status
                await sender.events(KEEP_ALIVE)
        elif attempt is None:
            attempt = piece.attempt
            await sender.events(chunk(role="assistant", content=piece.text))
        elif piece.attempt == attempt:
            await sender.events(chunk(content=piece.text))
        else:  # the protocol has no way to take text back
            raise Refusal("provider_failed", "The answer broke off after it had begun.")

    assert reader.ticket.ended
    result = await _result(session, reader.ticket.ended)
    last = [] if attempt else [chunk(role="assistant", content=None if result.tool_calls else "")]
    last += [chunk(tool_calls=[{"index": at} | call]) for at, call in enumerate(result.tool_calls)]
    last.append(chunk(result.finish_reason))
    if with_usage:
        last.append(event(ChatCompletionChunk(*heading, [], result.usage)))
    await sender.events(b"".join([*last, b"data: [DONE]\n\n"]), is_last=True)


def _heading(question: Question) -> tuple[str, int, str]:
    return question.request_id, int(question.sent_at.timestamp()), question.level


async def _result(session: Session, request: Request) -> _Result:
    ending, keyring = await completed(session, request), session.store.keyring
    tool_calls = [
        {"id": c.id, "type": "function", "function": {"name": c.name, "arguments": c.arguments}}
        for c in await keyring.open_all(ending.tool_calls, ToolCall)
    ]
    reasons: dict[str, FinishReason] = {
        "stop": "tool_calls" if tool_calls else "stop",
        "length": "length",
        "filtered": "content_filter",
    }
    [used] = [answer.usage for answer in request.all(CallAnswered)]
    usage = CompletionUsage(
        used.prompt_tokens,
        used.completion_tokens,
        used.prompt_tokens + used.completion_tokens,
        {"cached_tokens": used.cached_tokens},
        {"reasoning_tokens": used.reasoning_tokens},
    )
    text = await keyring.open(ending.reply)
    return _Result(text, tool_calls, reasons[ending.finish], usage)
