"""What the maker of a platform is given: the example, and the AsyncAPI document."""

import sys

from openapi_schema_validator import OAS31Validator

from tests.support.meetings import Meeting
from tests.support.processes import ROOT, run
from tests.support.speech import encoded, tone
from tests.support.workspace import direct, event, subscription


async def test_the_example_platform_gets_its_replies_with_the_shipped_user(site):
    await site.start()
    example = [sys.executable, str(ROOT / "examples" / "small_platform.py")]
    account = str(site.folder / "nats" / "platform.json")
    for lines, printed in (("One\nДва\n", "Re: One\nRe: Два\n"), ("Three\n", "Re: Three\n")):
        finished = await run(account, command=example, stdin=lines.encode())
        assert (finished.status, finished.out) == (0, printed), finished.err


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
    assert live
    assert all(fits("live", each) for each in live)
