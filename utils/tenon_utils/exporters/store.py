"""Keeps a family's exported models and their expected values in the cache folder."""

import hashlib
import json
import pickle
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from tenon_utils import CACHE
from tenon_utils.exporters.model import Exported

FAMILIES = Path(__file__).parent / "families"


def write_atomically(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_suffix(".partial")
    partial.write_bytes(content)
    partial.replace(path)


@dataclass
class Record:
    # Of the sources that made it.
    stamp: str
    # The models, or why there are none.
    result: list[Exported] | str


class Store:
    def __init__(self, family: str) -> None:
        self.family = family
        self.folder = CACHE / "exported" / family
        self.requirements = FAMILIES / family / "requirements.txt"
        sources = [self.requirements, *sorted((FAMILIES / family).glob("*.py"))]
        self.stamp = hashlib.sha256(b"".join(map(Path.read_bytes, sources))).hexdigest()

    def read_names(self, patterns: list[str]) -> list[str] | None:
        """Those that match a pattern, or None if these sources have not listed their models."""
        index = self.folder / "index.json"
        names = (
            json.loads(index.read_bytes()).get(self.stamp) if index.exists() else None
        )
        if names is None:
            return None
        return [
            name
            for name in names
            if any(fnmatchcase(f"{self.family}/{name}", p) for p in patterns)
        ]

    def write_names(self, names: list[str]) -> None:
        content = json.dumps({self.stamp: names}).encode()
        write_atomically(self.folder / "index.json", content)

    def read(self, name: str) -> Record | None:
        path = self.folder / name / "record.pickle"
        return pickle.loads(path.read_bytes()) if path.exists() else None

    def write(self, name: str, result: list[Exported] | str) -> None:
        content = pickle.dumps(Record(self.stamp, result))
        write_atomically(self.folder / name / "record.pickle", content)

    def find_missing(self, patterns: list[str], keep_stale: bool) -> list[str] | None:
        """The names to export, or None as for `read_names`."""
        names = self.read_names(patterns)
        return names and [
            name
            for name in names
            if not (record := self.read(name))
            or not (keep_stale or record.stamp == self.stamp)
        ]
