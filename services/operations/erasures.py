"""The erasures that came after a backup, which its restore must not undo."""

import json
from collections.abc import Iterable
from datetime import datetime
from pathlib import Path

import msgspec

from domain.errors import Refusal, SetupError
from services.contracts.decoding import decode_json
from services.contracts.inbound import WORKSPACE_ID, Id, Time, UserErased
from services.contracts.internal import Origin
from services.store import inbox
from services.store.broker import digest
from services.store.store import Store


class Erasure(msgspec.Struct, rename="camel"):
    workspace: str
    user_id: Id
    at: Time | None = None

    def __post_init__(self) -> None:
        if not WORKSPACE_ID.fullmatch(self.workspace):
            raise ValueError(f"Expected `workspace` to match {WORKSPACE_ID.pattern}")


def read_erasures(path: Path) -> list[Erasure]:
    decoder, erasures = msgspec.json.Decoder(Erasure), []
    data = path.read_bytes()
    try:
        lines = data.decode(json.detect_encoding(data)).encode().splitlines()
    except UnicodeError:
        raise SetupError(f"{path} is not text in UTF-8 or UTF-16.") from None
    for number, line in enumerate(lines, 1):
        try:
            erasures += [decode_json(decoder, line)] if line.strip() else []
        except Refusal as refusal:
            raise SetupError(f"{path}, line {number}: {refusal}") from None
    return erasures


async def erase_again(store: Store, erasures: Iterable[Erasure], backup_at: datetime) -> int:
    """The key goes now. The event does the rest, also to what was still waiting in the inbox."""
    later = [each for each in erasures if not each.at or each.at >= backup_at]
    for each in later:
        if key_id := await store.keyring.id_of(each.workspace, each.user_id):
            await store.keyring.destroy(key_id)
        event_id = f"restore-{digest(each.user_id, backup_at.isoformat())}"
        event = msgspec.json.encode(UserErased(id=event_id, user_id=each.user_id))
        await inbox.post(store.broker, each.workspace, event, Origin())
    return len(later)
