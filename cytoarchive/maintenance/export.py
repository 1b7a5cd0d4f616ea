"""Give samples back: a new folder with a file for each, and a sheet that `add` can read."""

import hmac
import re
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from cytoarchive.errors import InputError, listed, one_of, reading, unknown
from cytoarchive.formats import exports
from cytoarchive.formats.exports import ExportedSample
from cytoarchive.formats.keywords import STATE
from cytoarchive.formats.rows import write_csv
from cytoarchive.methods.cytometry.channels import Channel
from cytoarchive.methods.cytometry.markers import IGNORED
from cytoarchive.methods.cytometry.transforms import Scale
from cytoarchive.progress import Progress, tracked
from cytoarchive.results import Outcome, Report
from cytoarchive.store.files import intact
from cytoarchive.store.metadata import CASES, TUBES
from cytoarchive.store.parquet import read_events
from cytoarchive.store.selection import Selection
from cytoarchive.store.sql import Db, column, records, setting, sql_list, types
from cytoarchive.store.store import Store

WRITERS = {"fcs": exports.to_fcs, "parquet": exports.to_parquet, "csv": exports.to_csv}
FORMATS = (*WRITERS, "anndata", "original")
IDS = ("sample_id", "case_id", "patient_id")
DEIDENTIFIED = ("diagnosis", "specimen")  # any other column leaves only when asked for
SHEET, ANNDATA = "samples.csv", "events.h5ad"
LONGEST_NAME = 60  # characters, of up to four bytes each

Row = dict[str, Any]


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
        with store.writing() as change:  # so that no file is replaced meanwhile
            keys = which.keys(store)
            with store.reading() as db:
                samples, warnings = self._samples(db, keys)
            with reading(self.folder):
                self._write(store.folder, samples, progress)
            with change.commit():
                for sample in samples:
                    shown = "identified" if self._shows_ids else sample["sheet"]["sample_id"]
                    change.log("export", key=sample["key"], field=self.format, new=shown)
        files = ((str(self.folder / s["sheet"]["file"]), s["sample_id"]) for s in samples)
        return Report([Outcome(file, "exported", id) for file, id in files], warnings)

    @property
    def _shows_ids(self) -> bool:
        return self.identified or self.format == "original"

    def _check(self, store: Store) -> None:
        if self.format not in FORMATS:
            raise unknown("format", self.format, FORMATS)
        if self.format == "original" and (self.population or self.scaled):
            raise InputError("originals leave byte for byte: neither scaled nor as a population")
        if store.folder in (self.folder.resolve(), *self.folder.resolve().parents):
            raise InputError(f"{self.folder}: it is inside the archive; name a folder outside it")
        if self.folder.is_file() or any(self.folder.glob("*")):
            raise InputError(f"{self.folder}: it holds something; name a new or empty folder")

    def _samples(self, db: Db, keys: list[str]) -> tuple[list[Row], list[str]]:
        """Each sample's catalog row, with its `channels` and its row of the `sheet`."""
        mine = f"key IN {sql_list(keys)}"
        samples = records(
            db,
            f"""SELECT *, (
                SELECT list(c ORDER BY c.position) FROM stored.channels c WHERE c.key = s.key
            ) AS channels
            FROM stored.samples s JOIN stored.derived USING (key) JOIN stored.sources USING (key)
            WHERE is_first AND {mine} ORDER BY sample_id""",
        )
        if not samples:
            raise InputError("no sample is selected")
        warnings = []
        if self.format == "original":
            warnings.append("originals hold every keyword, including any that identify patients")
            others = f"SELECT original FROM stored.sources WHERE NOT {mine}"
            if set(column(db, others)) & {sample["original"] for sample in samples}:
                warnings.append("some also hold samples that were not selected")
        if self.population:
            names = column(
                db, f"SELECT DISTINCT population FROM stored.populations WHERE {mine} ORDER BY 1"
            )
            one_of("population", self.population, names)
            query = f"""SELECT key, count, name, class FROM stored.populations
                WHERE {mine} AND lower(population) = lower(?)"""
            rows = db.execute(query, [self.population]).fetchall()
            counts = {key: {"n_events": n, "members": members} for key, n, *members in rows}
            if without := [s["sample_id"] for s in samples if s["key"] not in counts]:
                warnings.append(f"{listed(without)}: left out, having no {self.population}")
            samples = [s | counts[s["key"]] for s in samples if s["key"] in counts]
        sheet = self._sheet(db, [sample["sample_id"] for sample in samples])
        self._name_files(samples, sheet)
        return [sample | {"sheet": sheet[sample["sample_id"]]} for sample in samples], warnings

    def _sheet(self, db: Db, ids: list[str]) -> dict[str, Row]:
        spelled = {name.lower(): name for name in types(db, "cohort")}
        if missing := [name for name in self.columns if name.lower() not in spelled]:
            raise unknown("column", missing[0], spelled.values())
        own = [*types(db, CASES.name), *list(types(db, TUBES.name))[1:]]
        asked = [spelled[name.lower()] for name in self.columns]
        names = dict.fromkeys([*IDS, *(own if self._shows_ids else DEIDENTIFIED), *asked])
        secret, sheet = (setting(db, "secret") or "").encode(), {}
        for row in records(db, f"FROM cohort WHERE sample_id IN {sql_list(ids)}"):
            sheet[row["sample_id"]] = cells = {"file": None} | {name: row[name] for name in names}
            for name in () if self._shows_ids else IDS:
                digest = hmac.digest(secret, f"{name}:{row[name]}".encode(), "sha256").hex()
                cells[name] = f"{name[0].upper()}-{digest[:12]}"
        return sheet

    def _name_files(self, samples: list[Row], sheet: dict[str, Row]) -> None:
        """An id is text, never a path. Data sets that came in one file leave in one."""
        taken, named = {SHEET}, {}
        for sample in samples:
            row, original = sheet[sample["sample_id"]], self.format == "original"
            stem = re.sub(r"[^\w.+() -]|^[. +-]", "_", row["sample_id"])[:LONGEST_NAME]
            suffix = sample["suffix"] if original else f".{self.format}"
            source = sample["original"] if original else sample["key"]
            if source not in named:
                clash = f"{stem}{suffix}".casefold() in taken
                named[source] = f"{stem}-{sample['key'][:8]}{suffix}" if clash else stem + suffix
                taken.add(named[source].casefold())
            row["file"] = ANNDATA if self.format == "anndata" else named[source]

    def _write(self, archive: Path, samples: list[Row], progress: Progress) -> None:
        """Into a folder beside the target, and from there only when all is written."""

        def write(sample: Row) -> None:
            path = partial / sample["sheet"]["file"]
            if self.format == "original":
                shutil.copyfile(intact(archive, sample["original"]), path)
            else:
                WRITERS[self.format](path, self._outgoing(archive, sample))

        target = self.folder.resolve()
        target.parent.mkdir(parents=True, exist_ok=True)
        samples = sorted(samples, key=lambda sample: sample["sheet"]["sample_id"])
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=".export-") as scratch:
            (partial := Path(scratch, "export")).mkdir()
            if self.format == "anndata":
                exports.to_anndata(partial / ANNDATA, [self._outgoing(archive, s) for s in samples])
            else:
                tracked(
                    "Exporting",
                    write,
                    list({s["sheet"]["file"]: s for s in samples}.values()),
                    progress,
                )
            with (partial / SHEET).open("w", encoding="utf-8", newline="") as file:
                write_csv(
                    file, list(samples[0]["sheet"]), ([*s["sheet"].values()] for s in samples)
                )
            if not target.exists():
                partial.rename(target)
                return
            for path in sorted(partial.iterdir(), key=lambda path: path.name == SHEET):
                path.rename(target / path.name)

    def _outgoing(self, archive: Path, sample: Row) -> ExportedSample:
        scales = {c["name"]: Scale(c["scale"], c["top"] or 1) for c in sample["channels"]}

        def tables() -> Iterator[pa.Table]:
            for table in read_events(intact(archive, sample["events_file"])):
                if self.population:
                    name, own = sample["members"]
                    table = table.filter(table[name] if own is None else pc.equal(table[name], own))
                for name, scale in scales.items() if self.scaled else ():
                    scaled = pa.array(scale(table[name].to_numpy()), from_pandas=True)
                    table = table.set_column(table.column_names.index(name), name, scaled)
                yield table

        final = self.scaled or sample["transform"] == "none"
        compensated = sample["compensation"] in ("from file", "supplied", "already")
        state = "final" if final else "compensated" if compensated else sample["compensation"]
        keywords = {STATE: state, "$TIMESTEP": "1", "$ORIGINALITY": "DataModified"}
        keywords["$FIL"] = sample["sheet"]["file"]
        if sample["tube_role"] != "specimen":
            keywords["TUBE NAME"] = f"{sample['tube_role']} control"
        if self.identified:
            day: date | None = sample["fcs_date"]
            keywords |= {
                "$CYT": sample["fcs_instrument"] or "",
                "$CYTSN": sample["fcs_serial"] or "",
            }
            keywords["$DATE"] = f"{day:%d-%b-%Y}".upper() if day else ""
        channels = {c["name"]: self._channel(c) for c in sample["channels"]}
        return ExportedSample(sample["sheet"], channels, keywords, sample["n_events"], tables)

    def _channel(self, row: Row) -> Channel:
        """Under its detector's name, labelled with the archive's marker rather than typed text."""
        stain = row["kind"] in ("fluorescence", "mass")
        label = row["name"] if stain and row["name"] != row["detector"] else ""
        if stain and not label and not row["compared_as"]:
            label = IGNORED
        top = 1 if self.scaled and row["top"] else row["top"]
        return Channel(
            row["detector"] if stain else row["name"], label, top, voltage=row["voltage"]
        )
