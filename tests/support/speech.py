"""Audio for tests, and the part of the stand-in that transcribes it."""

import asyncio
import io
import random
from collections import defaultdict, deque
from dataclasses import dataclass

import numpy
import soundfile
from aiohttp import web

from tests.support.answers import Gate

WAV, OPUS = ("WAV", "PCM_16"), ("OGG", "OPUS")


def encoded(samples, rate=16_000, kind=WAV):
    soundfile.write(file := io.BytesIO(), samples, rate, format=kind[0], subtype=kind[1])
    return file.getvalue()


def tone(seconds=1.0, rate=16_000, channels=1, volume=0.3):
    """Of a pitch that no other has."""
    wave = numpy.sin(numpy.arange(round(seconds * rate)) * random.uniform(1500, 4000) / rate)
    return numpy.tile(volume * wave[:, None], channels)


def silence(seconds=1.0):
    return encoded(tone(seconds, volume=0))


@dataclass
class Hearing:
    data: bytes
    fields: dict
    headers: dict


class Ear:
    """Answers with the words that a chunk was made for, and else with its length."""

    def __init__(self):
        self.calls = []
        self.delay_s = 0
        self._words = {}
        self._scripts = defaultdict(deque)

    def say(self, words, *steps, seconds=1.0, rate=16_000, channels=1, kind=WAV):
        """The `steps` come first: each a response, or a gate to wait at."""
        data = encoded(tone(seconds, rate, channels), rate, kind)
        self._words[data] = words
        self.script(data, *steps)
        return data

    def script(self, data, *steps):
        self._scripts[data].extend(steps)

    def calls_for(self, data):
        return [call for call in self.calls if call.data == data]

    async def answer(self, request):
        fields = dict(await request.post())
        with (file := fields.pop("file")).file:
            data = file.file.read()
        self.calls.append(Hearing(data, fields | {"name": file.filename}, dict(request.headers)))
        await asyncio.sleep(self.delay_s)
        step = self._scripts[data].popleft() if self._scripts[data] else None
        if isinstance(step, Gate):
            await step.pass_through()
        elif step is not None:
            return step
        if data not in self._words:
            return web.json_response({"text": f"{soundfile.info(io.BytesIO(data)).duration:.0f} s"})
        return web.json_response({"text": f" {self._words[data]}"})
