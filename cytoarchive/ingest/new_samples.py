"""Give the samples that arrive their ids and cases, and recognise those that the archive has."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field

from cytoarchive.errors import InputError, printable
from cytoarchive.ingest.earlier_rows import RowMatch
from cytoarchive.ingest.linking import RowLinker, SheetPlan, numbered
from cytoarchive.ingest.reading import FileSample, ReadFile
from cytoarchive.ingest.rows import SheetRow
from cytoarchive.results import Outcome, Status
from cytoarchive.store.derived import DerivedSample
from cytoarchive.store.identities import (
    Identities,
    KnownSample,
    Source,
    distinct_suffix,
    known_sources,
)
from cytoarchive.store.names import NameDigests
from cytoarchive.store.sheet_rows import ReplacedValues
from cytoarchive.store.sql import Db


@dataclass
class NewSamples:
    """What the next transaction stores."""

    samples: list[KnownSample] = field(default_factory=list)
    sources: list[Source] = field(default_factory=list)
    derived: list[DerivedSample] = field(default_factory=list)
    moves: dict[str, str] = field(default_factory=dict)  # archived samples' cases, from a keyword
    sheet: SheetPlan = field(default_factory=SheetPlan)


class SampleNamer:
    def __init__(
        self,
        db: Db,
        identities: Identities,
        linker: RowLinker | None,
        rows: Sequence[SheetRow],
        replaced: ReplacedValues,
    ) -> None:
        self._archive, self._linker = identities, linker
        self._names, self._sources = NameDigests.load(db), known_sources(db)
        # A file's name must not take an id that the sheet gives to another file.
        self._stated_ids = {row.stated_sample_id for row in rows}
        self._stated_cases = {row.case_id for row in rows if row.file or row.sample_id}
        self._patients = {row.case_id: row.patient_id for row in rows if not row.name}
        self._replaced = replaced
        self.new = NewSamples()

    def enter(self, read: ReadFile, matches: Sequence[RowMatch]) -> list[Outcome]:
        """Enter all of a file's samples with the rows about them, or raise InputError."""
        archive, file = self._archive, read.file
        names = [*self._names.of_file(file.path, file.root), self._names.of_state(file.path)]
        rows = [match.row for match in matches]
        new = {
            sample.key: self._new_sample(read, sample, rows, names[0])
            for sample in reversed(read.samples)
            if sample.key not in archive.samples
        }
        known = [new.get(key) or archive.samples[key] for key in read.keys]
        for identity in new.values():
            self._check_case(identity.case_id)
        plan = SheetPlan()
        for match in matches:
            assert self._linker
            plan.extend(self._linker.link_samples(match, known, new_keys=new))

        self.new.sheet.extend(plan)
        renamed = {link.key: link.sample_id for link in plan.links if link.sample_id}
        outcomes = []
        for sample, identity in zip(read.samples, known, strict=True):
            status = self._enter_sample(read, sample, identity, names, rows)
            detail = f"the same events as {identity.sample_id}" if status == "duplicate" else None
            sample_id = renamed.get(sample.key, identity.sample_id)
            outcomes.append(Outcome(_text(file.path), status, sample_id, detail))
        for link in plan.links:
            if self._linker and link.key in new:
                archive.cases.setdefault(new[link.key].case_id, self._linker.stated_case(link))
        return outcomes

    def _enter_sample(
        self,
        read: ReadFile,
        sample: FileSample,
        identity: KnownSample,
        names: list[str],
        rows: Sequence[SheetRow],
    ) -> Status:
        source = read.original, sample.position, names[0]
        status: Status = "present" if read.copy is None or source in self._sources else "duplicate"
        if sample.key not in self._archive.samples and sample.derived:
            status = "added"
            self._archive.enter(identity)
            self.new.samples.append(identity)
            self.new.derived.append(sample.derived)
        elif sample.group and identity.has_default_case:
            was_moved_out = self._replaced.has([sample.key], "case_id", sample.group)
            if not was_moved_out and not any(row.case_id for row in rows):
                self.new.moves[sample.key] = sample.group
        if source not in self._sources:
            self._sources.add(source)
            self.new.sources.append(
                Source(sample.key, *source[:2], _suffix(read), status == "added", names)
            )
        return status

    def _check_case(self, case_id: str) -> None:
        """A tube does not join a case that the sheet says is another patient's."""
        known, stated = self._archive.case(case_id).patient_id, self._patients.get(case_id)
        if known and stated and known != stated:
            raise InputError(
                f"its case {case_id} has patient_id '{known}', but the sheet says '{stated}'; "
                "correct the sheet, or change the case with `annotate --reassign`"
            )

    def _new_sample(
        self, read: ReadFile, sample: FileSample, rows: Sequence[SheetRow], path: str
    ) -> KnownSample:
        archive, place = self._archive, (sample.position, len(read.samples))
        stated_id = next(filter(None, (row.stated_sample_id for row in rows)), None)
        case_id = next(filter(None, (row.case_id for row in rows)), sample.group)
        if sample_id := numbered(stated_id, *place):
            if sample_id in archive.by_id:
                raise InputError(
                    f"sample_id '{sample_id}' belongs to a sample with other events; give this "
                    "sample a different sample_id"
                )
            return KnownSample(sample.key, sample_id, case_id or sample_id, None, path)
        stem = numbered(_text(read.file.path.stem), *place) or ""
        is_taken = stem in archive.by_id or stem in self._stated_ids
        # By default the id names a case too, which must not be another tube's.
        is_taken |= not case_id and (stem in archive.by_case or stem in self._stated_cases)
        sample_id = stem + distinct_suffix(sample.key) if is_taken else stem
        return KnownSample(
            sample.key, sample_id, case_id or sample_id, _text(read.file.path.name), path
        )


def _suffix(read: ReadFile) -> str:
    """Return the file's suffix, for export, unless it is long enough to be part of a name."""
    suffix = read.file.path.suffix
    return suffix if suffix[1:].isalnum() and (len(suffix) <= 4 or suffix == ".parquet") else ""


def _text(path: object) -> str:
    return unicodedata.normalize("NFC", printable(path))
