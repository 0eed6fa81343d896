"""Measures audio, and cuts it at pauses. It brings numpy, so import it only once it is needed."""

import hashlib
import io
from collections.abc import Iterator
from decimal import Decimal
from typing import BinaryIO, NamedTuple

import numpy
import soundfile  # type: ignore[import-untyped]
from numpy.typing import NDArray

from domain.dialogue.turns import AudioFormat
from domain.errors import Refusal

MAX_SECONDS = 600
MAX_CHANNELS = 8
MAX_RATE = 192_000
# Audio is silent if its loudest 20 ms stay below this share of full scale, which is -50 dB.
SILENCE = 0.003
LOUDNESS_WINDOW_S = 0.02
SHORTEST_SPEECH_S = 0.1  # no word is shorter, and OpenAI refuses such a file
PAUSE_S = 0.2
PAUSE_WITHIN = 1 / 3  # the last share of a piece, in which its end is looked for

_FORMATS: dict[bytes, AudioFormat] = {b"RIFF": "wav", b"OggS": "ogg"}
_FIRST_OGG_PAGE = b"OggS\0\2" + bytes(8)

Samples = NDArray[numpy.float32]  # a row for each moment, and a column for each channel


class Measured(NamedTuple):
    format: AudioFormat
    duration_seconds: Decimal
    is_silent: bool
    digest: bytes  # of the samples, for an encoder gives each Ogg a random serial number


class Piece(NamedTuple):
    start: float
    end: float
    wav: bytes
    is_silent: bool


def measure(data: bytes) -> Measured:
    """By decoding all of it, as a header may claim any length."""
    if not data:
        raise Refusal("empty_audio", "The body is empty: expected a chunk of WAV or Ogg/Opus.")
    if (audio_format := _FORMATS.get(data[:4])) is None:
        raise Refusal("damaged_audio", "The audio does not begin as a WAV or an Ogg file does.")
    if audio_format == "ogg" and data.count(_FIRST_OGG_PAGE) > 1:  # only the first would be read
        raise Refusal("damaged_audio", "The Ogg file holds several streams: send each by itself.")
    frames, loudest, digest = 0, 0.0, hashlib.sha256()
    with _opened(io.BytesIO(data)) as sound:
        rate = sound.samplerate
        while len(block := _read(sound, 5 * rate)):
            if (frames := frames + len(block)) > MAX_SECONDS * rate:
                raise Refusal("too_large", f"A chunk may last at most {MAX_SECONDS} seconds.")
            loudest = max(loudest, _loudest(block, rate))
            digest.update(block.data)
    if not frames:
        raise Refusal("empty_audio", "The file holds no samples.")
    seconds = Decimal(frames * 10**6 // rate) / 10**6
    is_silent = loudest < SILENCE or frames < SHORTEST_SPEECH_S * rate
    return Measured(audio_format, seconds, is_silent, digest.digest())


def pieces(file: BinaryIO, most_seconds: float) -> Iterator[Piece]:
    """In mono. Each but the last ends at the quietest moment of its last third."""
    with _opened(file) as sound:
        rate, done = sound.samplerate, 0
        most, waiting = int(most_seconds * rate), numpy.empty((0, 1), numpy.float32)
        while True:
            more = _read(sound, most + 1 - len(waiting)).mean(axis=1, keepdims=True)
            if not len(waiting := numpy.concatenate([waiting, more])):
                return
            size = len(waiting) if len(waiting) <= most else _pause_in(waiting[:most], rate)
            piece, waiting, wav = waiting[:size], waiting[size:], io.BytesIO()
            soundfile.write(wav, piece.clip(-1, 1), rate, "PCM_16", format="WAV")
            is_silent = _loudest(piece, rate) < SILENCE
            yield Piece(done / rate, (done := done + size) / rate, wav.getvalue(), is_silent)


def claimed_seconds(file: BinaryIO) -> float:
    with _opened(file) as sound:
        return float(sound.frames / sound.samplerate)


def _opened(file: BinaryIO) -> soundfile.SoundFile:
    file.seek(0)
    try:
        sound = soundfile.SoundFile(file)
    except soundfile.LibsndfileError as error:
        raise _damaged(error) from None
    if sound.channels > MAX_CHANNELS or not 1000 <= sound.samplerate <= MAX_RATE:
        sound.close()
        expected = f"up to {MAX_CHANNELS} channels, at 1000 to {MAX_RATE} samples a second"
        raise Refusal("damaged_audio", f"Expected audio of {expected}.")
    return sound


def _read(sound: soundfile.SoundFile, frames: int) -> Samples:
    try:
        block: Samples = sound.read(frames, "float32", always_2d=True)
    except soundfile.LibsndfileError as error:
        raise _damaged(error) from None
    if not numpy.isfinite(block).all():
        raise Refusal("damaged_audio", "The audio has samples that are not numbers.")
    return block


def _damaged(error: soundfile.LibsndfileError) -> Refusal:
    return Refusal("damaged_audio", f"The audio cannot be decoded: {error.error_string}")


def _loudness(samples: Samples, window: int) -> Samples:
    """Of each whole window, in its loudest channel. A constant offset is no sound."""
    channels = numpy.ascontiguousarray(samples[: len(samples) // window * window].T)
    loudness: Samples = channels.reshape(len(channels), -1, window).std(axis=2).max(axis=0)
    return loudness


def _loudest(samples: Samples, rate: int) -> float:
    return float(_loudness(samples, min(len(samples), int(rate * LOUDNESS_WINDOW_S))).max())


def _pause_in(samples: Samples, rate: int) -> int:
    first, window = int(len(samples) * (1 - PAUSE_WITHIN)), int(rate * PAUSE_S)
    return first + int(_loudness(samples[first:], window).argmin()) * window + window // 2
