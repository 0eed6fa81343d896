"""The files of a pinned set. All but the backup are gzipped.

backup.zip          from `letopis backup`, under MASTER_KEY
<workspace>.jsonl   from `letopis audit export`
ledgers.json        the heads and totals that `letopis audit verify` gave
meanings.json       every event, with its defaults spelt out and its sealed values opened
answers.json        what the HTTP API answered
sent.json           the events that the platform sent
"""

import gzip
import json
from dataclasses import dataclass
from pathlib import Path

HOME = Path(__file__).parent
MASTER_KEY = "TEST ONLY: the public master key of the pinned sets"


@dataclass(frozen=True)
class PinnedSet:
    folder: Path

    @property
    def backup(self):
        return self.folder / "backup.zip"

    def read_bytes(self, name):
        return gzip.decompress((self.folder / f"{name}.gz").read_bytes())

    def write_bytes(self, name, data):
        (self.folder / f"{name}.gz").write_bytes(gzip.compress(data, mtime=0))

    def read(self, name):
        return json.loads(self.read_bytes(f"{name}.json"))

    def write(self, name, value):
        self.write_bytes(f"{name}.json", json.dumps(value, ensure_ascii=False, indent=1).encode())


def pinned_sets():
    return [PinnedSet(folder) for folder in sorted(HOME.glob("format-*"))]
