"""The shape of the configuration."""

from collections.abc import Mapping
from datetime import UTC, datetime
from decimal import Decimal
from typing import Annotated, Literal

from msgspec import Meta, Struct

from domain.conversation.steps import ModelRef
from domain.dialogue.limits import ToolsForm
from domain.dialogue.turns import Options
from domain.ledger.plans import Moment
from domain.ledger.usage import is_factor
from domain.levels import Features, Level, Levels
from services.settings.provider_kinds import KINDS, ProviderKind

Name = Annotated[str, Meta(min_length=1, max_length=200)]
Seconds = Annotated[float, Meta(gt=0, le=86_400)]
OutputLimitField = Literal["max_tokens", "max_completion_tokens"]
Vocabulary = Literal["o200k_base", "cl100k_base", "bytes"]
HeaderText = Annotated[str, Meta(pattern=r"^[ -~]*\Z")]
Url = Annotated[str, Meta(pattern=r"^https?://[^/\s]")]

TOOL_OPTIONS = ("tool_choice", "parallel_tool_calls")


class Section(Struct, frozen=True, rename="camel", forbid_unknown_fields=True):
    pass


class LevelConfig(Section, frozen=True):
    order: int = 0
    label: str | None = None
    token_multiplier: Decimal = Decimal(1)
    features: Features = Features()

    def __post_init__(self) -> None:
        if not is_factor(self.token_multiplier):
            raise ValueError("Expected a tokenMultiplier from 0 to 1000000, to 6 decimal places")


class Capabilities(Section, frozen=True):
    max_context_tokens: Annotated[int, Meta(ge=512, le=10**8)] = 128_000
    max_output_tokens: Annotated[int, Meta(ge=1)] = 4096
    output_limit_field: OutputLimitField | None = None  # by default, by the model's name
    tokenizer: Vocabulary | None = None
    streaming: bool = True
    tools: ToolsForm = "native"
    starts_in_reasoning: bool = False
    parameters: tuple[str, ...] | None = None  # the options that it takes; by default, its kind's
    max_audio_seconds: Annotated[int, Meta(ge=5)] | None = None  # that it hears at once

    def ignored(self, kind: ProviderKind, options: Options) -> list[str]:
        traits = KINDS[kind]
        taken = set(traits.options if self.parameters is None else self.parameters)
        if self.tools != "native":
            taken -= set(TOOL_OPTIONS)
        if options.tool_choice == "required" and not traits.can_require_any_tool:
            taken.discard("tool_choice")
        return [name for name in options.given() if name not in taken]


class ServedModel(Section, frozen=True):
    model: Name
    capabilities: Capabilities = Capabilities()


class EndpointConfig(Section, frozen=True):
    api_key: HeaderText | None = None
    credentials: HeaderText | None = None
    scope: str | None = None
    auth_url: Url | None = None
    ca_bundle: str | None = None


class ProviderConfig(Section, frozen=True):
    id: Name
    provider: ProviderKind
    serves: Mapping[str, ServedModel]
    concurrency: Annotated[int, Meta(ge=1, le=10_000)] = 16
    endpoint: Url | None = None  # by default, the vendor's own
    endpoint_config: EndpointConfig = EndpointConfig()
    timeout_seconds: Seconds = 300
    stall_seconds: Seconds = 60

    def model_at(self, level_id: str) -> ModelRef:
        return ModelRef(self.id, self.serves[level_id].model)

    def cannot_honour(self, level_id: str, options: Options) -> list[str]:
        """The names of the options that this provider would ignore at a level."""
        return self.serves[level_id].capabilities.ignored(self.provider, options)


class Registry(Section, frozen=True):
    """Levels, and the providers that serve them."""

    models: Annotated[Mapping[Name, LevelConfig], Meta(min_length=1)]
    providers: list[ProviderConfig]
    default_level: str | None = None
    deadline_seconds: Seconds = 600

    def levels(self) -> Levels:
        by_id = {
            id_: Level(id_, level.order, level.label or id_, level.token_multiplier, level.features)
            for id_, level in self.models.items()
        }
        lowest = min(by_id.values(), key=lambda level: level.order)
        return Levels(by_id, self.default_level or lowest.id)

    def serving(self, level_id: str) -> list[ProviderConfig]:
        """The first choice for a level, then its fallbacks."""
        return [provider for provider in self.providers if level_id in provider.serves]

    def models_at(self, level_id: str) -> tuple[ModelRef, ...]:
        return tuple([provider.model_at(level_id) for provider in self.serving(level_id)])

    def least_capabilities(self, level_id: str) -> Capabilities:
        """The sizes that each of a level's models can take."""
        given = [each.serves[level_id].capabilities for each in self.serving(level_id)]
        return Capabilities(
            min(each.max_context_tokens for each in given),
            min(each.max_output_tokens for each in given),
        )


class BillingConfig(Section, frozen=True):
    default_token_limit: Annotated[int, Meta(ge=0, le=10**15)] = 1_000_000

    def moment(self) -> Moment:
        return Moment(datetime.now(UTC), self.default_token_limit)


class ClusterConfig(Section, frozen=True):
    replicas: Annotated[int, Meta(ge=1, le=5)] | None = None  # of each stream


class LimitsConfig(Section, frozen=True):
    replies_per_minute: Annotated[int, Meta(ge=1)] = 300  # in a conversation
    backlog: Annotated[int, Meta(ge=1)] = 10_000  # a workspace's requests, waiting for a provider
    inbox: Annotated[int, Meta(ge=1)] = 100_000  # a workspace's events, waiting to be applied


class Config(Section, frozen=True):
    llm: Registry
    asr: Registry | None = None
    billing: BillingConfig = BillingConfig()
    cluster: ClusterConfig = ClusterConfig()
    limits: LimitsConfig = LimitsConfig()
