"""The Python interface. Each method imports what it needs when called, for a fast start."""

from __future__ import annotations

import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast
from warnings import warn

from cytoarchive.command_groups.access import ArchiveAccess, File, kept_or_saved
from cytoarchive.command_groups.batch_effects import BatchEffects
from cytoarchive.command_groups.classifiers import Classifiers
from cytoarchive.command_groups.gates import Gates
from cytoarchive.errors import InputError
from cytoarchive.progress import Progress, silent
from cytoarchive.result_rows import (
    MapPointRow,
    ReportListingRow,
    StateRow,
    ThresholdRow,
    VocabularyRow,
)
from cytoarchive.results import (
    Backup,
    Evaluation,
    Figure,
    Found,
    Info,
    Matches,
    PartlyRefused,
    Removal,
    Report,
    Verification,
)
from cytoarchive.store.catalog import CATALOG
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
    from cytoarchive.web.app import Addresses


class Archive(ArchiveAccess):
    """A folder of flow cytometry cases, with a method for each command.

    It keeps no file open, so threads and processes can share the folder. A change is seen by
    all of them at once. `add`, `add_events`, `annotate` and `serve` create the folder if it is
    missing.

    Parameters
    ----------
    path : path
        The archive's folder. It is not opened until a method is called.
    progress : callable, optional
        Called during long work with what is being done, how much is done, and out of how much.
    actor : str, optional
        The name that the audit log records. By default it is the name of the system's user.
    limits : Limits, optional
        The limits on each SQL query. By default there are none.
    scheduler : str, optional
        The address of a Dask cluster, which then does the work on each sample.

    Raises
    ------
    StoreError
        From any method, if the folder is not an archive, stays busy, or cannot be read or
        written.

    Examples
    --------
    >>> archive = cytoarchive.Archive("new-lab")
    >>> len(archive.add("flow", cases="cases.csv").having("added"))
    54
    """

    @contextmanager
    def _created(self, dry_run: bool) -> Iterator[Store]:
        """Create the archive if need be. A dry run uses an empty one elsewhere for that."""
        if dry_run and not (self.path / CATALOG).exists():
            with tempfile.TemporaryDirectory() as folder:
                yield Store(Path(folder), create=True)
        else:
            yield self._store(create=True)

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
        """Return the same archive for another user, without the Dask cluster.

        Parameters
        ----------
        name : str
            The name that the audit log records.
        progress : callable, optional
            Called during long work with what is being done, how much is done, and out of how much.
        limits : Limits, optional
            The limits on each SQL query. By default there are none.

        Returns
        -------
        Archive
            A new object for the same folder.
        """
        return Archive(self.path, progress=progress, actor=name, limits=limits)

    def __repr__(self) -> str:
        return f"Archive({str(self.path)!r})"

    @property
    def gates(self) -> Gates:
        """The `gate` commands, for populations and trained gates. See `Gates`."""
        return Gates(self)

    @property
    def classif1(self) -> Classifiers:
        """The `classif1` commands, for triple-matrix classifiers. See `Classifiers`."""
        return Classifiers(self)

    @property
    def batch(self) -> BatchEffects:
        """The `batch` commands, for batch effects. See `BatchEffects`."""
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
        dry_run: bool = False,
        restore_erased: bool = False,
    ) -> Report:
        """Add files of events, and create the archive if it does not exist.

        Of a sheet that was given before, only the cells that have changed are applied.

        Parameters
        ----------
        *paths : path or list of paths
            FCS or LMD files, tables of events, or folders of them.
        cases : path, optional
            A case sheet, whose rows describe the files.
        transform : {"auto", "arcsinh", "logicle", "none"}, optional
            The common scale of the new samples; "none" for values that are transformed already.
        spillover : path or {"file", "none"}, optional
            A table with a spillover matrix, in place of each file's own.
        range : float, optional
            The top of the instrument's linear values, in place of the one that a file states.
        group_by : str, optional
            The FCS keyword that holds each tube's case id.
        date_order : {"dmy", "mdy", "ymd"}, optional
            The order of the sheet's dates, if its cells leave that open.
        decimal : {".", ","}, optional
            The sheet's decimal sign, if its cells leave that open.
        worksheet : str, optional
            The worksheet, if several hold cases.
        dry_run : bool, default False
            Report what would happen, and store nothing.
        restore_erased : bool, default False
            Store a patient again who was erased by `remove`.

        Returns
        -------
        Report
            An outcome for each file, and each value that the sheet has overwritten.

        Raises
        ------
        PartlyRefused
            If some files or rows were refused. The others are stored.
        InputError
            If a path does not exist, or the sheet cannot be read or contradicts itself.
        """
        from cytoarchive.formats.sheet import read_sheet
        from cytoarchive.ingest.add import AddRequest, add
        from cytoarchive.ingest.discover import discover
        from cytoarchive.ingest.rows import SheetOptions
        from cytoarchive.preprocess.options import GivenOptions, choices

        request = AddRequest(
            given=GivenOptions(**choices(transform, spillover, range)),
            sheet=read_sheet(Path(cases), date_order, decimal, worksheet) if cases else None,
            files=discover(map(Path, _flat(paths))),
            group_by=group_by,
            options=SheetOptions(dry_run=dry_run, restore_erased=restore_erased),
        )
        with self._created(dry_run) as store:
            return _complete(add(store, request, self._progress))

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
        """Add one sample from an array or a data frame.

        Parameters
        ----------
        sample_id : str
            The new sample's id.
        values : array or data frame
            A row for each event, and a column for each channel.
        channels : list of str, optional
            The channels' names. A data frame has its own.
        transform : {"auto", "arcsinh", "logicle", "none"}, optional
            The common scale of the new samples; "none" for values that are transformed already.
        spillover : path or {"file", "none"}, optional
            A table with a spillover matrix, in place of each file's own.
        range : float, optional
            The top of the instrument's linear values, in place of the one that a file states.

        Returns
        -------
        Report
            The sample's outcome.

        Raises
        ------
        InputError
            If the values are not a table of numbers, or the id belongs to other events.
        """
        from cytoarchive.formats.event_table import from_array, write_with_sheet
        from cytoarchive.store.uploads import upload_folder

        events = from_array(values, channels)
        with upload_folder(self._store(create=True).folder) as folder:
            file, sheet = write_with_sheet(folder, events, str(sample_id))
            return self.add(
                file, cases=sheet, transform=transform, spillover=spillover, range=range
            )

    def annotate(
        self,
        sheet: File,
        *,
        reassign: bool = False,
        only_changes: bool = False,
        date_order: str | None = None,
        decimal: str | None = None,
        worksheet: str | None = None,
        dry_run: bool = False,
        restore_erased: bool = False,
    ) -> Report:
        """Update cases from a sheet, and rename and regroup samples as it says.

        Parameters
        ----------
        sheet : path
            A case sheet: CSV, TSV, XLSX or dBase.
        reassign : bool, default False
            Let samples and cases move from one patient to another. See first, with `dry_run`,
            what would move.
        only_changes : bool, default False
            Apply only the cells that have changed since this sheet was last given, as `add` does.
        date_order : {"dmy", "mdy", "ymd"}, optional
            The order of the sheet's dates, if its cells leave that open.
        decimal : {".", ","}, optional
            The sheet's decimal sign, if its cells leave that open.
        worksheet : str, optional
            The worksheet, if several hold cases.
        dry_run : bool, default False
            Report what would happen, and store nothing.
        restore_erased : bool, default False
            Store a patient again who was erased by `remove`.

        Returns
        -------
        Report
            An outcome for each row that was applied or left out, and each overwritten value.

        Raises
        ------
        PartlyRefused
            If some rows were refused. The others are stored.
        InputError
            If the sheet cannot be read, or contradicts itself.
        """
        from cytoarchive.formats.sheet import read_sheet
        from cytoarchive.ingest.annotate import annotate
        from cytoarchive.ingest.memory import garbage_collection_paused
        from cytoarchive.ingest.rows import SheetOptions

        options = SheetOptions(
            only_changes=only_changes,
            reassign=reassign,
            restore_erased=restore_erased,
            dry_run=dry_run,
        )
        with garbage_collection_paused():
            parsed = read_sheet(Path(sheet), date_order, decimal, worksheet)
            with self._created(dry_run) as store:
                return _complete(annotate(store, parsed, options, self._progress))

    def markers(self, *, samples: Ids = None, where: str | None = None) -> pa.Table:
        """List the marker that each detector and label was read as.

        Parameters
        ----------
        samples : str or list of str, optional
            The ids of the samples. By default all are selected.
        where : str, optional
            A SQL condition on `cohort` that selects the samples.

        Returns
        -------
        pyarrow.Table
            `detector`, `label`, `name` (the column of `events`), `compared_as` (the marker in a
            search, or null) and `n_samples`.

        Raises
        ------
        InputError
            If a sample does not exist.
        QueryError
            If `where` is not a valid condition.
        """
        from cytoarchive.maintenance.info import marker_query

        return self.sql(marker_query(self._store(), Selection(samples, where=where)))

    def set_markers(
        self, names: Mapping[str, str], *, samples: Ids = None, where: str | None = None
    ) -> Report:
        """Say which marker a label or a detector measures, and rebuild the samples that have it.

        Without `samples` or `where`, the rules also apply to files that are added later. Such a
        rule for a detector does not change channels that have a label.

        Parameters
        ----------
        names : dict
            The marker for each label or detector. `-` marks the channel as unused, and an empty
            text removes the rule.
        samples : str or list of str, optional
            The ids of the samples. By default all are selected.
        where : str, optional
            A SQL condition on `cohort` that selects the samples.

        Returns
        -------
        Report
            The samples that were rebuilt, and any warnings.

        Raises
        ------
        InputError
            If a sample, label or detector does not exist, or a marker's name is that of another
            column of `events`.
        QueryError
            If `where` is not a valid condition.

        Examples
        --------
        >>> report = archive.set_markers({"CD10": "CALLA-2"}, samples="sim01")
        >>> [outcome.sample_id for outcome in report.outcomes]
        ['sim01']
        """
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
        """Change how samples are read, and rebuild them from their original files.

        Either all the selected samples change, or none does. An option that is not given stays as
        it is.

        Parameters
        ----------
        samples : str or list of str, optional
            The ids of the samples. Give these or `where`.
        where : str, optional
            A SQL condition on `cohort` that selects the samples. The condition `true` selects all.
        transform : str, optional
            `auto`, `arcsinh` or `logicle`; or `none` for values that are already transformed.
        spillover : path or str, optional
            A CSV or FCS file with the spillover matrix; `file` for each sample's own matrix; or
            `none` for no compensation.
        range : float, optional
            The instrument's highest value. It replaces the one in the file.
        role : str, optional
            `specimen`, `beads`, `compensation` or `unstained`. Only specimens are searched.

        Returns
        -------
        Report
            The samples that were rebuilt, and any warnings.

        Raises
        ------
        InputError
            If no sample or no option is given, a sample does not exist, or an option cannot be
            used.
        QueryError
            If `where` is not a valid condition.

        Examples
        --------
        >>> archive.correct(samples="sim01", role="beads").outcomes[0].status
        'rebuilt'
        """
        from cytoarchive.maintenance.correct import correct
        from cytoarchive.preprocess.options import GivenOptions, choices

        given = GivenOptions(**choices(transform, spillover, range, role))
        return self._edit(correct, Selection(samples, where=where), given)

    def reindex(
        self, *, bandwidth: float | str | None = None, weighting: str | None = None
    ) -> Report:
        """Rebuild everything that is derived from the original files.

        Parameters
        ----------
        bandwidth : float or str, optional
            The width of the density's kernels: from 0.05 to 10 pooled SDs, `auto`, or `maximal` for
            the FINE paper's rule. The archive keeps this choice.
        weighting : str, optional
            `rare` gives rare events more weight, and `even` does not. The archive keeps this
            choice.

        Returns
        -------
        Report
            The samples that were rebuilt, and any warnings.

        Raises
        ------
        PartlyRefused
            If some samples have a damaged original. The others are rebuilt.
        InputError
            If the bandwidth or the weighting is not valid.
        """
        from cytoarchive.maintenance.correct import reindex

        return _complete(reindex(self._store(), bandwidth, weighting, self._progress))

    def verify(self) -> Verification:
        """Check each file's hash, the catalog, and part of each search index, changing nothing.

        Returns
        -------
        Verification
            The faults that were found. A fault is not raised as an error.

        Examples
        --------
        >>> archive.verify().faults
        []
        """
        from cytoarchive.maintenance.verify import verify

        return verify(self._store(), self._progress)

    def backup(self, folder: File) -> Backup:
        """Copy the archive as it is at one moment, while it stays in use.

        The copy is an archive too. If the folder holds an earlier copy, only what differs is
        copied.

        Parameters
        ----------
        folder : path
            A new or empty folder, or an earlier copy of this archive.

        Returns
        -------
        Backup
            The numbers of files that were copied, checked and deleted.

        Raises
        ------
        InputError
            If the folder holds something else, or if one of the two folders is inside the other.
        StoreError
            If a file of the archive is missing or altered. No backup is made then.

        Examples
        --------
        >>> backup = archive.backup("lab-copy")
        >>> cytoarchive.Archive("lab-copy").info().samples
        54
        """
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
        """Write samples to a new folder, with a sheet `samples.csv` that describes them.

        By default the values are compensated and linear, and ids are replaced by pseudonyms.

        Parameters
        ----------
        folder : path
            A new or empty folder outside the archive.
        format : str, default "fcs"
            `fcs`, `parquet`, `csv`, `anndata` or `original`. Originals are never de-identified.
        samples, cases : str or list of str, optional
            The ids of the samples, and of whole cases. By default all are selected.
        where : str, optional
            A SQL condition on `cohort` that narrows the selection.
        population : str, optional
            Write only the events of this population.
        identified : bool, default False
            Keep the ids, all the case's columns, the instrument and the date.
        scaled : bool, default False
            Write the values on the common scale.
        columns : str or list of str, optional
            Columns of `cohort` for the sheet, besides `diagnosis` and `specimen`.

        Returns
        -------
        Report
            An outcome for each sample, whose `source` is the file that was written.

        Raises
        ------
        InputError
            If the folder is not empty, no sample is selected, or an id, column, population or
            format does not exist.
        QueryError
            If `where` is not a valid condition.

        Examples
        --------
        >>> len(archive.export("shared", where="diagnosis = 'B-ALL'").outcomes)
        31
        """
        from cytoarchive.maintenance.export import Export

        export = Export(Path(folder), format, population, identified, scaled, as_list(columns))
        return export.run(self._store(), Selection(samples, cases, where=where), self._progress)

    def remove(
        self, *, samples: Ids = None, cases: Ids = None, patients: Ids = None, dry_run: bool = False
    ) -> Removal:
        """Erase samples, cases or patients. This cannot be undone.

        Their files, rows and logged values are deleted, and whatever was fitted on them is fitted
        again. A backup keeps them until it is updated.

        Parameters
        ----------
        samples, cases, patients : str or list of str, optional
            The ids of what to erase.
        dry_run : bool, default False
            Only list what would be erased.

        Returns
        -------
        Removal
            The ids of the samples and cases.

        Raises
        ------
        InputError
            If nothing is named, or an id does not exist.

        Examples
        --------
        >>> archive.remove(patients="P001", dry_run=True).sample_ids
        ['sim01']
        """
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
        """Find the archived cases that are nearest to one new case. The case is not stored.

        With one tube, samples are ranked. With several, whole cases are. The archive's gates and
        classifiers are applied to the tubes too.

        Parameters
        ----------
        *tubes : path, DataSet or data frame
            The tubes of the case, or a list of them. `from_array` makes a tube from an array.
        k : int, default 10
            The number of neighbours to list.
        where : str, optional
            A SQL condition on `cohort` that selects the samples to compare with.
        population : str, default "all"
            Compare only the events of this population. It is indexed at its first use.
        exact : bool, default False
            Compute the exact divergence from every sample, and not only from a shortlist. This is
            slower.
        transform : str, optional
            `auto`, `arcsinh` or `logicle`; or `none` for values that are already transformed. By
            default a tube is read as `add` would read it.
        range : float, optional
            The instrument's highest value. It replaces the one in the file.
        spillover : path or str, optional
            A CSV or FCS file with the spillover matrix; `file` for the tube's own matrix; or
            `none`. By default a tube is compensated like the archived files of its instrument and
            protocol.
        markers : dict, optional
            The marker that each detector or label measures.
        gate : path, optional
            A labels file or a gate file that selects `population` in the new tube.
        batch : str, optional
            The case's batch, or `none` for a new batch, if `batch.correct` is in use. By default
            the archive infers it.
        reasons : bool, default True
            Explain how each of the first 50 neighbours is similar and different.
        plot : path or bool, optional
            Plot the events over those of the five nearest neighbours. A path ending in .png, .svg
            or .pdf is written. True puts the figure in the result.
        dots : bool, default False
            Put some events of each tube in the result, encoded for the web pages.

        Returns
        -------
        Matches
            The neighbours and the probable diagnoses. Where there are no grounds for diagnoses,
            `withheld` says why.

        Raises
        ------
        InputError
            If a tube cannot be read, shares no stain or no scale with any archived sample, or lacks
            the population.
        QueryError
            If `where` is not a valid condition.

        Examples
        --------
        >>> matches = archive.lookup("new.fcs", k=3)
        >>> matches.diagnoses[0].diagnosis
        'B-ALL'
        >>> matches.to_pandas()["rank"].tolist()
        [1, 2, 3]
        """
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
        """Find the cases that are nearest to an archived sample or case.

        Parameters
        ----------
        id : str
            A sample's id or, if no sample has it, a case's id.
        case : bool, default False
            Read `id` as a case's id, even if a sample has the same id.
        k : int, default 10
            The number of neighbours to list.
        where : str, optional
            A SQL condition on `cohort` that selects the samples to compare with.
        population : str, default "all"
            Compare only the events of this population. It is indexed at its first use.
        exact : bool, default False
            Compute the exact divergence from every sample, and not only from a shortlist. This is
            slower.
        reasons : bool, default True
            Explain how each of the first 50 neighbours is similar and different.
        plot : path or bool, optional
            Plot the events over those of the five nearest neighbours. A path ending in .png, .svg
            or .pdf is written. True puts the figure in the result.

        Returns
        -------
        Matches
            The neighbours and the probable diagnoses. Where there are no grounds for diagnoses,
            `withheld` says why.

        Raises
        ------
        InputError
            If the id or the population does not exist, or if the sample is a control or has too few
            events.
        QueryError
            If `where` is not a valid condition.

        Examples
        --------
        >>> matches = archive.similar("sim01", k=3, where="age < 18", plot=True)
        >>> len(matches.neighbors)
        3
        >>> matches.figure.savefig("nearest.png")
        """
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
        return replace(search.matches, figure=kept_or_saved(figure, plot))

    def find(
        self,
        phenotype: str,
        *,
        min_percent: float = 1,
        of: str | None = None,
        where: str | None = None,
        thresholds: Mapping[str, float | str | None] | None = None,
    ) -> Found:
        """Find the samples that have events of some phenotype. Every event is counted.

        Parameters
        ----------
        phenotype : str
            Markers with levels or bounds, and populations, such as `CD19+ CD45dim CD34>500
            debris-`.
        min_percent : float, default 1
            The lowest percentage that counts as found.
        of : str, optional
            The denominator: another phenotype, or a population. By default it is all events.
        where : str, optional
            A SQL condition on `cohort` that selects the samples.
        thresholds : dict, optional
            Thresholds for this search only, as `set_thresholds` takes them.

        Returns
        -------
        Found
            The samples that reach the percentage, those that do not, and those that were not
            measured.

        Raises
        ------
        InputError
            If the phenotype cannot be read or names an unknown marker, or if `min_percent` is not
            from 0 to 100.
        QueryError
            If `where` is not a valid condition.

        Examples
        --------
        >>> found = archive.find("CD19+ CD10+ CD45dim", min_percent=20)
        >>> found.hits[0].diagnosis
        'B-ALL'
        """
        from cytoarchive.search.find import Phenotype, find

        return find(self._store(), Phenotype(phenotype, of, min_percent, where, thresholds))

    def thresholds(self) -> RowList[ThresholdRow]:
        """List where each marker is positive, dim and bright.

        Returns
        -------
        list of ThresholdRow
            A row for each panel, scale, marker and range.
        """
        from cytoarchive.search.thresholds import threshold_rows

        return RowList(threshold_rows(self._store()), ThresholdRow)

    def set_thresholds(
        self, values: Mapping[str, float | str | None], *, panel: str | None = None
    ) -> None:
        """Set the thresholds that `find` uses, in place of those from the data.

        Parameters
        ----------
        values : dict
            A number in the units of `events` for each key. `CD19` sets where positive starts,
            `CD45dim` where dim ends, and `CD38bright` where bright starts. None removes your
            threshold.
        panel : str, optional
            The id of one panel. By default the thresholds hold for all panels.

        Raises
        ------
        InputError
            If a marker or the panel does not exist, or a value is not a number.

        Examples
        --------
        >>> archive.set_thresholds({"CD19": 500})
        >>> [row["positive_from"] for row in archive.thresholds() if row["marker"] == "CD19"]
        [500.0]
        """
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
        """Measure how often a search finds cases with the same label.

        Each case, up to 2,000, is searched among the cases of the other patients.

        Parameters
        ----------
        label : str, default "diagnosis"
            The column of `cohort` to predict.
        where : str, optional
            A SQL condition on `cohort` that selects the samples.
        population : str, default "all"
            Compare only the events of this population. It is indexed at its first use.
        exact : bool, default False
            Compute the exact divergence from every sample, and not only from a shortlist. This is
            slower.

        Returns
        -------
        Evaluation
            The scores, and each case's result.

        Raises
        ------
        InputError
            If the column does not exist or has fewer than two values, or if no case can be scored.
        QueryError
            If `where` is not a valid condition.

        Examples
        --------
        >>> evaluation = archive.evaluate("diagnosis")
        >>> evaluation.n_cases, evaluation.accuracy > 0.8
        (54, True)
        """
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
        """List the values of the columns that are read for the state of disease.

        Returns
        -------
        list of StateRow
            A row for each column and value.
        """
        from cytoarchive.search.diagnoses import list_states

        return RowList(list_states(self._store()), StateRow)

    def vocabulary(self) -> RowList[VocabularyRow]:
        """List every value, column and diagnosis that has a meaning.

        Returns
        -------
        list of VocabularyRow
            Your own terms, and then the built-in ones.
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
        """Set synonyms of diagnoses, and extend the vocabulary. An empty meaning removes a rule.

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
        """Return the places of the samples on the map of similar samples, without drawing it.

        Parameters
        ----------
        color : str, default "diagnosis"
            The column of `cohort` to colour the samples by, or `cluster`.
        population : str, default "all"
            Map the samples by the events of this population.
        where : str, optional
            A SQL condition on `cohort` that selects the samples.

        Returns
        -------
        list of list of MapPointRow
            The samples of each search index, the largest first. Each has a separate map.

        Raises
        ------
        InputError
            If the column does not exist, or no selected sample is on a map.
        QueryError
            If `where` is not a valid condition.
        """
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
        """Draw the FINE map, on which similar samples are close together.

        Parameters
        ----------
        output : path, optional
            The .png, .svg or .pdf file to write.
        color : str, default "diagnosis"
            The column of `cohort` to colour the samples by, or `cluster`.
        population : str, default "all"
            Map the samples by the events of this population.
        panel : str, optional
            The id of one panel. By default each panel gets a map.
        where : str, optional
            A SQL condition on `cohort` that selects the samples.
        place : list of path, optional
            Files to mark on the map. They are not stored.

        Returns
        -------
        matplotlib.figure.Figure or list of str
            Without `output`, the figure; any warnings go through Python's `warnings` module. With
            `output`, the warnings.

        Raises
        ------
        InputError
            If the column does not exist, no selected sample is on a map, or no archived sample has
            the panel of a file in `place`.
        QueryError
            If `where` is not a valid condition.

        Examples
        --------
        >>> figure = archive.map(color="age")
        >>> figure.savefig("map.pdf")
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
        """Run one SQL query. It cannot change the archive or read outside it.

        Parameters
        ----------
        query : str
            One DuckDB query. `schema` lists the views.
        parameters : list or dict, optional
            The values for each `?`, or for each `$name`.

        Returns
        -------
        pyarrow.Table
            The result. Its `to_pandas` and `to_pylist` convert it.

        Raises
        ------
        QueryError
            If the query is wrong, would write, or exceeds the archive's limits on time or memory.

        Examples
        --------
        >>> query = "select count(*) as n from case_cohort where diagnosis = ?"
        >>> archive.sql(query, ["B-ALL"]).to_pylist()
        [{'n': 31}]
        """
        return table(self._for_query(query, parameters), query, parameters)

    def sql_rows(self, query: str, parameters: Parameters = None) -> AbstractContextManager[Rows]:
        """Run one SQL query, and give its rows one by one. Use this for a very large result.

        Parameters
        ----------
        query : str
            One DuckDB query. `schema` lists the views.
        parameters : list or dict, optional
            The values for each `?`, or for each `$name`.

        Returns
        -------
        context manager
            It gives the columns' names and an iterator of tuples. Read the rows inside the `with`
            block.

        Raises
        ------
        QueryError
            If the query is wrong, would write, or exceeds the archive's limits on time or memory.

        Examples
        --------
        >>> with archive.sql_rows("select sample_id from samples order by 1") as (names, rows):
        ...     print(names, next(rows))
        ['sample_id'] ('sim01',)
        """
        return rows(self._for_query(query, parameters), query, parameters)

    def info(self) -> Info:
        """Count what the archive holds.

        Returns
        -------
        Info
            The totals, and the counts of each panel, diagnosis and quality flag.

        Examples
        --------
        >>> archive.info().cases
        54
        """
        from cytoarchive.maintenance.info import info

        return info(self._store())

    def schema(self) -> dict[str, dict[str, str]]:
        """List the views that SQL can read.

        Returns
        -------
        dict
            For each view's name, a dictionary from its columns' names to their SQL types.
        """
        query = """SELECT table_name, column_name, data_type FROM duckdb_columns()
            WHERE database_name = 'archive' AND schema_name = 'main' ORDER BY 1, column_index"""
        views: dict[str, dict[str, str]] = {}
        with self._store().reading() as db:
            for view, name, kind in db.execute(query).fetchall():
                views.setdefault(view, {})[name] = kind
        return views

    def reports(self) -> RowList[ReportListingRow]:
        """List the reports that `report` can run.

        Returns
        -------
        list of ReportListingRow
            The shipped reports, and those in the archive's `reports` folder.
        """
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
        """Run a report on the cohort or on one case.

        Parameters
        ----------
        name : str or pathlib.Path, optional
            A report's name as a string, or a .sql file as a `Path`. By default it is `summary`, or
            `case` if a case is given.
        case : str, optional
            The id of the one case to report on.
        where : str, optional
            A SQL condition on `cohort` that selects the samples to list. With `case`, it selects
            those to compare the case with.
        parameters : dict, optional
            The value of each of the report's parameters.
        output : path, optional
            Also write the report to this .html, .csv or .xlsx file. This is logged.
        charts : bool, default False
            Draw the charts into the result, even if no HTML is written.
        neighbors : bool, default True
            In a case's report, list the nearest cases.

        Returns
        -------
        Document
            The report's tables.

        Raises
        ------
        InputError
            If the report, the case or a parameter does not exist, a parameter has no value, or the
            file cannot be written.
        QueryError
            If `where` or one of the report's queries is wrong.

        Examples
        --------
        >>> document = archive.report("summary", output="summary.html")
        >>> document.sections[0].records()[0]["cases"]
        54
        """
        from cytoarchive.reports.running import ReportRequest, report

        request = ReportRequest(name, case, where, dict(parameters or {}), charts, neighbors)
        return report(self._store(), request, Path(output) if output else None)

    def dots(self, sample_id: str, *, population: str = "all") -> Dots:
        """Select some of a sample's events at random, for your own plots.

        Parameters
        ----------
        sample_id : str
            The sample.
        population : str, default "all"
            The population that the result's `values` are from. If the sample does not have it, they
            are from all events.

        Returns
        -------
        Dots
            At most about 20,000 events, and about 3,000 of each population, on the common scale.

        Raises
        ------
        InputError
            If the sample does not exist.
        """
        from cytoarchive.search.dots import dots_of_sample

        return dots_of_sample(self._store(), sample_id, population)

    def serve(
        self,
        *,
        watch: File | None = None,
        port: int = 8642,
        host: str = "127.0.0.1",
        hosts: Sequence[str] = (),
        tokens: File | None = None,
        transform: str | None = None,
        spillover: File | None = None,
        date_order: str | None = None,
        max_upload: int = 2000,
        max_seconds: int = 30,
        max_memory: int = 1000,
        max_rows: int = 100_000,
        ready: Callable[[Addresses], None] | None = None,
    ) -> None:
        """Serve the web pages and the HTTP API, until the program is interrupted.

        The connection is not encrypted. Use TLS for other machines.

        Parameters
        ----------
        watch : path, optional
            A folder whose new files and sheets are added.
        port : int, default 8642
            The port to listen on. 0 chooses a free one.
        host : str, default "127.0.0.1"
            The address to listen on.
        hosts : list of str, optional
            The host names that users type. They are needed if `host` is not this machine's loopback
            address.
        tokens : path, optional
            A TOML file of users' tokens. Without it, each start makes new tokens.
        transform, spillover, date_order : optional
            As in `add`, for the files in the watched folder.
        max_upload : int, default 2000
            The largest upload in one request, in megabytes.
        max_seconds, max_memory, max_rows : int
            The limits on one query: by default 30 seconds, 1,000 megabytes and 100,000 rows.
        ready : callable, optional
            Called once, when connections are accepted. Its argument has `owner` and `viewer`: the
            addresses that sign a browser in. By default they are printed.

        Raises
        ------
        InputError
            If the port is in use, the file of tokens cannot be used, or an option is not valid.
        """
        from cytoarchive.web.app import serve

        serve(
            self,
            watch=watch,
            port=port,
            host=host,
            hosts=hosts,
            tokens=tokens,
            transform=transform,
            spillover=spillover,
            date_order=date_order,
            max_upload=max_upload,
            max_seconds=max_seconds,
            max_memory=max_memory,
            max_rows=max_rows,
            ready=ready or partial(print, flush=True),
        )

    def record_download(self, kind: str, query: str) -> None:
        """Write in the audit log that a query's result was given to someone as a file.

        Parameters
        ----------
        kind : str
            The type of the file, such as `csv`.
        query : str
            The SQL. Constants that could name a person are masked in the log.
        """
        self._store().record_query("download", kind, query)


def _flat(arguments: Sequence[Any]) -> list[Any]:
    many = list | tuple | set | Iterator
    items = [item for a in arguments for item in (a if isinstance(a, many) else [a])]
    if not items:
        raise InputError("no file was given; name at least one file")
    return items


def _complete(report: Report) -> Report:
    if report.having("refused"):
        raise PartlyRefused(report)
    return report
