"""Where GigaChat differs from the rest."""

import asyncio
import json
import os
import ssl
import sys

import pytest

from domain.dialogue.turns import Options, ToolCall, ToolSpec, Turn
from services.providers.gigachat.schema import narrowed
from tests.support.adapters import entry, open_adapter
from tests.support.certificates import write_certificate
from tests.support.gigachat_wire import STATE_ID
from tests.support.processes import run
from tests.support.standin import Streamed, calling, serve_standin


@pytest.fixture
async def standin():
    async with serve_standin() as standin:
        yield standin


def gigachat(standin, **keys):
    provider = standin.gigachat.provider
    provider["endpointConfig"] |= keys
    return open_adapter(entry(provider), standin)


@pytest.fixture
async def adapter(standin):
    async with gigachat(standin) as adapter:
        yield adapter


async def test_one_token_serves_many_calls_until_it_is_revoked(adapter, standin):
    await asyncio.gather(*(adapter.ask("Hi") for _ in range(5)))
    assert standin.gigachat.sign_ins == ["GIGACHAT_API_PERS"]
    standin.gigachat.valid_tokens.clear()
    assert (await adapter.ask("Hi")).text == "Re: Hi"
    assert (len(standin.gigachat.sign_ins), len(standin.calls)) == (2, 6)


async def test_a_token_about_to_expire_is_not_used_again(adapter, standin):
    standin.gigachat.token_life_s = 5
    await adapter.ask("One")
    await adapter.ask("Two")
    assert len({call.headers["Authorization"] for call in standin.calls}) == 2


async def test_wrong_credentials_are_final(standin):
    async with gigachat(standin, credentials="d3Jvbmc=") as adapter:
        result = await adapter.ask("Hi")
    assert (result.fault, standin.calls) == ("final", [])
    assert "credentials" in str(result.error)


async def test_the_sdks_variables_change_nothing(standin, monkeypatch):
    stray = {"SCOPE": "OTHER", "ACCESS_TOKEN": "old", "FLAGS": "no JSON", "CA_BUNDLE_FILE": "none"}
    for name, value in (stray | {"profanity_check": "true"}).items():
        monkeypatch.setenv(f"GIGACHAT_{name}", value)
    async with gigachat(standin, scope="GIGACHAT_API_CORP") as adapter:
        assert (await adapter.ask("Hi")).text == "Re: Hi"
    assert standin.gigachat.sign_ins == ["GIGACHAT_API_CORP"]
    assert "profanity_check" not in standin.last("Hi").body
    assert os.environ["GIGACHAT_SCOPE"] == "OTHER"


async def test_the_certificate_is_always_verified_and_the_bundle_trusted(tmp_path, monkeypatch):
    monkeypatch.setenv("GIGACHAT_VERIFY_SSL_CERTS", "false")
    write_certificate(path := tmp_path / "root.pem")
    (tls := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)).load_cert_chain(path)
    async with serve_standin(tls) as standin:
        async with gigachat(standin) as adapter:
            result = await adapter.ask("Hi")
        assert (result.fault, standin.gigachat.sign_ins) == ("final", [])
        assert "caBundle" in str(result.error)
        async with gigachat(standin, caBundle=str(path)) as adapter:
            assert (await adapter.ask("Hi")).text == "Re: Hi"


async def test_history_is_put_into_its_form(adapter, standin):
    calls = (ToolCall("a", "find", '{"n":1}', "state"), ToolCall("b", "list", "{", '{"other":1}'))
    result = await adapter.ask(
        Turn("system", "Be brief."),
        "Where?",
        Turn("system", "Be kind."),
        Turn("assistant", "Looking.", calls),
        Turn("tool", "[1]", call_id="b"),
        Turn("tool", "Here.", call_id="a"),
    )
    assert result.error is None
    find, listing = {"name": "find", "arguments": {"n": 1}}, {"name": "list", "arguments": {}}
    looking = {"role": "assistant", "content": "Looking.", "function_call": find}
    assert standin.last("Where?").body["messages"] == [
        {"role": "system", "content": "Be brief.\n\nBe kind."},
        {"role": "user", "content": "Where?"},
        looking | {"functions_state_id": "state"},
        {"role": "function", "name": "find", "content": '{"result":"Here."}'},
        {"role": "assistant", "content": "", "function_call": listing},
        {"role": "function", "name": "list", "content": '{"result":"[1]"}'},
    ]


async def test_a_temperature_of_zero_is_sent_as_one_that_means_the_same(adapter, standin):
    assert (await adapter.ask("Hi", options=Options(temperature=0))).error is None
    assert standin.last("Hi").body["temperature"] < 0.001


async def test_progress_notes_are_no_answer_and_cached_tokens_are_kept_apart(adapter):
    note = {"role": "function_in_progress", "content": "00:05 left"}
    usage = {"prompt_tokens": 5, "completion_tokens": 2, "precached_prompt_tokens": 30}
    result = await adapter.given(Streamed(note, "Yes.", usage=usage))
    assert (result.text, result.tokens, result.usage.cached_tokens) == ("Yes.", (5, 2), 30)


async def test_a_response_format_is_put_into_its_form(standin):
    wanted = {"schema": {"type": "object"}, "strict": True}
    options = Options(response_format={"type": "json_schema", "json_schema": wanted})
    provider = entry(standin.gigachat.provider, parameters=["response_format"])
    async with open_adapter(provider) as adapter:
        await adapter.ask("Hi", options=options)
    assert standin.last("Hi").body["response_format"] == {"type": "json_schema"} | wanted


async def test_the_state_stays_with_a_call_whenever_it_comes(adapter):
    assert [call.state for call in (await adapter.given(calling(("find", {})))).calls] == [STATE_ID]
    early = Streamed({"function_call": {"name": "find", "arguments": {}}}, finish="tool_calls")
    assert [call.state for call in (await adapter.given(early)).calls] == [STATE_ID]


async def test_a_nested_schema_arrives_whole_and_a_function_can_be_forced(adapter, standin):
    def record(**properties):
        fields = {"properties": properties, "required": list(properties)}
        return {"type": "object", "description": "A record."} | fields

    day = {"type": "string", "format": "date", "description": "When."}
    steps = {"type": "array", "description": "", "items": record(due=day)}
    schema = record(task=record(steps=steps))
    options = Options(tool_choice={"type": "function", "function": {"name": "plan"}}, seed=1)
    await adapter.ask("Plan", tools=(ToolSpec("plan", "Plans.", schema),), options=options)
    body = standin.last("Plan").body
    assert body["functions"] == [{"name": "plan", "description": "Plans.", "parameters": schema}]
    assert (body["function_call"], "seed" in body) == ({"name": "plan"}, False)


@pytest.mark.parametrize(
    ("given", "sent"),
    [
        ({"type": ["null", "integer"]}, {"type": "integer"}),
        ({"anyOf": [{"type": "null"}, {"$ref": "#/$defs/Size"}]}, {"enum": ["s", "m"]}),
        ({"allOf": [{"$ref": "#/$defs/Size"}]}, {"enum": ["s", "m"]}),
        ({"enum": [1, 2]}, {"type": "integer", "description": '{"enum":[1,2]}'}),
        ({"description": "Name.", "maxLength": 9}, {"description": 'Name. {"maxLength":9}'}),
        ({"type": "string", "format": "uri"}, {}),
        ({"type": "object"}, {"type": "object", "properties": {}}),
        (True, {}),
    ],
)
def test_a_schema_is_narrowed_to_what_it_takes(given, sent):
    schema = {"properties": {"value": given}, "$defs": {"Size": {"enum": ["s", "m"]}}}
    assert narrowed(schema)["properties"] == {"value": {"type": "string", "description": ""} | sent}


def test_a_schema_that_contains_itself_stays_bounded():
    schema = {"properties": {name: {"$ref": "#"} for name in "abcdefgh"}}
    assert len(json.dumps(narrowed(schema))) < 200_000


async def test_the_sdk_is_not_loaded_unless_it_is_configured():
    check = "import sys, services.bootstrap; print('gigachat' in sys.modules)"
    assert (await run(command=(sys.executable, "-P", "-c", check))).out == "False\n"
