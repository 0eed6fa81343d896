"""Datalab's Convert API, which turns a PDF into Markdown."""

import random
import re
from asyncio import Semaphore, sleep, to_thread
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from itertools import count
from typing import NamedTuple
from urllib.parse import quote

import aiohttp
from yarl import URL

from domain.retries import backoff_s
from services.providers import datalab_replies as replies
from services.providers.datalab_replies import DatalabError, Reply
from services.providers.http import proxy_for, retry_after_s

__all__ = ["DEFAULT_URL", "Datalab", "DatalabError", "open_datalab"]

DEFAULT_URL = "https://www.datalab.to"
OPTIONS = {"output_format": "markdown", "mode": "balanced", "disable_image_extraction": "true"}
SLICE_BYTES = 256 * 1024
MAX_REPLY_BYTES = 32 * 1024 * 1024
MAX_ATTEMPTS = 9  # their pauses add up to at least the minute over which Datalab counts requests
MAX_RETRY_AFTER_S = 120

# After any other fault a submission may have been accepted, and a second would be paid for too.
_NOT_ACCEPTED = (429, 503)
_NOT_SENT = (
    aiohttp.ClientConnectorError,
    aiohttp.ConnectionTimeoutError,
    aiohttp.ClientHttpProxyError,
)
_TIMEOUT = aiohttp.ClientTimeout(total=600, sock_connect=10, sock_read=120)


class _Answer(NamedTuple):
    status: int
    reply: Reply
    retry_after_s: float

    def error(self, message: str, passing: bool) -> DatalabError:
        return DatalabError(message, passing=passing, retry_after_s=self.retry_after_s)


class _Pdf(aiohttp.AsyncIterablePayload):
    """Sent in slices: aiohttp would copy bytes or a BytesIO whole, and stall the event loop."""

    def __init__(self, data: bytes) -> None:
        async def slices() -> AsyncIterator[bytes]:
            for start in range(0, len(data), SLICE_BYTES):
                yield data[start : start + SLICE_BYTES]

        super().__init__(slices(), content_type="application/pdf")
        self._size = len(data)


class Datalab:
    def __init__(self, api_key: str, base_url: str, session: aiohttp.ClientSession) -> None:
        self._key = {"X-API-Key": api_key}
        self._convert = URL(base_url.rstrip("/")) / "api/v1/convert"
        self._session = session
        # To be held from reading a file to the end of its submission: it is in memory whole.
        self.upload_slots = Semaphore(2)

    async def submit(self, name: str, data: bytes) -> str:
        """Starts a paid conversion. Any process can follow it by the ticket."""
        return await _with_retries(lambda: self._submit(name, data))

    async def markdown(self, ticket: str) -> str:
        """Polls for as long as the conversion runs."""
        # Built here, and not taken from a reply, so that the key goes to no other host.
        url = self._convert.joinpath(quote(ticket, safe=""), encoded=True)
        polls = count(1)
        while (result := await _with_retries(lambda: self._poll(url))) is None:
            await sleep(backoff_s(next(polls), random.random(), first_s=0.5, longest_s=5))
        return await to_thread(replies.markdown_of, result)

    async def _submit(self, name: str, data: bytes) -> str:
        stem = re.sub(r"[^\w .,()-]", "_", re.sub(r"(?i)\.pdf$", "", name))[:100] or "document"
        form = aiohttp.FormData(OPTIONS, quote_fields=False)
        form.add_field("file", _Pdf(data), filename=f"{stem}.pdf")
        answer = await self._call(self._convert, self._key, form)
        status, reply = answer.status, answer.reply
        if status != 200:
            raise answer.error(replies.cause_of(status), status in _NOT_ACCEPTED)
        if reply.success is False:
            raise replies.conversion_failure(reply)
        ticket = reply.request_id or (reply.request_check_url or "").rstrip("/").rpartition("/")[2]
        if not 0 < len(ticket) <= 200:
            raise DatalabError("Datalab's reply names no conversion.")
        return ticket

    async def _poll(self, url: URL) -> Reply | None:
        answer = await self._call(url, self._key)
        status, reply = answer.status, answer.reply
        if reply.is_over_page_quota:  # final, though it may come as a 429
            raise replies.conversion_failure(reply)
        if status == 404:
            raise DatalabError("The conversion has expired: Datalab keeps a result for an hour.")
        if status != 200:
            raise answer.error(replies.cause_of(status), status in (408, 429) or status >= 500)
        if reply.status == "failed" or (reply.success is False and reply.status != "processing"):
            raise replies.conversion_failure(reply)
        if reply.status is None:
            raise answer.error("Datalab's reply could not be read.", passing=True)
        if reply.status != "complete":
            return None
        if reply.result_url and not reply.markdown:
            return await self._download(reply.result_url)
        return reply

    async def _download(self, signed_url: str) -> Reply:
        try:
            url = URL(signed_url, encoded=True)  # quoting it anew would break its signature
        except ValueError:
            url = URL()
        if url.scheme not in ("https", self._convert.scheme):
            raise DatalabError("Datalab named a result at an address that is not HTTPS.")
        answer = await self._call(url, headers={})
        if answer.status != 200 or answer.reply == Reply():
            # Even a refusal may pass, since the next poll signs a new URL.
            message = f"Datalab's result could not be downloaded (HTTP {answer.status})."
            raise answer.error(message, passing=True)
        return answer.reply

    async def _call(
        self, url: URL, headers: dict[str, str], form: aiohttp.FormData | None = None
    ) -> _Answer:
        try:
            async with self._session.request(
                "GET" if form is None else "POST",
                url,
                data=form,
                headers=headers,
                proxy=proxy_for(url),
                allow_redirects=False,  # aiohttp would take the key along
                timeout=_TIMEOUT,
            ) as response:
                body = bytearray()
                async for piece in response.content.iter_any():
                    body += piece
                    if len(body) > MAX_REPLY_BYTES:
                        raise DatalabError("Datalab's reply is too large.")
        except (aiohttp.ClientError, TimeoutError, ValueError) as error:
            safe_to_repeat = form is None or isinstance(error, _NOT_SENT)
            lasting = isinstance(error, aiohttp.ClientSSLError | ValueError)
            message = f"The connection to Datalab failed ({type(error).__name__})."
            raise DatalabError(message, passing=safe_to_repeat and not lasting) from None
        return _Answer(response.status, replies.decode(body), retry_after_s(response.headers))


async def _with_retries[T](attempt: Callable[[], Awaitable[T]]) -> T:
    for failures in range(1, MAX_ATTEMPTS):
        try:
            return await attempt()
        except DatalabError as error:
            if not error.passing or error.retry_after_s > MAX_RETRY_AFTER_S:
                raise
            pause_s = backoff_s(failures, random.random(), first_s=1, longest_s=30)
            await sleep(max(pause_s, error.retry_after_s))
    return await attempt()


@asynccontextmanager
async def open_datalab(api_key: str, base_url: str = DEFAULT_URL) -> AsyncIterator[Datalab]:
    async with aiohttp.ClientSession(
        # A submission cannot be repeated, so it must not meet a connection that has gone stale.
        connector=aiohttp.TCPConnector(force_close=True),
        cookie_jar=aiohttp.DummyCookieJar(),
    ) as session:
        yield Datalab(api_key, base_url, session)
