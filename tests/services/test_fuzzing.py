"""Nothing that the OpenAPI document allows or forbids, and no event, breaks Letopis."""

import asyncio
import json
import os
import sys
from pathlib import Path
from typing import get_args

import msgspec
from hypothesis import given, settings
from hypothesis import strategies as st

from services.contracts.inbound import InboundEvent
from tests.support.meetings import Meeting
from tests.support.processes import eventually, run
from tests.support.workspace import direct, event

EXAMPLES = int(os.environ.get("FUZZ_EXAMPLES", "6"))
PERMISSIONS = "platform", "admin", "auditor", "global", "canManageEmployeeProfiles", "operator"


async def test_schemathesis_finds_no_server_error(site, tmp_path):
    replica, ws = await site.start(), site.workspace()
    await ws.apply(direct(id="0", conversationId="0"))
    await Meeting(ws, "0").connect()
    finished = await run(
        *("run", f"{replica.url}/schema/openapi.json", "--checks", "not_a_server_error"),
        *("--header", f"Authorization: Bearer {ws.token('0', *PERMISSIONS)}"),
        *("--phases", "fuzzing", "--mode", "all", "--max-examples", str(EXAMPLES), "--seed", "1"),
        *("--generation-database", "none", "--suppress-health-check", "all", "--no-shrink"),
        *("--request-timeout", "90"),  # a replay starts a process, which a busy machine delays
        command=[Path(sys.executable).with_name("schemathesis")],
        patience_s=3000,
        cwd=tmp_path,
    )
    assert finished.status == 0, finished.out
    assert '"level": "error"' not in replica.log.read_text()
    assert (await site.workspace().apply(direct()))["status"] == "done"


IDS = st.sampled_from(["a", "b", "a.b", "*", "\0", "Я" * 200, "meeting/a", "completions/a"])
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(max_size=5),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=3), inner, max_size=2)
    ),
    max_leaves=3,
)
TIMES = st.sampled_from(
    ["1970-01-01T00:00:00Z", "8999-12-31T23:59:59-23:59", "2026-03-29T02:30:00+02:00"]
)
LIKELY = {
    "kind": st.sampled_from(["direct", "channel"]),
    "level": st.sampled_from(["low", "tiny", None]),
    "timeZone": st.sampled_from(["Pacific/Kiritimati", "Etc/GMT+12"]),
    **dict.fromkeys(("at", "periodStart", "periodEnd"), TIMES),
    **dict.fromkeys(("tokens", "tokenLimit"), st.sampled_from([0, 1, 10**15])),
    **dict.fromkeys(("mentionsBot", "applied", "memoryEnabled", "meetingSummary"), st.booleans()),
    **dict.fromkeys(("participants", "folders", "attachments"), st.lists(IDS, max_size=2)),
    **dict.fromkeys(("passages", "about", "asrLevel", "maxLevel"), st.none()),
}


@st.composite
def events(draw):
    """Mostly well formed, and about so few ids that they meet each other."""
    kind = draw(st.sampled_from(get_args(InboundEvent) + get_args(InboundEvent)[:1] * 6))
    fields = {"type": kind.__struct_config__.tag}
    for field in msgspec.structs.fields(kind):
        if field.required or draw(st.integers(0, 3)) == 0:
            fields[field.encode_name] = draw(LIKELY.get(field.encode_name, IDS))
    if draw(st.booleans()):
        fields["id"] = draw(st.uuids()).hex
    if draw(st.integers(0, 9)) == 0:
        fields[draw(st.sampled_from(sorted(fields)))] = draw(JSON)
    return json.dumps(fields).encode()


async def test_no_run_of_events_stops_the_inbox_or_fails_within_letopis(shared_site):
    runs = []

    @given(
        st.lists(events() | events() | events() | st.binary(max_size=20), min_size=25, max_size=25)
    )
    @settings(max_examples=EXAMPLES * 3)
    def collect(published):
        runs.append(published)

    async def play(published):
        await (ws := shared_site.workspace()).publish(*published)
        await ws.apply(event("tokens.purchased", tokens=1))

        async def has_ended_all():
            return not await ws.items("/api/v1/requests?status=processing")

        await eventually(has_ended_all)
        return [each.get("error", {}).get("code", each["type"]) for each in await ws.outbox()]

    await asyncio.to_thread(collect)
    outcomes = set()
    for published in runs:
        outcomes.update(await play(published))
    assert outcomes >= {"reply.posted", "invalid_event", "not_found"}
    assert "internal_error" not in outcomes
