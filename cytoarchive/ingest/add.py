"""`add`: take files the whole way, from reading to neighbours, a transaction for each batch."""

import filecmp
from dataclasses import dataclass, field, replace
from pathlib import Path

from cytoarchive.derived.update import apply_edit
from cytoarchive.errors import InputError, printable
from cytoarchive.formats.sheet import Sheet
from cytoarchive.index.batches import follow_batches
from cytoarchive.ingest import annotate
from cytoarchive.ingest.discover import Found, Names, ambiguous, file_beside
from cytoarchive.ingest.identity import Batch, Register
from cytoarchive.ingest.regroup import regroup
from cytoarchive.ingest.taking import Intake, ReadFile
from cytoarchive.methods.numerics.threads import serial_blas
from cytoarchive.preprocess.defaults import load_defaults
from cytoarchive.preprocess.options import SampleOptions
from cytoarchive.progress import Progress
from cytoarchive.results import Outcome, Report, grouped
from cytoarchive.store.change import Change
from cytoarchive.store.definitions import Definitions, load_definitions
from cytoarchive.store.edit import Edit
from cytoarchive.store.metadata import CASES, ensure_rows
from cytoarchive.store.sql import Db, insert, setting
from cytoarchive.store.store import Store
from cytoarchive.workers import Workers

# Files in a transaction, which is what a crash costs. Larger ones read each neighbour less often.
BATCH, LARGEST_BATCH = 2_000, 20_000


@dataclass
class Job:
    """One run of `add`."""

    files: list[Found]
    sheet: Sheet | None
    options: SampleOptions
    group_by: str | None
    progress: Progress
    outcomes: list[Outcome] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    notes: dict[str, list[str]] = field(default_factory=dict)  # by sample

    def run(self, store: Store) -> Report:
        if store.scheduler:  # its workers have another working folder
            self.files = [
                replace(f, path=f.path.absolute(), root=f.root.absolute()) for f in self.files
            ]
        with store.writing() as change, serial_blas():
            with store.reading() as db:
                names, definitions = Names(setting(db, "secret") or ""), load_definitions(db)
                tube_columns = annotate.check_sheet(db, self.sheet) if self.sheet else set()
            digests = [names.of_file(found) for found in self.files]
            rows_of, fileless = self._match(names, digests)
            start = 0
            while True:
                end = min(start + min(max(start, BATCH), LARGEST_BATCH), len(self.files))
                batch = self._take(store, change, definitions, range(start, end), digests, rows_of)
                self._commit(
                    store, change, batch, fileless * (end == len(self.files)), tube_columns
                )
                if (start := end) == len(self.files):
                    break
            self.warnings += follow_batches(store, change, self.progress)
        if self.options != SampleOptions() and any(o.status == "present" for o in self.outcomes):
            self.warnings.append("options apply to new samples only; `correct` changes the others")
        own = self.sheet.warnings if self.sheet else []
        return Report(self.outcomes, own + grouped(self.notes) + list(dict.fromkeys(self.warnings)))

    def _take(
        self,
        store: Store,
        change: Change,
        definitions: Definitions,
        positions: range,
        digests: list[list[str]],
        rows_of: list[list[int]],
    ) -> Batch:
        def progress(what: str, done: int, _: int) -> None:
            self.progress(what, positions.start + done, len(self.files))

        with store.reading() as db:
            register, batch = Register(db, self.sheet), Batch()
            defaults = load_defaults(db)
        keyword = self.group_by and self.group_by.strip().upper()
        known = register.originals, set(register.samples), register.exported
        intake = Intake(change, self.options, definitions, defaults, keyword, *known)
        some = [(self.files[i], bool(rows_of[i])) for i in positions]
        shared = [store.folder, *(found.path for found, _ in some[:1])]
        each = Workers(store.scheduler).each("Reading files", intake.take, some, progress, shared)
        for i, taken in zip(positions, each, strict=True):
            self._enter(change, register, taken, digests[i], rows_of[i], batch)
        return batch

    def _match(self, names: Names, digests: list[list[str]]) -> tuple[list[list[int]], list[int]]:
        """Each file's rows of the sheet, and the rows that name no file."""
        rows_of: list[list[int]] = [[] for _ in self.files]
        if not (sheet := self.sheet):
            return rows_of, []

        def same(file: str, named: Path) -> bool:
            path = self.files[int(file)].path
            return path.is_file() and (path.samefile(named) or filecmp.cmp(path, named, False))

        matches = names.match(sheet, {str(i): own for i, own in enumerate(digests)}, same)
        for row, found in matches.items():
            if len(found) > 1:
                raise ambiguous(sheet, row, (self.files[int(i)].path for i in found))
            if found:
                rows_of[int(found[0])].append(row)
            elif not file_beside(sheet, row):
                cause = f"there is no file '{sheet.ids['file'][row]}' among those given"
                self.outcomes.append(annotate.refused_row(sheet, row, cause))
        return rows_of, [row for row in range(len(sheet.rows)) if row not in matches]

    def _enter(
        self,
        change: Change,
        register: Register,
        taken: ReadFile,
        digests: list[str],
        rows: list[int],
        batch: Batch,
    ) -> None:
        source = printable(taken.found.path)
        if not taken.parts:
            if not (self.sheet and taken.found.path.resolve() == self.sheet.path.resolve()):
                detail = taken.refusal or "it holds no events"
                self.outcomes.append(
                    Outcome(source, "refused" if taken.refusal else "skipped", None, detail)
                )
            return
        try:
            outcomes = register.enter(taken, digests, rows, batch)
        except InputError as error:
            self.outcomes.append(Outcome(source, "refused", None, str(error)))
            return
        self.outcomes += outcomes
        if taken.copy:
            change.stage(taken.copy, taken.original)
        for part, outcome in zip(taken.parts, outcomes, strict=True):
            if part.derived and outcome.status == "added":
                notes = self.notes[outcome.sample_id or ""] = list(part.derived.notes)
                if self.group_by and not part.group:
                    notes.append(f"there is no keyword '{self.group_by}' to group by")
                if self.sheet and any(self.sheet.ids["file"]) and not rows:
                    notes.append(f"no row of {self.sheet.path} names the file")

    def _commit(
        self,
        store: Store,
        change: Change,
        batch: Batch,
        fileless: list[int],
        tube_columns: set[str],
    ) -> None:
        def write(db: Db) -> list[str]:
            insert(db, "stored.samples", batch.samples)
            insert(db, "stored.sources", batch.sources)
            ensure_rows(db, CASES, [sample["case_id"] for sample in batch.samples])
            for source in batch.sources:
                change.log("add" if source["is_first"] else "add again", key=source["key"])
            self.warnings += regroup(change, db, batch.groups, {})
            if self.sheet:
                links, refused = annotate.case_links(db, self.sheet, fileless)
                self.outcomes += refused
                links += batch.links
                self.warnings += annotate.apply_sheet(change, db, self.sheet, links, tube_columns)
            return []

        report = apply_edit(store, change, Edit(added=batch.derived, write=write), self.progress)
        self.warnings += report.warnings
