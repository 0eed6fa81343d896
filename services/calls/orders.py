"""What a call is made with."""

from collections.abc import Callable, Collection, Mapping, Sequence
from datetime import datetime
from typing import NamedTuple

from domain.conversation.request import Request
from domain.conversation.steps import CallFailed, ModelRef, Sequel
from domain.dialogue.draft import Answer
from domain.dialogue.limits import Limits
from domain.dialogue.turns import Prompt
from domain.errors import Refusal
from domain.ledger.events import CallReason
from domain.levels import Level
from services.providers.base import Provider
from services.providers.tokenizer import Tokenizer
from services.settings.config import ProviderConfig, Registry, ServedModel


class Route(NamedTuple):
    """A level, and one of the models that answer at it."""

    level: Level
    config: ProviderConfig
    served: ServedModel
    provider: Provider
    tokenizer: Tokenizer

    @property
    def model(self) -> ModelRef:
        return ModelRef(self.config.id, self.served.model)

    def limits(self, request: Request) -> Limits:
        """As configured, less what this model's failures in the request have taught."""
        given = self.served.capabilities
        own = [each for each in request.all(CallFailed) if each.model == self.model]
        tools_form = given.tools if all(each.takes_tools for each in own) else "none"
        count = self.tokenizer.at_most
        limits = Limits(given.max_context_tokens, given.max_output_tokens, count, tools_form)
        for each in own:
            limits = limits.halved_to(each.context_tokens) if each.context_tokens else limits
        return limits


class Routes:
    """Those of a registry's providers that this process serves."""

    def __init__(
        self,
        registry: Registry,
        providers: Mapping[str, Provider],
        tokenizer_of: Callable[[ServedModel], Tokenizer],
    ) -> None:
        levels = registry.levels()
        self.configs = [each for each in registry.providers if each.id in providers]
        self._routes = {
            (each.id, level_id): Route(
                levels.named(level_id), each, served, providers[each.id], tokenizer_of(served)
            )
            for each in self.configs
            for level_id, served in each.serves.items()
        }

    def to(self, provider_id: str | None, level_id: str) -> Route:
        if (route := self._routes.get((provider_id or "", level_id))) is None:
            raise Refusal("unknown_level", f"The level {level_id!r} is no longer served.")
        return route


class Order(NamedTuple):
    reason: CallReason
    prompt: Prompt
    # From the time, the call's id and its answer, to the events that share the answer's commit.
    interpret: Callable[[datetime, str, Answer], Sequence[Sequel]]
    tool_names: Collection[str] | None = None  # None leaves inline calls in the text
    is_streamed: bool = False
    is_irrevocable: bool = False  # its reader cannot discard text that has been streamed
