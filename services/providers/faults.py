"""Tells from a provider's refusal whether, and how, the call is worth making again."""

import re
from collections.abc import Mapping
from typing import Any

import msgspec

from services.providers.base import Fault, ProviderError
from services.providers.http import retry_after_s

_TOO_LONG = re.compile(
    r"context[ _](length|size|window|limit)|(prompt|input) (is )?too long"
    r"|maximum (model|prompt|input) length|input token count .{0,40}exceeds"
    r"|`inputs`.{0,40} must (be <=|have less than)"  # Text Generation Inference
    r"|tokens\) exceeds the maximum allowed length"
    r"|exceeded model token limit|reduce the length of the messages",
    re.IGNORECASE,
)
# OpenAI's 429 for one request that is over a whole minute's allowance, which no wait mends.
_OVER_A_MINUTES_TOKENS = re.compile(r"\s*Request too large")
_NO_QUOTA = re.compile(
    r"insufficient_quota|credit_balance_exhausted|\w+_(spend|usage)_limit_exceeded"
)
_WAIT = re.compile(r"Please retry in ([0-9]{1,9}(?:\.[0-9]+)?)s")  # Gemini, in place of a header
_NO_TOOLS = re.compile(
    r"does not support (tools|tool[ _](use|call)|function call)"  # Ollama
    r"|--enable-auto-tool-choice|--tool-call-parser"  # vLLM
    r"|requires --jinja|unsupported param: tools"  # llama.cpp, under a 500
    r"|no endpoints found that support tool use"  # OpenRouter, under a 404
    r"|function tools with reasoning_effort are not supported"  # OpenAI, of a model that reasons
    r"|\b(tools|tool calling|function calling)\W? (is|are) not (supported|enabled)",
    re.IGNORECASE,
)
_NOT_FOUND_HINT = " Check the model's name, and the endpoint, which usually ends in /v1."
_IDENTIFIER = re.compile(r"[a-z_]{1,40}")


def refusal(
    status: int, headers: Mapping[str, str], body: bytes, *, offered_tools: bool
) -> ProviderError:
    """`body` holds the error. A status of 200 means that it came in place of an answer."""
    fields = _error_fields(body)
    named = (fields.get(name) for name in ("code", "type", "param"))
    labels = [each for each in named if isinstance(each, str) and _IDENTIFIER.fullmatch(each)]
    detail = f" ({', '.join(dict.fromkeys(labels))})" if labels else ""
    # The message alone, where there is one: the rest of the body may echo the prompt.
    said = f"{fields.get('message') or body.decode(errors='replace')} {detail}"
    code = fields.get("code")
    meant_status = code if status == 200 and isinstance(code, int) and 400 <= code < 600 else status
    fault = _fault(meant_status, said, offered_tools)
    is_hopeless = fault == "passing" and headers.get("X-Should-Retry") == "false"
    wait = _WAIT.search(said) if meant_status == 429 else None
    hint = _NOT_FOUND_HINT if meant_status == 404 and fault == "final" else ""
    hint += " The input is too long for the model." if fault == "too_long" else ""
    return ProviderError(
        f"The provider answered {'with an error' if status == 200 else status}{detail}.{hint}",
        "final" if is_hopeless or any(map(_NO_QUOTA.fullmatch, labels)) else fault,
        0 if fault == "too_long" else retry_after_s(headers) or float(wait[1] if wait else 0),
    )


def unreachable(error: Exception) -> ProviderError:
    message = f"The connection to the provider failed ({type(error).__name__})."
    return ProviderError(message, "passing")


def unreadable() -> ProviderError:
    return ProviderError("The provider's answer is not a chat completion.", "passing")


def unfinished() -> ProviderError:
    return ProviderError("The provider's answer broke off before its end.", "passing")


def _fault(status: int, said: str, offered_tools: bool) -> Fault:
    if status == 429:
        return "too_long" if _OVER_A_MINUTES_TOKENS.match(said) else "passing"
    if offered_tools and _NO_TOOLS.search(said):
        return "no_tools"
    if status == 413 or _TOO_LONG.search(said):
        return "too_long"
    if status in (400, 422):
        return "invalid"
    return "passing" if status in (200, 408, 409) or status >= 500 else "final"


def _error_fields(body: bytes) -> dict[str, Any]:
    try:
        document = msgspec.json.decode(body)
    except msgspec.DecodeError, UnicodeDecodeError, RecursionError:
        return {}
    match document:
        case {"error": dict(fields)} | [{"error": dict(fields)}]:
            return fields
        case {"error": str(message)}:
            return {"message": message}
    return document if isinstance(document, dict) else {}
