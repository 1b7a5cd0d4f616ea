"""Find the archived sample for a row that has only a name to go by."""

from collections.abc import Collection, Sequence
from functools import cached_property

from cytoarchive.errors import InputError, listed
from cytoarchive.ingest.agreement import Agreement, with_diagnosis, with_sample
from cytoarchive.ingest.row_files import RowFile, names_in_rows
from cytoarchive.ingest.rows import SheetOptions, SheetRow, SheetRows
from cytoarchive.store.identities import Identities, Keys, KnownSample, files_by_name
from cytoarchive.store.sql import Db


class NameSearch:
    """`described` has the samples that this sheet has described before."""

    def __init__(
        self,
        db: Db,
        rows: SheetRows,
        archive: Identities,
        options: SheetOptions,
        described: Collection[Keys],
    ) -> None:
        self._rows, self._archive, self._options, self._described = (
            rows,
            archive,
            options,
            described,
        )
        self._digests = {i: [*map(rows.names.digest, n)] for i, n in names_in_rows(rows).items()}
        self._files = files_by_name(
            db, (name for names in self._digests.values() for name in names)
        )

    def same_name(self, row: SheetRow) -> list[Keys]:
        """Return the archived files or samples that have the name in a row."""
        if row.file:
            return next(filter(None, map(self._files.get, self._digests[row.position])), [])
        exact = self._archive.by_id.get(row.sample_id or "")
        others = self._by_file_stem.get((row.sample_id or "").casefold(), [])
        return [(sample.key,) for sample in ([exact, *others] if exact else others)]

    def find(self, row: SheetRow, files: Sequence[RowFile], given: Collection[str] | None) -> Keys:
        """Return the row's samples, or none if it may describe a case. Raise if it is unclear.

        `files` are those that came with the row, if there are several. `given` has the keys in
        all the files that the user gave with the sheet.
        """
        options, with_add = self._options, given is not None
        if any(not file.keys and not file.was_removed for file in files):
            raise self.missing(row, with_add)
        exact = None if row.file else self._archive.by_id.get(row.sample_id or "")
        if exact and not options.only_changes and not self._is_of_another_patient(row, exact):
            return (exact.key,)  # The user of `annotate` means the archive's own id.
        named = [file.keys for file in files if file.keys] or self.same_name(row)
        came_with_it = [keys for keys in named if keys[0] in (given or ())]
        named = came_with_it or named
        if row.file and (not named or (options.unattended and not files)):
            raise self.missing(row, with_add)
        if not named:
            return ()
        likely = self._most_likely(row, named)
        if len(likely) > 1:
            ids = listed(f"sample {self.sample(keys).sample_id}" for keys in likely)
            raise InputError(
                f"'{row.name}' could be any of {ids}; name the one that you mean by its sample_id, "
                "with its case_id"
            )
        if not likely:
            is_stated = exact and not (exact.file_name and options.only_changes)
            if len(named) == 1 and (is_stated or files or came_with_it or options.reassign):
                return named[0]  # Linking checks it, and says what would move.
            owners = listed(self._owner(self.sample(keys)) for keys in named)
            raise InputError(
                f"the archived '{row.name}' belongs to {owners}; add this row's own file with it"
            )
        if not (files or came_with_it) and self._needs_its_file(row, likely[0], with_add):
            raise InputError(
                f"{self.missing(row, with_add)}; if it means the archived sample "
                f"{self.sample(likely[0]).sample_id}, `annotate` that by its sample_id"
            )
        return likely[0]

    def missing(self, row: SheetRow, with_add: bool) -> InputError:
        """Return the error for a row whose file is not in the archive."""
        if self._options.unattended:
            return InputError(f"waiting for {row.name}")
        if with_add:
            return InputError(
                f"there is no file '{row.name}' among those given; give that file too, or correct "
                "the row"
            )
        return InputError(f"'{row.name}' is not in the archive; `add` it first")

    def sample(self, keys: Keys) -> KnownSample:
        return self._archive.samples[keys[0]]

    def _is_of_another_patient(self, row: SheetRow, sample: KnownSample) -> bool:
        agreement = with_sample(row._replace(case_id=None), sample, self._archive)
        return agreement == Agreement.CONFLICT and not self._options.reassign

    def _agreement(self, row: SheetRow, sample: KnownSample) -> Agreement:
        """Return how well a row agrees with an archived sample.

        A row with new ids and another diagnosis is about another person's file of the same name.
        """
        agreement = with_sample(row, sample, self._archive)
        is_by_file_name = row.file or sample.file_name
        if (
            agreement != Agreement.UNKNOWN
            or not is_by_file_name
            or not (row.patient_id or row.case_id)
        ):
            return agreement
        return min(agreement, with_diagnosis(self._rows.diagnosis(row), sample, self._archive))

    def _most_likely(self, row: SheetRow, named: list[Keys]) -> list[Keys]:
        agreements = {keys: self._agreement(row, self.sample(keys)) for keys in named}
        if (best := max(agreements.values())) >= Agreement.SAME_CASE:
            return [keys for keys in named if agreements[keys] == best]
        possible = [keys for keys in named if agreements[keys] != Agreement.CONFLICT]
        if not (row.patient_id or row.case_id):
            return possible
        preferred = [
            keys
            for keys in possible
            if agreements[keys] == Agreement.SAME_PATIENT
            or self._archive.is_unclaimed(self.sample(keys))
        ]
        return preferred or possible

    def _needs_its_file(self, row: SheetRow, keys: Keys, with_add: bool) -> bool:
        """Tell whether a row must wait for its file, though an archived sample has that name."""
        sample = self.sample(keys)
        is_expected = self._options.unattended or with_add
        has_stated_id = not row.file and not sample.file_name
        if not is_expected or has_stated_id or keys in self._described:
            return False
        if with_sample(row, sample, self._archive) > Agreement.UNKNOWN:
            return False
        if row.file and not self._rows.is_upload:
            whole_path = self._digests[row.position][0]
            return sample.path != whole_path
        diagnosis = with_diagnosis(self._rows.diagnosis(row), sample, self._archive)
        is_repeated = with_add and diagnosis == Agreement.SAME_DIAGNOSIS
        return not (is_repeated or self._archive.is_unclaimed(sample))

    def _owner(self, sample: KnownSample) -> str:
        patient = self._archive.case(sample.case_id).patient_id
        if patient:
            return f"case {sample.case_id} of patient {patient}"
        diagnosis = self._archive.case(sample.case_id).diagnosis
        return f"case {sample.case_id}" + (f" with {diagnosis}" if diagnosis else "")

    @cached_property
    def _by_file_stem(self) -> dict[str, list[KnownSample]]:
        """Return the samples without a stated id, by their file's name without its suffix.

        Samples that a row names by their archived id are left out.
        """
        named = {row.sample_id or row.case_id for row in self._rows.all if not row.file}
        return {
            stem: [sample for sample in samples if sample.sample_id not in named]
            for stem, samples in self._archive.by_file_stem().items()
        }
