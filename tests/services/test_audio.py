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


def test_a_file_that_breaks_off_gives_what_it_has_and_then_says_so():
    data, pieces = encoded(tone(20), kind=FLAC), []
    with pytest.raises(Refusal, match="cannot be decoded"):
        pieces.extend(audio.pieces(io.BytesIO(data[: len(data) * 7 // 10]), 30))
    assert 10 <= pieces[-1].end <= 14
