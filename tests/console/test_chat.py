"""The chat page."""

from playwright.async_api import expect

from services.console.pages.refunds import CHARGES_FOR_EACH
from tests.support.browser import MARKUP
from tests.support.standin import Gate, Streamed, calling, error
from tests.support.workspace import direct, event, subscription, unique


async def test_a_reply_streams_as_markdown_and_ends_with_its_cost(ws, standin, visit):
    ann, question, gate = await visit(ws, "ann"), unique(), Gate()
    standin.script(question, Streamed("Some **bold** words", gate, "\n\n| a |\n|--:|\n| b |"))
    await ann.page.get_by_label("Level").select_option("pro")
    await ann.ask(question)
    await expect(ann.page.locator(".reply strong")).to_have_text("bold")
    await ann.page.reload()  # and it is picked up from its start
    await expect(ann.page.locator(".reply strong")).to_have_text("bold")
    gate.opened.set()

    await expect(ann.page.locator(".reply td.right")).to_have_text("b")
    await expect(ann.page.locator(".cost")).to_be_visible()
    [request] = await ws.items("/api/v1/requests")
    assert await ann.text(".cost") == f"{request['billedTokens']:,} tokens · Pro"
    live = await ann.text(".reply")
    await ann.page.reload()
    assert await ann.text(".reply") == live
    await expect(ann.page.get_by_label("Level")).to_have_value("pro")

    assert "refunded" not in live
    [charge] = await ws.items("/api/v1/charges")
    await ws.apply(event("charge.refunded", chargeId=charge["id"], reason="A poor answer"))
    for elsewhere in (0, CHARGES_FOR_EACH):  # so many that one read does not reach it
        for _ in range(elsewhere):
            await ws.apply(direct(conversationId="another"))
        await ann.page.reload()
        assert f"{charge['billedTokens']:,} refunded" in await ann.text(".reply")
    assert "Tokens held" in await ann.follow("tokens · Pro")


async def test_stop_cancels_and_keeps_what_is_being_typed_and_the_next_goes_on(ws, standin, visit):
    ann, first, second = await visit(ws, "ann"), unique(), unique()
    standin.script(first, Streamed("Begun", Gate()))
    await ann.ask(first)
    await ann.ask(second)
    await expect(ann.page.locator(".reply").first).to_contain_text("Begun")
    await (box := ann.page.get_by_label("Message", exact=True)).fill("half a thought")
    await ann.page.get_by_role("button", name="Stop").first.click()

    await expect(ann.page.locator(".reply").first).to_contain_text("Cancelled")
    await expect(ann.page.locator(".reply").last).to_contain_text(f"Re: {second}")
    await expect(box).to_have_value("half a thought")
    assert standin.last(first).disconnected.is_set()


async def test_a_thread_has_its_root_and_stays_out_of_the_chat(ws, standin, visit):
    await ws.apply(direct("root"), direct("aside"))
    ann = await visit(ws, "ann")
    await ann.follow("root")
    await ann.follow("Start a thread")
    await ann.ask(question := unique())
    await expect(ann.page.locator(".cost")).to_have_count(2)
    assert standin.last(question).turns == ["root", "Re: root", question]
    assert "aside" not in await ann.text("#turns")
    await ann.follow("Back to the chat")
    assert question not in await ann.text("#turns")
    assert f"Re: {question}" in await ann.follow("2 messages in the thread")


async def test_a_proposal_is_a_card_whose_outcome_is_recorded(ws, standin, visit):
    ann, question = await visit(ws, "ann"), unique()
    task = {"title": MARKUP, "description": MARKUP, "labels": [MARKUP], "subtasks": [MARKUP]}
    calls = ("propose_task", task), ("propose_task", {"title": "Other", "due_date": "2027-02-01"})
    standin.script(question, calling(*calls))
    await ann.ask(question)
    await expect(ann.page.locator(".proposal h3")).to_have_text([MARKUP, "Other"])
    await ann.press("Mark as applied")
    await ann.press("Decline")
    await expect(ann.page.locator(".proposal .badge")).to_have_text(["Applied", "Declined"])
    [chat] = await ws.items("/api/v1/conversations", token=ws.token("ann"))
    _, reply = await ws.items(f"/api/v1/conversations/{chat['conversationId']}/messages")
    assert [each["applied"] for each in reply["proposals"]] == [True, False]


async def test_markup_in_a_question_and_in_a_reply_stays_text(ws, standin, visit):
    ann, gate = await visit(ws, "ann"), Gate()
    links = "[a](javascript:alert(1)) ![b](http://127.0.0.1:9/leak) [c](/sign-out)"
    standin.script(question := f"{MARKUP} {unique()}", Streamed(f"{MARKUP} {links}", gate, "."))
    await ann.ask(question)
    reply = ann.page.locator(".reply .prose")
    for step in (gate.opened.set, ann.page.reload, lambda: None):
        await expect(reply).to_contain_text("<img class=planted")
        assert await reply.locator("a").all_inner_texts() == ["b"]
        assert await ann.text(".question .as-written") == question
        if waiting := step():
            await waiting


async def test_a_refused_question_is_kept_and_a_failed_one_says_why(ws, standin, visit):
    ann = await visit(ws, "ann")
    await ws.apply(event("settings.changed", maxLevel="low"))
    await ann.page.evaluate("document.querySelector('option').value = 'gone'")
    await ann.ask(text := f"\ntwo lines\n{MARKUP}")
    await expect(ann.page.get_by_role("alert")).to_contain_text("There is no such level")
    await expect(ann.page.get_by_label("Message", exact=True)).to_have_value(text)

    standin.script(question := unique(), error(401))
    await ann.ask(question)
    await expect(ann.page.get_by_role("alert")).to_contain_text("The model did not answer")
    await ws.apply(subscription(0))
    await ann.ask(unique())
    await expect(ann.page.get_by_role("alert").last).to_contain_text("run out of tokens")


async def test_without_scripts_it_works_by_forms_and_one_sent_twice_asks_once(ws, visit):
    ann = await visit(ws, java_script_enabled=False)
    await ann.open("/")
    await ann.page.get_by_label("Token").fill(ws.token("ann"))
    await ann.press("Sign in")
    await ann.page.get_by_label("Message", exact=True).fill("one\ntwo")
    async with ann.page.expect_request("**/chat/ask") as sent:
        await ann.press("Send")
    form = {"Origin": ws.url, "Content-Type": "application/x-www-form-urlencoded"}
    again = await ann.page.request.post(
        (sent := await sent.value).url, data=sent.post_data, headers=form
    )
    assert again.url == ann.page.url
    [request] = await ws.items("/api/v1/requests")
    assert [name async for name, _ in ws.stream(request["id"])][-1] == "end"
    assert "Re: two" in await ann.open(ann.page.url.removeprefix(ws.url))
    assert (await ws.items(f"/api/v1/conversations/{request['id']}/messages"))[0][
        "text"
    ] == "one\ntwo"


async def test_a_long_chat_comes_in_pages_that_part_no_question_from_its_reply(ws, standin, visit):
    for number in range(22):
        await ws.apply(direct(f"q{number}", conversationId="a/../b?#"))
    standin.script(unanswered := unique(), error(401))
    await ws.post(direct(unanswered, conversationId="a/../b?#"))
    ann, turns = await visit(ws, "ann"), set()
    await ann.follow("q0")
    await expect(ann.page.locator(".reply").last).to_be_in_viewport()
    for link in ("Earlier messages", "Latest messages"):
        for turn in await ann.page.locator("article").all():
            turns.add(tuple(await turn.locator(".question .as-written, .prose").all_inner_texts()))
        await ann.follow(link)
    assert turns == {(unanswered,), *((f"q{n}", f"Re: q{n}") for n in range(22))}
    for path in ("/?chat=a%2F..%2Fb%3F%23&thread=none", "/requests/one?id=", "/meetings/one?id="):
        await ann.open(path, 404)


async def test_a_draft_outlives_the_session_and_goes_once_it_is_sent(ws, visit):
    await ws.apply(direct("first"))
    ann = await visit(ws, "ann")
    await ann.follow("first")
    await ann.page.context.clear_cookies()
    await ann.ask("a long thought")
    await ann.page.get_by_label("Token").fill(ws.token("ann"))
    await ann.press("Sign in")
    await expect(box := ann.page.get_by_label("Message", exact=True)).to_have_value(
        "a long thought"
    )
    await ann.press("Send")
    await expect(ann.page.locator(".question .as-written")).to_have_text(
        ["first", "a long thought"]
    )
    await expect(box).to_have_value("")
