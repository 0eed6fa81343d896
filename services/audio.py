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
from services import ogg

MAX_SECONDS = 600
MAX_CHANNELS = 8
MAX_RATE = 192_000
# Audio is silent if its loudest 20 ms stay below this share of full scale, which is -50 dB.
SILENCE = 0.003
LOUDNESS_WINDOW_S = 0.02
SHORTEST_SPEECH_S = 0.1  # no word is shorter, and OpenAI refuses such a file
PAUSE_S = 0.2
PAUSE_WITHIN = 1 / 3  # the last share of a piece, in which its end is looked for
BLOCK_S = 2  # that are decoded at once
TRAILING_BYTES = 16 * 1024  # of tags

_UNKNOWN_FRAMES = 2**40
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
    frames, loudest, digest = 0, 0.0, hashlib.sha256()
    with _opened(io.BytesIO(data)) as sound:
        rate = sound.samplerate
        for block in _blocks(sound):
            if (frames := frames + len(block)) > MAX_SECONDS * rate:
                raise Refusal("too_large", f"A chunk may last at most {MAX_SECONDS} seconds.")
            loudest = max(loudest, _loudest(block, rate))
            digest.update(block.data)
    _require_no_gap(io.BytesIO(data))
    if not frames:
        raise Refusal("empty_audio", "The file holds no samples, or its header says so.")
    seconds = Decimal(frames * 10**6 // rate) / 10**6
    is_silent = loudest < SILENCE or frames < SHORTEST_SPEECH_S * rate
    return Measured(audio_format, seconds, is_silent, digest.digest())


def pieces(file: BinaryIO, most_seconds: float) -> Iterator[Piece]:
    """In mono. Each but the last ends at the quietest moment of its last third.

    Of a damaged file it gives what can be read, and then raises.
    """
    with _opened(file) as sound:
        rate, done, waiting = sound.samplerate, 0, numpy.empty((0, 1), numpy.float32)
        most, damage = int(most_seconds * rate), None
        try:
            for block in _blocks(sound):
                waiting = numpy.concatenate([waiting, _mono(block)])
                while len(waiting) > most:
                    size = _pause_in(waiting[:most], rate)
                    yield _piece(waiting[:size], done, rate)
                    done, waiting = done + size, waiting[size:]
            _require_no_gap(file)
        except Refusal as refusal:
            damage = refusal
        if len(waiting):
            yield _piece(waiting, done, rate)
        if damage:
            raise damage


def require_all_read(file: BinaryIO) -> None:
    """After `pieces`. Of files that were joined end to end, a decoder reads only the first."""
    read, size = file.tell(), file.seek(0, io.SEEK_END)
    if size - read > max(TRAILING_BYTES, size // 20):
        raise Refusal("damaged_audio", f"The audio ends after {read} of the file's {size} bytes.")


def claimed_seconds(file: BinaryIO) -> float | None:
    with _opened(file) as sound:
        return float(sound.frames / sound.samplerate) if sound.frames < _UNKNOWN_FRAMES else None


class _ReadOnce(soundfile.SoundFile):  # type: ignore[misc]
    def seekable(self) -> bool:
        return False  # or it seeks after each read, which garbles MP3 and fails in streamed FLAC


def _opened(file: BinaryIO) -> _ReadOnce:
    file.seek(0)
    if file.read(4) == b"OggS" and _has_second_stream(file):  # which would not be read
        raise Refusal("damaged_audio", "The Ogg file holds several streams: send each by itself.")
    file.seek(0)
    try:
        sound = _ReadOnce(file)
    except soundfile.LibsndfileError as error:
        raise _damaged(error) from None
    if sound.channels > MAX_CHANNELS or not 1000 <= sound.samplerate <= MAX_RATE:
        sound.close()
        expected = f"up to {MAX_CHANNELS} channels, at 1000 to {MAX_RATE} samples a second"
        raise Refusal("damaged_audio", f"Expected audio of {expected}.")
    return sound


def _has_second_stream(file: BinaryIO) -> bool:
    read = b""
    while more := file.read(2**20):
        if _FIRST_OGG_PAGE in (read := read[-len(_FIRST_OGG_PAGE) :] + more):
            return True
    return False


def _require_no_gap(file: BinaryIO) -> None:
    if (at := ogg.first_gap(file)) is not None:
        raise Refusal("damaged_audio", f"The Ogg file has a damaged or missing page at byte {at}.")


def _blocks(sound: _ReadOnce) -> Iterator[Samples]:
    while True:
        try:
            block: Samples = sound.read(BLOCK_S * sound.samplerate, "float32", always_2d=True)
        except soundfile.LibsndfileError as error:
            raise _damaged(error) from None
        if not len(block):
            return
        if not numpy.isfinite(block).all():
            raise Refusal("damaged_audio", "The audio has samples that are not numbers.")
        yield block


def _mono(block: Samples) -> Samples:
    """Channels in opposite phase would cancel out, so then the loudest stands for all."""
    mean: Samples = block.mean(axis=1, keepdims=True)
    loudness = block.std(axis=0)
    cancels = mean.std() * block.shape[1] < loudness.max() / 2
    return block[:, [loudness.argmax()]] if cancels else mean


def _piece(samples: Samples, first: int, rate: int) -> Piece:
    soundfile.write(wav := io.BytesIO(), samples.clip(-1, 1), rate, "PCM_16", format="WAV")
    start, end = first / rate, (first + len(samples)) / rate
    return Piece(start, end, wav.getvalue(), _loudest(samples, rate) < SILENCE)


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
