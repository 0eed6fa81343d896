"""Turns every failure into `{"error": {"code", "message"}}` and its status."""

from litestar import Response
from litestar.exceptions import HTTPException, ValidationException

from domain.errors import Code, Failure, Refusal, Unavailable
from services.api.session import HttpRequest
from services.contracts.resources import Error
from services.telemetry import report

STATUS: dict[Code, int] = {
    "invalid_request": 400,
    "invalid_event": 400,
    "unknown_level": 400,
    "unauthorized": 401,
    "tokens_exhausted": 402,
    "forbidden": 403,
    "feature_disabled": 403,
    "not_found": 404,
    "method_not_allowed": 405,
    "id_conflict": 409,
    "conversation_mismatch": 409,
    "reply_pending": 409,
    "message_deleted": 409,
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


def failed(failure: Failure, body: object = None) -> Response[object]:
    status = STATUS[failure.code]
    return Response(body or Error(failure), status_code=status, headers=_HEADERS.get(status))


def on_exception(_: HttpRequest, error: Exception) -> Response[object]:
    match error:
        case Refusal():
            return failed(error.failure)
        case Unavailable():
            return failed(Failure("unavailable", str(error)))
        case ValidationException(extra=[{"key": key, "message": message}, *_]):
            return failed(Failure("invalid_request", f"`{key}`: {message}."))
        case HTTPException(status_code=status) if status < 500:
            codes = (code for code, its_status in STATUS.items() if its_status == status)
            response = failed(Failure(next(codes, "invalid_request"), error.detail))
            response.headers |= error.headers or {}
            return response
    report("An HTTP request failed", error)
    return failed(Failure("internal_error", "Letopis failed on this request."))
