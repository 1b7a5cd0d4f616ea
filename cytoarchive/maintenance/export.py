"""Write samples to a new folder: a file for each, and a sheet that `add` can read."""

import hmac
import re
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from cytoarchive.errors import InputError, listed, reading, unknown
from cytoarchive.formats import exports
from cytoarchive.formats.exports import ExportedSample
from cytoarchive.formats.keywords import STATE
from cytoarchive.formats.rows import write_csv
from cytoarchive.methods.cytometry.channels import Channel
from cytoarchive.methods.cytometry.cleanup import POPULATIONS as CLEANUP_RULES
from cytoarchive.methods.cytometry.markers import IGNORED
from cytoarchive.methods.cytometry.transforms import Scale
from cytoarchive.progress import Progress, tracked
from cytoarchive.results import Outcome, Report
from cytoarchive.store.audit import LogEntry
from cytoarchive.store.erasure import shared_originals
from cytoarchive.store.exporting import (
    ExportRecord,
    PopulationRecord,
    Row,
    cohort_rows,
    export_records,
    population_records,
    sheet_columns,
)
from cytoarchive.store.files import intact
from cytoarchive.store.parquet import read_events
from cytoarchive.store.selection import Selection
from cytoarchive.store.sql import Db, setting
from cytoarchive.store.store import Store

WRITERS = {"fcs": exports.to_fcs, "parquet": exports.to_parquet, "csv": exports.to_csv}
FORMATS = (*WRITERS, "anndata", "original")
IDS = ("sample_id", "case_id", "patient_id")
DEIDENTIFIED = ("diagnosis", "specimen")  # Any other column is exported only when asked for.
SHEET, ANNDATA = "samples.csv", "events.h5ad"
LONGEST_NAME = 60  # characters, of up to four bytes each


@dataclass(frozen=True)
class ExportItem:
    record: ExportRecord
    row: Row  # of the exported sheet, with the name of the file
    population: PopulationRecord | None


@dataclass(frozen=True)
class Export:
    folder: Path
    format: str
    population: str | None
    identified: bool
    scaled: bool
    columns: Sequence[str]

    def run(self, store: Store, which: Selection, progress: Progress) -> Report:
        self._check(store)
        with store.files_kept():
            keys = which.keys(store)
            with store.reading() as db:
                items, warnings = self._items(db, keys)
            with reading(self.folder):
                self._write(store.folder, items, progress)
            store.record_all([*map(self._log_entry, items)])
        outcomes = [
            Outcome(str(self.folder / item.row["file"]), "exported", item.record.sample_id)
            for item in items
        ]
        return Report(outcomes, warnings)

    @property
    def _shows_ids(self) -> bool:
        return self.identified or self.format == "original"

    def _log_entry(self, item: ExportItem) -> LogEntry:
        shown = "identified" if self._shows_ids else item.row["sample_id"]
        return LogEntry("export", key=item.record.key, field=self.format, new_value=shown)

    def _check(self, store: Store) -> None:
        if self.format not in FORMATS:
            raise unknown("format", self.format, FORMATS)
        if self.format == "original" and (self.population or self.scaled):
            raise InputError(
                "originals are copied byte for byte, and cannot be scaled or cut to a population; "
                "choose another format"
            )
        if self.folder.resolve().is_relative_to(store.folder):
            raise InputError(f"{self.folder}: it is inside the archive; name a folder outside it")
        if self.folder.is_file() or any(self.folder.glob("*")):
            raise InputError(f"{self.folder}: it is not empty; name a new or empty folder")

    def _items(self, db: Db, keys: list[str]) -> tuple[list[ExportItem], list[str]]:
        if not (records := export_records(db, keys)):
            raise InputError("no sample is selected; check the ids or the condition")
        warnings, populations = [], {}
        if self.format == "original":
            warnings.append("originals hold every keyword, including any that identify patients")
            if shared_originals(db, keys).keys() & {record.original for record in records}:
                warnings.append("some of the originals also hold samples that were not selected")
        if self.population:
            populations = population_records(db, keys, self.population)
            if without := [r.sample_id for r in records if r.key not in populations]:
                warnings.append(
                    f"{listed(without)}: left out, because the population {self.population} was "
                    "not measured there"
                )
            records = [record for record in records if record.key in populations]
        rows = self._sheet_rows(db, [record.sample_id for record in records])
        names = self._file_names(records, [row["sample_id"] for row in rows])
        items = [
            ExportItem(record, {"file": name} | row, populations.get(record.key))
            for record, row, name in zip(records, rows, names, strict=True)
        ]
        return items, warnings

    def _sheet_rows(self, db: Db, sample_ids: list[str]) -> list[Row]:
        names = [*IDS, *(sheet_columns(db) if self._shows_ids else DEIDENTIFIED), *self.columns]
        rows, secret = cohort_rows(db, sample_ids, names), (setting(db, "secret") or "").encode()
        for row in () if self._shows_ids else rows.values():
            for name in IDS:
                digest = hmac.digest(secret, f"{name}:{row[name]}".encode(), "sha256").hex()
                row[name] = f"{name[0].upper()}-{digest[:12]}"
        return [rows[sample_id] for sample_id in sample_ids]

    def _file_names(self, records: list[ExportRecord], shown_ids: list[str]) -> list[str]:
        """Return a safe file name for each sample. Samples of one original share its copy."""
        if self.format == "anndata":
            return [ANNDATA] * len(records)
        is_original = self.format == "original"
        sources = [record.original if is_original else record.key for record in records]
        in_use, names = {SHEET}, dict[str, str]()
        for source, record, shown_id in zip(sources, records, shown_ids, strict=True):
            if source not in names:
                stem = re.sub(r"[^\w.+() -]|^[. +-]", "_", shown_id)[:LONGEST_NAME]
                suffix = record.suffix if is_original else f".{self.format}"
                if f"{stem}{suffix}".casefold() in in_use:
                    stem += f"-{record.key[:8]}"
                names[source] = stem + suffix
                in_use.add(names[source].casefold())
        return [names[source] for source in sources]

    def _write(self, archive: Path, items: list[ExportItem], progress: Progress) -> None:
        """Write into a folder beside the target, and move the files only when all are written."""

        def write(item: ExportItem) -> None:
            path = partial / item.row["file"]
            if self.format == "original":
                shutil.copyfile(intact(archive, item.record.original), path)
            else:
                WRITERS[self.format](path, self._sample(archive, item))

        target = self.folder.resolve()
        target.parent.mkdir(parents=True, exist_ok=True)
        items = sorted(items, key=lambda item: item.row["sample_id"])
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=".export-") as scratch:
            (partial := Path(scratch, "export")).mkdir()
            if self.format == "anndata":
                exports.to_anndata(partial / ANNDATA, [self._sample(archive, i) for i in items])
            else:
                one_per_file = {item.row["file"]: item for item in items}
                tracked("Exporting", write, list(one_per_file.values()), progress)
            with (partial / SHEET).open("w", encoding="utf-8", newline="") as file:
                write_csv(file, list(items[0].row), ([*item.row.values()] for item in items))
            if not target.exists():
                partial.rename(target)
                return
            for path in sorted(partial.iterdir(), key=lambda path: path.name == SHEET):
                path.rename(target / path.name)

    def _sample(self, archive: Path, item: ExportItem) -> ExportedSample:
        record = item.record
        state = record.compensation
        if self.scaled or record.transform == "none":
            state = "final"
        elif state in ("from file", "supplied", "already"):
            state = "compensated"
        keywords = {STATE: state, "$TIMESTEP": "1", "$ORIGINALITY": "DataModified"}
        keywords["$FIL"] = item.row["file"]
        if record.tube_role != "specimen":
            keywords["TUBE NAME"] = f"{record.tube_role} control"
        if self.identified:
            keywords["$CYT"] = record.fcs_instrument or ""
            keywords["$CYTSN"] = record.fcs_serial or ""
            keywords["$DATE"] = f"{record.fcs_date:%d-%b-%Y}".upper() if record.fcs_date else ""
        channels = {row["name"]: self._channel(row) for row in record.channels}
        n_events = item.population.count if item.population else record.n_events
        return ExportedSample(
            item.row, channels, keywords, n_events, lambda: self._tables(archive, item)
        )

    def _tables(self, archive: Path, item: ExportItem) -> Iterator[pa.Table]:
        """Gates' columns are written only with ids, since a gate's name may name a patient."""
        record, population = item.record, item.population
        scales = {row["name"]: Scale(row["scale"], row["top"] or 1) for row in record.channels}
        memberships = intact(archive, record.memberships_file) if record.memberships_file else None
        for table in read_events(intact(archive, record.events_file), memberships):
            if population:
                inside = table[population.column]
                if population.member_class is not None:
                    inside = pc.equal(inside, population.member_class)
                table = table.filter(inside)
            if not self.identified:
                kept = {"event", *scales, *CLEANUP_RULES}
                table = table.select([name for name in table.column_names if name in kept])
            for name, scale in scales.items() if self.scaled else ():
                scaled = pa.array(scale(table[name].to_numpy()), from_pandas=True)
                table = table.set_column(table.column_names.index(name), name, scaled)
            yield table

    def _channel(self, row: Row) -> Channel:
        """Name a stain by its detector, and label it with the marker rather than any typed text."""
        is_stain = row["kind"] in ("fluorescence", "mass")
        label = row["name"] if is_stain and row["name"] != row["detector"] else ""
        if is_stain and not label and not row["compared_as"]:
            label = IGNORED
        top = 1 if self.scaled and row["top"] else row["top"]
        name = row["detector"] if is_stain else row["name"]
        return Channel(name, label, top, voltage=row["voltage"])
