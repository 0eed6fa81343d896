"""Exports, honest, forged and damaged, against `verify` and against the auditors' own script."""

import ast
import asyncio
import gzip
import json
import re
import sys
import tempfile

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from services.audit.chains import Chains
from services.audit.report import Broken
from services.audit.sources import from_file
from services.audit.verify import verify_alone
from services.store.broker import StoredMessage
from tests.support.exports import chained, export_of, head_of
from tests.support.histories import eventful, two_months
from tests.support.processes import LETOPIS, ROOT, run

COMMITS = list(chained(two_months().decisions))
EXPORT, HEAD = export_of(COMMITS), head_of(COMMITS[-1])


def verified(data, *expected, workspace=None):
    with tempfile.TemporaryFile() as file:
        file.write(data)
        file.seek(0)
        checking = verify_alone(from_file(file, lambda *_: None), workspace, expected, "")
        loop = asyncio.new_event_loop()
        try:
            return loop.run_until_complete(checking)
        finally:
            loop.close()


def rechained(commits):
    """What a forger who knows the format does last."""
    return list(chained([json.loads(commit)["events"] for commit in commits]))


def leaves(value, path=()):
    if not isinstance(value, dict | list):
        return [path]
    keys = value if isinstance(value, dict) else range(len(value))
    return [leaf for key in keys for leaf in leaves(value[key], (*path, key))]


def altered(commit, path, change):
    parent = whole = json.loads(commit)
    for key in path[:-1]:
        parent = parent[key]
    parent[path[-1]] = change(
        parent[path[-1]] if isinstance(parent, list) else parent.get(path[-1])
    )
    return json.dumps(whole, separators=(",", ":"), ensure_ascii=False).encode()


def other(value):
    if isinstance(value, str):
        return re.sub(r"^20", "21", value) if value.endswith("Z") else value + "1"
    return not value if isinstance(value, bool) else (value or 0) + 1


@st.composite
def forgeries(draw):
    honest = list(chained(eventful(draw(st.integers(0, 200)), 60).decisions))
    places, forged = st.integers(0, len(honest) - 1), list(honest)
    at = draw(places)
    match draw(st.sampled_from(["field", "byte", "drop", "repeat", "reorder", "cut", "other"])):
        case "field":
            path = draw(st.sampled_from(leaves(json.loads(honest[at]))))
            forged[at] = altered(honest[at], path, other)
        case "byte":
            offset, data = draw(st.integers(0, len(honest[at]) - 1)), bytearray(honest[at])
            data[offset] ^= draw(st.integers(1, 255))
            return honest, [*honest[:at], bytes(data), *honest[at + 1 :]]
        case "drop":
            del forged[at]
        case "repeat":
            forged.insert(draw(places), honest[at])
        case "reorder":
            forged.insert(draw(places), forged.pop(at))
        case "cut":
            forged = honest[:at]
        case "other":
            forged = list(chained(eventful(draw(st.integers(201, 300)), 60).decisions))
    forged = rechained(forged) if draw(st.booleans()) else forged
    # New commits after the head are what an honest ledger has too.
    assume(forged[: len(honest)] != honest or (forged != honest and forged[-1] in honest))
    return honest, forged


@settings(max_examples=600)
@given(forgeries())
def test_with_the_head_every_forgery_is_caught(case):
    honest, forged = case
    assert rechained(honest) == honest
    assert verified(export_of(honest), head_of(honest[-1])).ok
    assert not verified(export_of(forged), head_of(honest[-1])).ok


def test_an_earlier_head_is_still_in_the_chain():
    [found] = verified(EXPORT, head_of(COMMITS[3])).expected
    assert (found.commit, found.later_commits) == (4, len(COMMITS) - 4)


def test_without_a_head_a_cut_chain_passes_and_the_report_says_so():
    report = verified(export_of(COMMITS[:-1]))
    assert report.ok
    assert [each.check for each in report.not_checked] == ["head", "requests", "projections"]


def line_of(*words):
    return next(n for n, c in enumerate(COMMITS, 1) if all(w.encode() in c for w in words))


def forged(line, path, value):
    commits = list(COMMITS)
    commits[line - 1] = altered(commits[line - 1], ("events", *path), lambda _: value)
    return export_of(rechained(commits))


HOLD, LARGE = line_of("hold_opened", '"first"'), line_of("ledger.charged", '"large"')
REFUND, TURN, LAST = line_of("ledger.refunded"), line_of("window_closed"), len(COMMITS)
WRONG_SUMS = [
    (HOLD + 1, (0, "billedTokens"), 111, "billedTokens is 111, and the rules give 110"),
    (HOLD + 1, (0, "tokenMultiplier"), "2", 'tokenMultiplier is "2", and the rules give "1.1"'),
    (HOLD + 1, (0, "id"), "nobody's", "closes no open hold"),
    (LARGE, (0, "fromBalance"), 0, "fromBalance is 0, and the rules give 610"),
    (REFUND, (0, "toPlan"), 500, "toPlan is 500, and the rules give 50"),
    (TURN, (0, "balance"), 0, "balance is 0, and the rules give 390"),
    (LAST, (0, "toPlan"), 890, "toPlan is 890, and the rules give 0"),
    (LAST, (0, "charge", "userId"), "bob", "'large' matches no earlier charge"),
]
WRONG_TERMS = [
    (HOLD, (0, "call", "durationSeconds"), "-1", "durationSeconds is out of range"),
    (HOLD + 1, (0, "durationSeconds"), "100", 'durationSeconds is "100", and the rules give null'),
    (HOLD, (0, "maxPromptTokens"), 5000, "no room for it"),
    (HOLD, (0, "call", "tokenMultiplier"), "1e999999999", "out of range"),
    (HOLD, (0, "call", "tokenMultiplier"), "NaN", "out of range"),
    (HOLD + 1, (0, "tokenMultiplier"), "sNaN", "out of range"),
    (HOLD + 1, (0, "userId"), "bob", 'userId is "bob", and the rules give "ann"'),
    (HOLD + 1, (0, "promptTokens"), -100, "negative"),
    (HOLD + 1, (0, "at"), "2026-08-01T00:00:00Z", "before that of the entry before"),
    (HOLD + 1, (0, "at"), "2026-08-02T00:00:00", "has no offset"),
    (HOLD + 1, (0, "at"), "2026-10-01T00:00:00Z", "the rules give ledger.window_closed"),
    (LARGE, (1, "threshold"), 100, "threshold is 100, and the rules give 80"),
    (TURN, (1, "window", "tokenLimit"), None, "window.tokenLimit is null"),
]


@pytest.mark.parametrize(("line", "path", "value", "cause"), WRONG_SUMS + WRONG_TERMS)
def test_a_wrong_entry_is_named_with_no_head_and_every_hash_redone(line, path, value, cause):
    [problem] = verified(forged(line, path, value)).problems
    assert (problem.line, problem.commit, problem.entry) == (line, line, path[0] + 1)
    assert cause in problem.message


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        (slice(1, 2), "the event 'test 1' is in the ledger already"),
        (slice(HOLD - 1, HOLD), "a hold with its id is open already"),
        (slice(HOLD - 1, HOLD + 1), "the charge 'first' is in the ledger already"),
        (slice(REFUND - 1, REFUND), "is in the ledger already"),
    ],
)
def test_what_happens_twice_is_the_first_bad_entry(lines, cause):
    commits = [*COMMITS[: lines.stop], *COMMITS[lines], *COMMITS[lines.stop :]]
    [problem] = verified(export_of(rechained(commits))).problems
    assert problem.line == 2 * lines.stop - lines.start
    assert cause in problem.message


def test_a_second_refund_under_a_new_id_is_caught():
    again = altered(COMMITS[-1], ("events", 0, "cause", "id"), lambda _: "again")
    [problem] = verified(export_of(rechained([*COMMITS, again]))).problems
    assert problem.message == "a refund of the charge 'large' is in the ledger already"


def test_an_entry_that_is_left_out_of_its_commit_is_missed():
    without_alerts = altered(COMMITS[LARGE - 1], ("events",), lambda entries: entries[:1])
    [problem] = verified(export_of([*COMMITS[: LARGE - 1], without_alerts])).problems
    assert problem.line == LARGE
    assert "should follow it, and does not" in problem.message


@pytest.mark.parametrize(
    ("first_sequence", "subject", "cause"),
    [(1, "ai.ledger.globex", "another workspace's"), (5, "ai.ledger.acme", "is 1, and not 5")],
)
def test_a_whole_commit_that_is_stored_under_the_wrong_place_is_caught(
    first_sequence, subject, cause
):
    chains = Chains("sequence", None)
    chains.add(StoredMessage(first_sequence, COMMITS[0], "ai.ledger.acme"))
    with pytest.raises(Broken) as broken:
        chains.add(StoredMessage(first_sequence + 1, COMMITS[1], subject))
    assert cause in broken.value.problem.message


def with_third(line):
    return export_of([*COMMITS[:2], line, *COMMITS[3:]])


DAMAGED = {
    "empty": (b"\n", 1, "the file is empty"),
    "cut off": (EXPORT[:-40], LAST, "cut off"),
    "its start lost": (export_of(COMMITS[2:]), 1, "commit 1 is missing"),
    "a line lost": (export_of(COMMITS[:2] + COMMITS[3:]), 3, "commit 3 is missing"),
    "a line twice": (with_third(COMMITS[1]), 3, "repeat"),
    "a byte": (with_third(COMMITS[2].replace(b"ann", b"\xffnn")), 3, "UTF-8"),
    "zeros": (with_third(COMMITS[2][:90] + bytes(50)), 3, "damaged"),
    "respaced": (with_third(json.dumps(json.loads(COMMITS[2])).encode()), 4, "commit at line 3"),
    "indented": (json.dumps(json.loads(COMMITS[0]), indent=2).encode(), 1, "a line of its own"),
    "a later format": (EXPORT.replace(b'"format":1', b'"format":2'), 1, "format is not 1"),
    "other JSON": (b'{"type": "message.posted"}', 1, "not a ledger's commit"),
    "CSV": (b"workspace,entry\r\n", 1, "not a ledger's commit"),
    "UTF-16": (EXPORT.decode().encode("utf-16"), 1, "UTF-16"),
    "gzip": (gzip.compress(EXPORT), 1, "compressed"),
    "endless": (b'{"' + b"x" * 10**7, 1, "longer than"),
    "nested": (b'{"x":' + b"[" * 10**5 + b"?}", 1, "damaged"),
}


@pytest.mark.parametrize("case", DAMAGED)
def test_a_damaged_or_foreign_file_is_named_by_line_and_cause(case):
    data, line, cause = DAMAGED[case]
    [problem] = verified(data).problems
    assert problem.line == line
    assert cause in problem.message


def test_another_workspaces_export_is_refused_and_joined_ones_are_not():
    [problem] = verified(EXPORT, workspace="globex").problems
    assert (
        str(problem) == "workspace globex: it has no ledger here; line 1 is of the workspace acme"
    )
    joined = EXPORT + export_of(chained(two_months().decisions, "globex"))
    assert [each.workspace for each in verified(joined).ledgers] == ["acme", "globex"]
    assert [each.workspace for each in verified(joined, workspace="globex").ledgers] == ["globex"]


@pytest.mark.parametrize(
    "saved", [b"\xef\xbb\xbf" + EXPORT, EXPORT.replace(b"\n", b"\r\n\r\n"), EXPORT.rstrip()]
)
def test_an_export_that_an_editor_has_saved_is_the_same(saved):
    assert verified(saved, HEAD) == verified(EXPORT, HEAD)


async def test_the_command_needs_no_server_and_no_secret(tmp_path):
    (path := tmp_path / "acme.jsonl").write_bytes(EXPORT)
    nothing = {"DATA_DIR": tmp_path / "none"}
    good = await run("audit", "verify", "--file", path, "--expect", HEAD.upper(), **nothing)
    assert (good.status, good.out.splitlines()[-1]) == (0, "OK")
    assert good.out.splitlines()[1].split() == f"acme {LAST} 4 1,860 1,550 1,500 0 {HEAD}".split()
    bad = await run("audit", "verify", "--file", "-", stdin=forged(*WRONG_SUMS[0][:3]))
    assert bad.status == 1
    assert f"line {HOLD + 1}, commit {HOLD + 1}, entry 1: ledger.charged: billedTokens" in bad.out
    cut = await run("audit", "verify", "--file", "-", "--expect", HEAD, stdin=COMMITS[0])
    assert (cut.status, "cut short" in cut.out) == (1, True)
    assert (await run("audit", "verify", "--file", path, "--expect", "abc")).status == 2
    lost = await run("audit", "verify", **nothing)
    assert (lost.status, "holds no ledger" in lost.err) == (2, True)
    assert not nothing["DATA_DIR"].exists()


async def by_the_script(folder, data, *head):
    [script] = re.findall(r"```python\n(.*?)```", (ROOT / "docs/audit.md").read_text(), re.DOTALL)
    ast.parse(script, feature_version=(3, 9))  # an auditor has whatever Python their system has
    (path := folder / "export").write_bytes(data)
    return await run(path, *head, command=(sys.executable, "-I", "-S", "-c", script))


@pytest.mark.parametrize("seed", range(5))
async def test_the_auditors_script_agrees_with_the_ledger(tmp_path, seed):
    books = eventful(seed, 600)
    commits = list(chained(books.decisions))
    billed = sum(getattr(entry, "billed_tokens", 0) for entry in books.entries)
    finished = await by_the_script(tmp_path, export_of(commits), head_of(commits[9]))
    summary = f"billed {billed}, balance {books.ledger.balance}, head {head_of(commits[-1])}\n"
    assert (finished.out, finished.err) == (summary, "")


async def test_the_auditors_script_catches_forgeries(tmp_path):
    for line, path, value, _ in WRONG_SUMS:
        assert (await by_the_script(tmp_path, forged(line, path, value))).err.startswith(
            f"line {line}: "
        )
    assert (await by_the_script(tmp_path, EXPORT[:-9])).err == f"line {LAST}: not a whole commit\n"
    assert (await by_the_script(tmp_path, with_third(COMMITS[1]))).status == 1
    assert (await by_the_script(tmp_path, export_of(COMMITS[:-1]), HEAD)).status == 1


@pytest.mark.skipif(sys.platform != "linux", reason="it needs /dev/full")
async def test_a_full_disk_is_no_fault_in_the_books():
    command = "sh", "-c", '"$@" > /dev/full', "sh", *LETOPIS
    finished = await run("audit", "verify", "--file", "-", stdin=EXPORT, command=command)
    assert (finished.status, finished.err) == (2, "letopis: [Errno 28] No space left on device\n")
