"""What two workspaces do, through the public interface, so that every kind of thing is stored."""

import asyncio
import itertools
import json
from datetime import UTC, datetime, timedelta

from tests.support.adapters import entry, openai_at, running_worker
from tests.support.extractions import Extractions, at_version, finding, own
from tests.support.meetings import Meeting, ended, is_wrapped_up
from tests.support.processes import DOOMED, eventually
from tests.support.site import asr_configuration, configuration
from tests.support.speech import OPUS, silence
from tests.support.standin import Gate, Streamed, calling, error
from tests.support.workspace import Workspace

WORKSPACES = "workspace-1", "workspace-2"
ISSUE = {"kind": "issue", "id": "I-1", "title": "Запуск", "body": "Ship it.", "subtasks": ["Plan"]}
USAGE = {
    "prompt_tokens": 120,
    "completion_tokens": 40,
    "prompt_tokens_details": {"cached_tokens": 30},
    "completion_tokens_details": {"reasoning_tokens": 10},
}


def workspace(site, name):
    return Workspace(site.http, lambda: site.replicas[-1].url, site.nats, name)


class History:
    def __init__(self, site):
        self.site, self.standin = site, site.standin
        self.ws, self.poor = (workspace(site, name) for name in WORKSPACES)
        self.sent = []  # the first workspace's events that were answered with 200
        self._numbers = itertools.count(1)

    async def play(self):
        self.configure()
        replica = await self.site.start(MEMORY_EXTRACT_EVERY_N_MESSAGES=2)
        await self.setting_up()
        await self.remembering()
        await replica.stop()
        await self.crashing()
        await self.chatting()
        await self.failing()
        await self.using_tools()
        await self.on_other_providers()
        await self.in_a_channel()
        await self.at_length()
        await self.calling_directly()
        await self.meeting()
        await self.send("user.erased", userId="user-3")
        await self.billing()
        await self.running_out()

    def configure(self):
        llm = configuration(self.standin.url)
        others = {"gigachat": self.standin.gigachat.provider, "worker": {"provider": "worker"}}
        for order, (name, keys) in enumerate(others.items(), 6):
            llm["models"][name] = {"order": order}
            llm["providers"].append(keys | {"id": name, "serves": {name: {"model": "small"}}})
        self.site.configure_llm(llm, asr=asr_configuration(self.standin.url))

    def event(self, type_, /, **fields):
        return {"type": type_, "id": f"event-{next(self._numbers)}"} | fields

    async def send(self, type_, /, **fields):
        self.sent.append(event := self.event(type_, **fields))
        return await self.ws.apply(event)

    def message(self, text, user="user-1", **fields):
        chat = {"userId": user, "conversationId": f"chat-of-{user}", "kind": "direct"}
        return self.event("message.posted", **chat | {"text": text} | fields)

    async def say(self, text, *steps, **fields):
        self.standin.script(text, *steps)
        self.sent.append(event := self.message(text, **fields))
        return await self.ws.apply(event)

    async def stored(self, type_, count=1):
        async def is_there():
            messages = await self.ws.stored("LOG", "log.profile.>")
            events = [each for message in messages for each in json.loads(message.data)["events"]]
            return sum(each["type"] == type_ for each in events) >= count

        await eventually(is_there)

    async def setting_up(self):
        send, start = self.send, datetime.now(UTC) - timedelta(days=1)
        period = {"periodStart": start.isoformat()}
        await send("subscription.changed", tokenLimit=500, **period)
        end = (start + timedelta(days=31)).isoformat()
        await send("subscription.changed", tokenLimit=1000, periodEnd=end, **period)
        await send("tokens.purchased", tokens=900_000)
        await send("department.updated", departmentId="department-1", name="Компания")
        below = {"departmentId": "department-2"}
        await send("department.updated", name="Support", parentId="department-1", **below)
        for number, name in enumerate(["Первый пользователь", "User Two", "User Three"], 1):
            await send("user.updated", userId=f"user-{number}", name=name, **below)
        await send(
            "settings.changed",
            level="low",
            maxLevel="pro",
            asrLevel="fine",
            language="en",
            sharedPrompt="Be brief.",
            timeZone="Asia/Tokyo",
            meetingSummary=True,
            folders=["Contracts", "Отчёты"],
        )
        await send("settings.changed", spaceId="space-1", level="mid", language="ru")
        wishes = {"personalContext": "Я тестировщик.", "language": "ru", "memoryEnabled": True}
        await send("preference.changed", userId="user-1", **wishes)

    async def remembering(self):
        ws, model = self.ws, Extractions(self.standin)
        found = {"summary": "Тестирует.", "frequentIntents": ["отчёты"], "metadata": {"этаж": 3}}
        model.answers += [Streamed("Sorry."), finding(currentProjects=["Маяк", "Atlas"], **found)]
        await self.say("Я веду Маяк и Atlas")
        await at_version(ws, 1, "user-1")
        model.answers.append(finding(currentProjects=["Comet"], finishedProjects=["Atlas"]))
        await self.say("Atlas is done, and I am on Comet", messageId="regretted")
        await at_version(ws, 2, "user-1")
        await self.send("message.deleted", conversationId="chat-of-user-1", messageId="regretted")
        patch = {"summary": "Пишет тесты.", "preferences": {"tone": "dry"}, "frequentIntents": []}
        assert (await own(ws, "PATCH", patch, "user-1")).status == 200

        for user in ("user-2", "user-3"):
            model.answers.append(finding(summary="Answers tickets."))
            await self.say("I answer tickets", user=user)
            await at_version(ws, 1, user)
        await self.stored("profile.notice_sent", 3)
        await self.send("memory.cleared", userId="user-2")
        await self.say(" ", user="user-4", attachments=["file-1"])
        await self.stored("profile.messages_passed")
        model.answers.append(error(401))
        await self.say("Nothing comes of this", user="user-5")
        await self.stored("profile.extraction_dropped")
        await self.send("preference.changed", userId="user-5", memoryEnabled=False)
        self.standin.respond = None

    async def crashing(self):
        doomed = await self.site.start(DOOMED, DIE="before:request.call_answered")
        await self.ws.publish(question := self.message("Asked just before a crash", "user-2"))
        await asyncio.wait_for(doomed.process.wait(), 60)
        await self.site.start()
        await ended(self.ws, question["id"])
        self.sent.append(question)

    async def chatting(self):
        passages = [{"title": "Отпуск", "text": "28 дней.", "url": "https://example.com/leave"}]
        asked = await self.say(
            "Сколько дней отпуска?",
            Streamed("Двадцать восемь 🌴", usage=USAGE),
            passages=passages,
            spaceId="space-1",
            language="ru",
            level="pro",
        )
        await self.send("reply.delivered", requestId=asked["id"], messageId="reply-1")
        thinking = Streamed("Let me see", 0.3, "\n</think>\n\nOne ", finish="length")
        self.standin.respond = lambda _: Streamed("two", usage=None)
        await self.say("Go on", thinking, threadId="reply-1")
        self.standin.respond = None
        await self.say("A tpyo", Streamed("Cut", finish="content_filter"), messageId="mistyped")
        place = {"conversationId": "chat-of-user-1", "messageId": "mistyped"}
        await self.send("message.edited", text="A typo", **place)
        as_user = self.message("Sent with a token of one's own", "user-2")
        await self.ws.apply(as_user, token=self.ws.token("user-2"))

    async def failing(self):
        ws, too_long = self.ws, error(400, code="context_length_exceeded", message="Too long.")
        await self.say("Tried again", error(500), too_long, user="user-2")
        self.standin.script("Refused", error(401))
        await ws.post(self.message("Refused", "user-2"))
        self.standin.script("Never mind", Streamed("Well", gate := Gate()))
        await ws.publish(question := self.message("Never mind", "user-2"))
        await asyncio.wait_for(gate.reached.wait(), 60)
        await self.send("request.cancelled", requestId=question["id"])
        await ended(ws, question["id"])

    async def using_tools(self):
        task = {"title": "Отчёт", "description": "За квартал", "priority": "high", "estimation": 3}
        task |= {"due_date": "2030-08-01", "labels": ["q3"], "subtasks": ["Draft"]}
        proposing = calling(
            ("propose_task", task),
            ("propose_subtasks", {"subtasks": ["Deploy"]}),
            ("propose_new_document", {"markdown": "# План", "has_more": False}),
            ("rename_document", {"title": "План"}),
            ("no_such_tool", {}),
            text="One moment.",
        )
        asked = await self.say("Plan the launch", proposing, about=ISSUE)
        await self.send("proposal.resolved", requestId=asked["id"], proposalId="p1", applied=True)
        editing = calling(("edit_issue_draft", {"title": "Launch"}))
        await self.say("Mend the draft", editing, about=ISSUE | {"kind": "issue-draft"})

        upload = "POST", "/api/v1/files?name=scan.pdf", b"%PDF-1.7\nwords", self.ws.token("user-1")
        file = (await self.ws.call(*upload)).json
        saving = ("saveFile", {"fileId": file["fileId"], "name": "Скан", "folder": "Отчёты"})
        steps = calling(("getDataBeforeImport", {})), calling(saving)
        await self.say("Import this", *steps, attachments=[file], spaceId="space-1")

    async def on_other_providers(self):
        """GigaChat's tool calls have a state, and a worker's charges have a client."""
        proposing = calling(("propose_task", {"title": "Созвон"}))
        await self.say("Заведи задачу", proposing, user="user-2", level="gigachat")
        site, provider = self.site, entry(openai_at(self.standin))
        nats_url = site.variables["NATS_URL"]
        async with running_worker(site.folder, nats_url, provider, CLIENT_ID="worker-1"):
            await self.say("Who answers?", user="user-2", level="worker")

    async def in_a_channel(self):
        """The thread outgrows the tiny model, whose summaries are under two users' keys."""
        channel = {"conversationId": "channel-1", "kind": "channel"}
        thread = channel | {"threadId": "root"}
        self.standin.respond = lambda _: Streamed("# Сводка\n\nThe launch is late.")
        await self.say("When do we launch?", messageId="root", **channel)
        for number in range(8):
            await self.say(f"Point {number}: " + "word " * 90, user="user-2", **thread)
        await self.say("Where are we?", mentionsBot=True, level="tiny", **thread)
        await self.summarise(conversationId="channel-1", threadId="root", level="tiny", lang="ru")
        # This summary draws on the user who is to be erased, and goes with them.
        await self.say("Words to be erased", user="user-3", **channel)
        await self.summarise(conversationId="channel-1")
        self.standin.respond = None

    async def at_length(self):
        """A direct chat's top level is compacted by the day."""
        self.standin.respond = lambda _: Streamed("Noted.")
        for number in range(4):
            await self.say(f"Aside {number}: " + "word " * 110, user="user-4")
        await self.say("What of today?", user="user-4", level="tiny")
        self.standin.respond = None

    async def summarise(self, **wanted):
        answer = await self.ws.call("POST", "/summarize", wanted | {"userId": "user-1"})
        assert (await ended(self.ws, answer.json["requestId"]))["status"] == "done"

    async def calling_directly(self):
        token = self.ws.token("user-1")
        function = {"name": "weather", "arguments": '{"city":"Омск"}'}
        earlier = {"id": "call-1", "type": "function", "function": function}
        tool = {"name": "weather", "description": "Now.", "parameters": {"type": "object"}}
        completion = {
            "model": "mid",
            "messages": [
                {"role": "system", "content": "Be exact."},
                {"role": "user", "content": "Погода?", "name": "user-1"},
                {"role": "assistant", "content": "", "tool_calls": [earlier]},
                {"role": "tool", "content": "-5", "tool_call_id": "call-1"},
                {"role": "user", "content": "And in Tomsk?"},
            ],
            "tools": [{"type": "function", "function": tool | {"strict": True}}],
            "tool_choice": "required",
            "parallel_tool_calls": False,
            "response_format": {"type": "json_object"},
            "reasoning_effort": "low",
            "max_tokens": 200,
            "temperature": 0.5,
            "top_p": 0.9,
            "seed": 7,
            "stop": ["END"],
            "presence_penalty": 0.1,
            "frequency_penalty": 0.2,
        }
        self.standin.script("And in Tomsk?", calling(("weather", {"city": "Томск"})))
        answer = await self.ws.call("POST", "/v1/chat/completions", completion, token)
        assert answer.status == 200, answer.json
        streamed = {"model": "low", "messages": completion["messages"][:2], "stream": True}
        url, bearer = f"{self.ws.url}/v1/chat/completions", {"Authorization": f"Bearer {token}"}
        async with self.site.http.post(url, json=streamed, headers=bearer) as response:
            assert "[DONE]" in await response.text()

        self.standin.respond = lambda call: Streamed(call.turns[0].upper())
        source = {"text": "# План\n\nSee **this**.", "lang": "de", "format": "markdown"}
        assert (await self.ws.call("POST", "/translate", source, token)).status == 200
        self.standin.respond = None

    async def meeting(self):
        ear, meeting = self.standin.ear, Meeting(self.ws, "meeting-1")
        self.standin.respond = lambda _: Streamed("# Планёрка\n\nЗапуск в среду.")
        details = {"spaceId": "space-1", "language": "ru", "participants": ["user-4"]}
        await self.send("meeting.started", meetingId=meeting.id, meetingSummary=True, **details)
        await meeting.send(ear.say("Запускаем в среду", seconds=2.35), 0.5, "user-1")
        await meeting.send(ear.say("Agreed", kind=OPUS), 3, "user-2")
        await meeting.send(silence(), 5, "user-2")
        await meeting.send(ear.say("Never heard", error(401)), 7, "user-2")
        await meeting.minutes()
        await self.send("meeting.finished", meetingId=meeting.id)
        await eventually(lambda: is_wrapped_up(meeting))
        await ended(self.ws, (await meeting.minutes())["summaryRequestId"])
        self.standin.respond = None

    async def billing(self):
        charges = await self.ws.charges()
        heard = next(each for each in charges if each["reason"] == "transcription")
        for charge in (charges[-1], heard):  # one from the plan, and one from purchased tokens
            await self.send("charge.refunded", chargeId=charge["id"], reason="Спорное списание")
        now = datetime.now(UTC).isoformat()
        await self.send("subscription.changed", periodStart=now, tokenLimit=None)
        await self.say("The first of a new window")

    async def running_out(self):
        await self.poor.apply(self.message("On the default plan"))
        period = {"periodStart": datetime.now(UTC).isoformat()}
        await self.poor.apply(self.event("subscription.changed", tokenLimit=10_000, **period))
        costly = Streamed("Dear.", usage=USAGE | {"prompt_tokens": 8000})
        self.standin.script("How much?", costly, costly)
        await self.poor.apply(self.message("How much?"))
        refused = await self.poor.post(self.message("Too dear", level="pro"))
        assert refused.refusal == (402, "tokens_exhausted"), refused.json
        await self.poor.apply(self.message("How much?"))  # beyond its hold, into overage
        now = datetime.now(UTC).isoformat()
        await self.poor.apply(self.event("subscription.changed", periodStart=now, tokenLimit=0))
