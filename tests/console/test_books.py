"""The pages of usage, requests and the ledger."""

import csv
import hashlib
from datetime import UTC, datetime, timedelta

from playwright.async_api import expect

from tests.domain.books import Books
from tests.support.standin import calling, error
from tests.support.workspace import direct, event, subscription, unique

DAY = timedelta(days=1)


def day(moment):
    return f"{moment:%b} {moment.day}, {moment.year}"


async def two_windows(site):
    """One that has closed, then ten days at 10,000 tokens a day out of 150,000."""
    start = datetime.now(UTC) - 40 * DAY
    books, ws = Books(now=start), site.workspace()
    books.subscribe(150_000, start).spend(777, user_id="ann")
    for number in range(10):
        books.now = start + (30.5 + number) * DAY
        books.spend(9000, user_id=f"user-{number}", department_id="ops", level="pro")
        books.spend(1000, user_id="ann", level="low")
    await site.open_store()
    await site.load(ws, books.decisions)
    await site.start()
    return ws, start


async def test_usage_and_the_ledger_show_a_history_as_it_was(site, visit):
    ws, start = await two_windows(site)
    boss, ann = await visit(ws, "boss", "auditor"), await visit(ws, "ann")

    assert "Used100,000 Available50,000 Plan limit150,000" in await boss.open("/usage")
    assert (
        await boss.text("#forecast") == f"At 10,000 a day, it runs out on {day(start + 45 * DAY)}"
    )
    assert await boss.page.locator("#by-day .chart rect").count() == 10
    assert [row[:2] for row in await boss.rows("#by-level")] == [
        ["Pro", "90,000"],
        ["Basic", "10,000"],
    ]
    assert (await boss.rows("#by-department"))[0][:2] == ["ops", "90,000"]
    assert (await boss.rows("#by-reason")) == [["Chat", "100,000", "–", "20"]]
    await boss.follow("Show all", "#by-user")
    assert [row[0] for row in await boss.rows()] == ["ann", *(f"user-{n}" for n in range(10))]

    assert "Your own spending" in await ann.open("/usage")
    assert await ann.rows("#by-level") == [["Basic", "10,000", "–", "10"]]
    await ann.open("/usage/statement", 403)

    await boss.open("/usage")
    assert "Used777" in await boss.follow(day(start), "#past")
    async with boss.page.expect_download() as coming:
        await boss.page.get_by_role("link", name="Statement as CSV").click()
    with (await (await coming.value).path()).open(encoding="utf-8-sig") as file:
        _, charge, closing = csv.DictReader(file)
    assert (charge["billedTokens"], closing["status"]) == ("777", "closed")

    heads = [hashlib.sha256(commit).hexdigest() for commit in await ws.ledger()]
    await boss.open("/ledger")
    assert await boss.text("#head") == heads[-1]
    seen = await boss.rows("#entries")
    await boss.follow("Next page")
    commits = {row[0].split()[0] for row in seen + await boss.rows("#entries")}
    assert commits == {str(number + 1) for number in range(len(heads))}
    await boss.page.get_by_label("State at").fill(f"{start + DAY:%Y-%m-%dT%H:%M}")
    assert "Used777 Available149,223" in await boss.press("Show")
    assert await boss.text("#head") == heads[2]
    assert "no entry by then" in await boss.open("/ledger?at=2001-01-01")
    assert "Expected a date" in await boss.open("/ledger?at=yesterday", 400)


async def test_a_backdated_subscription_leaves_earlier_spending_in_the_earlier_window(ws, visit):
    before = await ws.apply(direct())
    await ws.apply(subscription(None))
    after = await ws.apply(direct(level="pro"))
    admin = await visit(ws, "boss", "admin")
    assert "AvailableNo limit" in await admin.open("/usage")
    assert [row[:2] for row in await admin.rows("#by-level")] == [
        ["Pro", f"{after['billedTokens']:,}"]
    ]
    await admin.follow("–", "#past")
    assert [row[:2] for row in await admin.rows("#by-level")] == [
        ["Basic", f"{before['billedTokens']:,}"]
    ]


async def test_verify_passes_a_sound_ledger_and_names_a_fault(site, visit):
    await site.start()
    await (ws := site.workspace()).apply(direct())
    auditor = await visit(ws, "eve", "auditor")
    await auditor.open("/ledger")
    await auditor.page.get_by_label("A head noted").fill(
        f" {(await auditor.text('#head')).upper()}"
    )
    text = await auditor.press("Verify")
    assert ("The ledger is intact." in text, text.count("Checked:")) == (True, 4)

    await auditor.page.get_by_label("A head noted").fill("abc")
    assert "64 hex digits" in await auditor.press("Verify")
    [schema] = await site.schemas()
    await site.sql(f"UPDATE {schema}.entries SET billed_tokens = 1 WHERE charges = 1")
    await auditor.page.get_by_label("A head noted").fill("")
    await auditor.press("Verify")
    await expect(auditor.page.locator("#report.bad")).to_contain_text("has been altered")


async def test_requests_are_filtered_and_one_shows_its_timeline(ws, standin, visit):
    retried, failed = unique(), unique()
    standin.script(retried, error(503), calling(("propose_task", {"title": "Plan"})))
    standin.script(failed, error(401))
    request = await ws.apply(direct(retried))
    await ws.post(direct(failed, "bob"))
    charge = (await ws.charges())[0]
    await ws.apply(event("charge.refunded", chargeId=charge["id"], reason="Goodwill"))

    boss, today = await visit(ws, "boss", "platform"), datetime.now(UTC).date()
    for query, users in [
        ("", ["bob", "ann"]),
        ("kind=memory", []),
        ("user=+ann", ["ann"]),
        (f"first={request['createdAt'][:10]}&last={today}", ["bob", "ann"]),
        (f"last={today - 2 * DAY}", []),
    ]:
        await boss.open(f"/requests?{query}")
        assert [row[3] for row in await boss.rows()] == users
    await boss.follow("Reset")
    await boss.page.get_by_label("Status").select_option("done")
    await boss.press("Filter")
    text = await boss.follow(str(today.year), "tbody")
    assert await boss.page.locator(".timeline b").all_inner_texts() == [
        *("Accepted", "Tokens held", "The call failed", "Hold released"),
        *("Tokens held", "The model answered", "Charged", "Tool called", "Tool answered"),
        *("Tokens held", "The model answered", "Charged", "Done", "Refunded"),
    ]
    assert all(each in text for each in ("To be tried again", "Goodwill", '"Plan"'))
    billed = [int(row[4].replace(",", "")) for row in await boss.rows("#charges")]
    assert sum(billed) == request["billedTokens"]
