"""Counts tokens: with the model's own vocabulary once that is loaded, else by an upper bound."""

import threading
from collections.abc import Iterable
from contextlib import suppress
from typing import NoReturn

import tiktoken
import tiktoken.load
from eventsourcing.application import LRUCache
from tiktoken_ext.openai_public import ENCODING_CONSTRUCTORS  # type: ignore[import-untyped]

from services.settings.config import ServedModel
from services.telemetry import log

# tiktoken takes quadratic time over an unbroken run of letters. Pieces keep it linear.
PIECE_CHARACTERS = 4000
CACHED_COUNTS = 20_000
BYTES_PER_TOKEN = 4  # about right for English and, at two bytes a letter, for Russian


def _vocabulary_of(served: ServedModel) -> str | None:
    if served.capabilities.tokenizer == "bytes":
        return None
    with suppress(KeyError):
        return served.capabilities.tokenizer or tiktoken.encoding_name_for_model(served.model)
    return None


def _refuse_download(blobpath: str) -> NoReturn:
    raise PermissionError("TOKENIZER_DOWNLOAD is 0")


def _load_vocabulary(name: str) -> tiktoken.Encoding:
    arguments = ENCODING_CONSTRUCTORS[name]()
    encoding = tiktoken.Encoding(**arguments)
    arguments["mergeable_ranks"].clear()  # up to 27 MB that only pickling would read again
    return encoding


class Tokenizer:
    def __init__(self, encoding: tiktoken.Encoding | None = None) -> None:
        self.encoding = encoding
        self._counts: LRUCache[int, int] = LRUCache(CACHED_COUNTS)

    def at_most(self, text: str) -> int:
        if self.encoding is None:
            return len(text.encode())  # no token is shorter than a byte
        with suppress(KeyError):
            return self._counts.get(hash(text))  # by hash, to keep no text in memory
        pieces = (text[at : at + PIECE_CHARACTERS] for at in range(0, len(text), PIECE_CHARACTERS))
        count = sum(len(self.encoding.encode_ordinary(piece)) for piece in pieces)
        self._counts.put(hash(text), count)
        return count

    def estimate(self, text: str) -> int:
        """A fair guess, to charge by where a provider reports no usage."""
        return self.at_most(text) if self.encoding else -(-len(text.encode()) // BYTES_PER_TOKEN)


def load_tokenizers(
    models: Iterable[ServedModel], *, download: bool
) -> dict[ServedModel, Tokenizer]:
    """Returns at once. tiktoken's download blocks and has no timeout, so a thread waits for it."""
    if not download:
        tiktoken.load.read_file = _refuse_download  # its cache is still read
    vocabularies = {served: _vocabulary_of(served) for served in models}
    tokenizers = {name: Tokenizer() for name in set(vocabularies.values())}

    def load() -> None:
        for name in filter(None, tokenizers):
            try:
                tokenizers[name].encoding = _load_vocabulary(name)
            except Exception as error:
                reason = type(error).__name__
                log.info("No vocabulary, so tokens are bounded by bytes", name=name, reason=reason)

    threading.Thread(target=load, daemon=True).start()
    return {served: tokenizers[name] for served, name in vocabularies.items()}
