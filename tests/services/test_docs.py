"""The manual: its links lead somewhere, and its reference is whole."""

import re
from typing import get_args

import click
import msgspec
import pytest

from domain.errors import Code
from services.cli import letopis
from services.settings.config import Config
from tests.support.manual import PAGES, TOKENS, steps
from tests.support.processes import ROOT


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
