"""What each kind of provider takes in the configuration, and which options it honours."""

import pytest
import yaml

from domain.dialogue.turns import Options
from domain.errors import SetupError
from services.settings.config import LevelConfig, Registry
from services.settings.environment import read_environment
from services.settings.loading import load_config
from tests.support.adapters import entry
from tests.support.processes import ROOT

OPENAI, WORKER, MOCK = ({"provider": kind} for kind in ("openai", "worker", "mock"))
NAMED = {"type": "function", "function": {"name": "find"}}


def gigachat(**keys):
    return {"provider": "gigachat", "endpointConfig": {"credentials": "a2V5"} | keys}


@pytest.fixture
def load(tmp_path):
    def load(provider):
        llm = {"models": {"low": {}}, "providers": [provider]}
        (path := tmp_path / "letopis.yaml").write_text(yaml.safe_dump({"llm": llm}))
        return load_config(path, {}).llm.providers[0]

    return load


@pytest.mark.parametrize(
    ("provider", "path"),
    [
        (entry({"provider": "gigachat"}), "endpointConfig.credentials"),
        (entry(gigachat(credentials="")), "endpointConfig.credentials"),
        (entry(gigachat(caBundle="absent.pem")), "endpointConfig.caBundle"),
        (entry(gigachat(caBundle=__file__)), "endpointConfig.caBundle"),
        (entry(gigachat(authUrl="sber")), "endpointConfig.authUrl"),
        (entry(gigachat(apiKey="k")), "endpointConfig.apiKey"),
        (entry(OPENAI | {"endpointConfig": {"scope": "s"}}), "endpointConfig.scope"),
        (entry(WORKER | {"endpoint": "http://127.0.0.1:1"}), "endpoint"),
        (entry(OPENAI, parameters=["topP"]), "serves.low.capabilities.parameters"),
    ],
)
def test_a_mistake_is_named_by_its_path(load, provider, path):
    with pytest.raises(SetupError, match=rf"llm\.providers\[0\]\.{path}: "):
        load(provider)


@pytest.mark.parametrize(
    ("provider", "tool_choice", "ignored"),
    [
        (entry(OPENAI), "required", []),
        (entry(WORKER), "required", []),
        (entry(MOCK), NAMED, ["stop", "tool_choice"]),
        (entry(gigachat()), NAMED, ["stop"]),
        (entry(gigachat()), "required", ["stop", "tool_choice"]),
        (entry(OPENAI, tools="inline"), NAMED, ["tool_choice", "parallel_tool_calls"]),
        (entry(WORKER, parameters=["stop"]), None, ["temperature", "parallel_tool_calls"]),
    ],
)
def test_options_that_would_be_ignored_are_named(load, provider, tool_choice, ignored):
    options = Options(temperature=0, stop=["."], tool_choice=tool_choice, parallel_tool_calls=False)
    assert load(provider).cannot_honour("low", options) == ignored
    assert load(provider).cannot_honour("low", Options()) == []


def test_the_default_configuration_takes_its_form_of_tools_from_a_variable():
    variables = {"OPENAI_BASE_URL": "http://127.0.0.1:1/v1", "OPENAI_TOOLS": "inline"}
    [provider] = load_config(None, variables).llm.providers
    assert provider.serves["low"].capabilities.tools == "inline"


@pytest.mark.parametrize(("name", "value"), [("MODE", "client,api"), ("CLIENT_ID", "x" * 201)])
def test_a_clients_bad_variable_is_named(name, value):
    with pytest.raises(SetupError, match=name):
        read_environment({name: value})


def test_the_documented_example_loads(tmp_path):
    page = (ROOT / "docs" / "providers.md").read_text()
    (path := tmp_path / "letopis.yaml").write_text(page.split("```yaml")[1].partition("```")[0])
    config = load_config(path, {"OPENAI_API_KEY": "k", "GIGACHAT_CREDENTIALS": "a2V5"})
    assert [each.provider for each in config.llm.providers] == ["openai", "gigachat", "worker"]


def test_a_prompt_made_for_a_level_fits_each_of_its_models(load):
    sizes = [(9000, 100), (1000, 900)]
    providers = [load(entry(MOCK, maxContextTokens=a, maxOutputTokens=b)) for a, b in sizes]
    least = Registry({"low": LevelConfig()}, providers).least_capabilities("low")
    assert (least.max_context_tokens, least.max_output_tokens) == (1000, 100)
