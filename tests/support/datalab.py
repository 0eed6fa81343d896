"""A stand-in for Datalab's Convert API."""

import asyncio
import secrets
import socket
from collections import deque
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

from aiohttp import web

HANG_UP = sentinel("HANG_UP")  # the request is read, and the connection closed with no answer


def refusal(status, detail="No.", headers=None):
    return web.json_response({"detail": detail}, status=status, headers=headers)


def reply(**fields):
    return web.json_response(fields)


def failed_conversion(error="Could not convert."):
    return reply(status="complete", success=False, error=error)


@dataclass
class Submission:
    name: str
    data: bytes = field(repr=False)
    fields: dict


class Hold:
    """Keeps conversions processing."""

    def __init__(self):
        self.polled = asyncio.Event()
        self.released = False

    def release(self):
        self.released = True


class DatalabStandIn:
    """Each fault, a response or HANG_UP, answers one request in place of the usual reply."""

    def __init__(self):
        self.url = None
        self.api_key = secrets.token_hex(8)
        self.markdown = "# Converted\n\nThe text of the file."
        self.results_at = None  # a stand-in whose `result_url` is given in place of the Markdown
        self.submissions = []  # also those that met a fault
        self.requests = []
        self.submit_faults, self.poll_faults, self.download_faults = deque(), deque(), deque()
        self._ids = set()
        self._hold = None

    def hold(self):
        self._hold = Hold()
        return self._hold

    @web.middleware
    async def _admit(self, request, handler):
        self.requests.append(request)
        if request.path.startswith("/api/") and request.headers.get("X-API-Key") != self.api_key:
            return refusal(401, "Unknown key.")
        response = await handler(request)
        if response is HANG_UP:
            request.transport.abort()
            return web.Response()
        return response

    async def _submit(self, request):
        fields = dict(await request.post())
        upload = fields.pop("file")
        with upload.file as content:
            self.submissions.append(Submission(upload.filename, content.read(), fields))
        if self.submit_faults:
            return self.submit_faults.popleft()
        if upload.content_type != "application/pdf":
            return refusal(400, "Wrong type of file.")
        self._ids.add(request_id := secrets.token_urlsafe(16))
        check_url = f"{self.url}/api/v1/convert/{request_id}"
        return reply(success=True, error=None, request_id=request_id, request_check_url=check_url)

    async def _poll(self, request):
        if self.poll_faults:
            return self.poll_faults.popleft()
        if request.match_info["id"] not in self._ids:
            return refusal(404)
        if self._hold and not self._hold.released:
            self._hold.polled.set()
            return reply(status="processing", success=None, markdown=None)
        if self.results_at:
            signed_url = f"{self.results_at.url}/result?signature=a%2Fb%3D"
            return reply(status="complete", success=True, markdown=None, result_url=signed_url)
        return reply(status="complete", success=True, error="", markdown=self.markdown, images={})

    async def _download(self, request):
        if self.download_faults:
            return self.download_faults.popleft()
        if not request.raw_path.endswith("?signature=a%2Fb%3D"):
            return web.Response(status=403)
        return reply(markdown=self.markdown)


@asynccontextmanager
async def serve_datalab():
    datalab = DatalabStandIn()
    app = web.Application(client_max_size=200 * 10**6, middlewares=[datalab._admit])
    app.router.add_post("/api/v1/convert", datalab._submit)
    app.router.add_get("/api/v1/convert/{id}", datalab._poll)
    app.router.add_get("/result", datalab._download)
    runner = web.AppRunner(app, shutdown_timeout=0.1)
    await runner.setup()
    listener = socket.create_server(("127.0.0.1", 0))
    await web.SockSite(runner, listener).start()
    datalab.url = f"http://127.0.0.1:{listener.getsockname()[1]}"
    try:
        yield datalab
    finally:
        await runner.cleanup()
