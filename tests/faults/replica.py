"""`letopis`, which after SIGUSR1 dies at the write that the file TRAP names, and may have a BUG."""

import os
import signal
from pathlib import Path

from msgspec.structs import replace

from domain.ledger import spending
from services.calls.settlement import Settlement
from services.cli import main
from services.event_router.intake import Intake
from services.store.broker import Broker

publish, traps = Broker.publish, []


async def publish_or_die(self, subject, data, headers=None):
    sequence = await publish(self, subject, data, headers)
    if traps and traps[0] in subject.encode() + data:
        os.kill(os.getpid(), signal.SIGKILL)
    return sequence


async def release_without_looking(self, workspace, call):
    await self.close(workspace, call, None)


async def forget_purchases(self, key, claim=Intake.claim):
    return None if "tokens.purchased" in key else await claim(self, key)


def overlook_other_holds(ledger, *arguments, hold=spending.hold):
    request_id = arguments[1].request_id
    own = {hold.call.id: hold for hold in ledger.holds_of(request_id)}
    return hold(replace(ledger, holds=own), *arguments)


BUGS = {
    "lost-charge": (Settlement, "recover", release_without_looking),
    "doubled-top-up": (Intake, "claim", forget_purchases),
    "soft-limit": (spending, "hold", overlook_other_holds),
}

if __name__ == "__main__":
    if bug := os.environ.get("BUG"):
        setattr(*BUGS[bug])
    Broker.publish = publish_or_die
    signal.signal(signal.SIGUSR1, lambda *_: traps.append(Path(os.environ["TRAP"]).read_bytes()))
    main()
