"""One route of a server that speaks OpenAI's protocol."""

import aiohttp
from aiohttp.http_exceptions import HttpProcessingError
from yarl import URL

from services.providers.faults import unreachable
from services.providers.http import proxy_for
from services.settings.config import ProviderConfig

DEFAULT_ENDPOINT = "https://api.openai.com/v1"
MAX_ERROR_BYTES = 64 * 1024
_BROKEN = (aiohttp.ClientError, HttpProcessingError, OSError)


class Endpoint:
    def __init__(self, config: ProviderConfig, session: aiohttp.ClientSession, path: str) -> None:
        self._session = session
        base = URL(config.endpoint or DEFAULT_ENDPOINT)
        self._url = base.with_path(f"{base.path.rstrip('/')}/{path}", keep_query=True)
        # Read once: aiohttp's own `trust_env` would look at the environment for every call.
        self._proxy = proxy_for(base)
        api_key = config.endpoint_config.api_key
        self._headers = {"Authorization": f"Bearer {api_key}"} if api_key else {}

    async def get(self) -> aiohttp.ClientResponse:
        return await self._request("GET", None)

    async def post(self, body: aiohttp.BytesPayload | aiohttp.FormData) -> aiohttp.ClientResponse:
        return await self._request("POST", body)

    async def _request(self, method: str, body: object) -> aiohttp.ClientResponse:
        try:
            return await self._session.request(
                method,
                self._url,
                data=body,
                headers=self._headers,
                proxy=self._proxy,
                allow_redirects=False,
            )
        except _BROKEN as error:
            raise unreachable(error) from None


async def receive(body: aiohttp.StreamReader) -> bytes:
    """Empty at the end, be it clean or not: the answer itself shows whether it is whole."""
    try:
        return await body.readany()
    except _BROKEN:
        # Every public read raises at once, though bytes that came before the break are unread.
        return body._read_nowait(-1)


async def read_start(body: aiohttp.StreamReader, enough_bytes: int) -> bytes:
    start = b""
    while len(start) < enough_bytes and (received := await receive(body)):
        start += received
    return start
