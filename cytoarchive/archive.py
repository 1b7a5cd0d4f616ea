"""The Archive: whatever the command line does. Each method imports its workflow when called."""

from __future__ import annotations

import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast
from warnings import warn

from cytoarchive.errors import InputError
from cytoarchive.progress import Progress, silent
from cytoarchive.result_rows import (
    BatchEffectRow,
    MapPointRow,
    MaskRow,
    ReportListingRow,
    StateRow,
    ThresholdRow,
    VocabularyRow,
)
from cytoarchive.results import (
    Backup,
    Comparison,
    Evaluation,
    Figure,
    Found,
    GateEvaluation,
    Info,
    Matches,
    PartlyRefused,
    Removal,
    Report,
    Training,
    Verification,
)
from cytoarchive.store.query import Parameters, Rows, rows, table
from cytoarchive.store.selection import Ids, Selection, as_list
from cytoarchive.store.store import Limits, Store
from cytoarchive.tabular import RowList

if TYPE_CHECKING:
    import pyarrow as pa

    from cytoarchive.formats.dataset import DataSet
    from cytoarchive.plots.dots import Dots
    from cytoarchive.reports.document import Document
    from cytoarchive.search.nearest import Search
    from cytoarchive.store.edit import Edit

File = str | PathLike[str]


class Archive:
    """A folder of cases. It holds nothing open, so threads and processes can share the folder.

    `progress` is called with what is being done, how much is done, and out of how much. `actor`
    is the name in the log, `limits` bound the user's SQL, and `scheduler` is a Dask cluster's
    address, for the work on each sample.
    """

    def __init__(
        self,
        path: File,
        *,
        progress: Progress = silent,
        actor: str | None = None,
        limits: Limits | None = None,
        scheduler: str | None = None,
    ) -> None:
        self.path, self._progress = Path(path).expanduser().absolute(), progress
        self._use: dict[str, Any] = {"actor": actor, "limits": limits, "scheduler": scheduler}

    def _store(self, create: bool = False) -> Store:
        return Store(self.path, create=create, **self._use)

    def _edit(self, command: Callable[..., Edit], *arguments: Any) -> Report:
        """Carry out the edit that `command(store, change, *arguments)` returns."""
        from cytoarchive.derived.update import run_edit

        store = self._store()
        return run_edit(store, lambda change: command(store, change, *arguments), self._progress)

    def _indexed(self, population: str) -> Store:
        """Return the store, after giving the population an index if this is its first search."""
        from cytoarchive.derived.indexing import index_if_needed

        store = self._store()
        index_if_needed(store, [population], self._progress)
        return store

    def _for_query(self, query: str, parameters: Parameters) -> Store:
        """Return the store, after indexing the populations whose neighbours a query asks for."""
        from cytoarchive.derived.indexing import index_for_query

        store = self._store()
        values = parameters.values() if isinstance(parameters, Mapping) else parameters or ()
        index_for_query(store, query, values, self._progress)
        return store

    def for_user(
        self, name: str, *, progress: Progress = silent, limits: Limits | None = None
    ) -> Archive:
        """The same archive, with another name in the log and other limits on SQL."""
        return Archive(self.path, progress=progress, actor=name, limits=limits)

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
    def batch(self) -> BatchEffects:
        """Batch effects: the `batch` commands."""
        return BatchEffects(self)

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
        from cytoarchive.ingest.add import Job
        from cytoarchive.ingest.discover import discover
        from cytoarchive.preprocess.options import SampleOptions, choices

        options = SampleOptions(**choices(transform, spillover, range))
        sheet = read_sheet(Path(cases), date_order, decimal, worksheet) if cases else None
        job = Job(discover(map(Path, _flat(paths))), sheet, options, group_by, self._progress)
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
        from cytoarchive.ingest.annotate import annotate

        parsed = read_sheet(Path(sheet), date_order, decimal, worksheet)
        return _complete(annotate(self._store(create=True), parsed, self._progress))

    def markers(self, *, samples: Ids = None, where: str | None = None) -> pa.Table:
        """How each detector and label was named, and in how many samples."""
        from cytoarchive.maintenance.info import marker_query

        return self.sql(marker_query(self._store(), Selection(samples, where=where)))

    def set_markers(
        self, names: Mapping[str, str], *, samples: Ids = None, where: str | None = None
    ) -> Report:
        """Give labels or detectors their markers: `-` for unused, or empty to drop the rule."""
        from cytoarchive.maintenance.correct import set_markers

        return self._edit(set_markers, names, Selection(samples, where=where))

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
        from cytoarchive.maintenance.correct import correct
        from cytoarchive.preprocess.options import GivenOptions, choices

        given = GivenOptions(**choices(transform, spillover, range, role))
        return self._edit(correct, Selection(samples, where=where), given)

    def reindex(
        self, *, bandwidth: float | str | None = None, weighting: str | None = None
    ) -> Report:
        """Rebuild all that is derived. The bandwidth and the weighting are kept for later."""
        from cytoarchive.maintenance.correct import reindex

        return _complete(reindex(self._store(), bandwidth, weighting, self._progress))

    def verify(self) -> Verification:
        """Check every file's hash, the catalog against the files, and derived data."""
        from cytoarchive.maintenance.verify import verify

        return verify(self._store(), self._progress)

    def backup(self, folder: File) -> Backup:
        """Make or update a consistent copy, which is an archive too."""
        from cytoarchive.maintenance.backup import backup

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
        from cytoarchive.maintenance.export import Export

        export = Export(Path(folder), format, population, identified, scaled, as_list(columns))
        return export.run(self._store(), Selection(samples, cases, where=where), self._progress)

    def remove(
        self, *, samples: Ids = None, cases: Ids = None, patients: Ids = None, dry_run: bool = False
    ) -> Removal:
        """Erase for good: files, rows, logged values, and their place among others' neighbours."""
        from cytoarchive.maintenance.remove import remove

        return remove(self._store(), Selection(samples, cases, patients), self._progress, dry_run)

    def lookup(
        self,
        *tubes: File | DataSet | Sequence[File | DataSet],
        k: int = 10,
        where: str | None = None,
        population: str = "all",
        exact: bool = False,
        transform: str | None = None,
        range: float | None = None,
        spillover: File | None = None,
        markers: Mapping[str, str] | None = None,
        gate: File | None = None,
        batch: str | None = None,
        reasons: bool = True,
        plot: File | bool | None = None,
        dots: bool = False,
    ) -> Matches:
        """The nearest cases to the tubes of one new case, and their gates. Nothing is stored."""
        from cytoarchive.formats.event_table import as_tube
        from cytoarchive.preprocess.options import GivenOptions, choices
        from cytoarchive.search.nearest import SearchOptions, lookup
        from cytoarchive.search.new_files import FileOptions

        given = GivenOptions(**choices(transform, spillover, range, markers=markers))
        file_options = FileOptions(given, Path(gate) if gate else None, batch)
        options = SearchOptions(k, where, population, exact, reasons)
        search = lookup(
            self._indexed(population), [*map(as_tube, _flat(tubes))], file_options, options
        )
        if dots:
            from cytoarchive.search.pictures import with_dots

            search = with_dots(self._store(), search, population)
        return self._plotted(search, population, plot)

    def similar(
        self,
        id: str,
        *,
        case: bool = False,
        k: int = 10,
        where: str | None = None,
        population: str = "all",
        exact: bool = False,
        reasons: bool = True,
        plot: File | bool | None = None,
    ) -> Matches:
        """The nearest cases to an archived sample or case; with `case`, the id is no sample's."""
        from cytoarchive.search.nearest import SearchOptions, similar

        search = similar(
            self._indexed(population),
            str(id),
            SearchOptions(k, where, population, exact, reasons),
            case,
        )
        return self._plotted(search, population, plot)

    def _plotted(self, search: Search, population: str, plot: File | bool | None) -> Matches:
        if not plot:
            return search.matches
        from cytoarchive.search.pictures import neighbors_figure

        figure = neighbors_figure(self._store(), search, population)
        return replace(search.matches, figure=_kept_or_saved(figure, plot))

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
        from cytoarchive.search.find import Phenotype, find

        return find(self._store(), Phenotype(phenotype, of, min_percent, where, thresholds))

    def thresholds(self) -> RowList[ThresholdRow]:
        """Where each panel's markers turn positive, dim and bright, in the units of `events`."""
        from cytoarchive.search.thresholds import threshold_rows

        return RowList(threshold_rows(self._store()), ThresholdRow)

    def set_thresholds(
        self, values: Mapping[str, float | str | None], *, panel: str | None = None
    ) -> None:
        """For `CD19`, `CD45dim` or `CD38bright`: a number, or None to return to the data's."""
        from cytoarchive.search.thresholds import set_thresholds

        set_thresholds(self._store(), values, panel)

    def evaluate(
        self,
        label: str = "diagnosis",
        *,
        where: str | None = None,
        population: str = "all",
        exact: bool = False,
    ) -> Evaluation:
        """Hold out each patient, and see whether a search finds a column's own value."""
        from cytoarchive.search.evaluate import evaluate
        from cytoarchive.search.nearest import SearchOptions

        options = SearchOptions(where=where, population=population, exact=exact)
        return evaluate(self._indexed(population), label, options, self._progress)

    def diagnoses(self) -> pa.Table:
        """Return what each typed diagnosis counts as.

        Returns
        -------
        pyarrow.Table
            `counts_as`, `typed` and `n_cases`. Where the state of disease is unknown, `counts_as`
            is null, `problem` says why, and `case_ids` lists the cases.
        """
        from cytoarchive.search.diagnoses import SPELLINGS

        return table(self._store(), SPELLINGS)

    def states(self) -> RowList[StateRow]:
        """Return the values of the columns that are read for the state of disease.

        Returns
        -------
        list of dict
            `column`, `value`, `state` and `n_cases`.
        """
        from cytoarchive.search.diagnoses import list_states

        return RowList(list_states(self._store()), StateRow)

    def vocabulary(self) -> RowList[VocabularyRow]:
        """Return every value, column and diagnosis that has a meaning, the user's first.

        Returns
        -------
        list of dict
            `kind`, `text`, `meaning`, `only_in` and `source`.
        """
        from cytoarchive.search.diagnoses import list_vocabulary

        return RowList(list_vocabulary(self._store()), VocabularyRow)

    def set_synonyms(
        self,
        meanings: Mapping[str, str] | None = None,
        *,
        states: Mapping[str, str] | None = None,
        only_in: str | None = None,
        columns: Mapping[str, str] | None = None,
        kinds: Mapping[str, str] | None = None,
    ) -> list[str]:
        """Map synonyms of diagnoses, and extend the vocabulary. An empty meaning removes a rule.

        A classifier whose classes change is trained again.

        Parameters
        ----------
        meanings : mapping, optional
            The diagnosis that each synonym counts as, such as `{"BCP-ALL": "B-ALL"}`.
        states : mapping, optional
            The state that each value gives: `active`, `residual`, `remission`, `follow-up` or
            `not stated`. A built-in value may stand for the state, as in `{"ja": "yes"}`.
        only_in : str, optional
            The column that `states` hold for. By default they hold for all.
        columns : mapping, optional
            How each column is read: `state`, `time`, `remission`, `mrd`, `specimen` or `ignored`.
        kinds : mapping, optional
            For each diagnosis, `normal` (it has no state), `disease`, or `none` (it does not vote).

        Returns
        -------
        list of str
            Any warnings.

        Raises
        ------
        InputError
            If a state or kind does not exist. No rule is saved then.
        """
        from cytoarchive.search.diagnosis_rules import DiagnosisRules, set_rules

        rules = DiagnosisRules(
            synonyms=meanings or {},
            states=states or {},
            only_in=only_in,
            columns=columns or {},
            kinds=kinds or {},
        )
        return self._edit(set_rules, rules).warnings

    def map_points(
        self, *, color: str = "diagnosis", population: str = "all", where: str | None = None
    ) -> list[RowList[MapPointRow]]:
        """What `map` draws: each index's samples, with their place and their `value`."""
        from cytoarchive.search.pictures import map_points

        indexes = map_points(self._indexed(population), color, population, None, where)
        return [RowList(cast(list[MapPointRow], points)) for points in indexes]

    def map(
        self,
        output: File | None = None,
        *,
        color: str = "diagnosis",
        population: str = "all",
        panel: str | None = None,
        where: str | None = None,
        place: Sequence[File] = (),
    ) -> Figure | list[str]:
        """Draw the FINE map, with any new files on it.

        With `output`, write it as PNG, SVG or PDF and return any warnings. Without, return the
        Matplotlib figure, and give the warnings through Python's `warnings` module.
        """
        from cytoarchive.plots.figures import save_figure
        from cytoarchive.plots.map import map_figure, map_warnings
        from cytoarchive.search.pictures import map_points, places

        store = self._indexed(population)
        new, warnings = places(store, [*map(Path, _flat([place]))] if place else [], population)
        indexes = map_points(store, color, population, panel, where)
        figure = map_figure(indexes, color, new)
        warnings += map_warnings(indexes, new)
        if output is not None:
            save_figure(figure, Path(output))
            return warnings
        for warning in warnings:
            warn(warning, stacklevel=2)
        return figure

    def sql(self, query: str, parameters: Parameters = None) -> pa.Table:
        """Run one query. It cannot change the archive or read outside it."""
        return table(self._for_query(query, parameters), query, parameters)

    def sql_rows(self, query: str, parameters: Parameters = None) -> AbstractContextManager[Rows]:
        """As `sql`, for results too large for memory: the columns' names, and the rows in turn."""
        return rows(self._for_query(query, parameters), query, parameters)

    def info(self) -> Info:
        from cytoarchive.maintenance.info import info

        return info(self._store())

    def schema(self) -> dict[str, dict[str, str]]:
        """Each view's columns, with their types."""
        query = """SELECT table_name, column_name, data_type FROM duckdb_columns()
            WHERE database_name = 'archive' AND schema_name = 'main' ORDER BY 1, column_index"""
        views: dict[str, dict[str, str]] = {}
        with self._store().reading() as db:
            for view, name, kind in db.execute(query).fetchall():
                views.setdefault(view, {})[name] = kind
        return views

    def reports(self) -> RowList[ReportListingRow]:
        """The shipped reports, and those in the archive's `reports` folder."""
        from cytoarchive.reports.running import listing

        return RowList(listing(self._store()), ReportListingRow)

    def report(
        self,
        name: File | None = None,
        *,
        case: str | None = None,
        where: str | None = None,
        parameters: Mapping[str, object] | None = None,
        output: File | None = None,
        charts: bool = False,
        neighbors: bool = True,
    ) -> Document:
        """Run a report by name or from a .sql `Path`, and write it as HTML, CSV or XLSX."""
        from cytoarchive.reports.running import ReportRequest, report

        request = ReportRequest(name, case, where, dict(parameters or {}), charts, neighbors)
        return report(self._store(), request, Path(output) if output else None)

    def dots(self, sample_id: str, *, population: str = "all") -> Dots:
        """Up to 20,000 of a sample's events on the common scale, and some of each population."""
        from cytoarchive.search.dots import dots_of_sample

        return dots_of_sample(self._store(), sample_id, population)

    def record_download(self, kind: str, query: str) -> None:
        """Log that a query's result was given out as a file."""
        self._store().record_query("download", kind, query)


class _CommandGroup:
    """A group of commands, such as `gate`."""

    def __init__(self, archive: Archive) -> None:
        self._store, self._progress = archive._store, archive._progress
        self._edit, self._indexed = archive._edit, archive._indexed


class Gates(_CommandGroup):
    def import_(
        self,
        *files: File,
        samples: Ids = None,
        where: str | None = None,
        prefix: str = "",
        name: str | None = None,
    ) -> Report:
        """Labels files, Gating-ML, FlowJo workspaces, or a trained gate's JSON under `name`."""
        from cytoarchive.populations.gates import import_files

        paths, which = [Path(file) for file in files], Selection(samples, where=where)
        return self._edit(import_files, paths, which, prefix, name)

    def define(
        self,
        name: str,
        condition: str,
        *,
        scaled: bool = False,
        parent: str | None = None,
        samples: Ids = None,
        where: str | None = None,
        scale_of: str | None = None,
    ) -> Report:
        """A population by a SQL condition on `events`, or with `scaled` on `scaled_events`.

        It holds on the scale of the sample `scale_of`, or else on the one that its numbers suit.
        """
        from cytoarchive.populations.conditions import define
        from cytoarchive.store.definitions import Condition

        which = Selection(samples, where=where)
        return self._edit(
            define, Condition(name, condition, scaled, parent, key=None), which, scale_of
        )

    def draw(
        self,
        name: str,
        channels: tuple[str, str],
        polygon: Sequence[tuple[float, float]],
        *,
        parent: str | None = None,
        samples: Ids = None,
        scale_of: str | None = None,
    ) -> Report:
        """A population by a polygon's corners, on the common scale of two channels.

        `scale_of` is the sample that it was drawn on. It holds only on that sample's scale.
        """
        from cytoarchive.populations.polygon import inside

        return self.define(
            name,
            inside(channels, polygon),
            scaled=True,
            parent=parent,
            samples=samples,
            scale_of=scale_of,
        )

    def train(
        self,
        name: str,
        *,
        labels: str,
        where: str | None = None,
        parent: str | None = None,
        channels: Ids = None,
        gammas: Sequence[float] = (),
        costs: Sequence[float] = (),
    ) -> Report:
        """Learn the labels, and gate every sample that has the channels, now and later."""
        from cytoarchive.populations.gates import train
        from cytoarchive.populations.training import TrainingRequest

        request = TrainingRequest(labels, where, parent, as_list(channels), gammas, costs)
        return self._edit(train, name, request, self._progress)

    def evaluate(
        self,
        *,
        labels: str,
        where: str | None = None,
        parent: str | None = None,
        channels: Ids = None,
        gammas: Sequence[float] = (),
        costs: Sequence[float] = (),
        test: str | None = None,
        splits: int = 10,
        replicates: str = "case_id",
        by_class: bool = False,
        plot: File | bool | None = None,
    ) -> GateEvaluation:
        """Hold out each patient in turn, or else the samples that `test` selects."""
        from cytoarchive.populations.evaluation import GateEvaluator
        from cytoarchive.populations.training import TrainingRequest

        request = TrainingRequest(labels, where, parent, as_list(channels), gammas, costs)
        trial = GateEvaluator(test, splits, replicates, by_class, bool(plot))
        evaluation = trial.run(self._store(), request, self._progress)
        if not plot or evaluation.figure is None:
            return evaluation
        return replace(evaluation, figure=_kept_or_saved(evaluation.figure, plot))

    def export(self, name: str, file: File) -> None:
        from cytoarchive.populations.gates import export

        export(self._store(), name, Path(file))

    def drop(self, name: str) -> Report:
        """Delete a trained gate, imported labels or a condition."""
        from cytoarchive.populations.gates import drop

        return self._edit(drop, name)

    def index(self, *populations: str) -> Report:
        """Index populations now, and not at their first search."""
        from cytoarchive.populations.gates import index

        return self._edit(index, populations)

    def set_limits(self, *, detection: int, quantification: int) -> None:
        """The least counts of events that are detected, and that are quantified."""
        from cytoarchive.populations.gates import set_limits

        set_limits(self._store(), detection, quantification)


class Classifiers(_CommandGroup):
    def train(
        self,
        name: str,
        *,
        label: str,
        reference: object,
        where: str | None = None,
        reference_where: str | None = None,
        columns: Ids = None,
        percentiles: Sequence[float] = (),
        max_columns: int = 25,
    ) -> Training:
        """Learn a column of `cases`, and classify every case, now and later."""
        from cytoarchive.classify.learning_set import LearningSet
        from cytoarchive.classify.training import train

        group = LearningSet(label, str(reference), where, reference_where)
        return train(
            self._store(),
            name,
            group,
            columns=as_list(columns),
            percentiles=percentiles,
            max_columns=max_columns,
            progress=self._progress,
        )

    def show(
        self, name: str, *, case: str | None = None, picture: File | None = None
    ) -> RowList[MaskRow]:
        """The kept columns, thresholds and masks; for a case, which positions agree."""
        from cytoarchive.classify.patterns import show

        if picture:
            _kept_or_saved(self.plot(name, case=case), picture)
        return RowList(show(self._store(), name, case))

    def plot(self, name: str, *, case: str | None = None) -> Figure:
        """Return the picture that `show` writes, as a Matplotlib figure."""
        from cytoarchive.classify.patterns import figure

        return figure(self._store(), name, case)

    def export(self, name: str, file: File) -> None:
        from cytoarchive.classify.patterns import export

        export(self._store(), name, Path(file))

    def import_(
        self,
        file: File,
        *,
        name: str | None = None,
        label: str = "diagnosis",
        reference: object = "",
        where: str | None = None,
    ) -> list[str]:
        """Fit a classifier's file to this archive's reference cases. Returns any warnings."""
        from cytoarchive.classify.learning_set import LearningSet
        from cytoarchive.classify.training import import_classifier

        return import_classifier(
            self._store(), Path(file), name, LearningSet(label, str(reference), where, None)
        )

    def compare(self, first: File, second: File) -> Comparison:
        """Each is a classifier's name or its .json file."""
        from cytoarchive.classify.patterns import compare

        return compare(self._store(), str(first), str(second))

    def drop(self, name: str) -> None:
        from cytoarchive.classify.training import drop

        drop(self._store(), name)


class BatchEffects(_CommandGroup):
    def show(self, columns: Ids = None, *, population: str = "all") -> RowList[BatchEffectRow]:
        """How often the nearest neighbour shares a column's value, beside chance."""
        from cytoarchive.search.effects import batch_effects

        effects = batch_effects(self._indexed(population), as_list(columns), population)
        return RowList(effects, BatchEffectRow)

    def correct(self, column: str, *, reference: str | None = None) -> Report:
        """Correct the search for a column, now and later; fitted on the `reference` samples."""
        from cytoarchive.index.batches import correct_for

        return correct_for(self._store(), column, reference, self._progress)

    def drop(self) -> Report:
        from cytoarchive.index.batches import correct_for

        return correct_for(self._store(), None, None, self._progress)


def _kept_or_saved(figure: Figure, plot: File | bool) -> Figure | None:
    """Write the figure if `plot` names a file. Otherwise return it, for the result to hold."""
    if isinstance(plot, bool):
        return figure
    from cytoarchive.plots.figures import save_figure

    save_figure(figure, Path(plot))
    return None


def _flat(arguments: Sequence[Any]) -> list[Any]:
    many = list | tuple | set | Iterator
    items = [item for a in arguments for item in (a if isinstance(a, many) else [a])]
    if not items:
        raise InputError("no file was given")
    return items


def _complete(report: Report) -> Report:
    if report.having("refused"):
        raise PartlyRefused(report)
    return report
