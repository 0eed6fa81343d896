"""What the clients of outside services do alike."""

import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from urllib.request import getproxies, proxy_bypass

from yarl import URL

_NUMBER = re.compile(r"[0-9]{1,12}(\.[0-9]+)?")


def proxy_for(url: URL) -> str | None:
    return None if proxy_bypass(url.host or "") else getproxies().get(url.scheme)


def retry_after_s(headers: Mapping[str, str]) -> float:
    if _NUMBER.fullmatch(milliseconds := headers.get("Retry-After-Ms", "")):
        return float(milliseconds) / 1000
    if _NUMBER.fullmatch(value := headers.get("Retry-After", "")):
        return float(value)
    with suppress(ValueError, TypeError, OverflowError):
        return max(0, (parsedate_to_datetime(value) - datetime.now(UTC)).total_seconds())
    return 0
