"""Decide which cells of a matched row apply, and refuse a row that would mix up two people."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import PurePosixPath
from typing import NamedTuple

from cytoarchive.errors import InputError, listed
from cytoarchive.formats.columns import CLEAR
from cytoarchive.formats.ids import id_key
from cytoarchive.ingest.changed_cells import ChangedCells
from cytoarchive.ingest.matching import RowMatch, RowMatcher
from cytoarchive.ingest.rows import SheetOptions, SheetRow, SheetRows
from cytoarchive.results import Outcome
from cytoarchive.store.identities import Identities, KnownCase, KnownSample
from cytoarchive.store.names import normal_path
from cytoarchive.store.sheet_rows import RecordedRow, ReplacedValues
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
        replaced = ReplacedValues.load(db) if options.only_changes else ReplacedValues({})
        self.cells = ChangedCells(rows, self.matcher.recorded, replaced)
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

    def _link_cases(self, row: SheetRow, plan: SheetPlan) -> None:
        links, records = [], []
        for case_id in self._cases_of(row):
            record = self.rows.record(row, case=case_id) if self._options.only_changes else None
            if record:
                records.append(record)
                if case_id not in self._archive.cases and self.cells.was_seen(record):
                    continue  # The case was merged into another, or removed.
            if (left_out := self._left_out(row, record, [case_id], plan)) is not None:
                self._check_patient(row, None, case_id)
                links.append(Link(row, None, case_id, None, left_out))
        plan.links += links
        plan.records += records

    def _cases_of(self, row: SheetRow) -> list[str]:
        """Return the cases that a row without a sample describes. They need not exist yet."""
        archive = self._archive
        # Where there are samples, an id that is none of them is a mistake, and not a new case.
        has_samples = archive.samples or self._names_files or self._removed.with_patient
        if has_samples and row.sample_id and row.sample_id not in archive.cases:
            raise InputError(f"there is no sample '{row.sample_id}'")
        if case_id := row.case_id or row.sample_id:
            return [case_id]
        patient = row.patient_id or ""
        cases = self._cases_by_patient.get(patient, [])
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
        if options.only_changes and (is_new or is_moved):
            self._check_case_is_stated(link, case_id)

    def _check_case_is_stated(self, link: Link, case_id: str) -> None:
        """A row must not give a patient to an unlisted tube whose file is named like its case."""
        archive = self._archive
        if not archive.is_named_after_file(case_id) or archive.case(case_id).patient_id:
            return
        if archive.by_id[case_id].key != link.key and case_id.casefold() not in self._named_stems:
            raise InputError(
                f"the archive's case '{case_id}' only has the name of its file, and may be another "
                f"person's. If it is the same case, add a row for the sample {case_id}; if not, "
                "first give that sample its own case_id"
            )

    def _diagnosis(self, link: Link) -> str | None:
        return None if "diagnosis" in link.left_out else self.rows.diagnosis(link.row)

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
    def _named_stems(self) -> set[str]:
        """The files and samples that the sheet's rows name, as default ids in lower case."""
        return {
            PurePosixPath(normal_path(row.file)).stem if row.file else row.name.casefold()
            for row in map(SheetRow.as_sample_row, self.rows.all)
        }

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
