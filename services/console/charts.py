"""The geometry of charts, in a box of 100 by 100 with the origin at the top left."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime


@dataclass(frozen=True)
class Axes:
    start: datetime
    end: datetime
    top: int

    @classmethod
    def around(cls, start: datetime, end: datetime, values: Iterable[int]) -> Axes:
        """The top is a round number, and so is half of it."""
        highest = max([10, *values])
        unit = 10 ** (len(str(highest)) - 2)
        step = unit * (2 if highest < 40 * unit else 10)
        return cls(start, end, math.ceil(highest / step) * step)

    @property
    def middle(self) -> datetime:
        return self.start + (self.end - self.start) / 2

    def x(self, moment: datetime) -> float:
        span_s = max((self.end - self.start).total_seconds(), 1e-6)
        return round(100 * (moment - self.start).total_seconds() / span_s, 3)

    def y(self, value: float) -> float:
        return round(100 - 100 * value / self.top, 3)

    def line(self, points: Iterable[tuple[datetime, float]]) -> str:
        return " ".join(f"{self.x(moment)},{self.y(value)}" for moment, value in points)
