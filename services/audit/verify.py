"""`letopis audit verify`, as far as the ledger alone can take it."""

from collections.abc import Callable, Collection

from services.audit.chains import Chains, LedgerCommit
from services.audit.report import Broken
from services.audit.sources import Source
from services.audit.walk import walk
from services.contracts.audit import Problem, Report


async def verify_ledger(
    source: Source,
    workspace: str | None,
    expected: Collection[str],
    take: Callable[[int, LedgerCommit], None] | None = None,
) -> tuple[Report, Chains | None]:
    """There are no chains if one is broken, and then nothing else is worth checking."""
    report, chains = Report(), Chains(source.unit, workspace, expected)
    try:
        await walk(source, chains, take)
    except Broken as broken:
        report.note("ledger", [broken.problem])
        for check in ("head", "requests", "projections"):
            report.skip(check, "The ledger is broken.")
        return report, None
    report.ledgers, report.expected = chains.summaries(), chains.found_heads()
    is_missing = workspace and not report.ledgers
    report.note(
        "ledger", [Problem("ledger", chains.why_missing(), workspace)] if is_missing else []
    )
    if expected:
        report.note("head", chains.missing_heads())
    else:
        report.skip("head", "Without --expect, a chain that is cut short or forged whole passes.")
    return report, chains


async def verify_alone(
    source: Source, workspace: str | None, expected: Collection[str], reason: str
) -> Report:
    report, chains = await verify_ledger(source, workspace, expected)
    for check in ("requests", "projections") if chains else ():
        report.skip(check, reason)
    return report
