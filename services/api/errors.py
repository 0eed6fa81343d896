"""Turns every failure into `{"error": {"code", "message"}}` and its status."""

from litestar import Response
from litestar.exceptions import HTTPException, ValidationException

from domain.errors import Code, Failure, Refusal, Unavailable
from services.api.session import HttpRequest
from services.contracts.openai_request import BadParameter
from services.contracts.openai_response import OpenAIError, OpenAIFailure
from services.contracts.resources import Error
from services.telemetry import report

STATUS: dict[Code, int] = {
    "invalid_request": 400,
    "invalid_event": 400,
    "unknown_level": 400,
    "empty_audio": 400,
    "damaged_audio": 400,
    "unauthorized": 401,
    "tokens_exhausted": 402,
    "forbidden": 403,
    "feature_disabled": 403,
    "not_found": 404,
    "method_not_allowed": 405,
    "id_conflict": 409,
    "already_refunded": 409,
    "conversation_mismatch": 409,
    "department_cycle": 409,
    "reply_pending": 409,
    "message_deleted": 409,
    "empty_source": 409,
    "cancelled": 409,
    "precondition_failed": 412,
    "too_large": 413,
    "context_exceeded": 413,
    "too_many_requests": 429,
    "internal_error": 500,
    "provider_failed": 502,
    "unavailable": 503,
    "timeout": 504,
}
_HEADERS = {
    401: {"WWW-Authenticate": "Bearer"},
    429: {"Retry-After": "5"},
    503: {"Retry-After": "2"},
}


# Where programs that were written for OpenAI look for a status or a code of its own.
_AS_OPENAI: dict[Code, tuple[int, str]] = {
    "unknown_level": (404, "model_not_found"),
    "context_exceeded": (400, "context_length_exceeded"),
}
_OPENAI_TYPES = {401: "authentication_error", 402: "insufficient_quota", 429: "rate_limit_error"}


def failed(failure: Failure, body: object = None) -> Response[object]:
    status = STATUS[failure.code]
    return Response(body or Error(failure), status_code=status, headers=_HEADERS.get(status))


def openai_error(failure: Failure, parameter: str | None = None) -> tuple[int, OpenAIError]:
    status, code = _AS_OPENAI.get(failure.code, (STATUS[failure.code], failure.code))
    kind = _OPENAI_TYPES.get(status, "invalid_request_error" if status < 500 else "server_error")
    return status, OpenAIError(OpenAIFailure(failure.message, kind, parameter, code))


def failure_of(error: Exception) -> Failure:
    match error:
        case Refusal():
            return error.failure
        case Unavailable():
            return Failure("unavailable", str(error))
        case ValidationException(extra=[{"key": key, "message": message}, *_]):
            return Failure("invalid_request", f"`{key}`: {message}.")
        case HTTPException(status_code=status) if status < 500:
            codes = (code for code, its_status in STATUS.items() if its_status == status)
            return Failure(next(codes, "invalid_request"), error.detail)
    report("An HTTP request failed", error)
    return Failure("internal_error", "Letopis failed on this request.")


def on_exception(request: HttpRequest, error: Exception) -> Response[object]:
    response = failed(failure := failure_of(error))
    if isinstance(error, HTTPException):
        response.headers |= error.headers or {}
    if request.scope["path"].startswith("/v1/"):
        parameter = error.parameter if isinstance(error, BadParameter) else None
        response.status_code, response.content = openai_error(failure, parameter)
        # OpenAI's clients would retry a 409 or a 5xx, though the provider has been retried here.
        response.headers["x-should-retry"] = str("Retry-After" in response.headers).lower()
    return response
