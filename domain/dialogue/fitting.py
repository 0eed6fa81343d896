"""Makes a chat's prompt fit a model's context.

The instructions and the question are never cut. Room then goes, in this order, to the tools, what
the thread is about, the reply so far, the rounds, the passages, the summary and the newest history.
"""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from domain.dialogue.briefing import Briefing, instructions
from domain.dialogue.limits import Limits, alternating, cut_to, longest_start
from domain.dialogue.materials import About, Passage
from domain.dialogue.rounds import Offered, Round, fit_rounds, offer
from domain.dialogue.turns import (
    MESSAGE_OVERHEAD_TOKENS,
    PROMPT_OVERHEAD_TOKENS,
    Prompt,
    Templates,
    ToolSpec,
    Turn,
    as_data,
    turn_tokens,
)
from domain.errors import Refusal

# Each is the most that a part may take of the room that the parts before it leave.
TOOLS_SHARE = 0.7
ABOUT_SHARE = 0.6
WRITTEN_SHARE = 0.75
PASSAGES_SHARE = 0.75
SUMMARY_SHARE = 0.5

# Stands before a reply whose question is gone: some chat templates must begin with the user.
LOST_QUESTION = Turn("user", "…")


class Scene(NamedTuple):
    """All that the model would be shown, if it had the room."""

    briefing: Briefing
    question: str
    history: Sequence[Turn] = ()
    summary: str = ""  # of what came before the history
    summary_is_whole: bool = True
    passages: Sequence[Passage] = ()
    about: About | None = None
    about_is_current: bool = True  # or else it came with an earlier message, and may have changed
    tools: tuple[ToolSpec, ...] = ()
    need_whole_body: frozenset[str] = frozenset()  # tools that are withheld from a cut body
    rounds: Sequence[Round] = ()
    unfinished: str = ""  # words that were cut off, and are to be continued


class Fitted(NamedTuple):
    prompt: Prompt
    tool_names: frozenset[str]
    whole_body: bool
    shown: int  # how many of the history's turns, counting from the newest
    history_room: int


def fit(templates: Templates, scene: Scene, limits: Limits) -> Fitted:
    def say(name: str) -> str:
        return templates[name].safe_substitute()

    cost = limits.cost
    system = [instructions(templates, scene.briefing)]
    if scene.rounds and not scene.tools:
        system.append(say("last_round"))
    needed = PROMPT_OVERHEAD_TOKENS + sum(map(cost, [*system, scene.question]))
    least = needed + cost(say("omitted")) + cost(LOST_QUESTION.content)
    # Halving may overshoot, so the question is first tried alone, unless that loses tools' results.
    if least > (most := max(limits.budget, 0 if scene.rounds else limits.unhalved_budget)):
        raise Refusal(
            "context_exceeded",
            f"The question and the instructions may take {needed} tokens, "
            f"and the model has room for {needed + most - least}.",
        )
    room = max(limits.budget - least, 0)

    tools, offered = _fit_tools(templates, scene.tools, int(room * TOOLS_SHARE), limits)
    about, whole_body = _fit_about(
        templates, scene.about, int((room - offered.tokens) * ABOUT_SHARE), limits
    )
    if not (whole_body := whole_body and scene.about_is_current):
        tools = tuple(tool for tool in tools if tool.name not in scene.need_whole_body)
        offered = offer(templates, tools, limits)
    room -= offered.tokens + sum(map(cost, about))

    ending = _fit_written(say("continue"), scene.unfinished, int(room * WRITTEN_SHARE), limits)
    room -= sum(cost(turn.content) for turn in ending)
    rounds, all_rounds = (
        fit_rounds(templates, scene.rounds, room, limits) if scene.rounds else ([], True)
    )
    room -= sum(turn_tokens(turn, limits.tokens_in) for turn in rounds)

    passages_room = int(room * PASSAGES_SHARE) if scene.history or scene.summary else room
    sources, all_passages = _fit_passages(say("passages"), scene.passages, passages_room, limits)
    history_room = room = room - sum(map(cost, sources))
    summary = _fit_summary(say("summary"), scene.summary, int(room * SUMMARY_SHARE), limits)
    history = newest_within(scene.history, room - sum(map(cost, summary)), limits)

    shown = len(history)
    all_summary = scene.summary_is_whole and bool(summary) == bool(scene.summary)
    all_history = shown == len(scene.history) and all_summary
    if not (all_history and all_passages and all_rounds and (about or not scene.about)):
        system.append(say("omitted"))
    if summary or (history and history[0].role == "assistant"):
        history.insert(0, Turn("user", summary[0]) if summary else LOST_QUESTION)
    turns = [
        Turn("system", "\n\n".join(filter(None, [*system, offered.described]))),
        *history,
        *(Turn("user", text) for text in (*about, *sources)),
        Turn("user", scene.question),
        *rounds,
        *ending,
    ]
    tokens = PROMPT_OVERHEAD_TOKENS + sum([turn_tokens(turn, limits.tokens_in) for turn in turns])
    tokens += offered.tokens if offered.native else 0
    prompt = Prompt(alternating(turns), tokens, limits.output_tokens, offered.native)
    return Fitted(prompt, frozenset([tool.name for tool in tools]), whole_body, shown, history_room)


def newest_within(history: Sequence[Turn], room: int, limits: Limits) -> list[Turn]:
    kept = 0
    for turn in reversed(history):
        if (room := room - limits.cost(turn.content)) < 0:
            break
        kept += 1
    return list(history[len(history) - kept :])


def _fit_tools(
    templates: Templates, tools: tuple[ToolSpec, ...], room: int, limits: Limits
) -> tuple[tuple[ToolSpec, ...], Offered]:
    """A small context takes the leading ones."""
    while (offered := offer(templates, tools, limits)).tokens > room:
        tools = tools[:-1]
    return tools if offered.tokens else (), offered


def _fit_about(
    templates: Templates, about: About | None, room: int, limits: Limits
) -> tuple[list[str], bool]:
    if about is None:
        return [], True
    heading, note = templates["about"].safe_substitute(), templates["body_cut"].safe_substitute()

    whole = about.body or ""

    def shown(body: str) -> str:
        if body == whole:
            return f"{heading}\n{as_data(about)}\n"
        return f"{heading}\n{as_data(replace(about, body=body))}\n{note}\n"

    body = longest_start(whole, room, lambda start: limits.cost(shown(start)))
    if limits.cost(shown(body)) > room:
        return [], False
    return [shown(body)], body == about.body


def _fit_written(go_on: str, written: str, room: int, limits: Limits) -> list[Turn]:
    if not written:
        return []
    room -= limits.cost(go_on)
    # The end is what a continuation joins on to, so here the start gives way.
    end = longest_start(written[::-1], room, lambda start: limits.cost(start[::-1]))[::-1]
    if not end:
        raise Refusal("context_exceeded", "The model has no room to continue its reply.")
    return [Turn("assistant", end), Turn("user", go_on)]


def _fit_passages(
    heading: str, passages: Sequence[Passage], room: int, limits: Limits
) -> tuple[list[str], bool]:
    """The leading passages that fit, the last of them perhaps cut, and whether that is all."""
    lines, is_all = [], True
    room -= limits.cost(heading) + 2 if passages else 0
    for passage in passages:

        def line_of(text: str, passage: Passage = passage) -> str:
            return as_data(passage if text == passage.text else replace(passage, text=f"{text}…"))

        text = longest_start(passage.text, room, lambda start: limits.tokens_in(line_of(start)) + 2)
        if (room := room - limits.tokens_in(line_of(text)) - 2) >= 0:
            lines.append(line_of(text))
        if room < 0 or text != passage.text:
            is_all = False
            break
    return ["\n".join([heading, *lines, ""])] if lines else [], is_all


def _fit_summary(heading: str, summary: str, room: int, limits: Limits) -> list[str]:
    room -= limits.cost(heading) + MESSAGE_OVERHEAD_TOKENS
    if not summary or room < MESSAGE_OVERHEAD_TOKENS:
        return []
    text = cut_to(summary, room, lambda start: limits.tokens_in(as_data(start)))
    return [f"{heading}\n{as_data(text)}"]
