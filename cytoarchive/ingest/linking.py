"""Decide which cells of a matched row apply, and refuse a row that would mix up two people."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from cytoarchive.errors import InputError, listed
from cytoarchive.formats.columns import CLEAR
from cytoarchive.formats.ids import id_key
from cytoarchive.ingest.matching import RowMatch, RowMatcher
from cytoarchive.ingest.rows import SheetOptions, SheetRow, SheetRows, is_same_cell
from cytoarchive.results import Outcome
from cytoarchive.store.identities import Identities, KnownCase, KnownSample
from cytoarchive.store.sheet_rows import RecordedRow, replaced_values
from cytoarchive.store.sql import Db

RESTORE = "`--restore-erased` stores the patient again"


class Link(NamedTuple):
    """A row, and one sample or case that it describes."""

    row: SheetRow
    key: str | None = None
    case_id: str | None = None  # None: the sample's present case
    sample_id: str | None = None  # None: the sample's present id
    left_out: Collection[str] = ()  # the columns whose cells are not applied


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
        self._removed = self.matcher.removed
        self._replaced = replaced_values(db) if options.only_changes else {}
        self._last_time: dict[str, list[RecordedRow]] = {}
        for recorded in self.matcher.recorded:
            if recorded.sheet == rows.sheet_digest:
                self._last_time.setdefault(recorded.target, []).append(recorded)
        self._names_files = any(row.file for row in rows.all)

    def link_all(self, matches: Sequence[RowMatch], plan: SheetPlan) -> None:
        """Add to the plan the rows that are about archived samples, or about cases."""
        for match in matches:
            row = match.row
            try:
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
                self._check_copy(link, sample)
            self._check_link(link, sample, is_new)
            plan.links.append(link)
        plan.records.append(record)
        return plan

    def changed_records(self, plan: SheetPlan) -> list[RecordedRow]:
        """Return the records of the samples and cases whose rows are not as they were."""
        by_target: dict[str, list[RecordedRow]] = {}
        for record in plan.records:
            by_target.setdefault(record.target, []).append(record)
        return [
            record
            for target, records in by_target.items()
            if records != self._last_time.get(target)
            for record in records
        ]

    def _link_cases(self, row: SheetRow, plan: SheetPlan) -> None:
        links, records = [], []
        for case_id in self._cases_of(row):
            record = self.rows.record(row, case=case_id) if self._options.only_changes else None
            if (left_out := self._left_out(row, record, [case_id], plan)) is not None:
                self._check_patient(row, None, case_id)
                links.append(Link(row, None, case_id, None, left_out))
            records += [record] if record else []
        plan.links += links
        plan.records += records

    def _cases_of(self, row: SheetRow) -> list[str]:
        """Return the cases that a row without a sample describes. They need not exist yet."""
        archive = self._archive
        # Where there are samples, an id that is none of them is a mistake, and not a new case.
        has_samples = archive.samples or self._names_files
        if has_samples and row.sample_id and row.sample_id not in archive.cases:
            raise InputError(f"there is no sample '{row.sample_id}'")
        if case_id := row.case_id or row.sample_id:
            return [case_id]
        patient = row.patient_id or ""
        cases = list(self._cases_by_patient.get(patient, ()))
        if archive.is_named_after_file(patient) and not archive.case(patient).patient_id:
            cases.append(patient)
        if not cases and patient in archive.cases:
            raise InputError(
                f"no case has the patient '{patient}', and the case of that id may be another "
                "person's; give the case_id too"
            )
        return cases or [patient]

    def _left_out(
        self, row: SheetRow, record: RecordedRow | None, owners: Sequence[str], plan: SheetPlan
    ) -> set[str] | None:
        """Return the columns whose cells are not applied, or None if the row has nothing new.

        A cell is left out if it is the same as the last time. If the sheet has not had it before,
        it is left out if the archive has had this value, and replaced it.
        """
        if not self._options.only_changes:
            return set()
        earlier = self._last_time.get(record.target, []) if record else []
        if not earlier and not self._replaced:
            return set()
        stated, cells, left_out = self.rows.stated(row), self.rows.cells(row), set()
        for name, (value, text) in stated.items():
            column = self.rows.column_sum(name)
            before = [old.cells[column] for old in earlier if old.cells and column in old.cells]
            spellings = {value, f"{value}.0", value.removesuffix(".0"), text}
            was_replaced = any(
                spellings & self._replaced.get((owner, name.lower()), set()) for owner in owners
            )
            if any(is_same_cell(cells[column], cell) for cell in before) or (
                was_replaced and not before
            ):
                left_out.add(name)
                if was_replaced and not self._options.unattended:
                    plan.warnings.append(
                        f"case {owners[-1]}: {name} was changed from '{text}' in the archive, and "
                        "stays so; `annotate` can change it back"
                    )
        return None if earlier and left_out == stated.keys() else left_out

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

    def _check_patient(self, row: SheetRow, sample: KnownSample | None, case_id: str) -> None:
        """Refuse a row that would take a sample or a case from its patient."""
        if self._options.reassign:
            return
        archive, column = self._archive, self.rows.sheet.columns.get("patient_id")
        of_case = archive.case(case_id).patient_id
        of_sample = archive.case(sample.case_id).patient_id if sample else None
        is_cleared = bool(column and column.texts[row.position] == CLEAR)
        new = None if is_cleared else row.patient_id or of_case or of_sample
        if of_case and of_case != new:
            ids = [known.sample_id for known in archive.by_case.get(case_id, ())]
            moving = f"the case and its samples ({listed(ids)})" if ids else "the case"
            raise _other_patient(f"case {case_id}", of_case, new, moving)
        if sample and of_sample and of_sample != new:
            raise _other_patient(f"sample {sample.sample_id}", of_sample, new, "the sample")
        if new and not of_case and new not in self._cases_by_patient:
            self._check_spelling("patient_id", new)
        if case_id == row.case_id and case_id not in archive.cases:
            self._check_spelling("case_id", case_id)

    def _check_spelling(self, name: str, id: str) -> None:
        if (other := self._spellings[name].get(id_key(id), id)) != id:
            raise InputError(
                f"its {name} '{id}' looks like the archive's '{other}'; write it the same way if "
                "it is the same, and otherwise give it an id that cannot be confused"
            )

    def _check_copy(self, link: Link, sample: KnownSample) -> None:
        """A copy of an archived file may add what is unknown, but not overturn what is known."""
        case = self._archive.case(sample.case_id)
        facts = {
            "patient_id": (case.patient_id, link.row.patient_id),
            "case_id": (None if sample.has_default_case else sample.case_id, link.case_id),
            "sample_id": (None if sample.file_name else sample.sample_id, link.sample_id),
            "diagnosis": (case.diagnosis, self._diagnosis(link)),
        }
        for name, (known, stated) in facts.items():
            if known and stated and known.casefold() != stated.casefold():
                raise InputError(
                    f"it has the same events as sample {sample.sample_id}, whose {name} is "
                    f"'{known}', not '{stated}'; if that is wrong, change it with `annotate`"
                )

    def _check_link(self, link: Link, sample: KnownSample, is_new: bool) -> None:
        """Refuse a link that changes a patient, or that does what only `annotate` may do."""
        options, case_id = self._options, link.case_id or sample.case_id
        if options.only_changes and link.sample_id in self._archive.by_id:
            raise InputError(f"sample_id '{link.sample_id}' belongs to a sample with other events")
        is_moved = case_id != sample.case_id
        if is_moved and options.unattended and not sample.has_default_case:
            raise InputError(
                f"its sample {sample.sample_id} belongs to case {sample.case_id}, not {case_id}; "
                "`annotate` can change that"
            )
        self._check_patient(link.row, sample, case_id)
        if is_new or (is_moved and options.unattended):
            known, stated = self._archive.case(case_id).diagnosis, self._diagnosis(link)
            if known and stated and known.casefold() != stated.casefold():
                raise InputError(
                    f"its case {case_id} has diagnosis '{known}', not '{stated}'; "
                    "if that is wrong, change it with `annotate` first"
                )

    def _diagnosis(self, link: Link) -> str | None:
        column = self.rows.sheet.columns.get("diagnosis")
        return (
            column.values[link.row.position]
            if column and "diagnosis" not in link.left_out
            else None
        )

    def stated_case(self, link: Link) -> KnownCase:
        return KnownCase(link.row.patient_id, self._diagnosis(link))

    def _is_erased(self, row: SheetRow) -> bool:
        if self._options.restore_erased:
            return False
        if row.patient_id:
            return self._removed.was_erased("patient", row.patient_id)
        return row.case_id not in self._archive.cases and self._removed.was_erased(
            "case", row.case_id
        )

    def _is_left_out(self, match: RowMatch) -> bool:
        """Tell whether a row would bring back what was removed."""
        row = match.row
        if not self._removed.with_patient:
            return False
        if self._is_erased(row):
            return not match.keys or match.is_known  # A new sample of theirs is refused aloud.
        case_id = row.case_id or row.sample_id or row.patient_id
        if match.keys or row.file or case_id in self._archive.cases:
            return False
        if self._options.unattended:
            return self._removed.was_removed("case", case_id)
        return self._is_erased(row._replace(case_id=case_id))

    @cached_property
    def _cases_by_patient(self) -> dict[str, list[str]]:
        return self._archive.cases_by_patient()

    @cached_property
    def _spellings(self) -> dict[str, dict[str, str]]:
        """The archive's stated ids, by the key that their look-alikes share."""
        archive = self._archive
        cases = (case for case in archive.cases if not archive.is_named_after_file(case))
        return {
            "case_id": {id_key(case): case for case in cases},
            "patient_id": {id_key(patient): patient for patient in self._cases_by_patient},
        }


def numbered(sample_id: str | None, position: int, count: int) -> str | None:
    """Return the id of one of a file's samples. If it has several, they are numbered."""
    return sample_id and (sample_id if count == 1 else f"{sample_id}-{position + 1}")


def _other_patient(what: str, old: str, new: str | None, moving: str) -> InputError:
    stated = f"'{new}'" if new else "none"
    return InputError(
        f"{what} has patient_id '{old}', not {stated}; if that is wrong, `annotate --reassign` "
        f"moves {moving}"
    )
