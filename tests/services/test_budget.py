"""The hard limit, as a platform meets it."""

import asyncio
import hashlib
import json
from collections import Counter
from datetime import UTC, datetime, timedelta

import pytest

from tests.support.standin import completion
from tests.support.workspace import direct, event, mention, subscription


async def test_300_questions_on_two_replicas_against_a_budget_for_100(site):
    site.configure(concurrency=64)
    site.standin.delay_s = 0.02
    replicas = await asyncio.gather(site.start(), site.start())
    ws, limit = site.workspace(), 18_000
    await ws.apply(subscription(limit))

    answers = await asyncio.gather(
        *(ws.post(direct(user=f"user-{n}"), via=replicas[n % 2]) for n in range(300))
    )

    statuses, window = Counter(answer.status for answer in answers), await ws.window()
    tally = sum(call.tokens for call in site.standin.calls)
    print(f"{dict(statuses)}; {tally} of {limit} tokens used")
    assert statuses.keys() == {200, 402}
    assert 90 <= statuses[200] == len(site.standin.calls) <= 110
    assert sum(entry["billedTokens"] for entry in await ws.entries("charged")) == tally
    assert (window["used"], window["held"], window["overage"]) == (tally, 0, 0)
    assert 0.9 * limit <= tally <= limit
    assert site.standin.most_in_flight > 1
    assert Counter(each["type"] for each in await ws.outbox()) == {
        "reply.posted": statuses[200],
        "request.failed": statuses[402],
        "notice.posted": statuses[402],
        "budget.alert": 2,
    }


async def test_two_requests_on_two_replicas_with_room_for_one(site):
    replicas = await asyncio.gather(site.start(), site.start())
    ws = site.workspace()
    await ws.apply(subscription(350))
    answers = await asyncio.gather(*(ws.post(direct(user=each.url), via=each) for each in replicas))
    assert sorted(answer.status for answer in answers) == [200, 402]
    assert len(site.standin.calls) == 1


async def test_a_providers_concurrency_holds_over_all_replicas(site):
    site.configure(concurrency=1)
    site.standin.delay_s = 0.02
    await asyncio.gather(site.start(), site.start())
    ws = site.workspace()
    await asyncio.gather(*(ws.apply(direct(user=str(n))) for n in range(20)))
    assert site.standin.most_in_flight == 1


@pytest.mark.parametrize(("language", "words"), [(None, "run out"), ("RU-ru", "закончились")])
async def test_with_no_tokens_a_user_gets_402_and_a_notice_until_a_top_up(
    ws, standin, language, words
):
    await ws.apply(subscription(0), event("preference.changed", userId="ann", language=language))
    assert (await ws.post(question := direct())).refusal == (402, "tokens_exhausted")
    assert standin.calls_for(question["text"]) == []
    failed, notice = await ws.outbox()
    assert (failed["requestId"], failed["error"]["code"]) == (question["id"], "tokens_exhausted")
    assert (notice["userId"], notice["code"]) == ("ann", "tokens_exhausted")
    assert words in notice["text"]

    await ws.publish(event("tokens.purchased", tokens=5000))
    billed = (await ws.apply(direct()))["billedTokens"]
    window = await ws.window()
    assert (window["used"], window["balance"]) == (billed, 5000 - billed)
    assert (await ws.post(question)).refusal == (402, "tokens_exhausted")


async def test_a_low_budget_never_lowers_the_level(ws, standin):
    await ws.apply(subscription(1000))
    assert (await ws.post(dear := direct(level="pro"))).refusal == (402, "tokens_exhausted")
    assert standin.calls_for(dear["text"]) == []
    assert (await ws.apply(direct()))["status"] == "done"


async def test_a_failure_goes_where_the_question_was_and_its_notice_to_the_user(ws):
    await ws.apply(subscription(0))
    await ws.publish(question := mention("hi", threadId="t", language="ru"))
    failed, notice = await ws.outbox(at_least=2)
    place = {"userId": "ann", "conversationId": "general", "threadId": "t"}
    assert failed == failed | place | {"type": "request.failed", "requestId": question["id"]}
    assert notice.keys() == {"type", "id", "at", "userId", "code", "text"}
    assert "закончились" in notice["text"]


async def test_a_hold_shows_while_its_call_runs_and_another_waits_for_it(ws, standin):
    await ws.apply(subscription(1500))
    first, second = direct(), direct(user="bob")
    gate = standin.hold(first["text"])
    await ws.publish(first)
    await gate.reached.wait()
    await ws.publish(second)
    await asyncio.sleep(0.5)
    window = await ws.window()
    assert 1000 < window["held"] == 1500 - window["available"]
    assert standin.calls_for(second["text"]) == []
    gate.opened.set()
    assert len(await ws.outbox("reply.posted", at_least=2)) == 2


async def test_output_is_cut_to_fit_and_a_server_that_ignores_the_cap_shows_as_overage(ws, standin):
    await ws.apply(subscription(500))
    question = direct()
    standin.script(question["text"], completion(prompt_tokens=40, completion_tokens=900))
    await ws.apply(question)
    assert standin.last(question["text"]).body["max_tokens"] < 500
    await ws.apply(event("tokens.purchased", tokens=300))
    window = await ws.window()
    assert window["used"] == 940
    assert (window["overage"], window["available"]) == (440, 300)


async def test_a_window_turns_by_itself_and_is_listed_as_past(ws):
    end = datetime.now(UTC) + timedelta(seconds=4)
    await ws.apply(subscription(5000, periodEnd=end.isoformat()))
    billed = (await ws.apply(direct()))["billedTokens"]
    await asyncio.sleep((end - datetime.now(UTC)).total_seconds() + 0.05)

    window = await ws.window()
    assert (datetime.fromisoformat(window["periodStart"]), window["used"]) == (end, 0)
    [unwritten] = await ws.items("/api/v1/windows")
    assert (unwritten["used"], unwritten["periodEnd"]) == (billed, window["periodStart"])
    await ws.apply(subscription(7, periodStart=datetime.now(UTC).isoformat()))
    assert (await ws.items("/api/v1/windows?limit=1"))[1:] == [unwritten]


async def test_a_period_start_with_an_offset_is_printed_in_utc(ws):
    await ws.apply(subscription(1000, periodStart="2026-08-01T00:00:00+09:00"))
    window = await ws.window()
    assert window["periodStart"].endswith("T15:00:00Z")
    assert window["periodEnd"].endswith("T15:00:00Z")


async def test_each_commit_names_the_hash_of_the_one_before(ws):
    await ws.apply(subscription(5000), direct(), event("tokens.purchased", tokens=1), direct())
    commits = await ws.ledger()
    hashes = [None, *(hashlib.sha256(commit).hexdigest() for commit in commits)]
    assert len(commits) >= 5
    assert [json.loads(commit)["previousHash"] for commit in commits] == hashes[:-1]
    [purchase] = await ws.entries("tokens_purchased")
    assert purchase["cause"]["actor"] == "platform"
