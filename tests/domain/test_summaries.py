"""A summary reads every word of its source once, in prompts that fit."""

import json
from functools import reduce
from string import Template

from hypothesis import given, settings
from hypothesis import strategies as st

from domain.base import Sealed
from domain.conversation.steps import Bookmark, PartSummarised
from domain.dialogue.limits import Limits
from domain.ledger.state import EPOCH
from domain.meetings.meeting import Details, Meeting, MeetingStarted, evolve, wrap_up
from domain.summaries import Line, Sheet

NAMES = ("", "_part", "_merge", "_language", "_same_language")
TEMPLATES = {f"summarise{name}": Template("Some instructions. ") for name in NAMES}
SEALED = Sealed("ann", (1,), b"")


@given(
    texts=st.lists(st.text('aя "\n', min_size=1, max_size=20), min_size=1, max_size=40),
    stretch=st.sampled_from([1, 30, 200]),
    context=st.sampled_from([512, 2000, 8000]),
    summary_bytes=st.sampled_from([5, 60, 5000]),
)
@settings(max_examples=60)
def test_every_character_is_read_once_and_every_part_is_merged(
    texts, stretch, context, summary_bytes
):
    lines = [Line((n, 0), "ann", text * stretch, SEALED) for n, text in enumerate(texts)]
    limits = Limits(context, 1000, lambda text: len(text.encode()))
    parts, covered, read, calls, unread = [], [], [], 0, Bookmark()
    while unread or len(parts) > 1:
        sheet = Sheet(TEMPLATES, "de", limits)
        notes = ["s" * summary_bytes] * len(parts)
        if merged := sheet.count_to_merge(parts, notes, is_last=not unread):
            sheet.add_summaries(parts[-merged:], notes[-merged:])
        else:
            first, offset = unread.order, unread.offset
            stops = (sheet.add(e, offset * (e.order == first)) for e in lines if e.order >= first)
            unread = next(filter(None, stops), None)
        prompt, calls = sheet.prompt(is_merge=bool(merged), is_part=True), calls + 1
        given_bytes = sum(len(turn.content.encode()) for turn in prompt.turns)
        assert given_bytes < prompt.tokens <= context - prompt.max_output_tokens
        if not merged:
            read += [
                json.loads(line.partition(": ")[2]) for line in prompt.turns[1].content.split("\n")
            ]
        kept = len(parts) - merged
        depth = max((part.depth + 1 for part in parts[kept:]), default=0)
        parts[kept:] = [PartSummarised(EPOCH, "r", SEALED, merged, depth, unread, sheet.is_whole)]
        covered[kept:] = [sum(covered[kept:]) or 1]
        assert len(parts) < 30

    assert "".join(read) == "".join(line.text for line in lines)
    assert calls < 2 * covered[0]
    assert parts[0].is_whole or (summary_bytes > 5 and covered[0] > 1)
    assert not parts[0].is_whole or summary_bytes < 5000 or covered[0] == 1


def test_each_further_summary_of_a_meeting_waits_longer_until_it_starts_again():
    meeting, waits = Meeting(), []
    for position in (10, 20, 20, 30):
        waits.append(meeting.quiet.seconds)
        meeting = reduce(evolve, wrap_up(meeting, EPOCH, position), meeting)
    assert waits == [3, 12, 48, 48]
    assert evolve(meeting, MeetingStarted(EPOCH, None, Details())).quiet.seconds == 3
