"""The pages of profiles and of meetings."""

import re

from playwright.async_api import expect

from tests.support.browser import MARKUP
from tests.support.extractions import at_version, finding, own, remembering
from tests.support.meetings import Meeting
from tests.support.processes import eventually
from tests.support.standin import Streamed
from tests.support.workspace import direct, event


async def edit(visitor, field, name, button="Save", /, **typed):
    editor = visitor.page.locator(f"#{field} .editor", has_text=name).first
    await editor.locator("summary").click()
    for label, text in typed.items():
        await editor.get_by_label(label.title()).fill(text)
    return await visitor.press(button, f"#{field} .editor[open]")


async def test_an_owner_sees_where_each_fact_came_from_and_changes_them(site, visit):
    _, ws, model = await remembering(site)
    found = {"summary": MARKUP, "currentProjects": ["Atlas", "Borealis"]}
    model.answers.append(finding(**found, preferences={MARKUP[:40]: "short", "lines": 3}))
    await ws.apply(direct(f"I work on Atlas {MARKUP}"))
    await ws.apply(direct("And on Borealis."))
    await at_version(ws, 1)

    ann = await visit(ws, "ann")
    await ann.follow("People")
    assert MARKUP in await ann.follow("My profile")
    sources = ann.page.locator("#currentProjects blockquote")
    await expect(sources).to_have_text([f"I work on Atlas {MARKUP}", "And on Borealis."])

    assert "Set by ann" in await edit(ann, "currentProjects", "Atlas", value="Atlas 2")
    await edit(ann, "currentProjects", "Borealis", "Remove")
    await edit(ann, "currentProjects", "Add", value=" Cirrus ")
    await edit(ann, "preferences", "short", "Remove")
    await edit(ann, "preferences", "lines")
    await edit(ann, "metadata", "Add", name="desk", value="4")
    await edit(ann, "summary", "Edit", value="Two\nlines")
    profile = (await own(ws)).json
    assert [
        profile[name] for name in ("summary", "currentProjects", "preferences", "metadata")
    ] == [*("Two\nlines", ["Atlas 2", "Cirrus"], {"lines": 3}, {"desk": "4"})]
    assert "removed Borealis" in await ann.text("#history")

    await own(ws, "PATCH", {"summary": "From elsewhere"})
    assert "changed in the meantime" in await edit(ann, "summary", "Edit", value="Mine")
    assert await ann.text("#unsaved span") == "Mine"
    assert "at most 100 characters" in await edit(ann, "frequentIntents", "Add", value="x" * 101)

    assert "Memory is off" in await ann.press("Stop learning about me")
    assert not (await ws.get("/api/v1/employees/ann/preferences"))["memoryEnabled"]
    assert "Memory is off" not in await ann.press("Turn memory on")
    await ann.page.get_by_text("Clear my profile").click()
    assert "Cirrus" not in await ann.press("Yes, clear it")
    assert (await own(ws)).json["facts"] == []


async def test_a_first_fact_makes_a_profile_and_a_manager_edits_those_in_scope(ws, visit):
    await ws.apply(
        event("department.updated", departmentId="team", parentId="top", name="Team"),
        event("user.updated", userId="ann", departmentId="team", name="Ann"),
        event("user.updated", userId="boss", departmentId="top"),
    )
    ann, boss = await visit(ws, "ann"), await visit(ws, "boss", "canManageEmployeeProfiles")
    assert "No profiles yet" in await boss.open("/people")
    await ann.open("/people/one")
    await edit(ann, "summary", "Add", value="Analyst")
    await boss.open("/people")
    await boss.follow("Team")
    text = await boss.follow("Ann")
    assert ("Analyst" in text, "Set by" in text, "Clear my profile" in text) == (True, False, False)
    await edit(boss, "summary", "Edit", value="Lead analyst")
    assert "Lead analystSet by boss" in await ann.open("/people/one")


async def test_a_meeting_shows_its_minutes_and_summary_to_those_who_took_part(ws, standin, visit):
    standin.respond = lambda call: Streamed(
        "# Итоги" if "ru" in re.findall(r"\w+", call.system) else "# Plan\n\n- **ann** writes"
    )
    meeting = await Meeting(ws).connect(participants=["bob"])
    await meeting.send(standin.ear.say("Second"), 3700, "cat")
    await meeting.send(standin.ear.say("First"), 5)
    await meeting.disconnect()

    async def summary_id():
        return (await meeting.minutes())["documentId"]

    await eventually(summary_id)
    bob = await visit(ws, "bob")
    await bob.follow("Meetings")
    await bob.follow(meeting.id)
    assert await bob.text("#minutes ol") == "00:05 ann First 1:01:40 cat Second"
    assert await bob.text("#summary strong") == "ann"

    await bob.page.locator(".account summary").click()
    await bob.press("Русский")
    await bob.press("Подвести итоги")
    await expect(bob.page.locator(".prose h3")).to_have_text("Итоги")
