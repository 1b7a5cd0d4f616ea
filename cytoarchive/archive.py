"""The Archive: whatever the command line does. Each method imports its workflow when called."""

from __future__ import annotations

import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cytoarchive.facade.base import File, flat
from cytoarchive.facade.batches import Batch
from cytoarchive.facade.classifiers import Classifiers
from cytoarchive.facade.gates import Gates
from cytoarchive.facade.reporting import Reporting
from cytoarchive.facade.searching import Searching
from cytoarchive.results import Backup, PartlyRefused, Removal, Report, Verification
from cytoarchive.workflows.selection import Ids, Selection, as_list

if TYPE_CHECKING:
    import pyarrow as pa


class Archive(Searching, Reporting):
    """A folder of cases. It holds nothing open, so threads and processes can share the folder.

    `progress` is called with what is being done, how much is done, and out of how much. `actor`
    is the name in the log, `limits` bound the user's SQL, and `scheduler` is a Dask cluster's
    address, for the work on each sample.
    """

    def __repr__(self) -> str:
        return f"Archive({str(self.path)!r})"

    @property
    def gates(self) -> Gates:
        """Populations and trained gates: the `gate` commands."""
        return Gates(self)

    @property
    def classif1(self) -> Classifiers:
        """Triple-matrix classifiers: the `classif1` commands."""
        return Classifiers(self)

    @property
    def batch(self) -> Batch:
        """Batch effects: the `batch` commands."""
        return Batch(self)

    def add(
        self,
        *paths: File | Sequence[File],
        cases: File | None = None,
        transform: str | None = None,
        spillover: File | None = None,
        range: float | None = None,
        group_by: str | None = None,
        date_order: str | None = None,
        decimal: str | None = None,
        worksheet: str | None = None,
    ) -> Report:
        """Add files and folders. If some are refused, the rest stay and PartlyRefused is raised."""
        from cytoarchive.formats.sheet import read_sheet
        from cytoarchive.workflows.intake.discover import discover
        from cytoarchive.workflows.intake.ingest import Job
        from cytoarchive.workflows.sample.recipe import Recipe, choices

        recipe = Recipe(**choices(transform, spillover, range))
        sheet = read_sheet(Path(cases), date_order, decimal, worksheet) if cases else None
        job = Job(discover(map(Path, flat(paths))), sheet, recipe, group_by, self._progress)
        return _complete(job.run(self._store(create=True)))

    def add_events(
        self,
        sample_id: str,
        values: Any,
        channels: Sequence[str] | None = None,
        *,
        transform: str | None = None,
        spillover: File | None = None,
        range: float | None = None,
    ) -> Report:
        """Add events by channels: an array with its names, or a data frame."""
        from cytoarchive.formats.event_table import from_array, write_with_sheet

        with tempfile.TemporaryDirectory() as folder:
            file, sheet = write_with_sheet(
                Path(folder), from_array(values, channels), str(sample_id)
            )
            return self.add(
                file, cases=sheet, transform=transform, spillover=spillover, range=range
            )

    def annotate(
        self,
        sheet: File,
        *,
        date_order: str | None = None,
        decimal: str | None = None,
        worksheet: str | None = None,
    ) -> Report:
        """Update cases from a sheet, regrouping tubes as it says and logging the old values."""
        from cytoarchive.formats.sheet import read_sheet
        from cytoarchive.workflows.intake.annotate import annotate

        parsed = read_sheet(Path(sheet), date_order, decimal, worksheet)
        return _complete(annotate(self._store(create=True), parsed, self._progress))

    def markers(self, *, samples: Ids = None, where: str | None = None) -> pa.Table:
        """How each detector and label was named, and in how many samples."""
        from cytoarchive.workflows.upkeep.info import marker_query

        return self.sql(marker_query(self._store(), Selection(samples, where=where)))

    def set_markers(
        self, names: Mapping[str, str], *, samples: Ids = None, where: str | None = None
    ) -> Report:
        """Give labels or detectors their markers: `-` for unused, or empty to drop the rule."""
        from cytoarchive.workflows.upkeep.correct import set_markers

        return set_markers(self._store(), names, Selection(samples, where=where), self._progress)

    def correct(
        self,
        *,
        samples: Ids = None,
        where: str | None = None,
        transform: str | None = None,
        spillover: File | None = None,
        range: float | None = None,
        role: str | None = None,
    ) -> Report:
        """Treat samples differently, starting again from their originals."""
        from cytoarchive.workflows.sample.recipe import choices
        from cytoarchive.workflows.upkeep.correct import correct

        given = choices(transform, spillover, range, role)
        return correct(self._store(), Selection(samples, where=where), given, self._progress)

    def reindex(
        self, *, bandwidth: float | str | None = None, weighting: str | None = None
    ) -> Report:
        """Rebuild all that is derived. The bandwidth and the weighting are kept for later."""
        from cytoarchive.workflows.upkeep.correct import reindex

        return _complete(reindex(self._store(), bandwidth, weighting, self._progress))

    def verify(self) -> Verification:
        """Check every file's hash, the catalog against the files, and derived data."""
        from cytoarchive.workflows.upkeep.verify import verify

        return verify(self._store(), self._progress)

    def backup(self, folder: File) -> Backup:
        """Make or update a consistent copy, which is an archive too."""
        from cytoarchive.workflows.upkeep.backup import backup

        return backup(self._store(), Path(folder).expanduser(), self._progress)

    def export(
        self,
        folder: File,
        *,
        format: str = "fcs",
        samples: Ids = None,
        cases: Ids = None,
        where: str | None = None,
        population: str | None = None,
        identified: bool = False,
        scaled: bool = False,
        columns: Ids = None,
    ) -> Report:
        """Write de-identified `fcs`, `parquet`, `csv` or `anndata`; or each `original`."""
        from cytoarchive.workflows.upkeep.export import Export

        export = Export(Path(folder), format, population, identified, scaled, as_list(columns))
        return export.run(self._store(), Selection(samples, cases, where=where), self._progress)

    def remove(
        self, *, samples: Ids = None, cases: Ids = None, patients: Ids = None, dry_run: bool = False
    ) -> Removal:
        """Erase for good: files, rows, logged values, and their place among others' neighbours."""
        from cytoarchive.workflows.upkeep.remove import remove

        return remove(self._store(), Selection(samples, cases, patients), self._progress, dry_run)


def _complete(report: Report) -> Report:
    if report.having("refused"):
        raise PartlyRefused(report)
    return report
