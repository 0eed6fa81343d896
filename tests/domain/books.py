"""Given, when, then for the ledger."""

from datetime import UTC, datetime, timedelta
from decimal import Decimal
from functools import reduce
from itertools import count

from msgspec import UNSET
from msgspec.structs import replace

from domain.base import Cause
from domain.ledger import alerts, plans, spending
from domain.ledger.events import AlertRaised, Call, WindowTurn
from domain.ledger.state import Ledger, evolve
from domain.ledger.usage import Usage

START = datetime(2026, 8, 1, tzinfo=UTC)
DAY = timedelta(days=1)
CAUSE = Cause("test", "1", "", None)


class Books:
    def __init__(self, default_limit=1000, now=START):
        self.now, self.default_limit = now, default_limit
        self.decisions = []
        self._state = Ledger()
        self._ids = map(str, count())

    def _when(self, decide, *arguments):
        """The entry that the decision is about, if it made any."""
        events = decide(self._state, plans.Moment(self.now, self.default_limit), *arguments)
        self._state = reduce(evolve, events, self._state)
        self.decisions += [events] if events else []
        return next((each for each in events if not isinstance(each, WindowTurn)), None)

    def _cause(self):
        return Cause("test", next(self._ids), "", None)

    @property
    def entries(self):
        return [entry for decision in self.decisions for entry in decision]

    @property
    def alerts(self):
        return [each.threshold for each in self.entries if isinstance(each, AlertRaised)]

    @property
    def ledger(self):
        return plans.bring_to(self._state, plans.Moment(self.now, self.default_limit))[0]

    @property
    def period(self):
        return self.ledger.window.period_start, self.ledger.window.period_end

    def subscribe(self, limit, start=START, end=UNSET):
        self._when(plans.subscribe, self._cause(), start, end, limit)
        return self

    def purchase(self, tokens):
        self._when(plans.purchase, self._cause(), tokens)
        return self

    def hold(self, prompt, output, multiplier="1", request_id=None, patient=True, **payer):
        call_id = next(self._ids)
        usual = (request_id or call_id, "ann", None, "chat", "provider", "model", "low")
        call = replace(Call(call_id, *usual, Decimal(multiplier), "dm", 0, self.now), **payer)
        return self._when(spending.hold, call, prompt, output, patient)

    def charge(self, hold, tokens, completion=0, client_id=None):
        usage = Usage(tokens, completion, duration_seconds=hold.call.duration_seconds)
        return self._when(spending.charge, hold.call.id, usage, client_id)

    def release(self, hold):
        return self._when(spending.release, hold.call.id, "call_failed")

    def spend(self, tokens, multiplier="1", **payer):
        return self.charge(self.hold(0, 1, multiplier, **payer), tokens)

    def hear(self, seconds, multiplier="1", **payer):
        return self.hold(0, 0, multiplier, duration_seconds=Decimal(seconds), **payer)

    def refund(self, charged, reason="disputed"):
        return self._when(spending.refund, self._cause(), reason, charged)

    def refuse(self, at=None):
        return self._when(alerts.note_refusal, "refused", at or self.now)

    def mark_sent(self, number):
        return self._when(alerts.mark_sent, number)
