from decimal import Decimal

import pytest

from domain.errors import SetupError
from services.settings.environment import read_environment
from services.settings.loading import load_config, offered_registries
from services.settings.memory import read_memory_settings
from services.settings.prompts import load_templates
from tests.support.processes import ROOT

CONFIG = """\
llm:
  defaultLevel: low
  models:
    low: {order: 0, label: Базовый, tokenMultiplier: 1, features: {tasks: false}}
    no: {order: 10, label: Pro, tokenMultiplier: 9.24}
  providers:
    - id: openai
      provider: openai
      concurrency: 16
      endpoint: ${OPENAI_BASE_URL:-https://api.openai.com/v1}
      endpointConfig: {apiKey: "${OPENAI_API_KEY}"}
      serves:
        low: {model: gpt-4o-mini, capabilities: {maxContextTokens: 128000}}
        no: {model: gpt-4o}
billing:
  defaultTokenLimit: 1000000
"""


@pytest.fixture
def load(tmp_path):
    def load(text, encoding="utf-8", **variables):
        (path := tmp_path / "letopis.yaml").write_bytes(text.encode(encoding))
        return load_config(path, {"OPENAI_API_KEY": "sk: #{x}"} | variables)

    return load


def test_values_are_exact_and_variables_stay_text(load):
    llm = load(CONFIG).llm
    assert llm.levels().named("no").token_multiplier == Decimal("9.24")
    assert llm.providers[0].endpoint == "https://api.openai.com/v1"
    assert llm.providers[0].endpoint_config.api_key == "sk: #{x}"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_reads_the_same(load, encoding):
    assert load(CONFIG.replace("\n", "\r\n"), encoding) == load(CONFIG)


@pytest.mark.parametrize(
    ("plain", "typed"),
    [
        ("tasks: false", "tasks: no"),
        ("tasks: false", "tasks: Off, chat: yes"),
        ("1000000", "1_000_000"),
        ("provider: openai", "provider: OpenAI"),
        ("label: Pro", "label: Pro, features: "),
    ],
)
def test_a_spelling_with_one_meaning_reads_the_same(load, plain, typed):
    assert load(CONFIG.replace(plain, typed)) == load(CONFIG)


@pytest.mark.parametrize("text", ["", "llm:\nbilling:\n", "llm: {deadlineSeconds: 5}"])
def test_every_section_is_optional(load, text):
    config = load(text)
    assert config.llm.serving("low")[0].provider == "openai"
    assert config.billing.default_token_limit == 1_000_000


@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [
        (
            "concurrency: 16",
            "concurrency: many",
            r"llm\.providers\[0\]\.concurrency: Expected `int`",
        ),
        ("concurrency: 16", "concurency: 16", r"llm\.providers\[0\]\.concurency: .*, concurrency,"),
        ("billing:", "biling:", "biling: no such key; expected one of llm, asr, billing"),
        ("tokenMultiplier: 1,", "tokenMultiplier: -1,", r"llm\.models\.low: .*tokenMultiplier"),
        ("9.24", "'9,24'", r"llm\.models\.no\.tokenMultiplier: .*with a point"),
        ("9.24", "NaN", r"llm\.models\.no: .*tokenMultiplier"),
        ("128000", "1", r"providers\[0\]\.serves\.low\.capabilities\.maxContextTokens"),
        ("provider: openai", "provider: other", r"providers\[0\]\.provider: .*mock, openai"),
        ("defaultLevel: low", "defaultLevel: top", r"llm\.defaultLevel: .*low, no"),
        ("no: {model", "pro: {model", r"serves\.pro: no such level"),
        ("        no: {model: gpt-4o}\n", "", r"llm\.models\.no: expected a provider"),
        ("order: 10", "order: 0", r"llm\.models\.no\.order"),
        ("    no: {order", "    low: {order", "line 5: the key 'low' is given twice"),
        ("OPENAI_API_KEY", "ABSENT", r"endpointConfig\.apiKey needs the variable ABSENT"),
        ("  models:", "\tmodels:", "line 3: .*not tabs"),
        ("Level: low", "Level:\N{NO-BREAK SPACE}low", "no-break space"),
        ('"${OPENAI_API_KEY}"', "${OPENAI_API_KEY}", "line 11: .*needs straight quotes"),
        ("${OPENAI_API_KEY}", "$OPENAI_API_KEY", r"apiKey: expected a variable written as"),
        ("OPENAI_API_KEY", "OPENAI_API_KEY:?unset", r"apiKey: expected a variable written as"),
        ("OPENAI_API_KEY", "KEY:-${OPENAI_API_KEY}", r"apiKey: expected a variable written as"),
        ("tasks: false", "tasks: nope", r"features\.tasks: .*true or false"),
        ("1000000", "1,000", r"billing\.defaultTokenLimit: .*a whole number"),
        ("1000000", "", r"billing\.defaultTokenLimit"),
    ],
)
def test_a_mistake_is_named_by_its_path(load, right, wrong, message):
    with pytest.raises(SetupError, match=message):
        load(CONFIG.replace(right, wrong))


@pytest.mark.parametrize(
    ("variables", "provider", "field"),
    [
        ({}, "mock", None),
        ({"OPENAI_API_KEY": "k"}, "openai", "max_completion_tokens"),
        ({"OPENAI_BASE_URL": "http://127.0.0.1:1/v1"}, "openai", None),
    ],
)
def test_the_default_configuration_follows_the_variables(variables, provider, field):
    [chosen] = load_config(None, variables).llm.providers
    assert (chosen.provider, chosen.serves["low"].capabilities.output_limit_field) == (
        provider,
        field,
    )


ASR = "asr: {models: {a: {}}, providers: [{id: w, provider: mock, serves: {a: {model: w}}}]}\n"


def test_audio_goes_to_no_default_provider_once_the_models_are_ones_own(load):
    assert load(CONFIG).asr is None
    assert load("billing:").asr.models_at("low")[0].name == "gpt-transcribe"
    assert load(CONFIG + "asr: {}").asr == load("").asr
    assert load(CONFIG + ASR).asr.levels().default == "a"
    with pytest.raises(SetupError, match=r"asr\.providers\[0\]\.provider: gigachat takes no audio"):
        load(ASR.replace("mock", "gigachat"))
    with pytest.raises(SetupError, match=r"asr\.models\.a\.tokenMultiplier"):
        load(ASR.replace("a: {}", "a: {tokenMultiplier: x}"))


@pytest.mark.parametrize(
    ("text", "variables", "offered"),
    [
        ("", ["OPENAI_BASE_URL"], {"llm"}),
        ("", ["OPENAI_ASR_MODEL"], {"asr"}),
        ("", ["OPENAI_ASR_MODEL", "OPENAI_MODEL"], {"asr", "llm"}),
        (ASR, ["OPENAI_MODEL"], {"asr"}),
        (CONFIG + ASR, ["OPENAI_API_KEY"], {"asr", "llm"}),
    ],
)
def test_a_worker_offers_only_what_it_was_given(tmp_path, text, variables, offered):
    (path := tmp_path / "worker.yaml").write_text(text)
    assert offered_registries(path, dict.fromkeys(variables, "x")) == offered


def test_an_operator_replaces_a_prompt(tmp_path):
    (tmp_path / "prompts").mkdir()
    (tmp_path / "prompts" / "system.md").write_bytes("Будь краток.\r\n$5\r\n".encode("utf-8-sig"))
    assert load_templates(tmp_path / "c.yaml")["system"].safe_substitute() == "Будь краток.\n$5"
    (tmp_path / "prompts" / "No_Words.en.MD").write_text("For $USD")
    for stray in ("._system.md", "system.md~"):
        (tmp_path / "prompts" / stray).touch()
    assert load_templates(tmp_path / "c.yaml")["no_words.en"].template == "For $USD"


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("sistem.md", "Be brief.", "no such prompt"),
        ("system.md.txt", "Be brief.", "no such prompt"),
        ("system.md", "\n", "empty"),
        ("system.md", "It is $Today.", r"nothing fills \$Today; expected \$today"),
        ("system.md", "It is {today}.", r"expected \$today"),
        ("translate.md", "Translate it.", r"expected \$language"),
    ],
)
def test_a_prompt_that_would_not_work_is_named(tmp_path, name, text, message):
    (tmp_path / "prompts").mkdir()
    (tmp_path / "prompts" / name).write_text(text)
    with pytest.raises(SetupError, match=f"{name}: .*{message}"):
        load_templates(tmp_path / "c.yaml")


@pytest.mark.parametrize(
    ("name", "value"),
    [("PORT", "http"), ("MODE", "router"), ("MASTER_KEY", "short"), ("TOKENIZER_DOWNLOAD", "2")],
)
def test_a_bad_variable_is_named(name, value):
    with pytest.raises(SetupError, match=name):
        read_environment({name: value})


def test_with_no_variables_every_role_runs_and_only_this_machine_is_served():
    environment = read_environment({})
    assert (environment.host, environment.port) == ("127.0.0.1", 4010)
    assert (len(environment.roles), environment.is_client) == (6, False)
    assert environment.tokenizer_download


@pytest.mark.parametrize(("dear_model", "level"), [("gpt-4o-mini", "low"), ("other", "no")])
def test_by_default_extraction_takes_its_models_level_or_else_the_cheapest(load, dear_model, level):
    llm = load(CONFIG.replace("9.24", "0.5").replace("gpt-4o-mini", dear_model)).llm
    memory = read_memory_settings({}, llm)
    assert (memory.level.id, memory.every, memory.concurrency) == (level, 10, 1)


def test_the_documented_example_loads(load):
    example = (ROOT / "docs" / "running.md").read_text().partition("```yaml")[2].partition("```")[0]
    assert [level.id for level in load(example).llm.levels().in_order()] == ["low", "pro"]
