"""From an uploaded PDF to a document."""

import json
import signal

import pytest

from tests.support.datalab import failed_conversion, serve_datalab
from tests.support.standin import calling
from tests.support.workspace import direct, event, unique

PDF = b"%PDF-1.7\nwords"


@pytest.fixture
async def datalab(site):
    async with serve_datalab() as datalab:
        site.variables |= {"DATALAB_API_KEY": datalab.api_key, "DATALAB_URL": datalab.url}
        yield datalab


async def upload(ws, user="ann"):
    answer = await ws.call("POST", "/api/v1/files?name=scan.pdf", PDF, token=ws.token(user))
    return answer.json


def saving(file, **more):
    return calling(("saveFile", {"fileId": file["fileId"], "name": "Report"} | more))


async def test_a_file_attached_earlier_becomes_a_document_in_a_listed_folder(site, datalab):
    await site.start()
    ws, standin = site.workspace(), site.standin
    await ws.apply(event("settings.changed", folders=["Legal", "Отчёты"]))
    file = await upload(ws)
    standin.script("Import this", calling(("getDataBeforeImport", "")))
    await ws.apply(direct("Import this", attachments=[file], at="2026-01-05T10:00:00Z"))
    listed = {
        "folders": ["Legal", "Отчёты"],
        "files": [{"fileId": file["fileId"], "name": "scan.pdf"}],
    }
    assert json.loads(standin.calls[-1].results[0]) == listed
    assert file["fileId"] in standin.calls[0].turns[0]

    steps = saving(file, folder="Nowhere"), saving(file, folder="отчёты"), saving(file)
    standin.script("The second", *steps)
    request = await ws.apply(direct("The second"))
    no_folder, created, gone = standin.calls[-1].results
    assert ("no such folder" in no_folder, "created" in created, "already" in gone) == (True,) * 3
    [document], [submitted] = await ws.outbox("document.created"), datalab.submissions
    assert (document["title"], document["folder"], submitted.data) == ("Report", "Отчёты", PDF)
    assert (document["markdown"], document["requestId"]) == (datalab.markdown, request["id"])
    assert "request.document_created" in await ws.timeline(request["id"])
    path = f"/api/v1/documents/{document['documentId']}"
    assert (await ws.get(path, token=ws.token("ann")))["markdown"] == datalab.markdown
    assert (await ws.call("GET", path, token=ws.token("bob", "admin"))).status == 404


async def test_only_a_file_that_its_owner_attached_here_is_sent_out(site, datalab):
    await site.start()
    ws, standin = site.workspace(), site.standin
    own, foreign, elsewhere = (
        await upload(ws),
        await upload(ws, "bob"),
        await upload(site.workspace()),
    )
    standin.script("q", saving(own), saving(foreign), saving(elsewhere))
    await ws.apply(direct("q", attachments=[foreign["fileId"], elsewhere]))
    assert [result[:6] for result in standin.calls[-1].results] == ["Error:"] * 3
    assert datalab.submissions == []


async def test_a_failed_conversion_is_told_to_the_model_and_a_long_one_comes_in_parts(
    site, datalab
):
    await site.start()
    ws, standin = site.workspace(), site.standin
    datalab.poll_faults.append(failed_conversion())
    datalab.markdown = "".join(f"Абзац {n}. {'слово ' * 100}\n\n" for n in range(1500)).strip()
    standin.script("q", saving(file := await upload(ws)), saving(file))
    await ws.apply(direct("q", attachments=[file]))
    assert standin.calls[-1].results[0].startswith("Error: ")
    parts = await ws.outbox("document.created")
    assert [part["title"] for part in parts] == [f"Report ({n}/3)" for n in (1, 2, 3)]
    assert "".join(part["markdown"] for part in parts) == datalab.markdown


async def test_a_conversion_takes_no_slot_and_after_a_crash_is_not_paid_for_again(site, datalab):
    site.configure(concurrency=1)
    doomed = await site.start()
    ws, hold = site.workspace(), datalab.hold()
    site.standin.script("q", saving(file := await upload(ws)))
    await ws.publish(question := direct("q", attachments=[file]))
    await hold.polled.wait()
    await ws.apply(direct(unique("q"), "bob"))
    await doomed.stop(signal.SIGKILL)
    await site.start()
    hold.release()
    await ws.apply(question)
    assert len(datalab.submissions) == len(await ws.outbox("document.created")) == 1
    assert len(site.standin.calls_for("q")) == 3


async def test_cancelling_stops_a_conversion(site, datalab):
    await site.start()
    ws, hold = site.workspace(), datalab.hold()
    site.standin.script("q", saving(file := await upload(ws)))
    await ws.publish(question := direct("q", attachments=[file]))
    await hold.polled.wait()
    request = await ws.apply(event("request.cancelled", requestId=question["id"]))
    hold.release()
    await ws.apply(direct())
    assert (request["status"], await ws.outbox("document.created")) == ("cancelled", [])
