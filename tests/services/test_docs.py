"""The manual: its examples work, its links lead somewhere, and its reference is whole."""

import asyncio
import json
import re
import shlex
import shutil
import subprocess
import sys
from datetime import UTC, datetime
from importlib.util import find_spec
from typing import get_args

import click
import msgspec
import pytest
from markdown_it import MarkdownIt

from domain.errors import Code
from services.cli import letopis
from services.contracts.inbound import decode_event
from services.contracts.outbound import LiveText
from services.settings.config import Config
from services.settings.loading import load_config
from tests.support.processes import LETOPIS, ROOT
from tests.support.speech import OPUS, encoded, tone
from tests.support.workspace import Workspace, direct

PAGES = {
    path.stem: path.read_text() for path in (ROOT / "README.md", *(ROOT / "docs").glob("*.md"))
}
TOKENS = {name: MarkdownIt().enable("table").parse(text) for name, text in PAGES.items()}
# These start servers, fill them or measure, as other tests do. Their commands are only parsed.
NOT_RUN = {"running", "operations", "providers", "contributing", "performance"}
NOT_RUN_LINE = re.compile(r"\./run$|-m benchmarks|^\S+ demo")
PRELUDE = f"""set -e
letopis() {{ {shlex.join(LETOPIS)} "$@"; }}
python() {{ {shlex.quote(sys.executable)} "$@"; }}
curl() {{ command curl --silent --fail-with-body "$@"; }}
"""


def blocks(page, *languages):
    return [t.content for t in TOKENS[page] if t.type == "fence" and t.info in languages]


def steps(page):
    """Each command, with the output that is shown for it."""
    for token in TOKENS[page]:
        text = token.content.replace("\\\n", "")
        if token.info == "sh":
            yield from ((line, "") for line in text.splitlines())
        elif token.info == "console":
            yield from re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", text, re.MULTILINE)


def pattern_of(shown):
    pattern = ".*".join(map(re.escape, shown.strip().split("...")))
    # The prompt holds today's date, so its cost varies.
    return re.sub(r"\d[\d,]*", "[0-9,]+", pattern) if "tokens billed" in shown else pattern


async def follow(site, page, folder):
    ws = Workspace(site.http, lambda: site.replicas[0].url, name=f"acme-{page}")
    await ws.apply(direct(conversationId="earlier"))
    head = (await ws.get("/api/v1/ledger"))["head"]
    ours = {
        "acme": ws.name,
        ":4010": f":{site.replicas[0].port}",
        "./run ": "letopis ",
        ".venv/bin/python ": f"python {shlex.quote(str(ROOT))}/",
        "~/.local/share/letopis": str(site.folder),
        "2026-08-01": f"{datetime.now(UTC):%F}",
        "LAST_MONTHS_HEAD": head,
        "THE_STATEMENTS_HEAD": "\"$(tail -1 august.csv | tr -d '\\r' | sed 's/.*,//')\"",
    }
    taken = [step for step in steps(page) if not NOT_RUN_LINE.search(step[0])]
    if page == "openai":
        [program] = blocks(page, "python")
        taken = [(shlex.join(["python", "-c", program]), "This is the mock...")]
    if not taken:
        return []
    # A command whose output is shown is judged by that, for it may show a refusal.
    script = "".join(f"{line}{' 2>&1 || :' * bool(shown)}\nprintf '\\0'\n" for line, shown in taken)
    script = re.sub("|".join(map(re.escape, ours)), lambda found: ours[found[0]], script)
    variables = {"PORT": site.replicas[0].port, "TOKEN": ws.token("backend", "platform")}
    ended = await site.run(PRELUDE + script, command=["bash", "-c"], cwd=folder, **variables)
    printed = ended.out.split("\0")
    assert ended.status == 0, (page, taken[len(printed) - 1][0], printed[-1], ended.err)
    for (line, shown), out in zip(taken, printed, strict=False):
        assert not shown or re.fullmatch(pattern_of(shown), out.strip(), re.DOTALL), (line, out)
    return taken


@pytest.mark.skipif(not shutil.which("curl"), reason="curl is not installed")
async def test_the_examples_run_and_print_what_is_shown(site, tmp_path):
    site.variables["CONFIG_PATH"] = ""  # as at a first start
    await site.start()
    (tmp_path / "chunk.wav").write_bytes(encoded(tone()))
    (tmp_path / "call.ogg").write_bytes(encoded(tone(), kind=OPUS))
    (tmp_path / "report.pdf").write_bytes(b"%PDF-1.4")
    pages = sorted(PAGES.keys() - NOT_RUN)
    taken = await asyncio.gather(*(follow(site, page, tmp_path) for page in pages))
    followed = {page for page, its_steps in zip(pages, taken, strict=True) if its_steps}
    assert followed >= {"README", "integrating", "audit", "memory", "meetings", "openai"}

    for document in ("openapi", "asyncapi"):
        assert document in json.loads((tmp_path / f"{document}.json").read_text())


def commands(group=letopis, path=()):
    for name in group.list_commands(click.Context(group)):
        command = group.get_command(click.Context(group), name)
        is_group = isinstance(command, click.Group)
        yield from commands(command, (*path, name)) if is_group else [((*path, name), command)]


def test_the_commands_and_their_options_are_those_that_exist():
    options = {
        " ".join(path): {name for each in command.params for name in each.opts if name[0] == "-"}
        for path, command in commands()
    }
    lines = [line for page in PAGES for line, _ in steps(page)]
    subprocess.run(["sh", "-n"], input="\n".join(lines), text=True, check=True)
    for line in lines:
        assert all(map(find_spec, re.findall(r"python -m ([\w.]+)", line))), line
    manual = "\n".join(PAGES.values())
    for line in [*lines, *re.findall(r"`((?:letopis|\./run) [^`]+)`", manual)]:
        call = r"(?:letopis|\./run) (?!test)((?:audit )?[a-z][a-z-]*)([^)|#]*)"
        for name, rest in re.findall(call, line):
            given = set(re.findall(r"--[a-z-]+", rest))
            assert name == "audit" or given <= options[name], line
    for name, its_options in options.items():
        assert re.search(rf"`(audit )?{name.split()[-1]}\b", PAGES["running"]), name
        assert [each for each in its_options if each not in manual] == []


@pytest.mark.parametrize("page", sorted(PAGES))
def test_links_lead_to_a_file_and_a_heading(page):
    folder = ROOT if page == "README" else ROOT / "docs"
    inline = [child for token in TOKENS[page] for child in token.children or ()]
    for link in filter(None, (each.attrGet("href") or each.attrGet("src") for each in inline)):
        file, _, anchor = link.partition("#")
        if "://" not in link:
            assert (target := folder / (file or f"{page}.md")).exists(), link
            assert not anchor or anchor in anchors(target.stem), link
    assert page == "README" or f"](docs/{page}.md)" in PAGES["README"]


def anchors(page):
    tokens = TOKENS[page]
    titles = [tokens[i + 1].content for i, each in enumerate(tokens) if each.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def test_the_configurations_load(tmp_path):
    examples = [block for page in PAGES for block in blocks(page, "yaml")]
    assert len(examples) >= 3
    for example in examples:
        (path := tmp_path / "letopis.yaml").write_text(example)
        assert load_config(path, {"OPENAI_API_KEY": "k", "GIGACHAT_CREDENTIALS": "a2V5"}).llm


def test_the_json_is_what_the_code_reads():
    question, live = blocks("events", "json")
    about, proposal = map(json.loads, blocks("tools", "json"))
    asked = decode_event(json.dumps(json.loads(question) | {"about": about}).encode())
    assert (asked.asks, asked.about.title) == (True, about["title"])
    assert msgspec.to_builtins(msgspec.json.decode(live, type=LiveText)) == json.loads(live)
    assert find_spec(f"services.llm_router.tools.{proposal['tool']}")


def lacking(names, *pages):
    """Those that the pages do not set as code."""
    code = " ".join(re.findall(r"`([^`\n]+)`", " ".join(PAGES[page] for page in pages)))
    assert names
    return sorted(n for n in names if not re.search(rf"(?<![\w-]){re.escape(n)}(?![\w-])", code))


def test_the_reference_has_every_configuration_key_and_variable():
    sections = msgspec.json.schema(Config)["$defs"].values()
    keys = {key for section in sections for key in section["properties"]}
    assert lacking(keys, "running", "providers") == []

    source = "".join(path.read_text() for path in (ROOT / "services").rglob("*.py"))
    read = r'(?:variables|environ|envvar|_variable)(?:\.get\(|\[|=|, )"([A-Z_]+)"'
    names = {*re.findall(read, source), *re.findall(r'"([A-Z_]+)" (?:not )?in variables', source)}
    for path in (ROOT / "config").glob("*.yaml"):
        names |= set(re.findall(r"\$\{(\w+)", path.read_text()))
    assert names >= {"PORT", "MEMORY_CONCURRENCY", "POSTGRES_PATH", "OPENAI_TOOLS"}
    assert lacking(names, "running") == []


async def test_the_reference_has_every_route_event_and_error(ws):
    listed = re.sub(r"\{\w+\}", "{}", PAGES["http"])
    for path in (await ws.get("/schema"))["paths"]:
        path = re.sub(r"\{\w+\}", "{}", path)
        assert re.search(rf"[ `]{re.escape(path)}`", listed), path
    assert lacking(get_args(Code), "http") == []

    document = await ws.get("/schema/asyncapi.json")
    rows = PAGES["events"].splitlines()
    for channel in ("in", "out"):
        for name, message in document["channels"][channel]["messages"].items():
            row = "".join(each for each in rows if f"`{message['name']}`" in each.split(" | ")[0])
            fields = document["components"]["schemas"][name]["properties"].keys()
            absent = {each for each in fields if not re.search(rf"`{each}\b", row)}
            assert absent <= {"type", "id", "at"}, message["name"]
