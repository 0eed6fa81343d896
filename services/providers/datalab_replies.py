"""What Datalab's replies mean."""

import re
from typing import Any

import msgspec
from msgspec import Struct

_PAGE_QUOTA = "Page rate limit exceeded"
_CAUSES = {
    400: "Datalab could not read the file, or it has too many pages",
    401: "Datalab refused the API key",
    402: "The Datalab account is out of credit, or over its spending limit",
    403: "The Datalab account has no credit or subscription, or the API key lacks permission",
    413: "The file is too large for Datalab",
    429: "Datalab's rate limit was reached",
}
# Code comes first, so that what looks like an image inside it is passed over.
_IMAGE = re.compile(
    r"(?P<code>^(?P<fence>`{3,}+)[^`\n]*+\n.*?(?:^(?P=fence)|\Z)|`[^`\n]++`)"
    r"|!\[(?P<caption>(?:\\.|[^\[\]\\]|\[[^\[\]]*+\]){0,4000}+)\]\([^()\n]*+\)"
    r"|<img\b[^<>]*+>",
    re.DOTALL | re.MULTILINE,
)


class DatalabError(Exception):
    """The message is ours: Datalab's own may quote the file or its name.

    `passing` says that the same call is safe to repeat, and may succeed later.
    """

    def __init__(self, message: str, *, passing: bool = False, retry_after_s: float = 0) -> None:
        super().__init__(message)
        self.passing = passing
        self.retry_after_s = retry_after_s


class Reply(Struct, frozen=True):
    """To a submission, to a poll, or from a `result_url`."""

    success: bool | None = None
    error: Any = None
    detail: Any = None
    request_id: str | None = None
    request_check_url: str | None = None
    status: str | None = None
    markdown: str | None = None
    result_url: str | None = None

    @property
    def is_over_page_quota(self) -> bool:
        return str(self.detail or self.error).startswith(_PAGE_QUOTA)


def decode(body: bytes | bytearray) -> Reply:
    """A body of any other shape, such as a proxy's error page, says nothing."""
    try:
        return msgspec.json.decode(body, type=Reply)
    except msgspec.DecodeError, UnicodeDecodeError, RecursionError:
        return Reply()


def cause_of(status: int) -> str:
    other = "Datalab is failing or overloaded" if status >= 500 else "Datalab refused the request"
    return f"{_CAUSES.get(status, other)} (HTTP {status})."


def conversion_failure(reply: Reply) -> DatalabError:
    if reply.is_over_page_quota:
        return DatalabError("Datalab's rate limit on pages in progress was reached.")
    return DatalabError("The conversion failed: the PDF may be damaged or need a password.")


def markdown_of(result: Reply) -> str:
    """Images are not kept, so each gives way to its caption."""
    if result.success is False:
        raise conversion_failure(result)
    text = _IMAGE.sub(lambda found: found["code"] or found["caption"] or "", result.markdown or "")
    if not text.strip():
        raise DatalabError("The conversion's result is empty: Datalab found no text in the file.")
    return text
