"""One user's extraction, from its start to its event. Any step may be taken up after a crash."""

import asyncio
import secrets
from datetime import UTC, datetime, timedelta

from msgspec.structs import replace

from domain.base import Address, Sealed
from domain.conversation.replies import FILTERED, UNREADABLE
from domain.conversation.steps import RequestCompleted
from domain.conversation.transcript import Message
from domain.dialogue.materials import CallerPrompt
from domain.dialogue.turns import Templates, as_data, phrase
from domain.errors import Failure
from domain.memory import profile as events
from domain.memory.findings import Findings
from domain.memory.learning import Said, learn
from domain.memory.profile import ExtractionStarted, Profile, ProfileEvent
from domain.memory.prompts import Line, extracting
from projections.backlogs import Pace, is_due
from projections.messages import remembered_messages
from projections.requests import last_question
from services.contracts.internal import Origin
from services.contracts.outbound import NoticePosted
from services.memory_worker.calling import Caller
from services.providers.morphology import lemmas
from services.settings.config import Config
from services.settings.memory import MemorySettings
from services.store import inbox, outbox
from services.store.broker import digest
from services.store.heads import Head
from services.store.memories import memory_of, sealed_with_changes
from services.store.store import Store

MAX_MESSAGES = 100  # that one extraction reads
STARTING = timedelta(seconds=10)  # by then a living starter has made the request
BUSY_PAUSE_S = 0.1  # or trying for one workspace after another would slow the replies
_PUT_OFF = "cancelled", "tokens_exhausted"
_OF_THE_PROMPT = "invalid_request", "context_exceeded"


class NotNow(Exception):
    """The workspace has no tokens or no slot to spare."""


class GaveWay(Exception):
    """Its call was cancelled, and the provider may bill us for it all the same."""


class Extractor:
    def __init__(
        self, store: Store, config: Config, settings: MemorySettings, templates: Templates
    ) -> None:
        self._store = store
        self._settings = settings
        self._templates = templates
        self._caller = Caller(store, config, settings)

    async def see_to(self, user: Address, *, may_start: bool) -> bool:
        """Returns whether a call came to its end."""
        profile = (await self._store.profiles.latest(user)).state
        running = profile.reading.running
        if not (running or profile.reading.owes_notice) and may_start:
            running = await self._start(user, profile)
        if running:
            await self._finish(user, running)
        if self._store.profiles.cached(user).state.reading.owes_notice:
            await self._notify(user)
        return bool(running)

    async def _start(self, user: Address, profile: Profile) -> ExtractionStarted | None:
        store, settings, reading = self._store, self._settings, profile.reading
        if not await self._caller.has_free_slot():
            await asyncio.sleep(BUSY_PAUSE_S)
            raise NotNow
        employee = (await store.employees.latest(user)).state
        database, pace = store.database, Pace(settings.every, settings.quiet)
        await database.reach(await store.broker.last_sequences("LOG"))
        if not await is_due(database, pace, datetime.now(UTC), user):
            return None
        room_bytes = await self._caller.room_bytes(user.workspace)
        if not (room_bytes and await self._caller.has_free_slot()):  # time has passed
            raise NotNow
        # Each failure halves it, so that at last a message which no model takes stands alone.
        most = max(MAX_MESSAGES >> reading.failures, 1)
        messages = await remembered_messages(database, user, reading.position, None, most)
        if not (messages and employee.preferences.allows_memory):
            return None
        texts = await self._texts(messages)
        lines = [Line(each.role, text) for each, text in texts]
        facts = (await memory_of(store.keyring, profile.card)).facts
        turns, taken, is_cut = extracting(self._templates, facts, lines, room_bytes)
        if is_cut and room_bytes < settings.room_bytes:  # more tokens would let it be read whole
            raise NotNow
        if taken < len(lines):
            messages = messages[: messages.index(texts[taken][0])]

        now, through = datetime.now(UTC), messages[-1].position
        if all(line.role != "user" for line in lines[:taken]):
            await self._record_at(user, profile, events.MessagesPassed(now, through, len(messages)))
            return None
        prompt = CallerPrompt(turns, max_output_tokens=settings.output_tokens)
        # The key of those very messages, so that an erasure meanwhile takes this copy too.
        sealed = texts[taken - 1][0].text
        key = await store.keyring.find(user.key, sealed.keys) if sealed else None
        started = ExtractionStarted(now, f"memory-{secrets.token_hex(20)}", through, taken)
        if not (key and await self._record_at(user, profile, started)):
            return None
        department_id = employee.identity.department_id
        await self._caller.start(user, started.request_id, key, department_id, prompt)
        return started

    async def _record_at(self, user: Address, profile: Profile, event: ProfileEvent) -> bool:
        profiles = self._store.profiles
        written = await profiles.execute(user, lambda now: [event] if now == profile else [])
        return bool(written.events)

    async def _texts(self, messages: list[Message]) -> list[tuple[Message, str]]:
        opened = [(each, await self._store.keyring.open(each.text)) for each in messages]
        return [(message, text) for message, text in opened if text.strip()]

    async def _finish(self, user: Address, started: ExtractionStarted) -> None:
        request_id = started.request_id
        while not (request := await self._caller.see_through(user, request_id)):
            if datetime.now(UTC) > started.at + STARTING:
                break
            await asyncio.sleep(0.5)
        if isinstance(ending := request.ending if request else None, RequestCompleted):
            return await self._keep(user, started, ending.reply)
        if ending and ending.error.code not in _PUT_OFF:
            return await self._fail(user, started, ending.error)
        await self._end(
            user, events.ExtractionDropped(datetime.now(UTC), request_id, None), request_id
        )
        raise GaveWay

    async def _fail(self, user: Address, started: ExtractionStarted, error: Failure) -> None:
        request_id, now = started.request_id, datetime.now(UTC)
        failures = self._store.profiles.cached(user).state.reading.failures
        is_refusal = error in (UNREADABLE, FILTERED) or error.code in _OF_THE_PROMPT
        is_passed = is_refusal and MAX_MESSAGES >> failures <= 1
        letter = {"type": "memory.extraction", "id": request_id, "userId": user.key}
        data = as_data(letter | {"messageSkipped": is_passed}).encode()
        await inbox.dead_letter(
            self._store.broker, user.workspace, request_id, data, error, Origin(kind="extraction")
        )
        passed = events.MessagesPassed(now, started.through_position, 1)
        dropped = events.ExtractionDropped(now, request_id, error)
        await self._end(user, passed if is_passed else dropped, request_id)

    async def _end(self, user: Address, event: ProfileEvent, request_id: str) -> None:
        await self._store.profiles.execute(
            user, lambda profile: [event] if profile.is_running(request_id) else []
        )

    async def _keep(self, user: Address, started: ExtractionStarted, result: Sealed) -> None:
        store, request_id, through = self._store, started.request_id, started.through_position

        async def decide(head: Head[Profile]) -> list[ProfileEvent]:
            """All is read here, so that an edit or a deletion meanwhile is not lost."""
            profile = head.state
            if not profile.is_running(request_id):
                return []
            key = await store.keyring.find(user.key, result.keys)
            findings = await store.keyring.open_as(result, Findings)
            employee = (await store.employees.latest(user)).state
            database, after = store.database, profile.reading.position
            await database.reach(await store.broker.last_sequences("LOG"))
            messages = await remembered_messages(database, user, after, through, MAX_MESSAGES)
            now, texts = datetime.now(UTC), await self._texts(messages)
            # What the model made of a message that is now deleted cannot be told from the rest.
            is_outdated = profile.reading.is_outdated or len(texts) != started.shown_count
            if is_outdated or not (key and findings and employee.preferences.allows_memory):
                return [events.ExtractionDropped(now, request_id, None)]

            most = self._settings.room_bytes
            said = [Said(m.position, text[:most]) for m, text in texts if m.role == "user"]
            before = await memory_of(store.keyring, profile.card)
            learnt = await asyncio.to_thread(learn, before, findings, said, now, lemmas)
            memory, changes = sealed_with_changes(key, before, learnt)
            card = profile.next_card(memory)
            card = replace(card, version=card.version + 1, last_extracted_at=now)
            return [events.Extracted(now, request_id, through, len(messages), card, changes)]

        await store.profiles.execute_on_head(user, decide)

    async def _notify(self, user: Address) -> None:
        store, now = self._store, datetime.now(UTC)
        profile = store.profiles.cached(user).state
        text = phrase(self._templates, "memory_started", await self._language(user))
        notice_id = digest("memory notice", *user, str(profile.erased_through))
        notice = NoticePosted(notice_id, now, user.key, "memory_started", text)
        await outbox.send(store.broker, user.workspace, notice)
        await store.profiles.execute(
            user, lambda later: [events.NoticeSent(now)] if later.reading.owes_notice else []
        )

    async def _language(self, user: Address) -> str | None:
        """That of their last question, which took the preferences and the settings into account."""
        question = await last_question(self._store.database, user)
        chosen = (await self._store.employees.latest(user)).state.preferences.language
        return chosen or (question.language if question else None)
