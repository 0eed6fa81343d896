"""The Datalab client, against a stand-in."""

import asyncio
import os
import socket

import pytest
from aiohttp import web

from services.providers import datalab as client_module
from services.providers.datalab import MAX_ATTEMPTS, MAX_REPLY_BYTES, DatalabError, open_datalab
from tests.support.datalab import HANG_UP, failed_conversion, refusal, reply, serve_datalab

PDF = b"%PDF-1.7\n" + os.urandom(2_000_000)
QUOTE = "salaries.pdf says something private"
PAGE_QUOTA = f"Page rate limit exceeded. {QUOTE}"


@pytest.fixture(autouse=True)
def pauses(monkeypatch):
    """Notes the client's pauses, and skips them."""
    asked = []

    async def note(seconds):
        asked.append(seconds)

    monkeypatch.setattr(client_module, "sleep", note)
    return asked


@pytest.fixture
async def datalab():
    async with serve_datalab() as datalab:
        yield datalab


@pytest.fixture
async def elsewhere():
    async with serve_datalab() as other:
        yield other


@pytest.fixture
async def client(datalab):
    async with open_datalab(datalab.api_key, f"{datalab.url}/") as client:
        yield client


async def convert(client, name="salaries.pdf"):
    return await client.markdown(await client.submit(name, PDF))


async def failure(client, cause):
    with pytest.raises(DatalabError, match=cause) as raised:
        await convert(client)
    assert "salaries" not in str(raised.value)
    return raised.value


async def test_a_pdf_becomes_markdown(client, datalab):
    assert await convert(client, "Отчёт за май.pdf") == datalab.markdown
    [sent] = datalab.submissions
    assert (sent.name, sent.data) == ("Отчёт за май.pdf", PDF)
    assert datalab.requests[0].content_length > len(PDF)
    assert sent.fields["output_format"] == "markdown"
    assert sent.fields["disable_image_extraction"] == "true"


@pytest.mark.parametrize(
    ("name", "sent"), [('../a"\r\nb', ".._a___b.pdf"), ("", "document.pdf"), ("A.PDF", "A.pdf")]
)
async def test_any_name_is_sent_as_a_pdfs(client, datalab, name, sent):
    await client.submit(name, PDF)
    assert datalab.submissions[0].name == sent


async def test_another_client_goes_on_from_the_ticket(client, datalab):
    hold, ticket = datalab.hold(), await client.submit("a.pdf", PDF)
    polling = asyncio.create_task(client.markdown(ticket))
    await hold.polled.wait()
    polling.cancel()
    with pytest.raises(asyncio.CancelledError):
        await polling
    hold.release()
    async with open_datalab(datalab.api_key, datalab.url) as successor:
        assert await successor.markdown(ticket) == datalab.markdown
    assert len(datalab.submissions) == 1


async def test_a_wrong_key_is_named(datalab):
    async with open_datalab("wrong", datalab.url) as client:
        await failure(client, "refused the API key")


FINAL_ON_SUBMIT = [
    (lambda: refusal(400, QUOTE), "could not read the file"),
    (lambda: refusal(402, QUOTE), "out of credit"),
    (lambda: refusal(403, QUOTE), "no credit or subscription"),
    (lambda: refusal(413, QUOTE), "too large"),
    (lambda: refusal(422, [{"input": QUOTE}]), "refused the request"),
    (lambda: refusal(500, QUOTE), "failing"),
    (lambda: refusal(504, QUOTE), "failing"),
    (lambda: reply(success=False, error=QUOTE, request_id="1"), "conversion failed"),
    (lambda: web.Response(text="<html>"), "names no conversion"),
    (lambda: HANG_UP, "connection to Datalab failed"),
]


@pytest.mark.parametrize(("fault", "cause"), FINAL_ON_SUBMIT)
async def test_a_submission_that_is_bad_or_may_have_counted_is_not_repeated(
    client, datalab, fault, cause
):
    datalab.submit_faults.append(fault())
    assert not (await failure(client, cause)).passing
    assert len(datalab.submissions) == 1


async def test_a_submission_that_was_turned_away_is_repeated_whole(client, datalab, pauses):
    datalab.submit_faults += [refusal(429, headers={"Retry-After": "42"}), refusal(503)]
    assert await convert(client) == datalab.markdown
    assert [each.data for each in datalab.submissions] == [PDF] * 3
    assert pauses[0] == 42


async def test_a_rate_limit_that_lasts_is_named(client, datalab):
    datalab.submit_faults += [refusal(429, QUOTE) for _ in range(MAX_ATTEMPTS)]
    assert (await failure(client, "rate limit")).passing
    datalab.submit_faults.append(refusal(429, headers={"Retry-After": "3600"}))
    assert (await failure(client, "rate limit")).retry_after_s == 3600


async def test_the_shortest_pauses_outlast_the_minute_of_a_rate_limit(
    client, datalab, pauses, monkeypatch
):
    monkeypatch.setattr(client_module.random, "random", lambda: 0)
    datalab.submit_faults += [refusal(429) for _ in range(MAX_ATTEMPTS)]
    await failure(client, "rate limit")
    assert sum(pauses) >= 60


async def test_a_refused_connection_is_tried_again(pauses):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        async with open_datalab("key", f"http://127.0.0.1:{deaf.getsockname()[1]}") as client:
            await failure(client, "connection to Datalab failed")
    assert len(pauses) == MAX_ATTEMPTS - 1


async def test_polling_outlasts_passing_faults(client, datalab):
    for _ in range(3):
        datalab.poll_faults += [refusal(500), refusal(529), refusal(429), HANG_UP]
        datalab.poll_faults += [web.Response(text="<html>")]
        datalab.poll_faults += [reply(status="processing", success=False)]
    assert await convert(client) == datalab.markdown
    assert len(datalab.submissions) == 1


FINAL_ON_POLL = [
    (lambda: failed_conversion(QUOTE), "conversion failed"),
    (lambda: reply(status="failed", error=QUOTE), "conversion failed"),
    (lambda: failed_conversion(PAGE_QUOTA), "pages in progress"),
    (lambda: refusal(429, PAGE_QUOTA), "pages in progress"),
    (lambda: refusal(404, QUOTE), "expired"),
    (lambda: reply(status="complete", success=True, markdown=None), "empty"),
    (lambda: reply(status="complete", success=True, markdown="![](a.jpg)\n"), "empty"),
    (lambda: reply(status="complete", markdown="x" * MAX_REPLY_BYTES), "too large"),
    (lambda: reply(status="complete", result_url="result.json"), "not HTTPS"),
]


@pytest.mark.parametrize(("fault", "cause"), FINAL_ON_POLL)
async def test_a_failed_conversion_ends_the_polling(client, datalab, fault, cause):
    datalab.poll_faults.append(fault())
    assert not (await failure(client, cause)).passing


async def test_a_signed_result_is_fetched_without_the_key(client, datalab, elsewhere):
    datalab.results_at, elsewhere.markdown = elsewhere, "From storage."
    elsewhere.download_faults += [refusal(403), refusal(500)]
    assert await convert(client) == "From storage."
    assert ["X-API-Key" in each.headers for each in elsewhere.requests] == [False] * 3


async def test_neither_a_check_url_nor_a_redirect_leads_the_key_away(client, datalab, elsewhere):
    ticket = await client.submit("a.pdf", PDF)
    away = f"{elsewhere.url}/api/v1/convert/{ticket}"
    datalab.submit_faults.append(reply(success=True, request_check_url=away))
    assert await convert(client) == datalab.markdown
    for faults in (datalab.submit_faults, datalab.poll_faults):
        faults.append(web.Response(status=307, headers={"Location": away}))
        await failure(client, "HTTP 307")
    assert elsewhere.requests == []


async def test_the_proxy_variables_are_honoured(client, datalab, elsewhere, monkeypatch):
    monkeypatch.setenv("https_proxy", elsewhere.url)
    monkeypatch.setenv("http_proxy", elsewhere.url)
    monkeypatch.setenv("no_proxy", "")
    async with open_datalab(datalab.api_key, datalab.url.replace("http", "https")) as secure:
        await failure(secure, "ClientHttpProxyError")
    assert {each.method for each in elsewhere.requests} == {"CONNECT"}
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    assert await convert(client) == datalab.markdown


@pytest.mark.parametrize(
    ("given", "kept"),
    [
        ("A ![](_page_0_Picture_1.jpeg)B", "A B"),
        ("![Sales [2026] by month](3f_img.jpg)", "Sales [2026] by month"),
        ('| <img src="a.png" alt=""/> | 1 |', "|  | 1 |"),
        ("[A link](https://example.com), `![a](b)`", "[A link](https://example.com), `![a](b)`"),
        ("```\nvec![f](x)\n```\n![](a.png)", "```\nvec![f](x)\n```\n"),
    ],
)
async def test_no_dead_image_link_is_left(client, datalab, given, kept):
    datalab.markdown = given
    assert await convert(client) == kept
