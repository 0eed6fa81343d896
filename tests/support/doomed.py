"""`letopis`, but it kills itself at the write that DIE names: `before:<text>` or `after:<text>`."""

import os
import signal

from projections.table import Table
from services.cli import main
from services.store.broker import Broker

WHEN, _, TEXT = os.environ["DIE"].partition(":")
publish, apply = Broker.publish, Table.apply


def die_if(when, write):
    if when == WHEN and TEXT in write:
        os.kill(os.getpid(), signal.Signals[os.environ.get("SIGNAL", "SIGKILL")])


async def publish_or_die(self, subject, data, headers=None):
    write = f"{subject} {data!r}"
    die_if("before", write)
    sequence = await publish(self, subject, data, headers)
    die_if("after", write)
    return sequence


async def apply_or_die(self, connection, schema, events):
    await apply(self, connection, schema, events)
    die_if("after", f"table {self.name} {type(events[-1].event).__name__}")


Broker.publish, Table.apply = publish_or_die, apply_or_die
main()
