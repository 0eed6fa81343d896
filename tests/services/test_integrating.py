"""What the maker of a platform is given: the example, and the AsyncAPI document."""

import sys

from openapi_schema_validator import OAS31Validator

from tests.support.meetings import Meeting
from tests.support.processes import ROOT, run
from tests.support.speech import encoded, tone
from tests.support.workspace import Workspace, direct, event, subscription


async def test_the_example_platform_gets_its_replies_with_the_shipped_user(site):
    replica = await site.start()
    example = [sys.executable, str(ROOT / "examples" / "small_platform.py")]
    account = str(site.folder / "nats" / "platform.json")
    demo = Workspace(site.http, lambda: replica.url, name="demo")
    await demo.apply(direct("From the console", "bob"))
    finished = await run(account, command=example, stdin="One\n\nДва\n".encode())
    assert (finished.status, finished.out) == (0, "Re: One\nRe: Два\n"), finished.err

    await demo.apply(subscription(0))
    finished = await run(account, command=example, stdin=b"Three\n")
    assert finished.out.splitlines()[-1].startswith("Failed: The workspace has 0 tokens left")
    assert "Re: " not in finished.out


async def test_what_goes_over_nats_is_as_the_asyncapi_document_says(ws):
    document, live = await ws.get("/schema/asyncapi.json"), await ws.listen_live()
    assert (await ws.call("GET", "/schema/asyncapi.json", token="")).status == 401

    def fits(channel, message):
        payloads = [each["payload"] for each in document["channels"][channel]["messages"].values()]
        schema = {"oneOf": payloads, "components": document["components"]}
        return OAS31Validator(schema).is_valid(message)

    await ws.apply(question := direct())
    await (meeting := await Meeting(ws).connect()).send(encoded(tone(2, 8000), 8000))
    await meeting.minutes()
    await ws.publish(spent := subscription(0), direct(), bad := event("message.posted"))
    sent = await ws.outbox(at_least=6)

    assert (fits("in", question), fits("in", spent), fits("in", bad)) == (True, True, False)
    assert len({each["type"] for each in sent}) >= 5
    assert [each for each in sent if not fits("out", each)] == []
    names = {each["name"] for each in document["channels"]["out"]["messages"].values()}
    assert {each["type"] for each in sent} <= names
    assert live
    assert all(fits("live", each) for each in live)
