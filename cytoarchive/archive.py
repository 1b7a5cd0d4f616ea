"""The Archive: whatever the command line does. Each method imports its workflow when called."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cytoarchive.batches import Batch
from cytoarchive.classifiers import Classifiers
from cytoarchive.errors import InputError
from cytoarchive.gates import File, Gates
from cytoarchive.progress import Progress, silent
from cytoarchive.results import Evaluation, Found, Info, Matches, PartlyRefused, Removal, Report
from cytoarchive.store.query import Parameters, Rows, rows, table
from cytoarchive.store.store import Store
from cytoarchive.workflows.selection import Ids, Selection, as_list

if TYPE_CHECKING:
    import pyarrow as pa

    from cytoarchive.formats.dataset import DataSet
    from cytoarchive.workflows.search.nearest import Search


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

    @property
    def batch(self) -> Batch:
        """Batch effects: the `batch` commands."""
        return Batch(self.path, self._progress)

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
        return _complete(annotate(Store(self.path, create=True), parsed, self._progress))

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
        batch: str | None = None,
        reasons: bool = True,
        plot: File | None = None,
    ) -> Matches:
        """The nearest cases to the tubes of one new case, and their gates. Nothing is stored."""
        from cytoarchive.formats.event_table import as_tube
        from cytoarchive.workflows.recipe import choices
        from cytoarchive.workflows.search.arrival import Handling
        from cytoarchive.workflows.search.nearest import Options, lookup

        given = choices(spillover=spillover, markers=markers)
        handling = Handling(given, Path(gate) if gate else None, batch)
        options = Options(k, where, population, exact, reasons)
        search = lookup(Store(self.path), [*map(as_tube, _flat(tubes))], handling, options)
        return self._plotted(search, population, plot)

    def similar(
        self,
        id: str,
        *,
        k: int = 10,
        where: str | None = None,
        population: str = "all",
        exact: bool = False,
        reasons: bool = True,
        plot: File | None = None,
    ) -> Matches:
        """The nearest cases to an archived sample or case."""
        from cytoarchive.workflows.search.nearest import Options, similar

        search = similar(Store(self.path), str(id), Options(k, where, population, exact, reasons))
        return self._plotted(search, population, plot)

    def _plotted(self, search: Search, population: str, plot: File | None) -> Matches:
        if plot:
            from cytoarchive.workflows.search.pictures import plot_neighbors

            plot_neighbors(Store(self.path), search, population, Path(plot))
        return search.matches

    def find(
        self,
        phenotype: str,
        *,
        min_percent: float = 1,
        of: str | None = None,
        where: str | None = None,
        thresholds: Mapping[str, float | str | None] | None = None,
    ) -> Found:
        """The samples with such a population, as a percentage `of` all events or of another."""
        from cytoarchive.workflows.search.find import Phenotype, find

        return find(Store(self.path), Phenotype(phenotype, of, min_percent, where, thresholds))

    def thresholds(self) -> list[dict[str, Any]]:
        """Where each panel's markers turn positive, dim and bright, in the units of `events`."""
        from cytoarchive.workflows.search.find import threshold_rows

        return threshold_rows(Store(self.path))

    def set_thresholds(
        self, values: Mapping[str, float | str | None], *, panel: str | None = None
    ) -> None:
        """For `CD19`, `CD45dim` or `CD38bright`: a number, or None to return to the data's."""
        from cytoarchive.workflows.search.thresholds import set_thresholds

        set_thresholds(Store(self.path), values, panel)

    def evaluate(
        self,
        label: str = "diagnosis",
        *,
        where: str | None = None,
        population: str = "all",
        exact: bool = False,
    ) -> Evaluation:
        """Hold out each patient, and see whether a search finds a column's own value."""
        from cytoarchive.workflows.search.evaluate import evaluate
        from cytoarchive.workflows.search.nearest import Options

        options = Options(where=where, population=population, exact=exact)
        return evaluate(Store(self.path), label, options, self._progress)

    def diagnoses(self) -> pa.Table:
        """What each spelling of a diagnosis votes as."""
        from cytoarchive.workflows.search.synonyms import SPELLINGS

        return self.sql(SPELLINGS)

    def set_synonyms(self, meanings: Mapping[str, str]) -> None:
        """Have diagnoses count as others; an empty meaning drops the rule."""
        from cytoarchive.workflows.search.synonyms import set_synonyms

        set_synonyms(Store(self.path), meanings)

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
        place: Sequence[File] = (),
    ) -> list[str]:
        """Draw the FINE map as PNG, SVG or PDF, with any new files on it. Returns any warnings."""
        from cytoarchive.reports.map import draw_map
        from cytoarchive.workflows.search.pictures import map_points, places

        store = Store(self.path)
        new, warnings = places(store, [*map(Path, _flat([place]))] if place else [], population)
        indexes = map_points(store, color, population, panel, where)
        return warnings + draw_map(Path(output), indexes, color, new)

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

    def reindex(
        self, *, bandwidth: float | str | None = None, weighting: str | None = None
    ) -> Report:
        """Rebuild all that is derived. The bandwidth and the weighting are kept for later."""
        from cytoarchive.workflows.correct import reindex

        return reindex(Store(self.path), bandwidth, weighting, self._progress)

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
