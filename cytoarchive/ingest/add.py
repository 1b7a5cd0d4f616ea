"""`add`: take files the whole way from reading to neighbours, many in each transaction."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from cytoarchive.errors import InputError, listed, printable
from cytoarchive.formats.sheet import Sheet
from cytoarchive.index.batches import follow_batches
from cytoarchive.ingest.discover import InputFile
from cytoarchive.ingest.earlier_rows import OTHER_EVENTS, RowMatch
from cytoarchive.ingest.linking import RESTORE, RowLinker
from cytoarchive.ingest.new_samples import NewSamples, SampleNamer
from cytoarchive.ingest.reading import FileReader, ReadFile
from cytoarchive.ingest.row_files import RowFile, file_beside, files_beside, match_files
from cytoarchive.ingest.rows import SheetOptions, SheetRow, SheetRows
from cytoarchive.ingest.saving import save
from cytoarchive.ingest.writing import check_sheet, write_plan
from cytoarchive.methods.numerics.threads import serial_blas
from cytoarchive.preprocess.defaults import load_defaults
from cytoarchive.preprocess.options import GivenOptions
from cytoarchive.progress import Progress
from cytoarchive.results import Outcome, Overwrite, Report, grouped
from cytoarchive.store.change import Change
from cytoarchive.store.definitions import load_definitions
from cytoarchive.store.erasure import RemovedIds
from cytoarchive.store.identities import (
    Identities,
    archived_originals,
    insert_samples,
    keys_by_fingerprint,
)
from cytoarchive.store.metadata import CASES, MetadataWriter
from cytoarchive.store.regrouping import move_samples
from cytoarchive.store.sheet_rows import ReplacedValues
from cytoarchive.store.store import Store
from cytoarchive.workers import Workers

# Files in a transaction, which is what a crash costs. Larger ones read each neighbour less often.
FIRST_COMMIT, LARGEST_COMMIT = 2_000, 20_000


@dataclass(frozen=True)
class AddRequest:
    files: Sequence[InputFile]
    sheet: Sheet | None = None
    given: GivenOptions = field(default_factory=GivenOptions)
    group_by: str | None = None  # the keyword that holds the case
    options: SheetOptions = field(default_factory=SheetOptions)


def add(store: Store, request: AddRequest, progress: Progress) -> Report:
    with store.writing() as change, serial_blas():
        return _Adder(store, change, request, progress).run()


class _Adder:
    """One run of `add`."""

    def __init__(
        self, store: Store, change: Change, request: AddRequest, progress: Progress
    ) -> None:
        self._store, self._change, self._request, self._progress = store, change, request, progress
        self._files = list(request.files)
        if store.scheduler:  # Its workers have another working folder.
            self._files = [
                replace(f, path=f.path.absolute(), root=f.root.absolute()) for f in self._files
            ]
        self._outcomes: list[Outcome] = []
        self._warnings: list[str] = list(request.sheet.warnings) if request.sheet else []
        self._notes: dict[str, list[str]] = {}  # by sample
        self._overwritten: list[Overwrite] = []
        self._given_keys: set[str] = set()
        self._rows: SheetRows | None = None
        self._rows_of: dict[int, list[SheetRow]] = {}  # by the file's position
        self._other_rows: list[SheetRow] = []
        if request.sheet:
            with store.reading() as db:
                self._rows = SheetRows.load(db, store.folder, request.sheet)
                self._tube_columns = check_sheet(db, self._rows)
            self._find_files(self._rows)

    def run(self) -> Report:
        for positions in self._commits():
            self._add_some(positions, is_last=positions.stop == len(self._files))
        if not self._request.options.dry_run:
            self._warnings += follow_batches(self._store, self._change, self._progress)
        is_any_present = any(outcome.status == "present" for outcome in self._outcomes)
        if self._request.given != GivenOptions() and is_any_present:
            self._warnings.append("options apply to new samples only; `correct` changes the others")
        warnings = list(dict.fromkeys(grouped(self._notes) + self._warnings))
        return Report(self._outcomes, warnings, self._overwritten)

    def _commits(self) -> Iterator[range]:
        """Yield the positions of each transaction's files. There is always at least one."""
        start, total = 0, len(self._files)
        while True:
            size = min(max(start, FIRST_COMMIT), LARGEST_COMMIT)
            end = total if self._request.options.dry_run else min(start + size, total)
            yield range(start, end)
            if (start := end) == total:
                return

    def _find_files(self, rows: SheetRows) -> None:
        """Match the sheet's rows with the given files.

        A row is left for later if its file lies beside the sheet, but was not given.
        """
        matches = match_files(rows, self._files)
        for row in rows.all:
            found = matches.get(row.position, [])
            if len(found) == 1:
                self._rows_of.setdefault(found[0], []).append(row)
                self._files[found[0]] = replace(self._files[found[0]], is_named=True)
            elif found and row.file:
                way_out = "upload them one at a time" if rows.is_upload else "give its folder too"
                raise InputError(
                    f"{rows.sheet.path}: row {rows.number(row)}: '{row.file}' could be "
                    f"any of {listed(self._files[i].path for i in found)}; {way_out}"
                )
            elif not file_beside(rows, row):
                self._other_rows.append(row)

    def _add_some(self, positions: range, is_last: bool) -> None:
        rows, request = self._rows, self._request
        with self._store.reading() as db:
            identities, removed = Identities.load(db), RemovedIds.load(db)
            linker = RowLinker(db, rows, identities, request.options) if rows else None
            replaced = ReplacedValues.load(db) if request.group_by else ReplacedValues({})
            namer = SampleNamer(db, identities, linker, rows.all if rows else (), replaced)
            others = self._other_rows if is_last else []
            beside = files_beside(db, rows, others) if rows else {}
            reader = FileReader(
                staging=self._change,
                given=request.given,
                defaults=load_defaults(db),
                definitions=load_definitions(db),
                group_by=request.group_by and request.group_by.strip().upper(),
                originals=archived_originals(db),
                keys=set(identities.samples),
                exported=keys_by_fingerprint(db),
            )
        read_files = self._read(reader, positions)
        matches = self._match(linker, dict(zip(positions, read_files, strict=True)))
        unused = []  # the rows that are not about the file that they came with
        for position, read in zip(positions, read_files, strict=True):
            unused += self._enter(namer, removed, read, matches.get(position, []))
        if linker:
            unused += linker.matcher.match(others, beside, given=self._given_keys)
            linker.link_all(unused, namer.new.sheet)
            self._outcomes[:0] = namer.new.sheet.problems
            self._warnings += namer.new.sheet.warnings
        self._save(namer.new, linker, removed)

    def _read(self, reader: FileReader, positions: range) -> list[ReadFile]:
        def progress(what: str, done: int, _: int) -> None:
            self._progress(what, positions.start + done, len(self._files))

        files = self._files[positions.start : positions.stop]
        shared = [self._store.folder, *(file.path for file in files[:1])]
        workers = Workers(self._store.scheduler)
        return workers.each("Reading files", reader.read, files, progress, shared)

    def _match(
        self, linker: RowLinker | None, read_files: dict[int, ReadFile]
    ) -> dict[int, list[RowMatch]]:
        """Return the matches of each readable file's rows."""
        if not linker or not self._rows:
            return {}
        rows, files, file_of = [], {}, {}
        for position, read in read_files.items():
            path = read.file.path
            for row in self._rows_of.get(position, ()) if read.samples else ():
                rows.append(row)
                files[row.position] = [
                    RowFile(path.name, self._rows.names.of_path(path), read.keys)
                ]
                file_of[row.position] = position
        matches: dict[int, list[RowMatch]] = {}
        for match in linker.matcher.match(rows, files, given=self._given_keys):
            matches.setdefault(file_of[match.row.position], []).append(match)
        return matches

    def _enter(
        self, namer: SampleNamer, removed: RemovedIds, read: ReadFile, matches: list[RowMatch]
    ) -> list[RowMatch]:
        """Enter a file's samples, or report why not.

        Returns the rows that matched the file but describe something else.
        """
        source, sheet = printable(read.file.path), self._request.sheet
        if not read.samples:
            if read.refusal or not (sheet and read.file.path.resolve() == sheet.path.resolve()):
                from cytoarchive.formats.gate_files import describe_gate_file

                cause = read.refusal or "it holds no events"
                if kind := describe_gate_file(read.file.path):
                    cause = f"it is {kind}; add its samples, then import it with `gate import`"
                self._outcomes.append(
                    Outcome(source, "refused" if read.refusal else "skipped", None, cause)
                )
            return []
        about_it = [match for match in matches if match.is_for_file]
        others = [match for match in matches if not match.is_for_file]
        if why := self._why_left_out(removed, read):
            self._outcomes.append(Outcome(source, "skipped", None, why))
            return [match for match in others if match.keys]
        try:
            blocking = [match for match in others if match.file]
            if blocking and not about_it and any(sample.derived for sample in read.samples):
                others = [match for match in others if not match.file]
                raise InputError(self._why_not_about_it(blocking[0]))
            outcomes = namer.enter(read, about_it)
        except InputError as error:
            self._outcomes.append(Outcome(source, "refused", None, str(error)))
            return others
        self._outcomes += outcomes
        self._given_keys.update(read.keys)
        if read.copy:
            self._change.stage(read.copy, read.original)
        for sample, outcome in zip(read.samples, outcomes, strict=True):
            if sample.derived and outcome.status == "added":
                notes = self._notes[outcome.sample_id or ""] = list(sample.derived.notes)
                if self._request.group_by and not sample.group:
                    notes.append(f"there is no keyword '{self._request.group_by}' to group by")
                if sheet and not about_it and any(sheet.ids["file"]):
                    notes.append(f"no row of {sheet.path} names the file")
        return others

    def _why_left_out(self, removed: RemovedIds, read: ReadFile) -> str | None:
        """An erased patient's events stay out. A watched folder brings nothing back at all."""
        options = self._request.options
        new = [sample.key for sample in read.samples if sample.derived]
        if not options.restore_erased and any(removed.was_erased("sample", key) for key in new):
            return f"its events were erased with their patient; {RESTORE}"
        groups = (sample.group for sample in read.samples if sample.derived)
        if not options.restore_erased and any(removed.was_erased("case", case) for case in groups):
            return f"its case was erased with its patient; {RESTORE}"
        if options.unattended and any(removed.was_removed("sample", key) for key in new):
            return "its events were removed from the archive; `add` stores them again"
        return None

    def _why_not_about_it(self, match: RowMatch) -> str:
        assert self._rows
        number = self._rows.number(match.row)
        if match.refusal:
            return f"row {number}: {match.refusal}"
        return f"row {number} has described other events of this file name before; {OTHER_EVENTS}"

    def _save(self, new: NewSamples, linker: RowLinker | None, removed: RemovedIds) -> None:
        def write(writer: MetadataWriter) -> None:
            insert_samples(writer.db, new.samples, new.sources)
            writer.ensure_rows(CASES, [sample.case_id for sample in new.samples])
            removed.forget(writer.db, (("sample", sample.key) for sample in new.samples))
            removed.forget(writer.db, (("case", sample.case_id) for sample in new.samples))
            for source in new.sources:
                self._change.log("add" if source.is_first else "add again", key=source.key)
            move_samples(writer, new.moves, stated={})
            if linker:
                write_plan(writer, linker, new.sheet, self._tube_columns)

        options = self._request.options
        saved = save(self._store, self._change, write, options, self._progress, new.derived)
        self._warnings += saved.warnings
        self._overwritten += saved.overwritten
