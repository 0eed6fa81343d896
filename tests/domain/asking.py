"""Given, when, then for a request."""

from datetime import timedelta
from functools import reduce
from itertools import count

from domain.base import Sealed
from domain.conversation import replies, state
from domain.conversation.events import Question, RequestAccepted, Sequences
from domain.conversation.replies import Shown
from domain.conversation.steps import CallAnswered, CallFailed, ModelRef, ToolAnswered, View
from domain.conversation.work import Work
from domain.dialogue.draft import Answer
from domain.dialogue.turns import ToolCall
from domain.errors import Failure
from domain.ledger.usage import Usage
from tests.domain.books import DAY, START

FIRST, SECOND = ModelRef("first", "a"), ModelRef("second", "b")
BROKEN = Failure("provider_failed", "broken")


class PlainKey:
    def seal(self, text):
        return Sealed("ann", (1,), text.encode())

    def unseal(self, sealed):
        return sealed.data.decode()


KEY = PlainKey()


def question(name="a", thread=None, kind="chat"):
    return Question(
        kind=kind,
        request_id=name,
        conversation_id="c",
        thread_id=thread,
        root_turn_id=thread,
        message_id=name,
        sent_at=START,
        user_id="ann",
        key_id=1,
        department_id=None,
        level="low",
        models=(FIRST, SECOND),
        has_materials=False,
        seen=Sequences(0, 0, 0),
        deadline=START + DAY,
    )


def accepted(name="a", thread=None, kind="chat"):
    return RequestAccepted(START, question(name, thread, kind), None)


def answered(call_id="call", model=FIRST):
    return CallAnswered(START, "a", call_id, model, "chat", Usage(1, 1), 2)


def given(*events):
    return reduce(state.evolve, events, state.Conversation())


class Asking:
    """One request, to which the tool `look` is offered."""

    def __init__(self):
        self.events = [accepted()]
        self._ids = map(str, count())

    @property
    def request(self):
        return given(*self.events).open["a"]

    @property
    def work(self):
        return Work(self.request, KEY)

    @property
    def reply(self):
        return KEY.unseal(self.events[-1].reply)

    def answers(self, text="", *tools, finish="stop", model=FIRST, proposal=None):
        calls = tuple(ToolCall(next(self._ids), name, "{}", "state") for name in tools)
        call_id, shown = next(self._ids), Shown(frozenset(["look"]), View(0, None, True))
        answer = Answer(text, calls, finish)
        meaning = replies.after_answer(self.work, START, call_id, answer, shown, "Here.")
        outcome = answered(call_id, model)
        self.events += state.record_call(
            given(*self.events), self.request.progress, outcome, meaning
        )
        for call in self.request.unanswered if given(*self.events).open else ():
            sealed = KEY.seal("seen"), proposal and KEY.seal(proposal)
            self.events.append(ToolAnswered(START, "a", call.tool_call_id, True, *sealed))
        return self

    def fails(self, model, retry_in_s=None, reason="chat", halved_to=None):
        retry_at = retry_in_s and START + timedelta(seconds=retry_in_s)
        failure = CallFailed(
            START, "a", next(self._ids), model, reason, BROKEN, retry_at, halved_to
        )
        self.events.append(failure)
        return self

    def gives_up(self):
        ending = replies.giving_up(self.work, START, BROKEN, "Here.")
        self.events += state.end(given(*self.events), ending)
        return self
