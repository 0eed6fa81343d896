"""Recordings as tools really write them, cut into pieces."""

import io

import numpy
import pytest
import soundfile

from domain.errors import Refusal
from services import audio
from tests.support.speech import OPUS, encoded, tone

MP3, FLAC = ("MP3", "MPEG_LAYER_III"), ("FLAC", "PCM_16")


def samples_of(pieces):
    return numpy.concatenate([soundfile.read(io.BytesIO(each.wav))[0] for each in pieces])


def test_the_pieces_are_the_whole_of_it_and_have_no_seams():
    data = encoded(tone(13, 44_100), 44_100, MP3)
    pieces = list(audio.pieces(file := io.BytesIO(data), 5))
    audio.require_all_read(file)
    assert [each.start for each in pieces[1:]] == [each.end for each in pieces[:-1]]
    assert max(each.end - each.start for each in pieces) <= 5
    assert numpy.abs(samples_of(pieces) - soundfile.read(io.BytesIO(data))[0]).max() < 0.001


def test_channels_in_opposite_phase_are_not_silence():
    [piece] = audio.pieces(io.BytesIO(encoded(tone(3, channels=2) * (1, -1))), 5)
    assert not piece.is_silent


@pytest.mark.parametrize("kind", [OPUS, MP3])
def test_files_that_were_joined_are_not_taken_for_the_first(kind):
    hiss = numpy.random.default_rng(0).normal(0, 0.1, 320_000)
    file = io.BytesIO(encoded(hiss, kind=kind) * 2)
    with pytest.raises(Refusal, match=r"several streams|ends after"):
        list(audio.pieces(file, 30))
        audio.require_all_read(file)


@pytest.fixture(scope="module")
def opus():
    return encoded(tone(6), kind=OPUS)


def without_a_page(data, at):
    start = data.index(b"OggS", at)
    return data[:start] + data[data.index(b"OggS", start + 1) :]


DAMAGES = {
    "a changed byte": lambda data, at: data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :],
    "lost bytes": lambda data, at: data[:at] + data[at + 100 :],
    "a lost page": without_a_page,
}


@pytest.mark.parametrize("case", DAMAGES)
def test_an_ogg_file_with_a_gap_is_not_taken_for_a_shorter_one(opus, case):
    data, pieces = DAMAGES[case](opus, len(opus) // 2), []
    with pytest.raises(Refusal, match="damaged or missing page"):
        audio.measure(data)
    with pytest.raises(Refusal, match="damaged or missing page"):
        pieces.extend(audio.pieces(io.BytesIO(data), 30))
    assert 4 <= pieces[-1].end < 6


def test_an_ogg_file_may_end_early_or_have_a_tag_after_it(opus):
    assert 2 < audio.measure(opus[: len(opus) * 6 // 10]).duration_seconds < 4
    assert audio.measure(opus + b"TAG" + bytes(125)).duration_seconds == 6


def test_a_file_that_breaks_off_gives_what_it_has_and_then_says_so():
    data, pieces = encoded(tone(20), kind=FLAC), []
    with pytest.raises(Refusal, match="cannot be decoded"):
        pieces.extend(audio.pieces(io.BytesIO(data[: len(data) * 7 // 10]), 30))
    assert 10 <= pieces[-1].end <= 14
