"""Read the files of an earlier backup again, a part on each run, to find damage.

A file's name decides which part it is in. So files that come and go do not move any other file to
a later turn, and each one is read at least once in PARTS runs.
"""

import json
import zlib
from collections.abc import Collection
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from cytoarchive.methods.numerics.threads import parallel_map
from cytoarchive.progress import Progress
from cytoarchive.store import files
from cytoarchive.store.staging import StagingArea

PARTS = 30
LEAST_BYTES = 10**9  # A run checks one part after another until it has read this much.
STATE_FILE = ".backup-check.json"


@dataclass
class BackupCheck:
    """How far the checks of one backup have come. It is saved in the backup's folder."""

    staging: StagingArea
    next_part: int
    damaged: set[str]  # These are checked on every run, until they have been mended.

    @classmethod
    def load(cls, staging: StagingArea) -> "BackupCheck":
        """Read the saved state. If it is missing or damaged, start from the first part."""
        try:
            saved = json.loads((staging.folder / STATE_FILE).read_bytes())
            return cls(staging, int(saved["next_part"]) % PARTS, set(saved["damaged"]))
        except (OSError, ValueError, KeyError, TypeError):
            return cls(staging, 0, set())

    def save(self) -> None:
        scratch = self.staging.scratch()
        scratch.write_text(json.dumps({"next_part": self.next_part, "damaged": [*self.damaged]}))
        scratch.replace(self.staging.folder / STATE_FILE)

    def run(self, source: Path, names: Collection[str], progress: Progress) -> int:
        """Check the files that are due among `names`, and return how many were read.

        The state is saved after each part, so a run that fails later still moves the check on.
        """
        folder = self.staging.folder
        suspect = {name for name in names if name in self.damaged or _differs(source, folder, name)}
        self.damaged = self._damaged_among(suspect)
        parts: list[set[str]] = [set() for _ in range(PARTS)]
        for name in set(names) - suspect:
            parts[zlib.crc32(name.encode()) % PARTS].add(name)
        n_files, n_bytes = len(suspect), 0
        for done in range(1, PARTS + 1):
            part = parts[self.next_part]
            self.damaged |= self._damaged_among(part)
            self.next_part = (self.next_part + 1) % PARTS
            if part or done == PARTS:
                self.save()
            n_files += len(part)
            n_bytes += sum(_size(folder / name) for name in part)
            if n_bytes >= LEAST_BYTES:
                break
            if names:
                progress("Checking the earlier copy", done, PARTS)
        return n_files

    def _damaged_among(self, names: set[str]) -> set[str]:
        faults = parallel_map(partial(files.fault, self.staging.folder), names)
        return {name for name, fault in zip(names, faults, strict=True) if fault}


def _differs(source: Path, copy: Path, name: str) -> bool:
    """Return whether a file has another size or time in the copy than in the archive."""
    try:
        original, copied = (source / name).stat(), (copy / name).stat()
    except OSError:
        return False
    return (original.st_size, original.st_mtime_ns) != (copied.st_size, copied.st_mtime_ns)


def _size(path: Path) -> int:
    return path.stat().st_size if path.is_file() else 0
