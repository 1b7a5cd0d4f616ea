"""Take one file in: copy it, recognise it, and derive the samples that are new."""

import shutil
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from cytoarchive.derived.sample import derive_sample as derive
from cytoarchive.errors import InputError
from cytoarchive.formats.keywords import STATE
from cytoarchive.formats.sheet import as_id
from cytoarchive.formats.sources import holds_events, open_samples
from cytoarchive.ingest.discover import Found
from cytoarchive.methods.cytometry.quality import Role, role_named
from cytoarchive.preprocess.defaults import ArchiveDefaults, choose_options
from cytoarchive.preprocess.options import GivenOptions, SampleOptions
from cytoarchive.preprocess.raw import RawSample, scan
from cytoarchive.store import files
from cytoarchive.store.definitions import Definitions
from cytoarchive.store.derived import DerivedSample as Derived
from cytoarchive.store.staging import StagingArea


@dataclass(frozen=True)
class Part:
    """One of a file's samples."""

    position: int
    key: str
    derived: Derived | None = None  # None if the archive has it
    group: str | None = None  # the value of the keyword that tubes are grouped by


@dataclass(frozen=True)
class ReadFile:
    found: Found
    original: str = ""
    copy: Path | None = None  # None if the archive has these bytes
    parts: list[Part] = field(default_factory=list)  # none if it is skipped or refused
    refusal: str | None = None


@dataclass(frozen=True)
class Intake:
    staging: StagingArea
    options: SampleOptions
    definitions: Definitions
    defaults: ArchiveDefaults
    group_by: str | None
    originals: Mapping[str, list[tuple[int, str]]]  # archived files' positions and keys
    keys: Collection[str]  # of archived samples
    exported: Mapping[str, str]  # their keys, by the fingerprints of their exports

    def take(self, file: tuple[Found, bool]) -> ReadFile:
        """A fault of the file is returned; a fault of the archive's disk is raised."""
        found, listed_in_sheet = file
        path = found.path
        try:
            if found.error:
                raise InputError(found.error)
            if not (found.named or listed_in_sheet or holds_events(path)):
                return ReadFile(found)
            if not path.is_file():
                raise InputError("it is not a file")
            before = _state(path)
            data_sets = open_samples(path)
            original = files.original_name(files.sha256(path))
        except (InputError, OSError) as error:
            return ReadFile(found, refusal=getattr(error, "strerror", None) or str(error))
        groups = [as_id(d.keywords.get(self.group_by or "", "")) for d in data_sets]
        known = self.originals.get(original, [])
        if len(known) == len(data_sets) and not files.fault(self.staging.folder, original):
            return ReadFile(
                found, original, None, [Part(i, key, None, groups[i]) for i, key in known]
            )
        role, parts = role_named([path.stem]), []
        try:
            for position, data_set in enumerate(data_sets):
                if data_set.keywords.get(STATE) == "removed":
                    continue
                seen = scan(data_set)
                key = self.exported.get(seen.fingerprint, seen.key)
                new = None if key in self.keys else self._derive(seen, role)
                parts.append(Part(position, key, new, groups[position]))
            copy = self.staging.flush(shutil.copyfile(path, self.staging.scratch()))
            if _state(path) != before:
                raise InputError("it changed while it was being read; try again")
        except InputError as error:
            return ReadFile(found, refusal=str(error))
        except OSError as error:
            if error.filename != str(path) or error.filename2:
                raise
            return ReadFile(found, refusal=error.strerror)
        return ReadFile(found, original, copy, parts)

    def _derive(self, raw: RawSample, role: Role | None) -> Derived:
        changed = {n: v for n, v in vars(self.options).items() if v != getattr(SampleOptions(), n)}
        given = replace(GivenOptions(**changed), role=role)
        chosen = choose_options(raw, given, self.definitions.rules, self.defaults)
        if chosen.mismatch:
            raise InputError(chosen.mismatch)
        derived = derive(self.staging, raw, chosen.options, self.definitions)
        return replace(derived, notes=chosen.notes + derived.notes)


def _state(path: Path) -> tuple[int, ...]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns, status.st_ino
