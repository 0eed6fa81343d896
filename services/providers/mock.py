"""Answers without a model, and says so. It also knows its part in the sample workspace."""

import re
from collections.abc import AsyncGenerator

from domain.dialogue.draft import CallPiece, Delta
from domain.dialogue.turns import Prompt, as_data
from services.settings.config import ServedModel
from services.settings.sample import Script

REPLY = "This is the mock provider, not a model. Set OPENAI_API_KEY or OPENAI_BASE_URL to get one."
_TASK_TOOL = "propose_task"


class MockProvider:
    def __init__(self, script: Script) -> None:
        self._script = script
        chats = [chat for person in script.people.values() for chat in person.chats]
        self._exchanges = {each.ask: each for chat in (*chats, script.small_talk) for each in chat}

    async def stream(self, served: ServedModel, prompt: Prompt) -> AsyncGenerator[Delta]:
        """A word counts as a token. It reports no usage, so its calls are estimated."""
        if prompt.speech:
            yield Delta(self._heard(prompt.speech.data), finish="stop")
            return
        asked = next((turn.content for turn in reversed(prompt.turns) if turn.role == "user"), "")
        if prompt.expects_json:
            yield Delta(as_data(self._found(asked)), finish="stop")
            return
        exchange = self._exchanges.get(asked)
        may_propose = prompt.turns[-1].role == "user" and _TASK_TOOL in (
            t.name for t in prompt.tools
        )
        if exchange and exchange.task and may_propose:
            call = CallPiece(id="task", name=_TASK_TOOL, arguments=as_data(exchange.task))
            yield Delta(calls=(call,), finish="stop")
            return
        words = re.findall(r"\s*\S+", exchange.answer if exchange else self._summary(asked))
        for word in words[: prompt.max_output_tokens]:
            yield Delta(word)
        yield Delta(finish="length" if words[prompt.max_output_tokens :] else "stop")

    def _heard(self, audio: bytes) -> str:
        lines = (line for meeting in self._script.meetings.values() for line in meeting.lines)
        return next((line.says for line in lines if audio.endswith(line.samples)), REPLY)

    def _found(self, messages: str) -> object:
        for person in self._script.people.values():
            if any(each.ask in messages for chat in person.chats for each in chat):
                return person.profile
        return {}

    def _summary(self, source: str) -> str:
        meetings = self._script.meetings.values()
        return next((each.summary for each in meetings if each.lines[-1].says in source), REPLY)
