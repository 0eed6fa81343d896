"""Reads a provider's answer to its end, or until it fails, runs out of time or is cancelled."""

from contextlib import aclosing

from domain.dialogue.draft import MAX_OUTPUT_CHARACTERS, Draft
from domain.dialogue.sieve import Sieve
from services.calls.cancelling import Timer
from services.calls.orders import Order, Route
from services.calls.voices import Voice
from services.providers.base import ProviderError
from services.telemetry import report


async def hear(
    route: Route, order: Order, timer: Timer, voice: Voice, continues: str
) -> tuple[Draft, ProviderError | None]:
    """There is no error if the answer can be used."""
    sieve = Sieve(
        order.tool_names,
        in_reasoning=route.served.capabilities.starts_in_reasoning,
        may_retract=not order.is_irrevocable,
        is_prose=order.prompt.options.response_format is None,
        continues=continues,
    )
    draft = Draft(sieve)

    async def say(words: str) -> None:
        if not order.is_streamed:
            return
        if draft.has_retracted and not voice.has_retracted:
            voice.retract()
        if words:
            await voice.say(words)

    error = None
    try:
        async with (
            timer.timeout,
            aclosing(route.provider.stream(route.served, order.prompt)) as deltas,
        ):
            async for delta in deltas:
                await say(draft.add(delta))
                if draft.characters > MAX_OUTPUT_CHARACTERS:
                    draft.cut_off()
                    break
                if draft.characters:  # before that, a model may think for minutes
                    timer.expect_more_within(route.config.stall_seconds)
    except TimeoutError:
        if (draft.has_words or draft.has_calls) and timer.has_interrupted:
            draft.cut_off()  # asking anew would take as long again
        late = "finish its answer" if draft.characters else "answer"
        error = ProviderError(f"The provider did not {late} in time.", "passing")
    except ProviderError as given:
        if given.fault == "too_long" and order.reason == "chat" and draft.has_words:
            draft.cut_off()  # the context has filled up, but a reader can use what there is
        error = given
    except Exception as unexpected:
        report("Reading a provider's answer failed", unexpected)
        error = ProviderError("The provider's answer could not be read.", "passing")
    if error and not draft.finish:
        return draft, error
    await say(draft.end())
    return draft, None
