"""The kinds of provider: what each takes in the configuration, and what it can do."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

from domain.dialogue.turns import Options

ProviderKind = Literal["gigachat", "mock", "openai", "worker"]

OPTIONS = Options.__struct_fields__


class Traits(NamedTuple):
    options: tuple[str, ...]  # those that it honours
    keys: tuple[str, ...] = ()  # of `endpointConfig`; a kind with none has no `endpoint` either
    required_keys: Mapping[str, str] = {}  # with what each is to hold
    takes_audio: bool = False
    can_require_any_tool: bool = True  # and not only one that is named


KINDS: Mapping[ProviderKind, Traits] = {
    "gigachat": Traits(
        options=("temperature", "top_p", "tool_choice", "parallel_tool_calls"),
        keys=("credentials", "scope", "authUrl", "caBundle"),
        required_keys={"credentials": "GigaChat's authorization key"},
        can_require_any_tool=False,
    ),
    # None of these could change its reply.
    "mock": Traits(("temperature", "top_p", "seed", "parallel_tool_calls"), takes_audio=True),
    "openai": Traits(OPTIONS, keys=("apiKey",), takes_audio=True),
    "worker": Traits(OPTIONS, takes_audio=True),
}
