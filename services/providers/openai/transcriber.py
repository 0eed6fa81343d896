"""Speech to text, by `POST /audio/transcriptions`."""

import asyncio
import io
import re
from collections.abc import AsyncGenerator

import aiohttp
import msgspec

from domain.dialogue.draft import Delta
from domain.dialogue.turns import Prompt, Speech
from services.providers.base import ProviderError
from services.providers.faults import refusal
from services.providers.openai import quirks
from services.providers.openai.endpoint import Endpoint, read_start
from services.settings.config import ProviderConfig, ServedModel
lazy from services.audio import pieces

MAX_ANSWER_BYTES = 1024 * 1024

# OpenAI refuses all but ISO 639-1. Without one, the model tells the language by itself.
_LANGUAGE = re.compile(r"\s*([a-z]{2})(?:[-_][\w-]+)?\s*", re.IGNORECASE)


class _Transcription(msgspec.Struct):
    text: str | None = None
    error: object = None


class OpenAITranscriber:
    def __init__(self, config: ProviderConfig, session: aiohttp.ClientSession) -> None:
        self._endpoint = Endpoint(config, session, "audio/transcriptions")

    async def stream(self, served: ServedModel, prompt: Prompt) -> AsyncGenerator[Delta]:
        speech, most_seconds = prompt.speech, served.capabilities.max_audio_seconds
        assert speech
        files = [(speech.data, speech.format)]
        if most_seconds and speech.duration_seconds > most_seconds:
            cut = await asyncio.to_thread(_cut, speech.data, most_seconds)
            files = [(wav, "wav") for wav in cut]
        texts = [await self._transcribe(served, speech, *file) for file in files]
        yield Delta(" ".join(filter(None, texts)), finish="stop")

    async def _transcribe(self, served: ServedModel, speech: Speech, data: bytes, kind: str) -> str:
        form = aiohttp.FormData({"model": served.model})
        if language := _LANGUAGE.fullmatch(speech.language or ""):
            is_list = quirks.TAKES_LIST_OF_LANGUAGES.match(served.model)
            form.add_field("languages[]" if is_list else "language", language[1].lower())
        # The server goes by the name's ending.
        form.add_field("file", io.BytesIO(data), filename=f"a.{kind}", content_type=f"audio/{kind}")
        async with await self._endpoint.post(form) as response:
            body = await read_start(response.content, MAX_ANSWER_BYTES)
        answer = _decoded(body)
        if response.status != 200 or answer.error:
            error = refusal(response.status, response.headers, body, offered_tools=False)
            raise ProviderError(str(error), "final") if error.fault == "too_long" else error
        if answer.text is None:
            raise ProviderError("The provider's answer is not a transcription.", "passing")
        return answer.text.strip()


def _decoded(body: bytes) -> _Transcription:
    try:
        return msgspec.json.decode(body, type=_Transcription)
    except msgspec.DecodeError, UnicodeDecodeError, RecursionError:
        return _Transcription()


def _cut(data: bytes, most_seconds: int) -> list[bytes]:
    return [each.wav for each in pieces(io.BytesIO(data), most_seconds) if not each.is_silent]
