"""Applies the events that give a workspace tokens, or give them back."""

from domain.base import Address
from domain.claims import refund_key
from domain.errors import Refusal, Unavailable
from domain.ledger import plans, spending
from domain.ledger.events import Charged, LedgerEvent
from domain.ledger.state import Ledger
from projections.charges import position_of_charge
from services.calls.alerts import send_alerts
from services.contracts import inbound
from services.event_router.intake import Intake
from services.store.heads import Head


async def fund(
    intake: Intake, event: inbound.SubscriptionChanged | inbound.TokensPurchased
) -> None:
    store, billing, cause = intake.store, intake.lease.config.billing, intake.cause(event)

    def decide(ledger: Ledger) -> list[LedgerEvent]:
        if isinstance(event, inbound.TokensPurchased):
            return plans.purchase(ledger, billing.moment(), cause, event.tokens)
        terms = event.period_start, event.period_end, event.token_limit
        return plans.subscribe(ledger, billing.moment(), cause, *terms)

    await intake.change(store.ledgers, "", cause, decide)
    ledger = store.ledgers.cached(Address(intake.workspace)).state
    await send_alerts(store, billing, intake.workspace, ledger)


async def refund(intake: Intake, event: inbound.ChargeRefunded) -> None:
    cause, charged = intake.cause(event), await _find_charge(intake, event.charge_id)

    async def decide(head: Head[Ledger]) -> list[LedgerEvent]:
        if charged is None:
            raise Refusal("not_found", f"There is no charge {event.charge_id!r}.")
        if await intake.claim(refund_key(charged.id)):
            raise Refusal("already_refunded", f"The charge {charged.id!r} has been refunded.")
        moment = intake.lease.config.billing.moment()
        return spending.refund(head.state, moment, cause, event.reason, charged)

    await intake.write_once(intake.store.ledgers, "", cause, decide)


async def _find_charge(intake: Intake, charge_id: str) -> Charged | None:
    """The projections only say where to look: the amounts are the ledger's own."""
    store, workspace = intake.store, intake.workspace
    position = await position_of_charge(store.database, workspace, charge_id)
    if position is None:
        position = await position_of_charge(await store.current_projections(), workspace, charge_id)
    entry = await store.ledgers.event_at(Address(workspace), position) if position else None
    if position and entry is None:
        raise Unavailable("The ledger was read as it stood before the charge.")
    return entry if isinstance(entry, Charged) and entry.id == charge_id else None
