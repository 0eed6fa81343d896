"""The manual's blocks that are not shell commands. Each is used, or is named as only text."""

import ast
import json
from importlib.util import find_spec
from types import ModuleType

import msgspec
import nats

from domain.levels import Features
from services.contracts.inbound import decode_event
from services.contracts.outbound import LiveText
from services.llm_router.tool import Occasion, Propose
from services.settings.loading import load_config
from tests.support.manual import PAGES, TOKENS, blocks
from tests.support.processes import eventually
from tests.support.site import account_url
from tests.support.workspace import direct

# Every block of shell or YAML is found by a test. Any other has a line here: page and language.
OTHERS = [
    ("architecture", ""),  # a diagram, only text
    ("audit", "python"),  # run in test_audit_exports.py
    ("billing", ""),  # a formula, only text
    ("events", "json"),
    ("events", "json"),
    ("http", ""),
    ("openai", "python"),  # run in test_doc_commands.py
    ("operations", "python"),
    ("tools", "json"),
    ("tools", "json"),
    ("tools", "python"),
]


def test_no_block_is_overlooked():
    found = [
        (page, token.info)
        for page, tokens in TOKENS.items()
        for token in tokens
        if token.type in ("fence", "code_block") and token.info not in ("sh", "console", "yaml")
    ]
    assert sorted(found) == OTHERS, "Use the new block in a test, or say in OTHERS why not."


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


def test_the_stream_shows_a_piece_of_live_text():
    [stream] = blocks("http", "")
    piece = stream.splitlines()[0].removeprefix("data: ")
    assert msgspec.json.encode(msgspec.json.decode(piece, type=LiveText)).decode() == piece


async def test_the_new_tool_is_offered_for_an_issue_and_proposes():
    [source], module = blocks("tools", "python"), ModuleType("close_issue")
    exec(source, vars(module))
    tool = module.TOOL
    assert tool.spec.description == "Propose to close this issue."
    assert tool.spec.parameters["required"] == ["reason"]
    assert tool.is_offered(Occasion(Features(), "issue", can_import=False))
    assert not tool.is_offered(Occasion(Features(), None, can_import=False))
    assert await tool.run(None, tool.parse({"reason": "Done"})) == Propose(module.Closing("Done"))


async def test_the_platform_reads_and_acknowledges_the_outbox(site):
    await site.start()
    await (ws := site.workspace()).apply(direct("Hello"))
    await ws.outbox(at_least=1)
    [source] = blocks("operations", "python")
    code = compile(source, "operations.md", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)

    async def is_acknowledged():
        return (
            await site.nats.jetstream().consumer_info("OUTBOX", "platform")
        ).ack_floor.stream_seq

    async with await nats.connect(account_url(site.folder, "platform")) as client:
        await eval(code, names := {"client": client})
        assert json.loads(names["message"].data)["text"] == "Re: Hello"
        assert await eventually(is_acknowledged) == 1
