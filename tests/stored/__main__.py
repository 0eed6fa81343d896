"""Makes a pinned set with the running product: `python -m tests.stored format-1`."""

import asyncio
import contextlib
import io
import json
import re
import shutil
import socket
import tempfile
from datetime import UTC, datetime
from pathlib import Path

import click

from services.local_servers.postgres import private_postgres
from services.store.topology import stream_names
from tests.stored.answers import ask, questions
from tests.stored.history import WORKSPACES, History, workspace
from tests.stored.reading import EVENT_TYPES, SEALED, Reading, messages_of, types_in
from tests.stored.sets import HOME, MASTER_KEY, PinnedSet
from tests.support.datalab import serve_datalab
from tests.support.processes import ROOT, eventually
from tests.support.site import open_site


@click.command()
@click.argument("name")
@click.option("--replace", is_flag=True, help="Only for a set that no release has shipped with.")
def main(name, replace):
    """Make the set NAME, such as format-1 or format-1-polls."""
    if not re.fullmatch(r"format-[0-9][a-z0-9.-]*", name):
        raise click.UsageError("Expected a name such as format-1 or format-1-polls.")
    if (target := HOME / name).exists() and not replace:
        raise click.ClickException(f"{name} exists. Give another name, or --replace.")
    with tempfile.TemporaryDirectory() as scratch:
        (draft := Path(scratch, "set")).mkdir()
        logs = io.StringIO()
        try:
            with contextlib.redirect_stdout(logs):
                asyncio.run(make(Path(scratch), PinnedSet(draft)))
        except Exception:
            click.echo(logs.getvalue(), err=True)
            raise
        shutil.rmtree(target, ignore_errors=True)
        shutil.copytree(draft, target, copy_function=shutil.copyfile)
    size = sum(each.stat().st_size for each in target.iterdir())
    click.echo(f"Made {name}: {len(EVENT_TYPES)} event types in {size:,} bytes.")


async def make(scratch, pinned):
    async with (
        private_postgres(scratch / "postgres") as postgres,
        serve_datalab() as datalab,
        open_site(scratch, postgres.url) as site,
    ):
        site.variables |= {"DATALAB_API_KEY": datalab.api_key, "DATALAB_URL": datalab.url}
        site.variables["MASTER_KEY"] = MASTER_KEY
        await (history := History(site)).play()
        store = await site.open_store()
        await eventually(lambda: is_at_rest(store.broker, history))
        await site.replicas[-1].stop()

        reading = await Reading.of(store)
        missing = (EVENT_TYPES - types_in(reading.meanings)) | (SEALED.keys() - reading.opened)
        assert not missing, f"Nothing in history.py leads to {sorted(missing)}."
        assert not reading.lost, reading.lost
        records = {"meanings": reading.meanings, "sent": {history.ws.name: history.sent}}
        records["answers"] = await answers_of(site, reading.meanings)
        await empty_what_expires(site)
        await check_anonymous(store.broker, records, scratch)

        await succeed(site, "backup", str(pinned.backup))
        for name in WORKSPACES:
            export = await succeed(site, "audit", "export", "--workspace", name)
            pinned.write_bytes(f"{name}.jsonl", export.encode())
        report = json.loads(await succeed(site, "audit", "verify", "--format", "json"))
        for name, record in (records | {"ledgers": report["ledgers"]}).items():
            pinned.write(name, record)


async def is_at_rest(broker, history):
    for stream in ("INBOX", "WORK"):
        if (await broker.api(f"STREAM.INFO.{stream}"))["state"]["messages"]:
            return False
    for ws in (history.ws, history.poor):
        raised, sent = await ws.entries("alert_raised"), await ws.entries("alert_sent")
        requests = await ws.items("/api/v1/requests")
        is_open = (await ws.window())["held"] or not all(each["finishedAt"] for each in requests)
        if is_open or len(raised) > len(sent):
            return False
    return True


async def answers_of(site, meanings):
    replica, now, answers = await site.start(MODE="api,projector"), datetime.now(UTC), {}
    for ws in (workspace(site, name) for name in WORKSPACES):
        answers[ws.name] = [
            {"user": user, "path": path, "answer": await ask(ws, user, path)}
            for user, path in questions(ws, meanings, now)
        ]
        bad = [each for each in answers[ws.name] if each["answer"]["status"] not in (200, 404)]
        assert not bad, bad
    await replica.stop()
    return answers


async def empty_what_expires(site):
    """As two idle weeks would, so that the set restores alike on any later day."""
    streams = site.nats.jsm()
    for name in stream_names():
        if (await streams.stream_info(name)).config.max_age:
            await streams.purge_stream(name)


async def check_anonymous(broker, records, scratch):
    stored = [each for name in stream_names() for each in await messages_of(broker, name)]
    text = json.dumps(records) + repr(stored)
    for mark in (str(scratch), str(ROOT), "127.0.0.1", "localhost", socket.gethostname()):
        # A short host name may well be a word, or occur in ciphertext.
        assert len(mark) < 8 or mark not in text, f"The set would hold {mark!r}."


async def succeed(site, *arguments):
    finished = await site.run(*arguments)
    assert finished.status == 0, finished
    return finished.out


main()
