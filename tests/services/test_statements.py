"""`letopis audit statement`, on exports of known histories."""

import csv
import io
import json

import pytest

from services.audit.spreadsheet import as_text
from tests.domain.books import DAY, START, Books
from tests.support.exports import chained, export_of, head_of
from tests.support.histories import two_months
from tests.support.processes import run

COMMITS = list(chained(two_months().decisions))


async def statement(*options, commits=COMMITS):
    arguments = "audit", "statement", "--workspace", "acme", "--file", "-", *options
    return await run(*arguments, stdin=export_of(commits), LC_ALL="C")


async def as_json(*options, **history):
    finished = await statement("--format", "json", *options, **history)
    assert finished.status == 0, finished.err
    return json.loads(finished.out)


def part(found, names):
    return [found[name] for name in names.split()]


BALANCES = "openingBalance purchased fromBalance refundedToBalance closingBalance"


async def test_a_closed_window_is_the_same_whatever_comes_later():
    august = await as_json("--period", "2026-08-01")
    assert part(august, "status periodEnd tokenLimit") == ["closed", "2026-08-31T00:00:00Z", 1000]
    assert part(august, "billedTokens refunded used") == [1660, 50, 1610]
    assert part(august, BALANCES) == [0, 1000, 610, 0, 390]
    assert [charge["id"] for charge in august["charges"]] == ["first", "mistake", "large"]
    assert august["head"] == head_of(COMMITS[august["commit"] - 1])
    at_its_close = COMMITS[: august["commit"]]
    assert await as_json("--period", "2026-08-01T09:00:00+09:00", commits=at_its_close) == august


async def test_the_next_window_opens_with_that_balance_and_takes_the_late_refund():
    september = await as_json()
    assert part(september, "status used refunded head") == ["open", 200, 0, head_of(COMMITS[-1])]
    assert part(september, BALANCES) == [390, 500, 0, 610, 1500]
    assert september["notChecked"][0]["reason"] == "The export ends at 2026-09-02T00:00:00Z."
    assert part(september["refunds"][0], "chargeId toPlan toBalance") == ["large", 0, 610]


async def test_the_totals_cover_audio_overage_and_what_is_still_held():
    books = Books().subscribe(1000).purchase(200)
    books.hold(10, 20)
    books.charge(books.hear("2.5", "2"), 0)
    books.charge(books.hold(0, 1), 40, 5)
    books.charge(books.hold(0, 1), 1000, 300)
    found = await as_json(commits=list(chained(books.decisions)))
    assert part(found, "chargeCount promptTokens completionTokens held") == [3, 1040, 305, 30]
    assert float(found["durationSeconds"]) == 2.5
    assert part(found, "billedTokens fromPlan fromBalance overage") == [1350, 1000, 200, 150]


async def test_a_window_as_it_stood():
    before = await as_json("--at", "2026-08-02T23:59:59.999999Z")
    assert part(before, "status used closingBalance") == ["open", 110, 1000]
    assert (await as_json("--at", "2026-08-03T00:00:00Z"))["used"] == 1610
    unwritten = await as_json("--at", "2026-09-01T00:00:00Z")
    assert part(unwritten, "periodStart used charges") == ["2026-08-31T00:00:00Z", 0, []]
    assert part(unwritten, BALANCES) == [390, 0, 0, 0, 390]


async def test_a_window_that_passed_with_no_entry_has_an_empty_statement():
    books = Books().subscribe(1000).purchase(70)
    books.now += 100 * DAY
    books.spend(1010)
    quiet = await as_json("--period", "2026-08-31", commits=list(chained(books.decisions)))
    assert part(quiet, "status periodEnd chargeCount") == ["closed", "2026-09-30T00:00:00Z", 0]
    assert part(quiet, BALANCES) == [70, 0, 0, 0, 70]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--period", "2026-08-02"], "1 from 2026-08-01T00:00:00Z; 2 from 2026-08-31T00:00:00Z."),
        (["--period", "2030-01-01"], "No window starts at 2030-01-01"),
        (["--window", "3"], "No window is number 3"),
        (["--at", "2027-01-01T00:00:00Z"], "The export ends at 2026-09-02"),
        (["--period", "01/08/2026"], "as in 2026-08-01"),
        (["--at", "2026-08-02T00:00:00"], "with an offset"),
        (["--at", "2020-01-01T00:00:00Z"], "no entry by 2020-01-01"),
        (["--at", "2026-08-02T00:00:00Z", "--period", "2026-08-01"], "only one of"),
    ],
)
async def test_a_window_that_cannot_be_told_is_refused_with_the_cause(options, cause):
    finished = await statement(*options)
    assert (finished.status, finished.out) == (2, "")
    assert cause in finished.err


async def test_two_windows_of_one_day_need_the_time_or_the_number():
    books = Books().subscribe(1000)
    books.now += DAY / 2
    commits = list(chained(books.subscribe(7, books.now).decisions))
    assert (
        "More than one window" in (await statement("--period", "2026-08-01", commits=commits)).err
    )
    assert (await as_json("--period", START.isoformat(), commits=commits))["tokenLimit"] == 1000
    assert (await as_json("--window", "2", commits=commits))["tokenLimit"] == 7


async def test_a_broken_ledger_gives_no_statement():
    finished = await statement(commits=COMMITS[:4] + COMMITS[5:])
    assert (finished.status, finished.out) == (1, "")
    assert "line 5" in finished.err


async def test_the_table_ends_with_the_totals_and_the_head():
    out = (await statement()).out
    entries, _, window, balances, _ = (
        [" ".join(line.split()) for line in block.splitlines()] for block in out.split("\n\n")
    )
    assert entries[2:] == [
        "2026-09-02T00:00:00Z charge late Иван 8 low 200 1 200 890",
        "2026-09-02T00:00:00Z refund large =1+1 6 low 1,500 1 -1,500 1,500",
    ]
    assert window[:3] == ["Token limit 1,000", "Charges 1", "Billed 200"]
    assert ", ".join(balances) == (
        "Opening balance 390, purchased 500, spent 0, refunded 610, Closing balance 1,500"
    )
    assert f"--expect: {head_of(COMMITS[-1])}" in out


async def test_the_csv_is_one_table_whose_columns_add_up():
    out = (await statement("--period", "2026-08-01", "--format", "CSV")).out
    assert out.startswith("\ufeff")
    rows = list(csv.DictReader(io.StringIO(out[1:], newline=""), strict=True))
    assert " ".join(row["entry"] for row in rows) == (
        "opening purchase charge charge refund charge closing"
    )
    assert sum(int(row["billedTokens"] or 0) for row in rows) == 1660
    assert [row["balance"] for row in rows] == ["0", *["1000"] * 4, "390", "390"]
    assert part(rows[1], "purchasedTokens") + part(rows[4], "refundedTokens") == ["1000", "50"]
    assert part(rows[-1], "at tokenLimit status") == ["2026-08-31T00:00:00Z", "1000", "closed"]
    assert rows[-1]["head"] == (await as_json("--period", "2026-08-01"))["head"]
    assert (rows[2]["tokenMultiplier"], rows[-2]["userId"]) == ("1.1", "'=1+1")


@pytest.mark.parametrize(
    "text",
    [
        *("=1+1", "+7 900", "-2", "@SUM(A1)", " =1", "＝1", "'x", "#N/A", "TRUE"),
        *(
            "007",
            "1234567890123456789",
            "12e34",
            "1.5",
            "2026-08-01",
            "3-Mar",
            "SEPT2",
            "5%",
            "9am",
        ),
    ],
)
def test_text_that_a_spreadsheet_would_change_gets_an_apostrophe(text):
    assert as_text(text) == f"'{text}"


@pytest.mark.parametrize(
    "text", ["ann", "Иван", "a.b@corp.example", "3fa9c1", "gpt-4o", "may", "e"]
)
def test_other_text_is_left_alone(text):
    assert as_text(text) == text


def test_no_text_begins_a_cell_or_a_line_of_its_own():
    assert as_text("x;=1+1") == "x;'=1+1"
    assert as_text("\t=1\r\n\0\x1b") == r"\t=1\r\n\x00\x1b"
