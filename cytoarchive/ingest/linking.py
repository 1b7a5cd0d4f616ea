"""Link each matched row to its samples or cases, with the cells that are to be applied."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from cytoarchive.errors import InputError
from cytoarchive.ingest.changed_cells import ChangedCells
from cytoarchive.ingest.checks import Link, RowChecks
from cytoarchive.ingest.earlier_rows import RowMatch
from cytoarchive.ingest.matching import RowMatcher
from cytoarchive.ingest.rows import SheetOptions, SheetRow, SheetRows
from cytoarchive.results import Outcome
from cytoarchive.store.erasure import RemovedIds
from cytoarchive.store.identities import Identities, KnownCase, KnownSample
from cytoarchive.store.sheet_rows import RecordedRow, ReplacedValues
from cytoarchive.store.sql import Db

RESTORE = "`--restore-erased` stores the patient again"


@dataclass
class SheetPlan:
    """What one transaction is to do with some rows."""

    links: list[Link] = field(default_factory=list)
    records: list[RecordedRow] = field(default_factory=list)
    problems: list[Outcome] = field(default_factory=list)  # the rows that are refused or skipped
    warnings: list[str] = field(default_factory=list)

    def extend(self, other: "SheetPlan") -> None:
        self.links += other.links
        self.records += other.records
        self.problems += other.problems
        self.warnings += other.warnings


class RowLinker:
    def __init__(
        self, db: Db, rows: SheetRows, identities: Identities, options: SheetOptions
    ) -> None:
        self.matcher = RowMatcher(db, rows, identities, options)
        self.rows, self._archive, self._options = rows, identities, options
        self.removed, self.checks = RemovedIds.load(db), RowChecks(rows, identities, options)
        replaced = ReplacedValues.load(db) if options.only_changes else ReplacedValues({})
        self.cells = ChangedCells(rows, self.matcher.recorded, replaced)
        self._names_files = any(row.file for row in rows.all)

    def link_all(self, matches: Sequence[RowMatch], plan: SheetPlan) -> None:
        """Add to the plan the rows that are about archived samples, or about cases."""
        for match in matches:
            row = match.row
            try:
                if match.is_removed and not match.is_known and self._has_new_case(row):
                    raise InputError(f"waiting for {row.name}")  # The removed file is not its own.
                if match.is_removed or self._is_left_out(match):
                    cause = "it is about a sample, case or patient that was removed"
                    plan.problems.append(self.rows.outcome(row, "skipped", cause))
                elif match.refusal:
                    raise InputError(match.refusal)
                elif match.keys:
                    plan.extend(
                        self.link_samples(match, [*map(self._archive.samples.get, match.keys)])
                    )
                else:
                    self._link_cases(row, plan)
            except InputError as error:
                plan.problems.append(self.rows.outcome(row, "refused", str(error)))

    def link_samples(
        self, match: RowMatch, samples: Sequence[KnownSample | None], new_keys: Collection[str] = ()
    ) -> SheetPlan:
        """Plan a row for the samples of one file, or raise InputError. Some may be new."""
        row, plan = match.row, SheetPlan()
        if self._is_erased(row):
            raise InputError(f"its patient was erased from this archive; {RESTORE}")
        path = match.file.path if match.file and match.is_for_file else None
        record = self.rows.record(row, match.keys, path)
        for position, sample in enumerate(samples):
            if sample is None:  # This one of the file's samples was removed.
                continue
            is_new = sample.key in new_keys
            owners = sample.key, row.case_id or sample.case_id, sample.case_id
            left_out = self._left_out(row, None if is_new else record, owners, plan)
            if left_out is None:
                continue
            case_id = self._destination(row, sample, "case_id" in left_out)
            sample_id = numbered(row.stated_sample_id, position, len(samples))
            if "sample_id" in left_out or sample_id == sample.sample_id:
                sample_id = None
            link = Link(row, sample.key, case_id, sample_id, left_out)
            is_copy = self._options.only_changes and path not in (None, sample.path)
            if is_copy and not match.is_known and not self._options.unattended:
                self.checks.check_copy(link, sample)
            self.checks.check_link(link, sample, is_new)
            plan.links.append(link)
        plan.records.append(record)
        return plan

    def _link_cases(self, row: SheetRow, plan: SheetPlan) -> None:
        links, records = [], []
        for case_id in self._cases_of(row):
            record = self.rows.record(row, case=case_id) if self._options.only_changes else None
            if record:
                records.append(record)
                if case_id not in self._archive.cases and self.cells.was_seen(record):
                    continue  # The case was merged into another, or removed.
            if (left_out := self._left_out(row, record, [case_id], plan)) is not None:
                self.checks.check_patient(row, None, case_id)
                links.append(Link(row, None, case_id, None, left_out))
        plan.links += links
        plan.records += records

    def _cases_of(self, row: SheetRow) -> list[str]:
        """Return the cases that a row without a sample describes. They need not exist yet."""
        archive = self._archive
        # Where there are samples, an id that is none of them is a mistake, and not a new case.
        has_samples = archive.samples or self._names_files or self.removed.with_patient
        is_unknown = row.sample_id and row.sample_id not in archive.cases
        if is_unknown and self._options.unattended:
            raise InputError(f"waiting for {row.sample_id}")
        if is_unknown and has_samples:
            raise InputError(
                f"there is no sample '{row.sample_id}'; correct the sample_id, or `add` the sample "
                "first"
            )
        if case_id := row.case_id or row.sample_id:
            return [case_id]
        patient = row.patient_id or ""
        cases = self.checks.cases_by_patient.get(patient, [])
        is_free = archive.is_named_after_file(patient) and not archive.case(patient).patient_id
        if not cases and patient in archive.cases and not is_free:
            raise InputError(
                f"no case has the patient '{patient}', and the case of that id may be another "
                "person's; give the case_id too"
            )
        return cases or [patient]

    def _left_out(
        self, row: SheetRow, record: RecordedRow | None, owners: Sequence[str], plan: SheetPlan
    ) -> set[str] | None:
        """Return the columns whose cells are not applied, or None if the row has nothing new."""
        if self._options.record_only:
            return None
        old = self.cells.old_cells(row, record, owners) if self._options.only_changes else {}
        if not old:
            return set()
        stated = self.rows.stated(row)
        plan.warnings += [
            f"case {owners[-1]}: {name} was changed from '{stated[name][1]}' in the archive, and "
            "stays so; `annotate` can change it back"
            for name, is_corrected in old.items()
            if is_corrected and not self._options.unattended
        ]
        was_seen = record and self.cells.was_seen(record)
        return None if was_seen and old.keys() == stated.keys() else set(old)

    def _destination(self, row: SheetRow, sample: KnownSample, is_old: bool) -> str | None:
        """Return the case that a row moves a sample to. An old cell does not move it back."""
        if not is_old or row.case_id == sample.case_id:
            return row.case_id
        if row.case_id in self._archive.cases:
            raise InputError(
                f"sample {sample.sample_id} has been moved from case {row.case_id} to "
                f"{sample.case_id}; correct the row"
            )
        return None  # The row's case was merged into the present one.

    def stated_case(self, link: Link) -> KnownCase:
        return KnownCase(link.row.patient_id, self.checks.diagnosis(link))

    def _has_new_case(self, row: SheetRow) -> bool:
        is_known = row.case_id in self._archive.cases or self.removed.was_removed(
            "case", row.case_id
        )
        return bool(row.case_id) and not is_known and not self._is_erased(row)

    def _is_erased(self, row: SheetRow) -> bool:
        if self._options.restore_erased:
            return False
        if row.patient_id:
            return self.removed.was_erased("patient", row.patient_id)
        return row.case_id not in self._archive.cases and self.removed.was_erased(
            "case", row.case_id
        )

    def _is_left_out(self, match: RowMatch) -> bool:
        """Tell whether a row would bring back what was removed."""
        row = match.row
        if not self.removed.with_patient:
            return False
        if self._is_erased(row):
            return not match.keys or match.is_known  # A new sample of theirs is refused aloud.
        case_id = row.case_id or row.sample_id or row.patient_id
        if match.keys or row.file or case_id in self._archive.cases:
            return False
        if self._options.unattended:
            return self.removed.was_removed("case", case_id)
        return self._is_erased(row._replace(case_id=case_id))


def numbered(sample_id: str | None, position: int, count: int) -> str | None:
    """Return the id of one of a file's samples. If it has several, they are numbered."""
    return sample_id and (sample_id if count == 1 else f"{sample_id}-{position + 1}")
