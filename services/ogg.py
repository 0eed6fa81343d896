"""Finds the pages that an Ogg file has lost. libsndfile passes over them without a word."""

import struct
import zlib
from typing import BinaryIO

_MARK = b"OggS"
_HEADER = struct.Struct("<4s2xq4xIIB")  # the mark, samples so far, number, checksum, segments
_MIRRORED = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))


def first_gap(file: BinaryIO) -> int | None:
    """Its offset. A file that only ends early has none, nor has one that is no Ogg."""
    position = file.tell()
    try:
        file.seek(0)
        return _first_gap(file) if file.read(4) == _MARK else None
    finally:
        file.seek(position)


def _first_gap(file: BinaryIO) -> int | None:
    at, last, has_sounded = file.seek(0), 0, False
    while page := _whole_page(file):
        number, samples = page
        # A live stream that was joined late goes from its headers to a later page.
        if has_sounded and number != last + 1:
            return at
        at, last, has_sounded = file.tell(), number, has_sounded or samples > 0
    file.seek(at + 1)
    read = b""
    while more := file.read(2**20):
        if _MARK in (read := read[-len(_MARK) :] + more):
            return at
    return None


def _whole_page(file: BinaryIO) -> tuple[int, int] | None:
    """Reads one, and returns its number and the count of samples up to its end."""
    if len(header := file.read(_HEADER.size)) < _HEADER.size:
        return None
    mark, samples, number, checksum, segments = _HEADER.unpack(header)
    sizes = file.read(segments)
    page = header[:22] + bytes(4) + header[26:] + sizes + file.read(sum(sizes))
    return (number, samples) if mark == _MARK and _checksum(page) == checksum else None


def _checksum(page: bytes) -> int:
    """zlib's polynomial, but with the bits in the other order, and nothing inverted."""
    mirrored = zlib.crc32(page.translate(_MIRRORED), 0xFFFFFFFF) ^ 0xFFFFFFFF
    return int.from_bytes(mirrored.to_bytes(4, "little").translate(_MIRRORED))
