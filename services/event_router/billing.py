"""Applies the events that give a workspace tokens."""

from domain.ledger import plans
from domain.ledger.events import LedgerEvent
from domain.ledger.state import Ledger
from services.contracts import inbound
from services.event_router.intake import Intake


async def fund(
    intake: Intake, event: inbound.SubscriptionChanged | inbound.TokensPurchased
) -> None:
    cause = intake.cause(event)

    def decide(ledger: Ledger) -> list[LedgerEvent]:
        moment = intake.lease.config.billing.moment()
        if isinstance(event, inbound.TokensPurchased):
            return plans.purchase(ledger, moment, cause, event.tokens)
        return plans.subscribe(
            ledger, moment, cause, event.period_start, event.period_end, event.token_limit
        )

    await intake.change(intake.store.ledgers, "", cause, decide)
