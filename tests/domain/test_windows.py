from datetime import UTC, datetime, timedelta

from domain.ledger.events import WindowClosed
from tests.domain.books import DAY, START, Books

TICK = timedelta(microseconds=1)


def test_a_window_includes_its_start_and_excludes_its_end():
    books = Books().subscribe(1000).purchase(500)
    books.spend(400)
    books.now = START + 30 * DAY - TICK
    assert books.ledger.available == 1100
    books.now += TICK
    assert books.period == (START + 30 * DAY, START + 60 * DAY)
    assert books.ledger.available == 1500


def test_a_start_with_an_offset_turns_at_that_instant():
    books = Books().subscribe(1000, datetime.fromisoformat("2026-08-01T00:00:00+09:00"))
    books.spend(400)
    books.now = datetime(2026, 8, 30, 15, tzinfo=UTC) - TICK
    assert books.ledger.window.used == 400
    books.now += TICK
    assert books.ledger.window.used == 0


def test_windows_follow_a_given_end_through_any_idle_time():
    books = Books().subscribe(1000, end=START + 7 * DAY)
    books.now = START + 100 * DAY
    assert books.period == (START + 97 * DAY, START + 127 * DAY)


def test_a_new_limit_applies_at_once_and_keeps_what_was_used():
    books = Books().subscribe(1000)
    books.spend(600)
    assert books.subscribe(5000).ledger.available == 4400
    assert books.subscribe(100).ledger.available == 0


def test_what_the_balance_paid_takes_nothing_from_a_higher_limit():
    books = Books().subscribe(1000).purchase(1000)
    books.spend(1300)
    assert books.subscribe(2000).ledger.available == 1000 + 700


def test_repeating_the_first_start_later_opens_no_window():
    books = Books().subscribe(1000)
    books.now = START + 45 * DAY
    books.spend(600)
    assert books.subscribe(2000).ledger.available == 1400


def test_moving_the_end_of_a_period_that_is_over_grants_nothing_fresh():
    books = Books().subscribe(1000)
    books.now = START + 35 * DAY
    books.spend(600)
    assert books.subscribe(1000, end=START + 31 * DAY).ledger.available == 400
    assert books.subscribe(1000, end=START + 40 * DAY).ledger.available == 400
    assert books.period == (START + 30 * DAY, START + 40 * DAY)


def test_an_absent_end_is_left_alone_and_null_clears_it():
    books = Books().subscribe(1000, end=START + 31 * DAY)
    assert books.subscribe(2000).period == (START, START + 31 * DAY)
    assert books.subscribe(2000, end=None).period == (START, START + 30 * DAY)


def test_a_moved_start_closes_the_window_with_its_charges():
    books = Books().subscribe(1000)
    books.now = START + 10 * DAY
    books.spend(600)
    books.subscribe(1000, START + 9 * DAY)
    [closed] = [each.window for each in books.entries if isinstance(each, WindowClosed)]
    assert (closed.used, closed.period_end) == (600, books.now)
    assert books.ledger.available == 1000


def test_a_future_start_waits_for_its_time():
    books = Books().subscribe(1000).subscribe(9000, START + 5 * DAY).subscribe(2000)
    assert books.ledger.available == 2000
    books.now = START + 5 * DAY
    assert (books.ledger.available, books.period[0]) == (9000, books.now)


def test_without_a_subscription_the_configured_limit_holds():
    books = Books(default_limit=1000, now=START + timedelta(hours=13))
    books.spend(100)
    books.default_limit = 300
    assert (books.ledger.available, books.period) == (200, (START, START + 30 * DAY))


def test_a_slow_clock_cannot_reopen_a_closed_window():
    books = Books().subscribe(1000)
    books.now = START + 30 * DAY
    books.spend(1)
    books.now -= timedelta(seconds=5)
    assert books.spend(1).window == 2
