"""Starting, stopping and the command line."""

import asyncio
import json
import shutil
import signal
import socket
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path

import aiohttp
import nats
import psutil
import psycopg
import pytest
import tiktoken.load
from tiktoken_ext.openai_public import ENCODING_CONSTRUCTORS

from domain.errors import SetupError
from services.providers.tokenizer import load_tokenizers
from services.settings.config import ServedModel
from services.settings.environment import read_environment
from tests.support.processes import LETOPIS, ROOT, eventually, free_port, run, serving
from tests.support.workspace import SECRET, Workspace, direct


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"{program} is not installed")


def assert_one_message(finished, *words):
    assert (finished.status, len(finished.err.splitlines())) == (1, 1), finished.err
    for word in words:
        assert word in finished.err


def names(processes):
    """Of those that are alive. Any of them may end while we look."""
    found = {}
    for each in processes:
        with suppress(psutil.NoSuchProcess):
            if each.is_running() and each.status() != psutil.STATUS_ZOMBIE:
                found[each] = each.name()
    return found


async def all_gone(processes):
    return not names(processes)


@pytest.mark.parametrize("how", ["Ctrl-C", "kill -9", "kill -9 of all", "kill -9 but the servers"])
async def test_private_servers_stop_with_letopis_and_a_restart_keeps_everything(tmp_path, how):
    variables = {"DATA_DIR": tmp_path / "данные 1", "SERVER_SECRET": SECRET}
    async with aiohttp.ClientSession() as http:
        ws = Workspace(http, lambda: replica.url)
        async with serving(tmp_path, [*LETOPIS], **variables) as replica:
            asked = await ws.apply(direct())
            assert "mock" in asked["reply"]["text"]
            children = psutil.Process(replica.process.pid).children(recursive=True)
            assert {"nats-server", "postgres"} <= set(names(children).values())
            for child, name in names(children).items():
                if how == "kill -9 of all" or (how.endswith("servers") and name == "sh"):
                    with suppress(psutil.NoSuchProcess):
                        child.kill()
            status = await replica.stop(signal.SIGINT if how == "Ctrl-C" else signal.SIGKILL)
            assert status == (0 if how == "Ctrl-C" else -9)
            if not how.endswith("servers"):
                await eventually(lambda: all_gone(children))
        async with serving(tmp_path, [*LETOPIS], **variables) as replica:
            assert await ws.items("/api/v1/requests") == [asked]
            assert (await ws.window())["used"] == asked["billedTokens"]
            assert await replica.stop() == 0
    await eventually(lambda: all_gone(children))


async def test_private_servers_are_closed_to_others_and_sync_every_write(tmp_path):
    async with serving(tmp_path, DATA_DIR=(data := tmp_path / "data")) as replica:
        assert not any(path.stat().st_mode & 0o077 for path in (data, *data.iterdir()))
        credentials = json.loads((data / "nats" / "credentials.json").read_text())
        assert credentials["password"] not in replica.log.read_text()
        assert f"NATS is at {credentials['url']};" in replica.log.read_text()
        assert str(data / "nats" / "platform.json") in replica.log.read_text()
        with pytest.raises(nats.errors.Error, match="Authorization"):
            await nats.connect(credentials["url"], allow_reconnect=False)
        await (await nats.connect(credentials.pop("url"), **credentials)).close()
        with pytest.raises(psycopg.OperationalError, match="password"):
            port = (data / "postgres" / "port").read_text()
            await psycopg.AsyncConnection.connect(host="127.0.0.1", port=port, user="letopis")
        assert "sync_interval: always" in (data / "nats" / "server.conf").read_text()

        assert_one_message(await run("serve", DATA_DIR=data, PORT=free_port()), "Another Letopis")
        assert (await run("rebuild", DATA_DIR=data)).status == 0


@pytest.mark.parametrize(
    ("unset", "private"), [("NATS_URL", "nats-server"), ("DATABASE_URL", "postgres")]
)
async def test_only_the_server_whose_address_is_unset_is_a_private_one(site, unset, private):
    replica = await site.start(DATA_DIR=site.folder / "own", **{unset: ""})
    children = psutil.Process(replica.process.pid).children(recursive=True)
    assert {"nats-server", "postgres"} & set(names(children).values()) == {private}
    ws = site.workspace()
    asked = await ws.apply(direct())
    assert await ws.items("/api/v1/requests") == [asked]
    assert await replica.stop() == 0


@pytest.mark.parametrize(("download", "tokens"), [("1", 1), ("0", 2)])
def test_tokenizer_download_decides_whether_a_vocabulary_is_fetched(
    monkeypatch, tmp_path, download, tokens
):
    # tiktoken fetches a path as it does an address, so no network is needed.
    (source := tmp_path / "vocabulary").write_text("YQ== 0\nYWE= 1\n")  # "a" and "aa"

    def vocabulary():
        ranks = tiktoken.load.load_tiktoken_bpe(str(source))
        return {"name": "tiny", "pat_str": ".+", "mergeable_ranks": ranks, "special_tokens": {}}

    monkeypatch.setitem(ENCODING_CONSTRUCTORS, "o200k_base", vocabulary)
    monkeypatch.setenv("TIKTOKEN_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(tiktoken.load, "read_file", tiktoken.load.read_file)  # to have it back
    environment, served = read_environment({"TOKENIZER_DOWNLOAD": download}), ServedModel("gpt-4o")
    before = set(threading.enumerate())
    tokenizers = load_tokenizers([served], download=environment.tokenizer_download)
    for loading in set(threading.enumerate()) - before:
        loading.join(30)
    assert tokenizers[served].at_most("aa") == tokens


@needs("curl")
async def test_the_printed_curl_works_as_pasted(tmp_path):
    async with serving(tmp_path, [*LETOPIS], DATA_DIR=tmp_path / "my data") as replica:
        curl = replica.log.read_text().partition("Try it:")[2].partition("\n\n")[0]
        assert json.loads((await run(curl, command=("sh", "-c"))).out)["status"] == "done"


async def test_letopis_stops_and_says_why_when_a_private_server_dies(tmp_path):
    async with serving(tmp_path, DATA_DIR=tmp_path) as replica:
        children = psutil.Process(replica.process.pid).children()
        next(child for child in children if child.name() == "nats-server").kill()
        assert await replica.process.wait() == 1
        assert "private nats-server has stopped" in replica.log.read_text().splitlines()[-1]


async def test_each_mistake_at_the_start_gets_one_clear_message(site):
    await site.open_store()
    nowhere = f"user:hunter2@127.0.0.1:{free_port()}"
    nats_port = site.variables["NATS_URL"].rpartition(":")[2]
    (bad_config := site.folder / "bad.yaml").write_text("billing: {defaultTokenLimit: lots}")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        for variables, *words in [
            ({"PORT": taken.getsockname()[1]}, "is in use", "PORT"),
            ({"MASTER_KEY": "another key, also of 32 characters"}, "MASTER_KEY is not the key"),
            ({"MASTER_KEY": ""}, "MASTER_KEY is required"),
            ({"SERVER_SECRET": ""}, "SERVER_SECRET is required"),
            ({"CONFIG_PATH": bad_config}, "billing.defaultTokenLimit", "Expected"),
            ({"CONFIG_PATH": site.folder / "absent.yaml"}, "absent.yaml", "No such file"),
            ({"LLM_PROVIDER_IDS": "other"}, "LLM_PROVIDER_IDS", "stand-in"),
            ({"NATS_URL": f"nats://{nowhere}"}, "NATS_URL", "127.0.0.1"),
            ({"NATS_URL": f"nats://user:hunter2@127.0.0.1:{nats_port}"}, "user and password"),
            ({"DATABASE_URL": f"postgresql://{nowhere}/db"}, "DATABASE_URL", "refused"),
            ({"DATABASE_URL": "hunter2"}, "DATABASE_URL must read"),
        ]:
            finished = await site.run("serve", **{"PORT": free_port()} | variables)
            assert_one_message(finished, *words)
            assert "hunter2" not in finished.err


@pytest.mark.parametrize("name", ["SERVER_SECRET", "MASTER_KEY"])
def test_a_secret_is_any_string_of_32_characters(name):
    assert getattr(read_environment({name: "я" * 32}), name.lower()) == "я" * 32
    with pytest.raises(SetupError, match=f"{name} is too short"):
        read_environment({name: "я" * 31})


def test_host_and_port_say_where_it_serves():
    assert read_environment({"HOST": "::1", "PORT": "8080"}).base_url == "http://[::1]:8080"


@pytest.mark.parametrize(
    ("variable", "version", "words"),
    [
        ("NATS_SERVER_PATH", "nats-server: v2.9.10", ["2.9.10", "too old", "2.10 or later"]),
        ("POSTGRES_PATH", "postgres (PostgreSQL) 14.9", ["14.9", "too old", "15 or later"]),
        ("NATS_SERVER_PATH", None, ["does not run", "install-servers", "NATS_URL"]),
    ],
)
async def test_a_server_program_that_is_missing_or_too_old(tmp_path, variable, version, words):
    program = tmp_path / "program"
    if version:
        program.write_text(f"#!/bin/sh\necho '{version}'\n")
        program.chmod(0o755)
    variables = {"DATA_DIR": tmp_path, "PORT": free_port(), variable: program}
    assert_one_message(await run("serve", **variables), *words)


async def test_each_role_runs_in_a_process_of_its_own_and_does_no_others_work(site):
    await site.start(MODE="api")
    ws = site.workspace()
    await ws.publish(question := direct())
    await site.start(MODE="projector")
    assert await ws.items("/api/v1/requests") == []
    await site.start(MODE="event-router")
    [waiting] = await eventually(lambda: ws.items("/api/v1/requests"))
    await site.start(MODE="stt-worker,memory-worker")
    assert (waiting["status"], site.standin.calls) == ("processing", [])
    await site.start(MODE="LLM-Router")
    asked = await ws.apply(question, via=site.replicas[0])
    assert await ws.items("/api/v1/requests") == [asked]


async def test_token_prints_a_token_that_works(shared_site, ws):
    who = ("token", "--workspace", ws.name, "--user", "ann")
    plain, admin = await shared_site.run(*who), await shared_site.run(*who, "--permission", "admin")
    assert (await ws.call("GET", "/api/v1/settings", token=plain.out.strip())).status == 403
    assert (await ws.call("GET", "/api/v1/settings", token=admin.out.strip())).status == 200
    assert (await ws.apply(direct(), token=plain.out.strip()))["userId"] == "ann"
    assert_one_message(
        await shared_site.run("token", "--workspace", "a.b", "--user", "x"), "workspace"
    )


async def test_chat_shows_each_reply_its_cost_and_what_is_left(shared_site, ws):
    port = shared_site.replicas[-1].port
    typed = b"one\r\n\n[red]two\x1b[2J\n"
    chat = await shared_site.run("chat", "--workspace", ws.name, stdin=typed, PORT=port)
    second, first = await ws.charges()
    lines = chat.out.splitlines()
    assert (chat.status, lines[0], lines[2]) == (0, "Re: one", "Re: [red]two[2J")
    assert shared_site.standin.last("[red]two\x1b[2J").turns[:2] == ["one", "Re: one"]
    assert f"{second['billedTokens']} tokens billed" in lines[3]
    assert f"{1_000_000 - first['billedTokens'] - second['billedTokens']:,} left" in lines[3]

    refused = await shared_site.run("chat", "--level", "ultra", "hi", PORT=port)
    assert_one_message(refused, "unknown_level")
    assert_one_message(await shared_site.run("chat", "hi", PORT=free_port()), "No Letopis answers")


@pytest.mark.parametrize("source", ["wheel", pytest.param("git", marks=needs("git"))])
async def test_installed_outside_the_checkout_it_does_the_same_job(tmp_path, source):
    def shell(*command, **options):
        subprocess.run(command, check=True, capture_output=True, cwd=tmp_path, **options)

    def install():
        uv, copy = Path(sys.executable).with_name("uv"), tmp_path / "source"
        shutil.copytree(ROOT, copy, ignore=shutil.ignore_patterns(".*", "__pycache__"))
        if source == "wheel":
            shell(uv, "build", "--wheel", "--out-dir", "dist", copy)
            [package] = (tmp_path / "dist").glob("*.whl")
        else:
            author = ("-c", "user.name=test", "-c", "user.email=test@example.com")
            for command in (("init",), ("add", "."), (*author, "commit", "-m", "Test")):
                shell("git", "-C", copy, *command)
            package = f"git+{copy.as_uri()}"
        shell(
            uv,
            "export",
            "--frozen",
            "--no-emit-project",
            "--no-hashes",
            "--project",
            copy,
            "-o",
            "pins",
        )
        shell(uv, "venv", "--python", sys.executable, "env")
        shell(uv, "pip", "install", "--python", "env", "--constraints", "pins", package)
        shutil.rmtree(copy)

    await asyncio.to_thread(install)
    command, data = [tmp_path / "env" / "bin" / "letopis"], tmp_path / "data"
    async with serving(tmp_path, command, DATA_DIR=data) as replica:
        chat = await run("chat", "Hello", command=command, DATA_DIR=data, PORT=replica.port)
        assert "mock provider" in chat.out
        assert "tokens billed" in chat.out
        async with aiohttp.ClientSession(replica.url, raise_for_status=True) as http:
            page = await http.get("/sign-in", headers={"Accept-Language": "ru"})
            assert "Войти" in await page.text()
            assert await (await http.get("/static/console.js")).read()
