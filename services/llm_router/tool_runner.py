"""Runs a round's tool calls in order, and records each result."""

from datetime import UTC, datetime

import msgspec

from domain.base import Event
from domain.conversation import request as requests
from domain.conversation.steps import ToolAnswered
from domain.conversation.work import Proposal
from domain.dialogue.limits import cut_to
from domain.dialogue.sizes import MAX_PROPOSALS_BYTES, json_bytes
from domain.dialogue.turns import as_data, as_object
from domain.errors import Unavailable
from services.calls.cancelling import Cancellations
from services.llm_router import tools
from services.llm_router.context import Context
from services.llm_router.tool import Propose, Quote, ToolError
from services.llm_router.tool_use import ToolUse
from services.providers.datalab import Datalab
from services.telemetry import report

# What is stored of a request's results. How much of them a model is shown depends on its context.
MAX_RESULT_BYTES = 200_000
MAX_RESULTS_BYTES = 800_000
LEAST_RESULT_BYTES = 500
ANSWERING_SHARE = 0.1  # of the request's time, left for the model to say that a tool ran out of it
PROPOSED = "It is shown to the user with your reply. Nothing changes unless they apply it."


class ToolRunner:
    def __init__(self, cancellations: Cancellations, datalab: Datalab | None) -> None:
        self._cancellations = cancellations
        self._datalab = datalab

    async def run(self, context: Context) -> list[Event]:
        work = context.work
        recorded: list[Event] = []
        for called in work.request.unanswered:
            use = ToolUse(context, work, called, self._datalab)
            answered = await self._answer(use)
            if not await use.record(answered):
                break
            recorded.append(answered)
            work = work._replace(request=requests.evolve(work.request, answered))
        return recorded

    async def _answer(self, use: ToolUse) -> ToolAnswered:
        work, called = use.work, use.called
        ok, proposal, key = True, None, use.context.key
        try:
            result = await self._result(use)
            if isinstance(result, Quote):
                if (joint := await use.context.store.keyring.joint(key, result.of)) is None:
                    raise ToolError("The messages have changed meanwhile.")
                key, result = joint, result.text
            text, proposal = (result, None) if isinstance(result, str) else _proposed(use, result)
        except ToolError as error:
            ok, text = False, f"Error: {error}"
        stored = sum(len(each.result.data) for each in work.request.all(ToolAnswered))
        room = max(LEAST_RESULT_BYTES, min(MAX_RESULT_BYTES, MAX_RESULTS_BYTES - stored))
        note = "\n" + use.context.templates["result_cut"].safe_substitute()
        return ToolAnswered(
            at=datetime.now(UTC),
            request_id=called.request_id,
            tool_call_id=called.tool_call_id,
            ok=ok,
            result=key.seal(cut_to(text, room, lambda start: len(start.encode()), note)),
            proposal=work.key.seal(as_data(proposal)) if proposal else None,
        )

    async def _result(self, use: ToolUse) -> str | Propose | Quote:
        request, call = use.work.request, use.work.tool_call(use.called)
        if not call.name:
            raise ToolError('The call cannot be read: expected {"name": ..., "arguments": {...}}.')
        if (tool := tools.BY_NAME.get(use.called.tool or "")) is None:
            raise ToolError(f"There is no tool {as_data(call.name)} here. Use only those offered.")
        if (fields := as_object(call.arguments)) is None:
            raise ToolError("The arguments are not a whole JSON object. If cut off, send less.")
        deadline = request.question.deadline
        until = deadline - (deadline - request.created_at) * ANSWERING_SHARE
        try:
            with self._cancellations.timer(use.context.workspace, request.question, until) as timer:
                async with timer.timeout:
                    return await tool.run(use, tool.parse(fields))
        except TimeoutError:
            raise ToolError("The tool did not finish in time.") from None
        except ToolError, Unavailable:
            raise
        except Exception as error:
            report(f"The tool {tool.name} failed", error)
            raise ToolError("The tool failed.") from None


def _proposed(use: ToolUse, propose: Propose) -> tuple[str, Proposal | None]:
    earlier = use.work.proposals
    fields = {"tool": use.called.tool, **msgspec.json.decode(as_data(propose.arguments))}
    if any(each == {"id": each["id"], **fields} for each in earlier):
        return f"You have proposed that already. {PROPOSED}", None
    proposal = {"id": f"p{len(earlier) + 1}", **fields}
    if json_bytes([*earlier, proposal]) > MAX_PROPOSALS_BYTES:
        raise ToolError(f"A reply's proposals take at most {MAX_PROPOSALS_BYTES} bytes.")
    return f"Proposed. {PROPOSED} {propose.remark}".strip(), proposal
