"""The few JetStream calls that the rest is built on."""

import asyncio
import hashlib
from time import monotonic
from typing import Any

import msgspec
import nats.errors

from domain.errors import Unavailable
from services.store.nats_client import NatsClient

MAX_PAYLOAD = 1024 * 1024
TIMEOUT_S = 5
# A node that is cut off from its cluster keeps its clients, and answers none of them.
LEAVE_NODE_AFTER_S = 4

NO_MESSAGE = 10037
WRONG_LAST_SEQUENCE = (10071, 10164)


def digest(*parts: str) -> str:
    """Stands for any ids in a subject, a header or a consumer's name."""
    return hashlib.blake2b(msgspec.json.encode(parts), digest_size=16).hexdigest()


class JetStreamError(Unavailable):
    """The server said no, and did nothing."""

    def __init__(self, code: int, description: str) -> None:
        super().__init__(f"JetStream refused: {description} ({code}).")
        self.code = code


class Conflict(Exception):
    """The subject has moved on from the sequence that the writer expected."""


class StoredMessage(msgspec.Struct, frozen=True, gc=False):
    seq: int
    data: bytes = b""
    subject: str = ""
    hdrs: bytes = b""
    time: str = ""

    @property
    def headers(self) -> dict[str, str]:
        lines = self.hdrs.decode(errors="replace").split("\r\n")[1:]
        return {name: value.strip() for name, _, value in (line.partition(":") for line in lines)}


class _Error(msgspec.Struct):
    err_code: int = 0
    description: str = ""


class _Reply(msgspec.Struct):
    error: _Error | None = None
    seq: int = 0
    message: StoredMessage | None = None


_REPLY = msgspec.json.Decoder(_Reply)


class Broker:
    def __init__(self, client: NatsClient, api_prefix: str = "$JS.API") -> None:
        self.client = client
        self.api_prefix = api_prefix
        self._answered_at = monotonic()
        self._failing_since: float | None = None

    async def publish(
        self, subject: str, data: bytes, headers: dict[str, str] | None = None
    ) -> int:
        """Returns the message's sequence once its stream has stored it."""
        if sequence := _checked(await self._request(subject, data, headers)).seq:
            return sequence
        # A cluster of 2.10 calls it a duplicate, with no sequence, of an attempt that it has not
        # stored and perhaps never will. Twice is better than not at all.
        without_id = {
            name: value for name, value in (headers or {}).items() if name != "Nats-Msg-Id"
        }
        return _checked(await self._request(subject, data, without_id or None)).seq

    async def append(self, subject: str, data: bytes, after: int) -> int:
        """Stores a message only if the subject's last sequence is `after`, or 0 for none."""
        try:
            headers = {"Nats-Expected-Last-Subject-Sequence": str(after)}
            return await self.publish(subject, data, headers)
        except JetStreamError as error:
            if error.code in WRONG_LAST_SEQUENCE:
                raise Conflict from None
            raise

    async def last(self, stream: str, subject: str) -> StoredMessage | None:
        return await self._get(stream, {"last_by_subj": subject})

    async def get(self, stream: str, sequence: int) -> StoredMessage | None:
        return await self._get(stream, {"seq": sequence})

    async def next(self, stream: str, subject: str, after: int) -> StoredMessage | None:
        return await self._get(stream, {"next_by_subj": subject, "seq": after + 1})

    async def _get(self, stream: str, query: dict[str, object]) -> StoredMessage | None:
        # The stream's leader answers this API. A direct get may come from a stale replica.
        subject = f"{self.api_prefix}.STREAM.MSG.GET.{stream}"
        try:
            return _checked(await self._request(subject, msgspec.json.encode(query))).message
        except JetStreamError as error:
            if error.code == NO_MESSAGE:
                return None
            raise

    async def last_sequences(self, *streams: str) -> dict[str, int]:
        infos = await asyncio.gather(*(self.api(f"STREAM.INFO.{stream}") for stream in streams))
        return {info["config"]["name"]: info["state"]["last_seq"] for info in infos}

    async def api(self, path: str, body: object = None) -> dict[str, Any]:
        reply = await self._request(
            f"{self.api_prefix}.{path}", msgspec.json.encode(body) if body else b""
        )
        _checked(reply)
        return msgspec.json.decode(reply, type=dict[str, Any])

    async def delete(self, stream: str, sequence: int) -> None:
        """Safe to repeat."""
        try:
            await self.api(f"STREAM.MSG.DELETE.{stream}", {"seq": sequence, "no_erase": True})
        except JetStreamError:
            if await self.get(stream, sequence):
                raise

    async def counts(self, stream: str, subjects: str) -> dict[str, int]:
        """Of the messages on each subject that has any."""
        info = await self.api(f"STREAM.INFO.{stream}", {"subjects_filter": subjects})
        return dict(info["state"].get("subjects") or {})

    async def send_part(self, subject: str, data: bytes, timeout_s: float) -> None:
        """Of a snapshot, whose answers are empty unless they have something to say."""
        if reply := await self._request(subject, data, timeout_s=timeout_s):
            _checked(reply)

    async def may_call(self, *apis: str) -> bool:
        """Sends an empty message to each. A refused request would only time out."""
        before, self.client.is_probing = self.client.last_error, True
        try:
            for path in apis:
                await self.client.publish(f"{self.api_prefix}.{path}")
                for _ in range(2):  # the first ping may overtake the message
                    await self.client.flush()
                if self.client.last_error is not before:
                    return False
        except nats.errors.Error as error:
            raise Unavailable(f"NATS did not answer ({error}).") from error
        finally:
            self.client.is_probing = False
        return True

    async def _request(
        self,
        subject: str,
        data: bytes,
        headers: dict[str, str] | None = None,
        timeout_s: float = TIMEOUT_S,
    ) -> bytes:
        if not self.client.is_connected:
            raise Unavailable("NATS is not connected.")
        asked_at = monotonic()
        try:
            reply = await self.client.ask(subject, data, timeout_s, headers)
        except (nats.errors.TimeoutError, nats.errors.NoRespondersError) as error:
            await self._leave_node_if_cut_off(asked_at)
            raise Unavailable(f"JetStream did not answer ({error}).") from error
        except nats.errors.Error as error:
            raise Unavailable(f"NATS did not take the request ({error}).") from error
        if b'"error"' not in reply[:100]:
            self._answered_at, self._failing_since = monotonic(), None
        return reply

    async def _leave_node_if_cut_off(self, asked_at: float) -> None:
        self._failing_since = self._failing_since or max(asked_at, self._answered_at)
        if self.client.is_clustered and monotonic() - self._failing_since > LEAVE_NODE_AFTER_S:
            self._answered_at, self._failing_since = monotonic(), None
            await self.client.force_reconnect()


def _checked(data: bytes) -> _Reply:
    reply = _REPLY.decode(data)
    if reply.error:
        raise JetStreamError(reply.error.err_code, reply.error.description)
    return reply
