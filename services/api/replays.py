"""Runs `letopis audit` in a process of its own, for a replay would hold up every other request."""

import asyncio
import sys
from contextlib import suppress
from typing import IO

from domain.errors import Refusal, Unavailable
from services.telemetry import log

MOST_AT_ONCE = 2
FAULT_FOUND = 1  # the command's status


class Replays:
    def __init__(self) -> None:
        self._workspaces: set[str] = set()

    async def run(self, workspace: str, output: IO[bytes], *arguments: str) -> None:
        """Returns once the command has written all that it has to say."""
        if workspace in self._workspaces or len(self._workspaces) >= MOST_AT_ONCE:
            raise Refusal("too_many_requests", "Another replay of a ledger is under way.")
        self._workspaces.add(workspace)
        try:
            status, errors = await _audit(output, *arguments, f"--workspace={workspace}")
        finally:
            self._workspaces.remove(workspace)
        if status in (0, FAULT_FOUND) and output.tell():
            return
        # The cause may name the operator's paths and servers.
        log.warning("A replay failed", workspace=workspace, reason=errors.strip()[-1000:])
        raise Unavailable("The ledger could not be replayed. Verify it, or see the log.")


async def _audit(output: IO[bytes], *arguments: str) -> tuple[int | None, str]:
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-P", "-m", "services.cli", "audit", *arguments),
        stdin=asyncio.subprocess.DEVNULL,
        stdout=output,
        stderr=asyncio.subprocess.PIPE,
    )
    try:
        _, errors = await process.communicate()
    finally:
        with suppress(ProcessLookupError):
            process.kill()
    return process.returncode, errors.decode(errors="replace")
