"""The events that a platform receives. An `id` stays the same if its event is sent again."""

from datetime import datetime

from msgspec import Struct

from domain.errors import Failure


class Outbound(Struct, rename="camel", tag_field="type"):
    id: str
    at: datetime


class ReplyPosted(Outbound, tag="reply.posted"):
    request_id: str
    conversation_id: str
    thread_id: str | None
    text: str
    proposals: tuple[()] = ()


class RequestFailed(Outbound, tag="request.failed"):
    request_id: str
    user_id: str
    conversation_id: str
    thread_id: str | None
    error: Failure


class NoticePosted(Outbound, tag="notice.posted"):
    user_id: str
    code: str
    text: str


class EventRejected(Outbound, tag="event.rejected"):
    event_id: str | None
    error: Failure
