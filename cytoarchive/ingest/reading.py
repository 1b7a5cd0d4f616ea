"""Read one file: recognise it, copy it, and derive its new samples. This may run on a worker."""

import shutil
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from cytoarchive.derived.sample import derive_sample
from cytoarchive.errors import InputError
from cytoarchive.formats.dataset import DataSet
from cytoarchive.formats.keywords import STATE
from cytoarchive.formats.sheet import as_id
from cytoarchive.formats.sources import holds_events, open_samples
from cytoarchive.ingest.discover import InputFile
from cytoarchive.methods.cytometry.quality import role_named
from cytoarchive.preprocess.defaults import ArchiveDefaults, choose_options
from cytoarchive.preprocess.options import GivenOptions
from cytoarchive.preprocess.raw import RawSample, scan
from cytoarchive.store import files
from cytoarchive.store.definitions import Definitions
from cytoarchive.store.derived import DerivedSample
from cytoarchive.store.identities import Keys
from cytoarchive.store.staging import StagingArea


@dataclass(frozen=True)
class FileSample:
    """One of a file's samples."""

    position: int
    key: str
    group: str | None  # the value of the keyword that tubes are grouped by
    derived: DerivedSample | None = None  # None if the archive has it


@dataclass(frozen=True)
class ReadFile:
    file: InputFile
    original: str = ""  # its name in the archive
    copy: Path | None = None  # None if the archive has these bytes
    samples: list[FileSample] = field(default_factory=list)  # none if it is skipped or refused
    refusal: str | None = None

    @property
    def keys(self) -> Keys:
        return tuple(sample.key for sample in self.samples)


@dataclass(frozen=True)
class FileReader:
    staging: StagingArea
    given: GivenOptions
    defaults: ArchiveDefaults
    definitions: Definitions
    group_by: str | None
    originals: Mapping[str, Mapping[int, str]]  # the key at each position of each archived file
    keys: Collection[str]  # of the archived samples
    exported: Mapping[str, str]  # their keys, by the fingerprints of their exports

    def read(self, file: InputFile) -> ReadFile:
        """Read a file. A fault in it is returned, but a fault of the archive's disk is raised."""
        path = file.path
        try:
            if file.error:
                raise InputError(file.error)
            if not (file.is_named or holds_events(path)):
                return ReadFile(file)
            if not path.is_file():
                raise InputError("it is not a file")
            before = _state(path)
            data_sets = open_samples(path)
            original = files.original_name(files.sha256(path))
        except (InputError, OSError) as error:
            return ReadFile(file, refusal=getattr(error, "strerror", None) or str(error))
        known = self.originals.get(original, {})
        if len(known) == len(data_sets) and not files.fault(self.staging.folder, original):
            samples = [FileSample(i, key, self._group(data_sets[i])) for i, key in known.items()]
            return ReadFile(file, original, None, samples)
        try:
            samples = [
                self._sample(path, position, data_set)
                for position, data_set in enumerate(data_sets)
                if data_set.keywords.get(STATE) != "removed"
            ]
            copy = self.staging.flush(shutil.copyfile(path, self.staging.scratch()))
            if _state(path) != before:
                raise InputError("it changed while it was being read; try again")
        except InputError as error:
            return ReadFile(file, refusal=str(error))
        except OSError as error:
            if error.filename != str(path) or error.filename2:
                raise
            return ReadFile(file, refusal=error.strerror)
        return ReadFile(file, original, copy, samples)

    def _sample(self, path: Path, position: int, data_set: DataSet) -> FileSample:
        raw = scan(data_set)
        key = self.exported.get(raw.fingerprint, raw.key)
        derived = None if key in self.keys else self._derive(path, raw)
        return FileSample(position, key, self._group(data_set), derived)

    def _derive(self, path: Path, raw: RawSample) -> DerivedSample:
        # The file's name may not be kept, so what it says of the tube goes into the options.
        given = replace(self.given, role=self.given.role or role_named([path.stem]))
        chosen = choose_options(raw, given, self.definitions.rules, self.defaults)
        if chosen.mismatch:
            raise InputError(chosen.mismatch)
        derived = derive_sample(self.staging, raw, chosen.options, self.definitions)
        return replace(derived, notes=chosen.notes + derived.notes)

    def _group(self, data_set: DataSet) -> str | None:
        return as_id(data_set.keywords.get(self.group_by or "", ""))


def _state(path: Path) -> tuple[int, ...]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns, status.st_ino
