"""The manual's shell commands. Each is run, or is named here with the reason why it is not."""

import asyncio
import json
import re
import shlex
import shutil
import subprocess
import sys
from datetime import UTC, datetime
from importlib.util import find_spec
from pathlib import Path

import pytest
import yaml

from tests.support.manual import PAGES, blocks, steps
from tests.support.processes import LETOPIS, ROOT, eventually
from tests.support.site import account_url, open_site
from tests.support.speech import OPUS, encoded, tone
from tests.support.workspace import Workspace, direct, event

NOT_RUN = {
    r"^uv tool install ": "It installs from the network.",
    r"^docker compose ": "It needs Docker, and images from the network.",
    r"^OPENAI_API_KEY=sk-": "It is for the live OpenAI.",
    r"^E2E_BASE_URL=": "It needs a real model.",
    r" -m benchmarks\.": "It measures for minutes.",
    r" -m tests\.faults ": "It takes minutes. test_faults.py makes a short run.",
    r"^(letopis|\./run) demo\b": "It is slow, and test_demo.py runs it.",
}
# These need an installation in a certain state, so each has a test of its own below.
SERVING = r"^(OPENAI_BASE_URL=.* )?(\./run|letopis serve)$"
WORKING = r"^MODE=client "
OPERATING = r"\bletopis (dead-letters|backup|erasures|restore) "

PRELUDE = f"""set -e
letopis() {{ {shlex.join(LETOPIS)} "$@"; }}
python() {{ {shlex.quote(sys.executable)} "$@"; }}
curl() {{ command curl --silent --fail-with-body "$@"; }}
"""
LINES = [line for page in PAGES for line, _ in steps(page)]


def matching(pattern):
    found = [line for line in LINES if re.search(pattern, line)]
    assert found, pattern
    return found


def with_ours(text, ours):
    return re.sub("|".join(map(re.escape, ours)), lambda found: ours[found[0]], text)


def pattern_of(shown):
    pattern = ".*".join(map(re.escape, shown.strip().split("...")))
    # The prompt holds today's date, so its cost varies.
    return re.sub(r"\d[\d,]*", "[0-9,]+", pattern) if "tokens billed" in shown else pattern


async def in_shell(site, taken, folder, ours, **variables):
    """Returns what each step has printed."""
    # A command whose output is shown is judged by that, for it may show a refusal.
    script = "".join(f"{line}{' 2>&1 || :' * bool(shown)}\nprintf '\\0'\n" for line, shown in taken)
    script = PRELUDE + with_ours(script, {"./run ": "letopis "} | ours)
    ended = await site.run(script, command=["bash", "-c"], cwd=folder, **variables)
    printed = ended.out.split("\0")
    assert ended.status == 0, (taken[len(printed) - 1][0], printed[-1], ended.err)
    for (line, shown), out in zip(taken, printed, strict=False):
        assert not shown or re.fullmatch(pattern_of(shown), out.strip(), re.DOTALL), (line, out)
    return printed[:-1]


async def follow(site, page, folder):
    apart = "|".join([*NOT_RUN, SERVING, WORKING, OPERATING])
    taken = [step for step in steps(page) if not re.search(apart, step[0])]
    if page == "openai":
        [program] = blocks(page, "python")
        taken.append((shlex.join(["python", "-c", program]), "This is the mock..."))
    if not taken:
        return []
    ws = Workspace(site.http, lambda: site.replicas[0].url, name=f"acme-{page}")
    await ws.apply(direct(conversationId="earlier"))
    ours = {
        "acme": ws.name,
        ":4010": f":{site.replicas[0].port}",
        ".venv/bin/python ": f"python {shlex.quote(str(ROOT))}/",
        "~/.local/share/letopis": str(site.folder),
        "2026-08-01": f"{datetime.now(UTC):%F}",
        "LAST_MONTHS_HEAD": (await ws.get("/api/v1/ledger"))["head"],
        "THE_STATEMENTS_HEAD": "\"$(tail -1 august.csv | tr -d '\\r' | sed 's/.*,//')\"",
    }
    variables = {"PORT": site.replicas[0].port, "TOKEN": ws.token("backend", "platform")}
    return await in_shell(site, taken, folder, ours, **variables)


@pytest.mark.skipif(not all(map(shutil.which, ("curl", "openssl"))), reason="needs curl, openssl")
async def test_the_examples_run_and_print_what_is_shown(site, tmp_path):
    site.variables["CONFIG_PATH"] = ""  # as at a first start
    await site.start()
    (tmp_path / "chunk.wav").write_bytes(encoded(tone()))
    (tmp_path / "call.ogg").write_bytes(encoded(tone(), kind=OPUS))
    (tmp_path / "report.pdf").write_bytes(b"%PDF-1.4")
    printed = await asyncio.gather(*(follow(site, page, tmp_path) for page in PAGES))
    followed = {page for page, its_output in zip(PAGES, printed, strict=True) if its_output}
    assert followed >= {"README", "integrating", "audit", "memory", "meetings", "openai", "running"}

    for document in ("openapi", "asyncapi"):
        assert document in json.loads((tmp_path / f"{document}.json").read_text())
    assert re.fullmatch(r"(\w+=[0-9a-f]{48}\n){8}", (tmp_path / ".env").read_text())
    assert (tmp_path / ".env").stat().st_mode & 0o077 == 0


def variables_of(line, site):
    """Those of a line that serves, with our servers in the place of its own."""
    ours = {
        "http://127.0.0.1:11434/v1": site.standin.url,
        "http://127.0.0.1:8000/v1": site.standin.url,
        "nats://worker:password@nats.example:4222": account_url(site.folder, "worker"),
    }
    *assignments, last = shlex.split(with_ours(line, ours).replace("letopis serve", "./run"))
    assert last == "./run"
    return {"CONFIG_PATH": ""} | dict(each.split("=", 1) for each in assignments)


async def test_each_way_to_serve_answers_with_the_model_that_it_names(site):
    lines = matching(SERVING)
    for variables in {str(each := variables_of(line, site)): each for line in lines}.values():
        replica = await site.start(**variables)
        answer = await site.workspace().apply(question := direct())
        models = [call.body["model"] for call in site.standin.calls_for(question["text"])]
        if "OPENAI_MODEL" in variables:
            assert (answer["status"], models) == ("done", [variables["OPENAI_MODEL"]])
        else:
            assert answer["reply"]["text"].startswith("This is the mock provider")
        assert await replica.stop() == 0


async def test_the_worker_serves_the_provider_that_its_page_configures(site):
    llm = yaml.safe_load(blocks("providers", "yaml")[0])["llm"]
    office = [each for each in llm["providers"] if each["provider"] == "worker"]
    site.configure_llm({"models": {"low": llm["models"]["low"]}, "providers": office})
    [line] = matching(WORKING)
    await site.start(**variables_of(line, site), DATABASE_URL="", MASTER_KEY="", SERVER_SECRET="")
    await site.start()
    answer = await site.workspace().apply(direct("Hello"))
    assert answer["reply"]["text"] == "Re: Hello"
    assert site.standin.last("Hello").body["model"] == office[0]["serves"]["low"]["model"]


async def test_an_operator_sees_to_dead_letters_backs_up_and_restores(site, tmp_path, postgres_url):
    *sorting, backing_up, listing, restoring = [(line, "") for line in matching(OPERATING)]
    ours = {"MASTER_KEY=...": f"MASTER_KEY={shlex.quote(site.variables['MASTER_KEY'])}"}
    replica = await site.start()
    ws = Workspace(site.http, lambda: replica.url, site.nats, name="acme")
    await ws.apply(direct(user="bob"))
    await ws.apply(event("user.erased", userId="bob"))
    await ws.publish(*(event("message.posted") for _ in range(9)))

    async def has_letters(last):
        return (await site.nats.jetstream().stream_info("DEAD_LETTERS")).state.last_seq == last

    await eventually(lambda: has_letters(9))
    listed, resent, discarded = await in_shell(site, sorting, tmp_path, ours)
    assert len(listed.splitlines()) == 9
    assert re.fullmatch(r"7\t.*\tsent again\n8\t.*\tsent again\n", resent)
    assert re.fullmatch(r"9\t.*\tdiscarded\n", discarded)

    await eventually(lambda: has_letters(11))
    ledger = await ws.ledger()
    await replica.stop()
    await in_shell(site, [backing_up, listing], tmp_path, ours)
    assert json.loads((tmp_path / "erased.jsonl").read_text())["userId"] == "bob"

    (folder := tmp_path / "empty").mkdir()
    async with open_site(folder, postgres_url) as empty:
        await in_shell(empty, [restoring], tmp_path, ours, MASTER_KEY="")
        assert await Workspace(None, None, empty.nats, name="acme").ledger() == ledger


@pytest.mark.parametrize("pattern", NOT_RUN)
def test_what_is_not_run_parses_and_names_what_exists(pattern):
    """test_docs.py checks the options of `letopis`."""
    for line in matching(pattern):
        subprocess.run(["sh", "-n"], input=line, text=True, check=True)
        for module in re.findall(r"python -m ([\w.]+)", line):
            spec = find_spec(module)
            spec = find_spec(f"{module}.__main__") if spec.submodule_search_locations else spec
            known = re.findall(r'add_argument\(\s*"(--[\w-]+)"', Path(spec.origin).read_text())
            assert set(re.findall(r"--[\w-]+", line)) <= set(known), line
        for path in re.findall(r"tests/\S+\.py", line):
            source = (ROOT / path).read_text()
            assert [name for name in re.findall(r"(\w+)=", line) if name not in source] == []
