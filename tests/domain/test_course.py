"""A request's rounds, continuations and fallbacks."""

from collections import defaultdict

import pytest

from domain.conversation import course
from domain.conversation.replies import FILTERED, NO_TEXT
from domain.conversation.steps import CallAbandoned
from domain.dialogue.sizes import MAX_REPLY_BYTES
from tests.domain.asking import BROKEN, FIRST, SECOND, Asking
from tests.domain.books import START

PROPOSAL = '{"id": "p1"}'


def test_after_eight_rounds_a_call_of_a_tool_is_no_longer_run():
    asking = Asking()
    for _ in range(8):
        assert course.may_call_tools(asking.request)
        asking.answers("", "look", "look")
    assert not course.may_call_tools(asking.request)
    assert asking.answers("Done.", "look").reply == "Done."


def test_three_invented_names_end_the_loop():
    asking = Asking().answers("", "fly", "look", "swim")
    assert course.may_call_tools(asking.request)
    assert not course.may_call_tools(asking.answers("", "fly").request)


def test_a_reply_is_continued_three_times_and_then_delivered_as_cut_off():
    asking = Asking()
    for piece in "abcd":
        asking.answers(piece, finish="length")
    assert (asking.reply, asking.events[-1].is_cut_off) == ("abcd", True)


def test_the_words_of_every_round_make_up_the_reply():
    asking = (
        Asking().answers("Let ", finish="length").answers("me see.", "look").answers("", "look")
    )
    assert [each.text for each in asking.work.rounds_for(FIRST, defaultdict(str))] == [
        "Let me see.",
        "",
    ]
    asking.answers("Y", finish="length").answers("es.")
    assert (asking.reply, asking.events[-1].is_cut_off) == ("Let me see.\n\nYes.", False)


def test_an_answer_given_beside_a_tool_call_is_delivered_though_no_more_comes():
    assert Asking().answers(long := "Analysis. " * 30, "look").answers("").reply == long


def test_a_summary_that_every_model_refuses_is_not_held_against_the_answer():
    asking = Asking().fails(FIRST, reason="compaction")
    assert course.may_compact(asking.request, START)
    assert course.next_attempt(asking.request) == (SECOND, None)
    asking.fails(SECOND, reason="compaction")
    assert not course.may_compact(asking.request, START)
    assert course.next_attempt(asking.request) == (FIRST, None)


def test_many_asides_make_no_reply():
    asking = Asking()
    for _ in range(8):
        asking.answers("Let me look further back in the history.", "look")
    assert asking.answers("").events[-1].error == NO_TEXT


def test_a_reply_past_the_size_of_a_message_is_cut_and_not_continued():
    asking = Asking().answers("я" * 200_000, finish="length").answers("я" * 200_000)
    assert MAX_REPLY_BYTES - 100 < len(asking.reply.encode()) <= MAX_REPLY_BYTES


@pytest.mark.parametrize(("words", "reply"), [("A task:", "A task:"), ("", "Here.")])
def test_a_proposal_is_delivered_though_the_model_says_no_more(words, reply):
    asking = Asking().answers(words, "look", proposal=PROPOSAL).answers(" ")
    assert (asking.reply, asking.events[-1].proposals.data) == (reply, b'[{"id":"p1"}]')


@pytest.mark.parametrize(("finish", "error"), [("length", NO_TEXT), ("filtered", FILTERED)])
def test_no_words_and_no_proposal_is_a_failure(finish, error):
    assert Asking().answers("Wait.", "look").answers("", finish=finish).events[-1].error == error


def test_a_request_that_cannot_go_on_delivers_what_was_paid_for():
    assert Asking().answers("Half", finish="length").gives_up().reply == "Half"
    assert Asking().answers("", "look", proposal=PROPOSAL).gives_up().events[-1].proposals
    assert Asking().answers("", "look").gives_up().events[-1].error == BROKEN


def test_a_failure_passes_to_the_fallback_at_once_and_then_to_whichever_is_free_first():
    asking = Asking().fails(FIRST, retry_in_s=60)
    assert course.next_attempt(asking.request) == (SECOND, None)
    model, not_before = course.next_attempt(asking.fails(SECOND, retry_in_s=1).request)
    assert (model, (not_before - START).seconds) == (SECOND, 1)
    assert course.next_attempt(asking.fails(SECOND).request).model == FIRST
    assert course.next_attempt(asking.fails(FIRST).request) is None


def test_halving_a_prompt_uses_up_no_repeats_and_has_a_limit_of_its_own():
    asking = Asking()
    for _ in range(course.MAX_HALVINGS):
        assert course.may_halve(asking.request, FIRST)
        asking.fails(FIRST, retry_in_s=1, halved_to=1000)
    assert not course.may_halve(asking.request, FIRST)
    assert course.may_halve(asking.request, SECOND)
    assert course.failures_in_a_row(asking.request, FIRST.provider_id) == 0


def test_the_model_that_answered_is_kept_and_no_other_gets_its_state():
    asking = Asking().fails(FIRST).answers("", "look", model=SECOND)
    assert course.next_attempt(asking.request) == (SECOND, None)
    assert course.next_attempt(asking.fails(SECOND).request) == (FIRST, None)
    states = [
        asking.work.rounds_for(model, defaultdict(str))[0].calls[0].state
        for model in (FIRST, SECOND)
    ]
    assert states == [None, "state"]


def test_only_a_lost_call_begins_a_new_live_attempt():
    asking = Asking().answers("a", finish="length").answers("b", "look")
    assert (course.live_attempt(asking.request), course.has_streamed_all(asking.request)) == (
        1,
        True,
    )
    asking.fails(FIRST, 1).events.append(CallAbandoned(START, "a", "lost"))
    assert (course.live_attempt(asking.request), course.has_streamed_all(asking.request)) == (
        3,
        False,
    )
