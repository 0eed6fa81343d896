"""What a run that does not end is waiting for, since its processes die with it."""

import asyncio
from collections import Counter
from contextlib import suppress
from pathlib import Path

from domain.errors import SetupError, Unavailable
from tests.faults import checks

HERE = Path(__file__).parent


async def describe(cluster, platform):
    waits = Counter(filter(None, map(_waits_at, asyncio.all_tasks())))
    lines = [f"{count} wait at {place}" for place, count in waits.items()]
    lines += await cluster.lagging()
    lines += [f"{len(platform.unended)} of {platform.count} requests are unended"]
    for process in cluster.processes:
        last = process.log.read_text().splitlines()[-2:]
        lines += [f"{process.name}{'' if process.is_alive else ', dead'}: {each}" for each in last]
    with suppress(SetupError, Unavailable):
        lines += [each async for each in checks.whereabouts(cluster, platform.unended[:10])]
    return lines


def _waits_at(task):
    places, step = [], task.get_coro()
    while frame := getattr(step, "cr_frame", None):
        if Path(frame.f_code.co_filename).parent == HERE:
            places.append(f"{frame.f_code.co_name}:{frame.f_lineno}")
        step = step.cr_await
    return " > ".join(places)
