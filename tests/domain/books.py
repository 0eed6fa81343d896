"""Given, when, then for the ledger."""

from datetime import UTC, datetime, timedelta
from decimal import Decimal
from functools import reduce
from itertools import count

from msgspec import UNSET

from domain.base import Cause
from domain.ledger import plans, spending
from domain.ledger.events import Call
from domain.ledger.state import Ledger, evolve
from domain.ledger.usage import Usage

START = datetime(2026, 8, 1, tzinfo=UTC)
DAY = timedelta(days=1)
CAUSE = Cause("test", "1", "", None)


class Books:
    def __init__(self, default_limit=1000, now=START):
        self.now, self.default_limit = now, default_limit
        self.entries = []
        self._ids = map(str, count())

    def _when(self, decide, *arguments):
        ledger = reduce(evolve, self.entries, Ledger())
        events = decide(ledger, plans.Moment(self.now, self.default_limit), *arguments)
        self.entries += events
        return events[-1] if events else None

    @property
    def ledger(self):
        ledger = reduce(evolve, self.entries, Ledger())
        return plans.bring_to(ledger, plans.Moment(self.now, self.default_limit))[0]

    @property
    def period(self):
        return self.ledger.window.period_start, self.ledger.window.period_end

    def subscribe(self, limit, start=START, end=UNSET):
        self._when(plans.subscribe, CAUSE, start, end, limit)
        return self

    def purchase(self, tokens):
        self._when(plans.purchase, CAUSE, tokens)
        return self

    def hold(self, prompt, output, multiplier="1", request_id=None, patient=True):
        call_id = next(self._ids)
        payer = (request_id or call_id, "ann", None, "chat", "provider", "model", "low")
        call = Call(call_id, *payer, Decimal(multiplier), "dm", 0, self.now)
        return self._when(spending.hold, call, prompt, output, patient)

    def charge(self, hold, tokens):
        return self._when(spending.charge, hold.call.id, Usage(tokens, 0))

    def release(self, hold):
        return self._when(spending.release, hold.call.id, "call_failed")

    def spend(self, tokens, multiplier="1"):
        return self.charge(self.hold(0, 1, multiplier), tokens)
