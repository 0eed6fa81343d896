"""Who may read and edit a profile, and how an edit goes."""

import asyncio
from datetime import UTC, datetime

import pytest

from tests.support.extractions import PROFILE, at_version, finding, own, remembering
from tests.support.workspace import direct, event

MANAGE = "canManageEmployeeProfiles"
PARENTS = {"top": None, "sales": "top", "north": "sales", "support": "top"}
# The caller is `self`, in sales.
DEPARTMENTS = {
    "self": "sales",
    "same": "sales",
    "below": "north",
    "above": "top",
    "sibling": "support",
    "none": None,
}
NEAR, ALL = {"self", "same", "below"}, set(DEPARTMENTS)
# Permissions: whom they may read, and whom edit.
ACCESS = {
    (): (NEAR, {"self"}),
    ("platform",): (NEAR, {"self"}),
    ("admin",): (NEAR, {"self"}),
    ("auditor",): (NEAR, {"self"}),
    ("global",): (ALL, {"self"}),
    (MANAGE,): (NEAR, NEAR),
    ("global", MANAGE): (ALL, ALL),
}


def department(name, parent):
    return event("department.updated", departmentId=name, parentId=parent)


async def staffed(ws, departments=DEPARTMENTS):
    await ws.apply(
        *(department(name, parent) for name, parent in PARENTS.items()),
        *(event("user.updated", userId=u, departmentId=d) for u, d in departments.items()),
    )
    for user in departments:
        await own(ws, "PATCH", {"summary": f"{user} of {ws.name}"}, user)
    return ws


async def listed(ws, token, query=""):
    found = await ws.items(f"/api/v1/employee-profiles?limit=2{query}", token=token)
    assert all(ws.name in each["summary"] for each in found)
    return [each["userId"] for each in found]


@pytest.mark.parametrize("permissions", ACCESS, ids="+".join)
async def test_every_permission_against_every_relation(shared_site, ws, permissions):
    elsewhere = await staffed(shared_site.workspace(), {"foreign": "sales", "same": "sales"})
    token, (reads, edits) = (await staffed(ws)).token("self", *permissions), ACCESS[permissions]
    assert await listed(ws, token) == [user for user in DEPARTMENTS if user in reads]

    for user in [*DEPARTMENTS, "foreign"]:
        path, change = PROFILE.format(user), {"preferences": {"tone": "dry"}}
        answers = [
            await ws.call("GET", path, token=token),
            await ws.call("GET", f"{path}/history", token=token),
            await ws.call("GET", f"{path}?at=2999-01-01T00:00:00Z", token=token),
            await ws.call("PATCH", path, change, token),
            await ws.call("PATCH", path, {"accessLevel": "high"}, token),
        ]
        # To `global`, a foreign id is one of its own workspace that has no profile yet.
        is_new = user == "foreign" and "global" in permissions
        no = 403 if user in reads or is_new else 404
        may_edit = user in edits or (is_new and MANAGE in permissions)
        assert [answer.status for answer in answers] == [
            200 if user in reads else 404,
            *[200 if user == "self" else no] * 2,
            200 if may_edit else no,
            200 if may_edit and user != "self" else no,
        ], user
        assert elsewhere.name not in str([answer.json for answer in answers])
    for user in ("foreign", "same"):
        assert (await own(elsewhere, user=user)).json["preferences"] == {}


async def test_with_no_department_a_manager_has_only_themselves(ws):
    await staffed(ws, DEPARTMENTS | {"none-too": None})
    assert await listed(ws, token := ws.token("none", MANAGE)) == ["none"]
    assert (await ws.call("GET", PROFILE.format("none-too"), token=token)).status == 404


async def test_a_department_narrows_the_list_and_never_widens_it(ws):
    token = (await staffed(ws)).token("self")
    for asked, users in {
        "north": ["below"],
        "top": ["self", "same", "below"],
        "support": [],
    }.items():
        assert await listed(ws, token, f"&departmentId={asked}") == users
    assert await listed(ws, ws.token("x", "global"), "&departmentId=support") == ["sibling"]
    await ws.apply(
        department("north", "support"), *(department(f"d{n}", "sales") for n in range(40))
    )
    assert await listed(ws, token) == ["self", "same"]
    assert (await ws.call("GET", PROFILE.format("below"), token=token)).status == 404


async def test_a_cycle_of_departments_is_refused(ws):
    await staffed(ws)
    for name, parent in [("top", "north"), ("sales", "sales")]:
        assert (await ws.post(department(name, parent))).refusal == (409, "department_cycle")
    answer = await ws.post([department("a", "b"), department("b", "a")])
    assert [each["status"] for each in answer.json["items"]] == ["applied", "failed"]
    assert await listed(ws, ws.token("below")) == ["below"]


async def test_extracted_metadata_and_sources_are_for_the_owner_alone(site):
    _, ws, model = await remembering(site)
    began = datetime.now(UTC)
    model.answers.append(finding(summary="A tester.", metadata={"city": "Omsk"}))
    await ws.apply(direct())
    extracted = await at_version(ws, 1)
    assert datetime.fromisoformat(extracted["lastExtractedAt"]) > began
    boss = ws.token("boss", "global", MANAGE)
    edited = await ws.call("PATCH", PROFILE.format("ann"), {"metadata": {"desk": 7}}, boss)
    [in_list] = await ws.items("/api/v1/employee-profiles", token=boss)
    assert edited.json == in_list == await ws.get(PROFILE.format("ann"), token=boss)
    assert (in_list["metadata"], "facts" in in_list) == ({"desk": 7}, False)
    assert (await own(ws)).json["metadata"] == {"city": "Omsk", "desk": 7}
    assert (await own(ws, suffix="/history")).json["items"][0]["editorId"] == "boss"


async def test_patch_creates_replaces_arrays_and_merges_objects(ws):
    assert (await own(ws)).status == 404
    await own(ws, "PATCH", {"currentProjects": ["A", "B"], "preferences": {"a": 1, "b": "\0"}})
    edited = await own(
        ws, "PATCH", {"currentProjects": ["C", "B"], "preferences": {"a": None, "c": []}}
    )
    assert edited.json == (await own(ws)).json
    assert edited.json["currentProjects"] == ["C", "B"]
    assert edited.json["preferences"] == {"b": "\0", "c": []}
    assert (edited.json["accessLevel"], edited.json["profileVersion"]) == ("standard", 0)
    assert (await own(ws, "PATCH", edited.json)).json["currentProjects"] == ["C", "B"]


@pytest.mark.parametrize(
    ("body", "status", "named"),
    [
        ({"accessLevel": "high"}, 403, "accessLevel"),
        ({"userId": "bob"}, 403, "userId"),
        ({"departmentId": "top"}, 403, "departmentId"),
        ({"profileVersion": 9}, 403, "profileVersion"),
        ({"sumary": "x"}, 400, "sumary"),
        ({"currentProjects": "Atlas"}, 400, "currentProjects"),
        ({"frequentIntents": [str(n) for n in range(10_000)]}, 400, "frequentIntents"),
    ],
)
async def test_a_field_is_refused_by_name_and_nothing_changes(ws, body, status, named):
    answer = await own(ws, "PATCH", {"summary": "Mine."} | body)
    assert (answer.status, named in answer.json["error"]["message"]) == (status, True)
    assert (await own(ws)).status == 404


async def test_an_access_level_that_a_manager_set_stays_and_each_write_has_a_new_etag(ws):
    boss = ws.token("boss", "global", MANAGE)
    answers = [await ws.call("PATCH", PROFILE.format("ann"), {"accessLevel": "high"}, boss)]
    for body in ({"accessLevel": "high"}, {"summary": "Mine."}, {"summary": "Mine."}):
        answers.append(await own(ws, "PATCH", body))
    assert (await own(ws, "PATCH", {"accessLevel": None})).status == 403
    await ws.apply(event("memory.cleared", userId="ann"))
    answers.append(await own(ws))
    assert [answer.json["accessLevel"] for answer in answers] == ["high"] * 5
    assert len({answer.headers["ETag"] for answer in answers}) == 5


async def test_of_edits_with_one_etag_one_wins(ws):
    assert (await own(ws, "PATCH", {}, headers={"If-Match": "*"})).status == 412
    etag = (await own(ws, "PATCH", {})).headers["ETag"]
    edits = (own(ws, "PATCH", {"summary": str(n)}, headers={"If-Match": etag}) for n in range(10))
    answers = sorted(await asyncio.gather(*edits), key=lambda answer: answer.status)
    assert [answer.status for answer in answers] == [200] + [412] * 9
    current = await own(ws)
    assert (current.json, current.headers["ETag"]) == (answers[0].json, answers[0].headers["ETag"])


async def test_the_fullest_profile_leaves_room_in_the_smallest_context(ws, standin):
    names = [f"{n} {'x' * 90}" for n in range(20)]
    full = {"summary": "A tester.", "currentProjects": names}
    await own(ws, "PATCH", full | {"preferences": {str(n): "y" * 200 for n in range(20)}})
    await ws.apply(small := direct(level="tiny"), large := direct())
    assert "A tester." in (system := standin.last(small["text"]).system)
    assert len(system) < 500 < 6000 < len(standin.last(large["text"]).system) < 7000


async def test_an_edit_on_one_replica_is_in_the_next_prompt_of_another(site):
    await site.start(MODE="event-router,llm-router,projector")
    await site.start(MODE="api")
    ws = site.workspace()
    for summary in ("A tester.", "A lead.", "A director."):
        await own(ws, "PATCH", {"summary": summary})
        await ws.apply(question := direct())
        assert summary in site.standin.last(question["text"]).system
