"""The tool loop, as a platform and a provider see it."""

import json

import pytest
from aiohttp import web

from domain.levels import Features
from services.llm_router.tool import Occasion
from services.llm_router.tools import offered as offered_on
from tests.support.standin import Streamed, calling, error, recording
from tests.support.workspace import channel, direct, event, mention, subscription, unique

ISSUE = {"kind": "issue", "id": "I-1", "title": "Launch", "body": "Ship it."}
DOCUMENT, DRAFT = ISSUE | {"kind": "document"}, ISSUE | {"kind": "issue-draft"}
HISTORY, TASK = "load_thread_history", "propose_task"
REWRITING = {"propose_new_document", "rename_document"}
ROUND = ["ledger.hold_opened", "request.call_answered", "ledger.charged"]


@pytest.fixture
def ask(ws, standin):
    """Asks a question that the model answers with these steps; gives the request and its calls."""

    async def ask(*steps, **fields):
        standin.script(text := unique("q"), *steps)
        return await ws.apply(direct(text, **fields)), standin.calls_for(text)

    return ask


def offered(call):
    return {tool["function"]["name"] for tool in call.body.get("tools", ())}


def made_calls(call):
    return [made for turn in call.body["messages"] for made in turn.get("tool_calls", ())]


@pytest.mark.parametrize(
    ("fields", "tools"),
    [
        ({}, {TASK}),
        ({"about": ISSUE}, {TASK, "propose_subtasks", *REWRITING}),
        ({"about": DOCUMENT | {"kind": "Document "}}, {TASK, *REWRITING}),
        ({"about": DOCUMENT | {"body": "word " * 30_000}}, {TASK, "rename_document"}),
        ({"about": {"kind": "document", "id": 7, "title": "Launch"}}, {TASK, "rename_document"}),
        (
            {"about": DRAFT | {"kind": "issue_draft"}, "attachments": [{"url": "x"}]},
            {"edit_issue_draft"},
        ),
        ({"about": ISSUE, "level": "plain"}, set()),
        ({"about": DRAFT, "level": "plain"}, set()),
    ],
)
async def test_tools_are_offered_by_context_and_level(ask, fields, tools):
    _, [call] = await ask(**fields)
    assert offered(call) == {HISTORY, *tools}
    assert ("Launch" in call.turns[-1]) == ("about" in fields)


@pytest.mark.parametrize(
    ("off", "about", "tools"),
    [
        ("tasks", "issue", REWRITING),
        ("tasks", "issue-draft", set()),
        ("documents", "issue", {TASK, "propose_subtasks"}),
        ("documents", "issue-draft", {"edit_issue_draft"}),
    ],
)
def test_a_feature_turns_off_only_its_own_tools(off, about, tools):
    occasion = Occasion(Features(**{off: False}), about, can_import=False)
    assert {tool.name for tool in offered_on(occasion)} == {HISTORY, *tools}


async def test_a_proposal_rides_on_the_reply_and_each_step_is_on_the_timeline(ws, ask):
    task = {"title": "Отчёт", "priority": "High", "estimation": "3", "due_date": "2026-08-01"}
    task |= {"labels": ["q3"], "subtasks": ["Draft"], "description": None}
    request, calls = await ask(calling((TASK, task), text="One moment."), Streamed("Here."))
    proposal = {"id": "p1", "tool": TASK, "title": "Отчёт", "priority": "high", "estimation": 3}
    proposal |= {"due_date": "2026-08-01", "labels": ["q3"], "subtasks": [{"title": "Draft"}]}
    [posted] = await ws.outbox()
    assert request["reply"] == {"text": "One moment.\n\nHere.", "proposals": [proposal]}
    assert posted["proposals"] == [proposal]
    assert (
        request["billedTokens"] == sum(call.tokens for call in calls) == (await ws.window())["used"]
    )

    path = f"/api/v1/requests/{request['id']}/events"
    steps = await ws.items(path, token=ws.token("ann"))
    tool = ["request.text_written", "request.tool_called", "request.tool_answered"]
    expected = ["request.accepted", *ROUND, *tool, *ROUND, "request.completed"]
    assert [step["type"] for step in steps] == expected
    assert (json.loads(steps[5]["arguments"]), steps[6]["result"]) == (task, calls[1].results[0])
    overseen = await ws.items(path, token=ws.token("boss", "admin"))
    assert (overseen[5]["tool"], overseen[6]["ok"]) == (TASK, True)
    assert not {"arguments", "result"} & {name for step in overseen for name in step}


async def test_later_prompts_see_what_became_of_a_proposal(ws, ask):
    request, _ = await ask(calling((TASK, {"title": "One"}), (TASK, {"title": "Two"})))
    resolved = event("proposal.resolved", requestId=request["id"], proposalId="p2", applied=False)
    assert (await ws.post(resolved, token=ws.token("bob"))).refusal == (404, "not_found")
    assert (await ws.post(resolved | {"proposalId": "p3"})).refusal == (404, "not_found")
    await ws.apply(resolved, token=ws.token("ann"))
    _, [call] = await ask()
    assert '"One","outcome":"not decided"' in call.turns[-1]
    assert '"Two","outcome":"declined"' in call.turns[-1]
    reply = (await ws.items("/api/v1/conversations/dm-ann/messages"))[1]
    assert [each["applied"] for each in reply["proposals"]] == [None, False]


async def test_subtasks_that_exist_are_left_out(ask):
    about = ISSUE | {"subtasks": ["Write  docs", {"title": "Тесты", "id": "I-2"}]}
    wanted = {"subtasks": ["write docs", {"title": "тесты "}, {"title": "Deploy"}, "deploy"]}
    step = calling(("propose_subtasks", wanted), ("propose_subtasks", wanted))
    request, calls = await ask(step, about=about)
    assert [each["subtasks"] for each in request["reply"]["proposals"]] == [[{"title": "Deploy"}]]
    assert "None of these" in calls[1].results[1]


async def test_a_draft_is_edited_but_a_body_that_was_cut_is_not_replaced(ask):
    edits = [("edit_issue_draft", each) for each in ({"description": "New"}, {"title": "T"}, {})]
    for body, fields in [("Short.", ["description", "title"]), ("word " * 30_000, ["title"])]:
        request, _ = await ask(calling(*edits), about=DRAFT | {"body": body})
        assert [list(each)[2] for each in request["reply"]["proposals"]] == fields


def part(markdown, has_more=True, **more):
    return "propose_new_document", {"markdown": markdown, "has_more": has_more} | more


async def test_a_document_in_parts_is_one_proposal(ask):
    renaming = ("rename_document", {"title": "New"})
    steps = calling(part("# A\n"), part("B")), calling(part("C", False), renaming, renaming)
    request, _ = await ask(*steps, about=DOCUMENT)
    assert request["reply"]["proposals"] == [
        {"id": "p1", "tool": "propose_new_document", "markdown": "# A\nB\nC"},
        {"id": "p2", "tool": "rename_document", "title": "New"},
    ]


LOST = ("propose_new_document", '{"markdown": "B')
UNREADABLE = "<tool_call>{'markdown': 'B'}</tool_call>"


@pytest.mark.parametrize(
    "steps",
    [
        [calling(part("A"))],
        [calling(LOST, part("C", False))],
        [calling(part("A")), calling(LOST), calling(part("C", False))],
        [calling(part("A")), Streamed(UNREADABLE), calling(part("C", False))],
        [calling(part("A")), calling(part("C", False, part=3))],
    ],
)
async def test_a_document_with_a_part_missing_is_not_proposed(ask, steps):
    request, _ = await ask(*steps, about=DOCUMENT)
    assert request["reply"]["proposals"] == []


@pytest.mark.parametrize("again", [[part("B", part=2)], [part("A", part=1), part("B")]])
async def test_a_lost_part_is_sent_again_by_its_number(ask, again):
    request, _ = await ask(
        calling(part("A"), LOST), calling(*again, part("C", False)), about=DOCUMENT
    )
    assert request["reply"]["proposals"][0]["markdown"] == "A\nB\nC"


async def test_a_document_too_large_for_a_reply_is_a_tool_error(ask):
    steps = [calling(part("x" * 150_000, has_more)) for has_more in (True, False)]
    request, calls = await ask(*steps, about=DOCUMENT)
    assert ("at most 250000 bytes" in calls[-1].results[-1], request["reply"]["proposals"]) == (
        True,
        [],
    )


async def test_a_thread_remembers_what_it_is_about_but_may_not_rewrite_that(ws, ask):
    await ws.apply(direct(about=ISSUE | {"subtasks": ["Old"]}, messageId="root"))
    step = calling(("propose_subtasks", {"subtasks": ["old", "New"]}))
    request, calls = await ask(step, threadId="root")
    assert offered(calls[0]) == {HISTORY, TASK, "propose_subtasks", "rename_document"}
    assert request["reply"]["proposals"][0]["subtasks"] == [{"title": "New"}]
    _, [top_level] = await ask()
    assert "Launch" not in str(top_level.turns)


async def test_in_a_channel_only_the_platform_resolves_a_proposal(ws, standin):
    standin.respond = lambda call: None if call.results else calling((TASK, {"title": "T"}))
    request = await ws.apply(mention("Make a task"))
    resolved = event("proposal.resolved", requestId=request["id"], proposalId="p1", applied=True)
    assert (await ws.post(resolved, token=ws.token("ann"))).refusal == (403, "forbidden")
    await ws.apply(resolved)


async def test_in_a_thread_history_gives_its_own_past_first(ws, standin):
    await ws.apply(
        channel("own", threadId="t"), channel("other"), channel("", threadId="t", messageId="m")
    )
    standin.respond = lambda call: None if call.results else calling((HISTORY, {"before": "m"}))
    await ws.apply(mention(text := unique("q"), threadId="t"))
    assert json.loads(standin.last(text).results[0])["text"] == "own"


async def test_history_is_paged_back_within_its_own_conversation(ws, ask):
    old = {"conversationId": "dm-ann", "at": "2026-01-05T10:00:00Z"}
    await ws.apply(direct("elsewhere", "bob", at=old["at"], messageId="foreign"))
    await ws.apply(*(direct(f"old {n}", messageId=f"m{n}", **old) for n in range(5)))
    await ws.apply(event("message.deleted", conversationId="dm-ann", messageId="m1"))
    pages = [{"limit": 4}, {"before": "m3"}, {"before": "2026-01-05"}, {"before": "foreign"}]
    _, calls = await ask(calling(*((HISTORY, page) for page in pages)))
    newest, earlier, none, refused = calls[1].results

    def asked(result):
        lines = map(json.loads, result.splitlines())
        return [(line["id"], line["text"]) for line in lines if "from" in line]

    assert len(newest.splitlines()) == 4
    assert asked(earlier) == [("m2", "old 2"), ("m0", "old 0")]
    assert (none, refused[:6]) == ("There are no older messages.", "Error:")
    assert "elsewhere" not in json.dumps(calls[1].body)


async def test_history_gives_200_messages_at_most_and_a_channels_only_to_the_platform(ws, standin):
    await ws.apply(*(channel(f"n{n}", "bob", at="2026-01-05T10:00:00Z") for n in range(230)))
    said = json.dumps({"from": "ann", "text": (text := unique("q"))}, separators=(",", ":"))
    standin.script(said, calling((HISTORY, {"limit": 1000})))
    await ws.apply(question := mention(text))
    path = f"/api/v1/requests/{question['id']}/events"
    [result] = [step["result"] for step in await ws.items(path) if "result" in step]
    texts = [json.loads(line)["text"] for line in result.splitlines()]
    assert texts == [f"n{n}" for n in range(229, 29, -1)]
    assert "n229" not in json.dumps(await ws.items(path, token=ws.token("ann")))


def whole(**made):
    message = {"content": None, "tool_calls": [{"type": "function"} | made]}
    return web.json_response({"choices": [{"message": message, "finish_reason": "tool_calls"}]})


async def test_empty_arguments_are_an_empty_object(ask):
    _, calls = await ask(whole(id="1", function={"name": HISTORY, "arguments": ""}))
    assert calls[1].results == ["There are no older messages."]
    assert made_calls(calls[1])[0]["function"]["arguments"] == "{}"


async def test_arguments_as_an_object_are_that_object(ask):
    request, _ = await ask(whole(id="1", function={"name": TASK, "arguments": {"title": "T"}}))
    assert request["reply"]["proposals"][0]["title"] == "T"


async def test_cut_off_arguments_are_a_tool_error_and_later_prompts_hold_valid_json(ask):
    request, calls = await ask(calling((TASK, '{"title": "Rep'), finish="length"))
    assert "not a whole JSON object" in calls[1].results[0]
    assert json.loads(made_calls(calls[1])[0]["function"]["arguments"]) == {}
    assert (request["status"], request["reply"]["proposals"]) == ("done", [])


async def test_for_an_empty_id_one_is_made_and_used_for_call_and_result(ask):
    steps = [whole(id="", function={"name": HISTORY, "arguments": "{}"}) for _ in range(2)]
    _, calls = await ask(*steps)
    ids = [made["id"] for made in made_calls(calls[2])]
    assert ids == [m["tool_call_id"] for m in calls[2].body["messages"] if m["role"] == "tool"]
    assert len(set(filter(None, ids))) == 2


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ({}, "`title`"),
        ({"title": "T", "due_date": "Friday"}, "due_date"),
        ({"title": "T", "priority": "asap"}, "low, medium"),
        ({"title": "T", "id": "forged"}, "`id`"),
        ("[1]", "JSON object"),
        ('{"title": ' + "[" * 5000 + "]" * 5000 + "}", "JSON object"),
        ('{"title": ' + "[" * 255 + "]" * 255 + "}", "$.title"),
        ({"title": "T", "description": "x" * 300_000}, "send less"),
    ],
    ids=range(8),
)
async def test_bad_arguments_go_back_to_the_model(ask, arguments, named):
    request, calls = await ask(calling((TASK, arguments)))
    assert named in calls[1].results[0]
    assert request["reply"]["proposals"] == []


async def test_nul_and_special_tokens_pass_through_a_tool(ws, ask):
    title = "a\0b <|endoftext|>"
    request, _ = await ask(calling((TASK, {"title": title}), ("\0", {})))
    stored = await ws.get(f"/api/v1/requests/{request['id']}")
    assert stored["reply"]["proposals"][0]["title"] == title


async def test_eight_rounds_and_then_one_without_tools(ask):
    request, calls = await ask(*(calling((HISTORY, {}), text=f"{n}") for n in range(12)))
    assert [bool(offered(call)) for call in calls] == [True] * 8 + [False]
    assert request["reply"]["text"].split() == list("012345678")


async def test_three_invented_or_unoffered_names_end_the_loop(ask):
    names = ["fly", "rename_document", "saveFile"]
    request, calls = await ask(*(calling((name, {"title": "T"})) for name in names))
    assert [bool(offered(call)) for call in calls] == [True, True, True, False]
    assert all("There is no tool" in result for result in calls[3].results)
    assert request["reply"]["proposals"] == []


@pytest.mark.parametrize("form", ["<tool_call>{}</tool_call>", "<|function_call|>{}"])
async def test_a_call_written_into_the_text_is_run(ask, form):
    written = form.replace("{}", json.dumps({"name": TASK, "arguments": {"title": "T"}}))
    request, _ = await ask(Streamed(*written), Streamed("<think>hm</think>", "Done."))
    assert (request["reply"]["text"], len(request["reply"]["proposals"])) == ("Done.", 1)


async def test_a_model_without_native_tools_gets_them_as_text(ws, standin):
    written = f'<tool_call>{{"name":"{TASK}","arguments":{{"title":"T"}}}}</tool_call>'
    standin.script(text := unique("q"), Streamed(written))
    request = await ws.apply(direct(text, level="inline"))
    first, second = [call for call in standin.calls if call.turns[0] == text]
    assert (TASK in first.system, "tools" in first.body) == (True, False)
    assert second.turns[1] == written
    assert second.turns[2].startswith("<tool_response>\nProposed")
    assert len(request["reply"]["proposals"]) == 1


async def test_a_server_that_refuses_tools_is_asked_again_without(ask):
    request, calls = await ask(error(400, message="library/gemma2 does not support tools"))
    assert (request["status"], [bool(offered(call)) for call in calls]) == ("done", [True, False])


async def test_the_last_tokens_buy_an_answer_without_tools(ws, ask):
    await ws.apply(subscription(600))
    _, [call] = await ask()
    assert not offered(call)


@pytest.mark.parametrize(
    ("name", "tokens", "results"),
    [("one-tool-call", (76, 24), 1), ("parallel-tool-calls", (149, 60), 2)],
)
async def test_recorded_calls_are_charged_and_answered(ws, ask, name, tokens, results):
    _, calls = await ask(recording(f"openai/{name}.sse"))
    charge = (await ws.charges())[-1]
    assert (charge["promptTokens"], charge["completionTokens"]) == tokens
    assert len(calls[1].results) == results
