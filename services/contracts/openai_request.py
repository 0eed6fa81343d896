"""The body of `POST /v1/chat/completions`. What cannot be honoured is refused, by name."""

import re
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from domain.dialogue.materials import CallerPrompt
from domain.dialogue.turns import Options, ToolCall, ToolSpec, Turn
from domain.errors import Code, Refusal
from services.contracts.decoding import decode_json
from services.contracts.inbound import Id

Penalty = Annotated[float, Meta(ge=-2, le=2)]
Tokens = Annotated[int, Meta(ge=1)]
ToolName = Annotated[str, Meta(pattern=r"^[A-Za-z0-9_.-]{1,64}\Z")]

# Parameters that are taken only at the value that asks for nothing.
_NEUTRAL: dict[str, tuple[object, ...]] = {
    "n": (1,),
    "logprobs": (False,),
    "top_logprobs": (0,),
    "logit_bias": ({},),
    "store": (False,),
    "metadata": ({},),
    "modalities": (["text"],),
    "service_tier": ("auto", "default"),
}


class BadParameter(Refusal):
    def __init__(self, parameter: str, problem: str, code: Code = "invalid_request") -> None:
        super().__init__(code, f"`{parameter}` {problem}.")
        self.parameter = parameter


class ContentPart(Struct):
    type: str
    text: str = ""
    refusal: str = ""


class CalledFunction(Struct):
    name: str
    arguments: str = "{}"


class MessageToolCall(Struct):
    id: Id
    function: CalledFunction
    type: Literal["function"] | None = None


class ChatMessage(Struct):
    """Clients send back whatever an answer held, so here unknown fields are let be."""

    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: str | list[ContentPart] | None = None
    name: Id | None = None
    refusal: str | None = None
    tool_calls: list[MessageToolCall] | None = None
    tool_call_id: Id | None = None
    audio: Any = None
    function_call: Any = None


class FunctionSpec(Struct, forbid_unknown_fields=True):
    name: ToolName
    description: str | None = None
    parameters: dict[str, Any] | None = None
    strict: bool | None = None


class FunctionTool(Struct):
    type: Literal["function"]
    function: FunctionSpec


class StreamOptions(Struct, forbid_unknown_fields=True):
    include_usage: bool | None = None
    include_obfuscation: Literal[False] | None = None


class ChatCompletionRequest(Struct):
    model: Id
    messages: Annotated[list[ChatMessage], Meta(min_length=1, max_length=10_000)]
    stream: bool | None = None
    stream_options: StreamOptions | None = None
    max_tokens: Tokens | None = None
    max_completion_tokens: Tokens | None = None
    temperature: Annotated[float, Meta(ge=0, le=2)] | None = None
    top_p: Annotated[float, Meta(ge=0, le=1)] | None = None
    seed: int | None = None
    stop: str | Annotated[list[str], Meta(max_length=16)] | None = None
    presence_penalty: Penalty | None = None
    frequency_penalty: Penalty | None = None
    reasoning_effort: Id | None = None
    response_format: dict[str, Any] | None = None
    tools: Annotated[list[FunctionTool], Meta(max_length=128)] | None = None
    tool_choice: Literal["none", "auto", "required"] | FunctionTool | None = None
    parallel_tool_calls: bool | None = None
    # Labels that ask for nothing. The token says who the user is.
    user: str | None = None
    safety_identifier: str | None = None
    prompt_cache_key: str | None = None


_FIELDS = msgspec.json.Decoder(dict[str, msgspec.Raw])
_REQUEST = msgspec.json.Decoder(ChatCompletionRequest)
_ANYTHING = msgspec.json.Decoder()


def decode_request(body: bytes) -> ChatCompletionRequest:
    try:
        for name, raw in decode_json(_FIELDS, body).items():
            if name in ChatCompletionRequest.__struct_fields__:
                continue
            if decode_json(_ANYTHING, bytes(raw)) not in (None, *_NEUTRAL.get(name, ())):
                raise BadParameter(name[:64], "cannot be honoured" + _but_for(name))
        return decode_json(_REQUEST, body)
    except BadParameter:
        raise
    except Refusal as refusal:
        problem, _, place = str(refusal).partition(" at `$.")
        if named := re.match(r"[^`]+", place):
            raise BadParameter(named[0], f"is not valid: {problem}") from None
        raise Refusal("invalid_request", str(refusal)) from None


def _but_for(name: str) -> str:
    allowed = " or ".join(msgspec.json.encode(each).decode() for each in _NEUTRAL.get(name, ()))
    return f", except as {allowed}" if allowed else ""


def caller_prompt(request: ChatCompletionRequest) -> CallerPrompt:
    functions = [tool.function for tool in request.tools or ()]
    tools = tuple(ToolSpec(f.name, f.description or "", f.parameters, f.strict) for f in functions)
    tools = () if request.tool_choice == "none" else tools
    is_plain_text = request.response_format == {"type": "text"}
    options = Options(
        temperature=request.temperature,
        top_p=request.top_p,
        seed=request.seed,
        stop=([request.stop] if isinstance(request.stop, str) else request.stop) or None,
        presence_penalty=request.presence_penalty or None,
        frequency_penalty=request.frequency_penalty or None,
        reasoning_effort=request.reasoning_effort,
        response_format=None if is_plain_text else request.response_format,
        tool_choice=_tool_choice(request, tools),
        parallel_tool_calls=False if tools and request.parallel_tool_calls is False else None,
    )
    turns = [_turn(f"messages[{at}]", message) for at, message in enumerate(request.messages)]
    limits = filter(None, (request.max_tokens, request.max_completion_tokens))
    return CallerPrompt(turns, tools, options, min(limits, default=None), bool(request.stream))


def _tool_choice(
    request: ChatCompletionRequest, tools: tuple[ToolSpec, ...]
) -> Literal["required"] | dict[str, Any] | None:
    match request.tool_choice:
        case "required" if tools:
            return "required"
        case FunctionTool(function=chosen) if any(tool.name == chosen.name for tool in tools):
            return {"type": "function", "function": {"name": chosen.name}}
        case "required" | FunctionTool():
            raise BadParameter("tool_choice", "asks for a tool that `tools` does not hold")
    return None


def _turn(place: str, message: ChatMessage) -> Turn:
    for name in ("audio", "function_call"):
        if getattr(message, name) is not None:
            raise BadParameter(f"{place}.{name}", "cannot be honoured")
    content = message.content
    if isinstance(content, list):
        if any(part.type not in ("text", "refusal") for part in content):
            raise BadParameter(f"{place}.content", "can hold only text")
        content = "\n".join(part.text or part.refusal for part in content)
    match message.role:
        case "assistant":
            made = message.tool_calls or ()
            calls = tuple(ToolCall(c.id, c.function.name, c.function.arguments) for c in made)
            return Turn("assistant", content or message.refusal or "", calls, name=message.name)
        case _ if content is None:
            raise BadParameter(f"{place}.content", "is missing")
        case "tool" if message.tool_call_id is None:
            raise BadParameter(f"{place}.tool_call_id", "is missing")
        case "tool":
            return Turn("tool", content, call_id=message.tool_call_id)
    return Turn("user" if message.role == "user" else "system", content, name=message.name)
