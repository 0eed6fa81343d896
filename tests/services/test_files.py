"""Uploads, and the files that they leave in JetStream."""

import asyncio
import io
import os

import aiohttp
import pytest
from openapi_spec_validator import validate

from domain.errors import Refusal, Unavailable
from services.api.files import MAX_FILE_BYTES
from services.store import files as files_module
from services.store import objects
from services.store.files import MAX_UPLOADS, File
from services.store.objects import CHUNK_BYTES
from tests.support.meetings import stored_objects
from tests.support.processes import eventually
from tests.support.workspace import Answer

PDF = b"%PDF-1.7\nconfidential words\n" + os.urandom(3 * CHUNK_BYTES)
FORM = {"Content-Type": "multipart/form-data; boundary=edge"}
PART = b'--edge\r\nContent-Disposition: form-data; name="file"; filename="a.pdf"\r\n\r\n'
FIELD = b'--edge\r\nContent-Disposition: form-data; name="userId"\r\n\r\nbob\r\n'
END = b"--edge--\r\n"


@pytest.fixture(scope="module")
async def files(shared_site):
    return (await shared_site.open_store()).files


@pytest.fixture
def upload(shared_site, ws):
    async def upload(body, token=None, headers=None, **query):
        async with shared_site.http.post(
            f"{shared_site.replicas[-1].url}/api/v1/files",
            data=io.BytesIO(body) if isinstance(body, bytes) else body,
            params=query,
            headers={"Authorization": f"Bearer {token or ws.token('ann')}"} | (headers or {}),
        ) as response:
            return Answer(response.status, await response.json(), response.headers)

    return upload


async def pieces(*each, then=None):
    for piece in each:
        yield piece
    if then:
        await then.wait()


async def put(files, workspace, content):
    return await files.put(workspace, "a.pdf", content, owner_id="ann", uploader_id="ann")


async def stored(ws):
    return await stored_objects(ws, "files")


@pytest.mark.parametrize("data", [b"\n%PDF-1.4", PDF[:CHUNK_BYTES], PDF], ids=len)
async def test_a_raw_body_is_kept_as_it_came(upload, files, ws, data):
    answer = await upload(data, name="Отчёт 1/2.pdf")
    file_id = answer.json["fileId"]
    assert answer.status == 201
    assert answer.json == {"fileId": file_id, "name": "Отчёт 1/2.pdf", "size": len(data)}
    assert await files.get(ws.name, file_id) == File("ann", "Отчёт 1/2.pdf", data)


async def test_a_form_gives_the_file_and_its_name(upload, files, ws):
    form = aiohttp.FormData(quote_fields=False)
    form.add_field("file", PDF, filename="Счёт; май.pdf")
    file_id = (await upload(form)).json["fileId"]
    assert await files.get(ws.name, file_id) == File("ann", "Счёт; май.pdf", PDF)
    renamed = await upload(PART + PDF + b"\r\n" + END, headers=FORM, name="b.pdf")
    assert renamed.json["name"] == "b.pdf"


async def test_only_a_platform_uploads_for_others_or_for_no_one(upload, files, ws):
    async def owner(token, **query):
        return (
            await files.get(ws.name, (await upload(PDF, token, **query)).json["fileId"])
        ).owner_id

    platform, admin = ws.token("bot", "platform"), ws.token("eve", "admin")
    assert await owner(platform, userId="bob") == "bob"
    assert await owner(platform) is None
    assert await owner(admin) == await owner(admin, userId="eve") == "eve"
    assert (await upload(PDF, admin, userId="bob")).refusal == (403, "forbidden")
    assert "`userId`" in (await upload(PDF, platform, userId="")).json["error"]["message"]


BAD = {
    "no body": (b"", {}, "empty"),
    "not a PDF": (b"GIF89a" * 100_000, {}, "not a PDF"),
    "a long name": (PDF, {"name": "n" * 256}, "`name`"),
    "an empty file": (PART + b"\r\n" + END, {"headers": FORM}, "empty"),
    "no part": (END, {"headers": FORM}, "one part"),
    "another part": (FIELD + END, {"headers": FORM}, "one part"),
    "a second part": (PART + PDF + b"\r\n" + FIELD + END, {"headers": FORM}, "one part"),
    "a form cut short": (PART + PDF, {"headers": FORM}, "not a whole"),
    "no boundary": (PDF, {"headers": {"Content-Type": "multipart/form-data"}}, "not a whole"),
}


@pytest.mark.parametrize("case", BAD)
async def test_a_bad_upload_is_refused_by_cause_and_leaves_nothing(upload, ws, case):
    body, options, cause = BAD[case]
    answer = await upload(body, **options)
    assert answer.refusal == (400, "invalid_request")
    assert cause in answer.json["error"]["message"]
    assert await stored(ws) == []


async def test_a_refusal_does_not_wait_for_the_rest_of_the_body(upload):
    never = asyncio.Event()
    announced = {"Content-Length": str(MAX_FILE_BYTES + 1)}
    assert (await upload(pieces(PDF[:9], then=never), headers=announced)).status == 413
    assert (await upload(pieces(b"x" * 2000, then=never))).status == 400


async def test_the_limit_holds_for_a_body_of_unannounced_length(upload, ws):
    megabytes = [PDF[:9].ljust(2**20)] * (MAX_FILE_BYTES // 2**20)
    assert (await upload(pieces(*megabytes, b"!"))).refusal == (413, "too_large")
    assert await stored(ws) == []
    assert (await upload(pieces(*megabytes))).json["size"] == MAX_FILE_BYTES


async def test_an_unfinished_upload_is_unreadable_and_goes_with_its_sender(upload, ws):
    sending = asyncio.create_task(upload(pieces(PDF, then=asyncio.Event())))
    assert all(".C." in each.subject for each in await eventually(lambda: stored(ws)))
    sending.cancel()

    async def is_gone():
        return not await stored(ws)

    assert await eventually(is_gone)


async def test_jetstream_sees_no_content_name_or_id(upload, ws):
    file_id = (await upload(PDF, name="salaries.pdf")).json["fileId"]
    seen = b"".join(each.subject.encode() + each.data for each in await stored(ws))
    assert len(seen) > len(PDF)
    for secret in (b"confidential", b"salaries", file_id.encode()):
        assert secret not in seen


async def test_a_file_is_reached_only_by_its_id_in_its_workspace(files, ws):
    file_id, other_id = [(await put(files, ws.name, pieces(PDF))).id for _ in range(2)]
    wrong = [(ws.name, each) for each in ("", "*", ">", "a b\r\n", "\ud800", "0" * 32)]
    for address in [*wrong, ("other", file_id)]:
        assert await files.get(*address) is None
        await files.delete(*address)
    await files.delete(ws.name, other_id)
    assert await files.get(ws.name, other_id) is None
    assert (await files.get(ws.name, file_id)).data == PDF


async def test_a_file_whose_start_has_expired_is_gone(files, ws, shared_site):
    file_id, _ = await put(files, ws.name, pieces(PDF))
    await shared_site.nats.jsm().delete_msg("OBJ_files", (await stored(ws))[0].seq)
    assert await files.get(ws.name, file_id) is None


async def test_uploads_at_once_stay_apart_and_are_limited_in_number(files, ws):
    go_on, contents = asyncio.Event(), [os.urandom(CHUNK_BYTES + 1) for _ in range(MAX_UPLOADS)]
    uploads = asyncio.gather(*(put(files, ws.name, pieces(each, then=go_on)) for each in contents))
    await asyncio.sleep(0)
    with pytest.raises(Refusal, match="Too many files"):
        await put(files, ws.name, pieces(PDF))
    go_on.set()
    assert [(await files.get(ws.name, each.id)).data for each in await uploads] == contents


async def test_uploads_stop_before_they_fill_the_disk(files, ws, monkeypatch):
    await put(files, ws.name, pieces(PDF))
    monkeypatch.setattr(objects, "MAX_STORED_BYTES", len(PDF))
    with pytest.raises(Refusal, match="is full"):
        await put(files, ws.name, pieces(PDF))


async def test_a_workspace_at_its_cap_blocks_no_other(files, ws, shared_site, monkeypatch):
    monkeypatch.setattr(objects, "MAX_WORKSPACE_BYTES", len(PDF))
    monkeypatch.setattr(objects, "FULL_TRUSTED_S", 0)
    first = await put(files, ws.name, pieces(PDF))
    with pytest.raises(Refusal, match=r"workspace has reached its cap of .* GiB of stored files"):
        await put(files, ws.name, pieces(PDF))
    assert (await put(files, shared_site.workspace().name, pieces(PDF))).size == len(PDF)
    await files.delete(ws.name, first.id)
    assert (await put(files, ws.name, pieces(PDF))).size == len(PDF)


async def test_an_upload_that_grows_past_the_cap_is_stopped(files, ws, monkeypatch):
    monkeypatch.setattr(objects, "MAX_WORKSPACE_BYTES", CHUNK_BYTES)
    monkeypatch.setattr(objects, "CHUNKS_BETWEEN_LOOKS", 2)
    with pytest.raises(Refusal, match="its cap"):
        await put(files, ws.name, pieces(PDF))
    assert await stored(ws) == []


async def test_a_stalled_upload_is_given_up(files, ws, monkeypatch):
    monkeypatch.setattr(files_module, "UPLOAD_TIMEOUT_S", 0)
    with pytest.raises(Refusal, match="did not arrive within"):
        await put(files, ws.name, pieces(then=asyncio.Event()))


async def test_a_lost_broker_is_unavailable_and_not_a_missing_file(site):
    files = (await site.open_store()).files
    file_id, _ = await put(files, "acme", pieces(PDF))
    await site.stop_nats()
    calls = (
        files.get("acme", file_id),
        files.delete("acme", file_id),
        put(files, "acme", pieces(PDF)),
    )
    errors = await asyncio.gather(*calls, return_exceptions=True)
    assert [type(each) for each in errors] == [Unavailable] * 3


async def test_the_schema_describes_both_bodies(ws):
    validate(schema := await ws.get("/schema"))
    operation = schema["paths"]["/api/v1/files"]["post"]
    assert set(operation["requestBody"]["content"]) == {"application/pdf", "multipart/form-data"}
    assert "201" in operation["responses"]
