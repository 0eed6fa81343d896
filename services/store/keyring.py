"""Each user's data key, kept wrapped under the master key: sealing with it, and destroying it.

A key's id is its sequence in the stream KEYS. A user who is erased and returns gets another.
"""

import asyncio
import base64
import hashlib
import hmac
import os
import secrets
from collections.abc import Callable, Iterable
from contextlib import suppress
from math import inf
from time import monotonic
from types import GenericAlias
from typing import Any, NamedTuple

import msgspec
from eventsourcing.application import LRUCache
from eventsourcing.cryptography import AESCipher
from eventsourcing.utils import Environment

from domain.base import Sealed
from domain.errors import SetupError, Unavailable
from services.store.broker import Broker, Conflict, StoredMessage, digest

MASTER = "key.master"
CACHED_KEYS = 20_000
TRUSTED_S = 1  # how long a cached key may outlive its erasure
SALT_BYTES = 16
KDF_ROUNDS = 200_000  # for life: the stored record does not name it


def _cipher(key: bytes) -> AESCipher:
    return AESCipher(Environment(env={AESCipher.CIPHER_KEY: base64.b64encode(key).decode()}))


def _master_for(master_key: str, salt: bytes) -> AESCipher:
    return _cipher(hashlib.pbkdf2_hmac("sha256", os.fsencode(master_key), salt, KDF_ROUNDS))


def opened_master(record: bytes, master_key: str) -> tuple[AESCipher, str]:
    """The cipher that wraps the data keys, and the installation's id."""
    master = _master_for(master_key, record[:SALT_BYTES])
    try:
        return master, master.decrypt(record[SALT_BYTES:]).decode()
    except ValueError:
        raise SetupError(
            "MASTER_KEY is not the key that the stored data was sealed with. "
            "Set it to the value that the first start had."
        ) from None


class DataKey(NamedTuple):
    owner: str
    ids: tuple[int, ...]  # the owner's own, then those of any others whose words it is to seal
    cipher: AESCipher
    fingerprint_key: bytes

    def seal(self, text: str) -> Sealed:
        return Sealed(self.owner, self.ids, self.cipher.encrypt(text.encode()))

    def unseal(self, sealed: Sealed) -> str:
        return self.cipher.decrypt(sealed.data).decode()

    def fingerprint(self, data: bytes) -> str:
        """Keyed, because a plain hash would let anyone confirm a guess at the text."""
        keyed = hashlib.blake2b(data, key=self.fingerprint_key, digest_size=12)
        return f"{self.ids[0]}.{keyed.hexdigest()}"


class _Cache:
    def __init__(self, erasures: int) -> None:
        self.erasures = erasures
        self.ids: LRUCache[tuple[str, str], int] = LRUCache(CACHED_KEYS)
        self.secrets: LRUCache[int, bytes | None] = LRUCache(CACHED_KEYS)
        self.keys: LRUCache[tuple[int, ...], DataKey] = LRUCache(CACHED_KEYS)


class Keyring:
    def __init__(self, broker: Broker, master: AESCipher, installation_id: str) -> None:
        self.installation_id = installation_id
        self._broker = broker
        self._master = master
        self._cache = _Cache(0)
        self._checked_at = -inf
        self._checking = asyncio.Lock()

    @classmethod
    async def unlock(cls, broker: Broker, master_key: str) -> Keyring:
        """The first start stores a salt and a sealed id, by which later ones check their key."""

        def first_record() -> bytes:
            salt = secrets.token_bytes(SALT_BYTES)
            return salt + _master_for(master_key, salt).encrypt(secrets.token_hex(4).encode())

        has_events = any((await broker.last_sequences("LOG")).values())
        if has_events and not await broker.last("KEYS", MASTER):
            raise SetupError("The log has no KEYS to it. If a restore broke off, run it again.")
        record = (await _get_or_create(broker, MASTER, first_record)).data
        return cls(broker, *opened_master(record, master_key))

    async def key_of(self, workspace: str, user_id: str) -> DataKey:
        """The key to seal with, which is made if the user has none."""

        def new_key() -> bytes:
            return self._master.encrypt(secrets.token_bytes(32))

        while True:
            cache = await self._trusted_cache()
            try:
                key_id = cache.ids.get((workspace, user_id))
            except KeyError:
                message = await _get_or_create(self._broker, _subject(workspace, user_id), new_key)
                cache.ids.put((workspace, user_id), key_id := message.seq)
                cache.secrets.put(key_id, self._master.decrypt(message.data))
            if key := await self.find(user_id, (key_id,)):
                return key
            self.recheck()

    async def find(self, owner: str, ids: tuple[int, ...]) -> DataKey | None:
        """None once any of them has been destroyed."""
        cache = await self._trusted_cache()
        with suppress(KeyError):
            return cache.keys.get(ids)
        parts = []
        for key_id in ids:
            if (part := await self._secret(cache, key_id)) is None:
                return None
            parts.append(part)
        secret = hashlib.sha256(b"".join(parts)).digest()
        key = DataKey(owner, ids, _cipher(secret), hmac.digest(secret, b"fingerprint", "sha256"))
        cache.keys.put(ids, key)
        return key

    async def joint(self, key: DataKey, drawn_on: Iterable[Sealed]) -> DataKey | None:
        """For a text made from others' words, which must go when any one of them is erased."""
        others = {key_id for sealed in drawn_on for key_id in sealed.keys} - set(key.ids)
        return await self.find(key.owner, (*key.ids, *sorted(others)))

    async def can_open(self, sealed: Sealed | None) -> bool:
        return bool(sealed and await self.find(sealed.owner, sealed.keys))

    async def open(self, sealed: Sealed | None) -> str:
        """What has been erased is empty."""
        key = await self.find(sealed.owner, sealed.keys) if sealed else None
        return key.unseal(sealed) if key and sealed else ""

    async def open_as[T](self, sealed: Sealed | None, kind: type[T]) -> T | None:
        text = await self.open(sealed)
        return msgspec.json.decode(text, type=kind) if text else None

    async def open_all[T](self, sealed: Sealed | None, kind: type[T]) -> list[T]:
        """For a sealed JSON array."""
        items: Any = GenericAlias(list, kind)
        return await self.open_as(sealed, items) or []

    async def is_void(self, fingerprint: str) -> bool:
        """Whether a key made it that has since been destroyed."""
        key_id, is_keyed, _ = fingerprint.partition(".")
        return bool(is_keyed) and not await self._secret(await self._trusted_cache(), int(key_id))

    async def id_of(self, workspace: str, user_id: str) -> int | None:
        message = await self._broker.last("KEYS", _subject(workspace, user_id))
        return message.seq if message else None

    async def destroy(self, key_id: int) -> None:
        """Safe to repeat. The tombstone tells an erasure from a key that has been lost."""
        if await self._stored(key_id):
            await self._broker.publish(f"key.erased.{key_id}", b"")
            await self._broker.api("STREAM.MSG.DELETE.KEYS", {"seq": key_id})  # and overwrites it
        self.recheck()

    def recheck(self) -> None:
        self._checked_at = -inf

    async def _trusted_cache(self) -> _Cache:
        """One question covers every key. A load that spans an erasure fills the cache it drops."""
        if monotonic() - self._checked_at > TRUSTED_S:
            async with self._checking:
                if (asked_at := monotonic()) - self._checked_at > TRUSTED_S:
                    state = (await self._broker.api("STREAM.INFO.KEYS"))["state"]
                    if (erasures := state["last_seq"] - state["messages"]) > self._cache.erasures:
                        self._cache = _Cache(erasures)
                    self._checked_at = asked_at
        return self._cache

    async def _secret(self, cache: _Cache, key_id: int) -> bytes | None:
        with suppress(KeyError):
            return cache.secrets.get(key_id)
        message = await self._stored(key_id)
        cache.secrets.put(key_id, secret := self._master.decrypt(message.data) if message else None)
        return secret

    async def _stored(self, key_id: int) -> StoredMessage | None:
        """None only for a key that has been erased."""
        message = await self._broker.get("KEYS", key_id)
        if not (message or await self._broker.last("KEYS", f"key.erased.{key_id}")):
            raise Unavailable(f"The data key {key_id} is missing from KEYS.")
        return message


def _subject(workspace: str, user_id: str) -> str:
    return f"key.user.{workspace}.{digest(user_id)}"


async def _get_or_create(broker: Broker, subject: str, make: Callable[[], bytes]) -> StoredMessage:
    while not (message := await broker.last("KEYS", subject)):
        with suppress(Conflict):
            data = make()
            return StoredMessage(await broker.append(subject, data, after=0), data)
    return message
