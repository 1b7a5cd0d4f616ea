"""The Archive: whatever the command line does. Each method imports its workflow when called."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cytoarchive.classifiers import Classifiers
from cytoarchive.errors import InputError
from cytoarchive.gates import File, Gates
from cytoarchive.progress import Progress, silent
from cytoarchive.results import Info, Matches, PartlyRefused, Removal, Report
from cytoarchive.store.query import Parameters, Rows, rows, table
from cytoarchive.store.store import Store
from cytoarchive.workflows.selection import Ids, Selection, as_list

if TYPE_CHECKING:
    import pyarrow as pa

    from cytoarchive.formats.dataset import DataSet


class Archive:
    """A folder of cases. It holds nothing open, so threads and processes can share the folder.

    `progress` is called with what is being done, how much is done, and out of how much.
    """

    def __init__(self, path: File, *, progress: Progress = silent) -> None:
        self.path, self._progress = Path(path).expanduser().absolute(), progress

    def __repr__(self) -> str:
        return f"Archive({str(self.path)!r})"

    @property
    def gates(self) -> Gates:
        """Populations and trained gates: the `gate` commands."""
        return Gates(self.path, self._progress)

    @property
    def classif1(self) -> Classifiers:
        """Triple-matrix classifiers: the `classif1` commands."""
        return Classifiers(self.path, self._progress)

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
        from cytoarchive.workflows.discover import discover
        from cytoarchive.workflows.ingest import Job
        from cytoarchive.workflows.recipe import Recipe, choices

        recipe = Recipe(**choices(transform, spillover, range))
        sheet = read_sheet(Path(cases), date_order, decimal, worksheet) if cases else None
        job = Job(discover(map(Path, _flat(paths))), sheet, recipe, group_by, self._progress)
        return _complete(job.run(Store(self.path, create=True)))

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
        from cytoarchive.workflows.annotate import annotate

        parsed = read_sheet(Path(sheet), date_order, decimal, worksheet)
        return _complete(annotate(Store(self.path, create=True), parsed))

    def lookup(
        self,
        *tubes: File | DataSet | Sequence[File | DataSet],
        k: int = 10,
        where: str | None = None,
        population: str = "all",
        exact: bool = False,
        spillover: File | None = None,
        markers: Mapping[str, str] | None = None,
        gate: File | None = None,
    ) -> Matches:
        """The nearest cases to the tubes of one new case, and their gates. Nothing is stored."""
        from cytoarchive.formats.event_table import as_tube
        from cytoarchive.workflows.probe import Handling
        from cytoarchive.workflows.recipe import choices
        from cytoarchive.workflows.search import Options, lookup

        handling = Handling(
            choices(spillover=spillover, markers=markers), Path(gate) if gate else None
        )
        options = Options(k, where, population, exact)
        return lookup(Store(self.path), [*map(as_tube, _flat(tubes))], handling, options)

    def similar(
        self,
        id: str,
        *,
        k: int = 10,
        where: str | None = None,
        population: str = "all",
        exact: bool = False,
    ) -> Matches:
        """The nearest cases to an archived sample or case."""
        from cytoarchive.workflows.search import Options, similar

        return similar(Store(self.path), str(id), Options(k, where, population, exact))

    def sql(self, query: str, parameters: Parameters = None) -> pa.Table:
        """Run one query. It cannot change the archive or read outside it."""
        return table(Store(self.path), query, parameters)

    def sql_rows(self, query: str, parameters: Parameters = None) -> AbstractContextManager[Rows]:
        """As `sql`, for results too large for memory: the columns' names, and the rows in turn."""
        return rows(Store(self.path), query, parameters)

    def info(self) -> Info:
        from cytoarchive.workflows.info import info

        return info(Store(self.path))

    def map(
        self,
        output: File,
        *,
        color: str = "diagnosis",
        population: str = "all",
        panel: str | None = None,
        where: str | None = None,
    ) -> list[str]:
        """Draw the FINE map as PNG, SVG or PDF, coloured by a column. Returns any warnings."""
        from cytoarchive.reports.map import draw_map

        return draw_map(Store(self.path), Path(output), color, population, panel, where)

    def markers(self, *, samples: Ids = None, where: str | None = None) -> pa.Table:
        """How each detector and label was named, and in how many samples."""
        from cytoarchive.workflows.info import marker_query

        return self.sql(marker_query(Store(self.path), Selection(samples, where=where)))

    def set_markers(
        self, names: Mapping[str, str], *, samples: Ids = None, where: str | None = None
    ) -> Report:
        """Give labels or detectors their markers: `-` for unused, or empty to drop the rule."""
        from cytoarchive.workflows.correct import set_markers

        return set_markers(Store(self.path), names, Selection(samples, where=where), self._progress)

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
        from cytoarchive.workflows.correct import correct
        from cytoarchive.workflows.recipe import choices

        given = choices(transform, spillover, range, role)
        return correct(Store(self.path), Selection(samples, where=where), given, self._progress)

    def reindex(self, *, bandwidth: float | str | None = None) -> Report:
        """Rebuild all that is derived. `bandwidth` is in pooled SDs, or `maximal`, and is kept."""
        from cytoarchive.workflows.correct import reindex

        return reindex(Store(self.path), bandwidth, self._progress)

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
        from cytoarchive.workflows.export import Export

        export = Export(Path(folder), format, population, identified, scaled, as_list(columns))
        return export.run(Store(self.path), Selection(samples, cases, where=where), self._progress)

    def remove(
        self, *, samples: Ids = None, cases: Ids = None, patients: Ids = None, dry_run: bool = False
    ) -> Removal:
        """Erase for good: files, rows, logged values, and their place among others' neighbours."""
        from cytoarchive.workflows.remove import remove

        return remove(
            Store(self.path), Selection(samples, cases, patients), self._progress, dry_run
        )


def _flat(arguments: Sequence[Any]) -> list[Any]:
    items = [
        item
        for a in arguments
        for item in (a if isinstance(a, list | tuple | set | Iterator) else [a])
    ]
    if not items:
        raise InputError("no file was given")
    return items


def _complete(report: Report) -> Report:
    if report.having("refused"):
        raise PartlyRefused(report)
    return report
