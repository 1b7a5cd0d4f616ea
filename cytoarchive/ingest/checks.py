"""Refuse a row that would mix up two people, or that only `annotate` may apply."""

from collections.abc import Collection
from functools import cached_property
from pathlib import PurePosixPath
from typing import NamedTuple

from cytoarchive.errors import InputError, listed
from cytoarchive.formats.columns import CLEAR
from cytoarchive.formats.ids import id_key
from cytoarchive.ingest.rows import SheetOptions, SheetRow, SheetRows
from cytoarchive.store.identities import Identities, KnownSample
from cytoarchive.store.names import normal_path


class Link(NamedTuple):
    """A row, and one sample or case that it describes."""

    row: SheetRow
    key: str | None = None
    case_id: str | None = None  # None: the sample's present case
    sample_id: str | None = None  # None: the sample's present id
    left_out: Collection[str] = ()  # the columns whose cells are not applied


class RowChecks:
    def __init__(self, rows: SheetRows, archive: Identities, options: SheetOptions) -> None:
        self._rows, self._archive, self._options = rows, archive, options

    def check_patient(self, row: SheetRow, sample: KnownSample | None, case_id: str) -> None:
        """Refuse a row that would take a sample or a case from its patient."""
        if self._options.reassign:
            return
        archive, column = self._archive, self._rows.sheet.columns.get("patient_id")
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
        if new and not of_case and new not in self.cases_by_patient:
            self._check_spelling("patient_id", new)
        if case_id == row.case_id and case_id not in archive.cases:
            self._check_spelling("case_id", case_id)

    def _check_spelling(self, name: str, id: str) -> None:
        if (other := self._spellings[name].get(id_key(id), id)) != id:
            raise InputError(
                f"its {name} '{id}' looks like the archive's '{other}'; write it the same way if "
                "it is the same, and otherwise give it an id that cannot be confused"
            )

    def check_copy(self, link: Link, sample: KnownSample) -> None:
        """A copy of an archived file may add what is unknown, but not overturn what is known."""
        case = self._archive.case(sample.case_id)
        facts = {
            "patient_id": (case.patient_id, link.row.patient_id),
            "case_id": (None if sample.has_default_case else sample.case_id, link.case_id),
            "sample_id": (None if sample.file_name else sample.sample_id, link.sample_id),
            "diagnosis": (case.diagnosis, self.diagnosis(link)),
        }
        for name, (known, stated) in facts.items():
            if known and stated and known.casefold() != stated.casefold():
                raise InputError(
                    f"it has the same events as sample {sample.sample_id}, whose {name} is "
                    f"'{known}', not '{stated}'; if that is wrong, change it with `annotate`"
                )

    def check_link(self, link: Link, sample: KnownSample, is_new: bool) -> None:
        """Refuse a link that changes a patient, or that does what only `annotate` may do."""
        options, case_id = self._options, link.case_id or sample.case_id
        if options.only_changes and link.sample_id in self._archive.by_id:
            raise InputError(
                f"sample_id '{link.sample_id}' belongs to a sample with other events; give this "
                "sample a different sample_id"
            )
        is_moved = case_id != sample.case_id
        if is_moved and options.unattended and not sample.has_default_case:
            raise InputError(
                f"its sample {sample.sample_id} belongs to case {sample.case_id}, not {case_id}; "
                "`annotate` can change that"
            )
        self.check_patient(link.row, sample, case_id)
        if is_new or (is_moved and options.unattended):
            known, stated = self._archive.case(case_id).diagnosis, self.diagnosis(link)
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

    def diagnosis(self, link: Link) -> str | None:
        return None if "diagnosis" in link.left_out else self._rows.diagnosis(link.row)

    @cached_property
    def _named_stems(self) -> set[str]:
        """The files and samples that the sheet's rows name, as default ids in lower case."""
        return {
            PurePosixPath(normal_path(row.file)).stem if row.file else row.name.casefold()
            for row in map(SheetRow.as_sample_row, self._rows.all)
        }

    @cached_property
    def cases_by_patient(self) -> dict[str, list[str]]:
        return self._archive.cases_by_patient()

    @cached_property
    def _spellings(self) -> dict[str, dict[str, str]]:
        """The archive's stated ids, by the key that their look-alikes share."""
        archive = self._archive
        cases = (case for case in archive.cases if not archive.is_named_after_file(case))
        return {
            "case_id": {id_key(case): case for case in cases},
            "patient_id": {id_key(patient): patient for patient in self.cases_by_patient},
        }


def _other_patient(what: str, old: str, new: str | None, moving: str) -> InputError:
    stated = f"'{new}'" if new else "none"
    return InputError(
        f"{what} has patient_id '{old}', not {stated}; if that is wrong, `annotate --reassign` "
        f"moves {moving}"
    )
