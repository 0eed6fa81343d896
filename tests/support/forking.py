"""Starts a module as a process of its own, forked from one that has done the imports already.

They take over a second, and the tests start hundreds of processes.
"""

import asyncio
import multiprocessing
import os
import runpy
import signal
import sys
from contextlib import suppress

_FORKING = multiprocessing.get_context("forkserver")
_FORKING.set_forkserver_preload(["__main__", __name__, "tests.support.preloaded"])


class Forked:
    """Like asyncio's process. `streams` are the paths of its input, its output and its errors."""

    def __init__(self, module, arguments, variables, streams, cwd=None):
        self._child = _FORKING.Process(
            target=_run, args=(module, arguments, variables, streams, cwd)
        )
        self._child.start()
        self.pid = self._child.pid

    @property
    def returncode(self):
        return self._child.exitcode

    def send_signal(self, number):
        if self.returncode is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def kill(self):
        self.send_signal(signal.SIGKILL)

    async def wait(self):
        while self.returncode is None:
            await asyncio.sleep(0.02)
        return self.returncode


def _run(module, arguments, variables, streams, cwd):
    for number, path in enumerate(streams):
        os.dup2(
            os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT if number else os.O_RDONLY), number
        )
    sys.stdin, sys.argv = open(0, closefd=False), [module, *arguments]  # noqa: SIM115
    os.environ.clear()
    os.environ.update(variables)
    os.chdir(cwd or ".")
    runpy.run_module(module, run_name="__main__")
