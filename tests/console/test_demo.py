"""`letopis demo`."""

import os
import re
import signal
from pathlib import Path

from tests.support.processes import LETOPIS, eventually, run, serving, start
from tests.support.workspace import SECRET, Workspace

SHOWN = {
    "/?chat=console-lead-2": "Proposed task",
    "/usage": "Past windows",
    "/requests": "Transcription",
    "/ledger": "Refunded",
    "/people": "Онбординг",
    "/people/one": "I work from the Lisbon office",
    "/meetings": "Design review",
    "/meetings/one?id=Release+planning+(sample)": "The release is on Friday.",
}


async def test_it_fills_every_page_of_a_running_letopis_once_and_marks_them(site, visit):
    variables = site.variables | {"CONFIG_PATH": "", "MEMORY_EXTRACT_EVERY_N_MESSAGES": ""}
    async with serving(site.folder, **variables) as replica:
        ws = Workspace(site.http, lambda: replica.url, name="letopis-sample")
        first = await run("demo", PORT=replica.port, **variables)
        charges = await ws.charges()
        second = await run("demo", PORT=replica.port, **variables)
        assert (first.status, second.status, await ws.charges()) == (0, 0, charges), second.err

        visitor = await visit(ws)
        await visitor.sign_in(second.out.strip().partition("#")[2])
        for path, words in SHOWN.items():
            text = await visitor.open(path)
            assert ("Sample data." in text, words in text) == (True, True), path
        assert "it runs out on" in await visitor.open("/usage")
        assert (await run("audit", "verify", **variables)).status == 0


async def test_beside_a_real_model_it_starts_a_letopis_of_its_own_and_removes_it(site, tmp_path):
    replica, log = await site.start(), tmp_path / "demo.log"
    (temporary := tmp_path / "tmp").mkdir()
    variables = site.variables | {
        "PORT": replica.port,
        "TMPDIR": temporary,
        "SERVER_SECRET": SECRET,
    }
    log.touch()
    process = await start(LETOPIS, ["demo"], variables, (Path(os.devnull), log, log))
    try:

        async def printed():
            assert process.returncode is None, log.read_text()
            return re.search(r"(http://\S+)/sign-in#(?s:.*)Ctrl-C", log.read_text())

        url = (await eventually(printed, 120))[1]
        assert (url != replica.url, (await site.http.get(f"{url}/readyz")).status) == (True, 200)
    finally:
        process.send_signal(signal.SIGINT)
    assert (await process.wait(), site.standin.calls) == (0, [])
    assert not list(temporary.glob("letopis-demo-*"))
