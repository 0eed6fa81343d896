"""The next call of a chat: for its answer, or for a summary of a thread that has grown too long."""

from datetime import UTC, datetime

from domain.conversation import course, replies
from domain.conversation.replies import Shown
from domain.conversation.steps import Ending, Step, ToolAnswered, View
from domain.dialogue import compaction
from domain.dialogue.draft import Answer
from domain.dialogue.fitting import Fitted, Scene, fit
from domain.dialogue.materials import Passage
from domain.dialogue.turns import phrase
from services.calls.orders import Order, Route
from services.llm_router import tools
from services.llm_router.compaction import current_summary, extending
from services.llm_router.context import Context
from services.llm_router.history import Placed, as_turns, latest_about, seen_messages
from services.llm_router.tool import Occasion


async def chat_order(
    context: Context, route: Route, can_import: bool, *, frugal: bool = False
) -> Order:
    """A `frugal` one offers no tools and makes no summary."""
    work, templates = context.work, context.templates
    limits = route.limits(work.request)
    messages = await seen_messages(context, limits.context_tokens)
    turns, about_position = await as_turns(context, messages), latest_about(context, messages)
    about = await context.about(about_position)
    occasion = Occasion(route.level.features, about.kind if about else None, can_import)
    may_call_tools = course.may_call_tools(work.request) and not frugal
    scene = Scene(
        briefing=context.briefing_within(limits),
        question=turns[-1].turn.content,
        history=[each.turn for each in turns[:-1]],
        passages=await context.materials(list[Passage]) or (),
        about=about,
        about_is_current=about_position == messages[-1].position,
        tools=tools.offered(occasion) if may_call_tools else (),
        need_whole_body=tools.NEED_WHOLE_BODY,
        rounds=work.rounds_for(route.model, await _results(context)),
        unfinished=work.unfinished,
    )
    fitted = fit(templates, scene, limits)
    # A channel's top level is many talks and not one, so there the tool reaches what is older.
    is_one_talk = context.question.thread_id is not None or not context.briefing.in_channel
    if fitted.shown == len(scene.history) or not is_one_talk:
        return _answering(context, fitted, turns, about_position)

    summary = await current_summary(context)
    later = [each.turn for each in turns[:-1] if each.position > summary.through_position]
    turns = [each for each in turns[:-1] if each.position > summary.through_position] + turns[-1:]
    scene = scene._replace(history=later, summary=summary.text, summary_is_whole=summary.is_whole)
    fitted = fit(templates, scene, limits)
    keep = compaction.turns_to_keep(later, fitted, limits)
    if keep is not None and course.may_compact(work.request, datetime.now(UTC)) and not frugal:
        order = await extending(context, summary, _oldest(turns, keep), limits)
        if order:
            return order
    return _answering(context, fitted, turns, about_position)


async def _results(context: Context) -> dict[str, str]:
    answers, keyring = context.work.request.all(ToolAnswered), context.store.keyring
    return {each.tool_call_id: await keyring.open(each.result) or "…" for each in answers}


def _oldest(turns: list[Placed], count: int) -> int:
    """The lowest position among the question and the `count` turns before it."""
    return min([each.position for each in turns[-1 - count :]])


def _answering(
    context: Context, fitted: Fitted, turns: list[Placed], about_position: int | None
) -> Order:
    work, view = context.work, View(_oldest(turns, fitted.shown), about_position, fitted.whole_body)

    def interpret(at: datetime, call_id: str, answer: Answer) -> list[Step | Ending]:
        no_words = phrase(context.templates, "no_words", context.question.language)
        shown = Shown(fitted.tool_names, view)
        return replies.after_answer(work, at, call_id, answer, shown, no_words)

    return Order("chat", fitted.prompt, interpret, fitted.tool_names, is_streamed=True)
