"""When a window's tokens will run out, if spending goes on as it has."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from domain.ledger.windows import Standing

DAY = timedelta(days=1)
LOOKS_BACK = 7 * DAY

Reading = tuple[datetime, Standing]


class Forecast(NamedTuple):
    tokens_a_day: float
    runs_out_at: datetime | None  # None if they last as long as the window

    def left_after(self, available: int, time: timedelta) -> float:
        return max(0, available - self.tokens_a_day * (time / DAY))


def forecast(readings: Sequence[Reading]) -> Forecast:
    """From readings of one window, oldest first.

    The pace is taken over a day at least, or a busy first hour would pass for a whole day's.
    """
    (now, standing), (since, then) = readings[-1], readings[0]
    for at, earlier in readings:
        if now - at >= LOOKS_BACK:
            since, then = at, earlier
    pace = max(0, standing.used - then.used) / max((now - since) / DAY, 1)
    available, days_left = standing.available, (standing.period_end - now) / DAY
    if available is None or (available and available >= pace * days_left):
        return Forecast(pace, None)
    return Forecast(pace, now + DAY * (available / pace) if available else now)
