"""Lets the events of a batch run side by side wherever their order cannot matter."""

import asyncio
from collections import defaultdict
from collections.abc import Coroutine, Hashable, Sequence
from typing import Any

Done = asyncio.Event


class Ordering:
    """An event waits for the earlier ones of its workspace with which it shares a lane. One
    without lanes waits for them all, and all the later ones wait for it."""

    def __init__(self) -> None:
        self._last_in_lane: defaultdict[str, dict[Hashable, Done]] = defaultdict(dict)
        self._barrier: dict[str, Done] = {}

    def in_turn(
        self, workspace: str, lanes: Sequence[Hashable], work: Coroutine[Any, Any, None]
    ) -> Coroutine[Any, Any, None]:
        done, last = Done(), self._last_in_lane[workspace]
        earlier = [self._barrier.get(workspace), *map(last.get, lanes or last)]
        if lanes:
            last.update(dict.fromkeys(lanes, done))
        else:
            last.clear()
            self._barrier[workspace] = done

        async def run() -> None:
            try:
                for other in filter(None, earlier):
                    await other.wait()
                await work
            except asyncio.CancelledError:  # it may be unapplied, so no later event may pass
                work.close()
                raise
            except Exception:
                done.set()
                raise
            done.set()

        return run()
