"""When the tokens will run out."""

from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from domain.ledger.pace import DAY, forecast
from domain.ledger.windows import Standing

START = datetime(2027, 1, 1, tzinfo=UTC)


def readings(used_by_day, limit=1000):
    def standing(used):
        available = None if limit is None else max(0, limit - used)
        return Standing(START, START + 30 * DAY, limit, used, 0, 0, 0, 0, available)

    return [(START + day * DAY, standing(used)) for day, used in used_by_day.items()]


@pytest.mark.parametrize(
    ("used_by_day", "pace", "runs_out_on"),
    [
        ({0: 0, 2: 200}, 100, 10),
        ({0: 0, 0.25: 100}, 100, 9.25),  # a first few hours count as a day
        ({0: 0, 3: 600, 5: 620, 10: 670}, 10, None),  # a rush of over a week ago does not count
        ({0: 0, 20: 600}, 30, None),  # the window ends first
        ({0: 0}, 0, None),
        ({0: 500, 1: 100}, 0, None),  # refunds
        ({0: 1000, 9: 1000}, 0, 9),
    ],
)
def test_the_last_week_sets_the_pace(used_by_day, pace, runs_out_on):
    found = forecast(readings(used_by_day))
    assert found.tokens_a_day == pytest.approx(pace)
    assert found.runs_out_at == (runs_out_on and START + runs_out_on * DAY)


def test_an_unlimited_plan_never_runs_out():
    assert forecast(readings({0: 0, 1: 10**15}, None)) == (10**15, None)


@given(st.lists(st.integers(0, 10**15), min_size=1, max_size=29), st.integers(0, 10**15))
def test_the_date_is_within_what_remains_of_the_window(used, limit):
    given = readings(dict(enumerate(used)), limit)
    now = given[-1][0]
    assert now <= (forecast(given).runs_out_at or now) <= START + 30 * DAY
