"""Finds the request that a job points at."""

from domain.conversation.request import Request
from domain.errors import Unavailable
from projections.requests import REQUESTS
from services.contracts.internal import Job
from services.store.store import Store


async def find_open(store: Store, job: Job) -> Request | None:
    if job.current_at is None:
        head = await store.conversations.latest(job.conversation)
    else:
        head = await store.conversations.at_least(job.conversation, job.current_at)
    request = head.state.open.get(job.request_id)
    if head.sequence <= job.accepted_after or (request and request.progress < job.progress):
        raise Unavailable("The log was read as it stood before the job.")  # from a replaced leader
    return request


async def find_open_or_ended(store: Store, job: Job) -> Request:
    head = await store.conversations.latest(job.conversation)
    if request := head.state.open.get(job.request_id):
        return request
    # A conversation forgets the requests that have ended. Its log is too busy to search.
    row = await REQUESTS.get(store.database, job.workspace, job.request_id)
    if not (row and row.request.ending):
        await store.database.reach({"LOG": head.sequence})
        row = await REQUESTS.get(store.database, job.workspace, job.request_id)
    if not (row and row.request.ending):
        raise LookupError("A job names a request that the log does not hold.")
    return row.request
