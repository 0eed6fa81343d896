import pytest

from domain.errors import Refusal
from domain.ledger.spending import HoldMustWait
from tests.domain.books import DAY, Books


def split(charge):
    return charge.from_plan, charge.from_balance, charge.overage


@pytest.mark.parametrize(
    ("tokens", "multiplier", "billed"),
    [(100, "1.1", 110), (3, "0.1", 1), (50, "1.1", 55), (25, "9.24", 231), (7, "0", 0)],
)
def test_billing_is_exact_and_rounds_up(tokens, multiplier, billed):
    assert Books().spend(tokens, multiplier).billed_tokens == billed


@pytest.mark.parametrize(
    ("seconds", "multiplier", "billed"),
    [("10", "1.1", 11), ("0.333333", "3", 1), ("2.000001", "1", 3), ("30", "0", 0)],
)
def test_audio_is_held_and_billed_by_the_second(seconds, multiplier, billed):
    hold = (books := Books()).hear(seconds, multiplier)
    assert (hold.tokens, books.charge(hold, 0).billed_tokens) == (billed, billed)


def test_audio_is_never_cut_to_fit():
    books = Books().subscribe(10)
    with pytest.raises(Refusal, match="needs 11"):
        books.hear("10.5")
    books.hear("6")
    with pytest.raises(HoldMustWait):
        books.hear("5", patient=False)


def test_the_plan_is_spent_before_the_balance():
    books = Books().subscribe(1000).purchase(1000)
    assert split(books.spend(1300)) == (1000, 300, 0)
    assert books.ledger.balance == 700


def test_an_unlimited_plan_never_touches_the_balance():
    books = Books().subscribe(None).purchase(5)
    assert split(books.spend(10**9)) == (10**9, 0, 0)
    assert books.ledger.available is None


def test_a_limit_of_zero_allows_purchased_tokens_only():
    books = Books().subscribe(0)
    with pytest.raises(Refusal, match="0 tokens left"):
        books.hold(10, 100)
    assert split(books.purchase(500).spend(110)) == (0, 110, 0)


def test_a_hold_is_the_greatest_cost_of_its_call():
    books = Books()
    assert books.hold(100, 200, "1.1").tokens == 330
    assert (books.ledger.held, books.ledger.available) == (330, 670)


def test_with_room_for_one_the_second_waits_and_then_learns_what_is_left():
    books = Books()
    first = books.hold(100, 800)
    with pytest.raises(HoldMustWait):
        books.hold(100, 800)
    books.charge(first, 900)
    with pytest.raises(Refusal) as refused:
        books.hold(100, 800)
    assert refused.value.failure.code == "tokens_exhausted"


def test_a_hold_too_large_for_what_is_left_runs_alone_with_its_output_cut():
    books = Books()
    hold = books.hold(100, 4096, "1.1")
    assert (hold.max_output_tokens, hold.tokens) == (809, 1000)
    with pytest.raises(HoldMustWait):
        books.hold(1, 1)


def test_a_hold_that_has_waited_long_takes_the_room_that_others_leave():
    books = Books()
    books.hold(100, 300)
    assert books.hold(100, 4096, patient=False).max_output_tokens == 500
    with pytest.raises(HoldMustWait):
        books.hold(100, 4096, patient=False)


def test_a_hopeless_hold_is_refused_without_waiting():
    books = Books()
    books.hold(10, 10)
    with pytest.raises(Refusal):
        books.hold(990, 4096)


def test_a_request_has_one_hold_at_a_time():
    books = Books()
    books.hold(1, 1, request_id="r")
    with pytest.raises(HoldMustWait):
        books.hold(1, 1, request_id="r")


def test_a_result_delivered_twice_is_charged_once():
    books = Books()
    hold = books.hold(10, 100)
    books.charge(hold, 50)
    assert books.charge(hold, 50) is None
    assert books.release(hold) is None
    assert books.ledger.window.used == 50


def test_a_released_hold_cannot_be_charged():
    books = Books()
    hold = books.hold(10, 100)
    books.release(hold)
    assert books.charge(hold, 50) is None
    assert books.ledger.available == 1000


def test_overage_is_shown_and_never_drawn_from_later_tokens():
    books = Books()
    assert split(books.spend(1250)) == (1000, 0, 250)
    books.purchase(300)
    assert (books.ledger.window.used, books.ledger.available) == (1250, 300)


def test_a_charge_belongs_to_the_window_of_its_own_time():
    books = Books().subscribe(1000)
    books.now += 29 * DAY
    hold = books.hold(10, 100)
    books.now += DAY
    assert books.charge(hold, 60).window == 2
    assert (books.ledger.window.used, books.ledger.held) == (60, 0)
