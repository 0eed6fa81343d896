"""A short run of the fault harness."""

import pytest

from tests.faults.harness import run_harness


@pytest.mark.timeout(420)
async def test_a_cluster_loses_and_doubles_nothing_through_each_kind_of_fault(tmp_path):
    report = await run_harness(tmp_path, seed=1, requests=200, faults=10, say=print, patience_s=330)
    print(report.figures, *report.problems, sep="\n")
    assert report.problems == []
    assert len(report.figures["faults"]) == 9
    assert report.figures["charges"].keys() >= {"chat", "transcription"}
