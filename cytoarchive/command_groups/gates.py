"""The `gate` commands in Python."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from cytoarchive.command_groups.access import CommandGroup, File, kept_or_saved
from cytoarchive.results import GateEvaluation, Report
from cytoarchive.store.selection import Ids, Selection, as_list


class Gates(CommandGroup):
    """The `gate` commands of an archive, as `archive.gates`."""

    def import_(
        self,
        *files: File,
        samples: Ids = None,
        where: str | None = None,
        prefix: str = "",
        name: str | None = None,
        panel: bool = False,
        replace: bool = False,
    ) -> Report:
        """Import populations from files, or a gate that was trained in another archive.

        Parameters
        ----------
        *files : path
            Labels files, Gating-ML files, FlowJo workspaces, FACSDiva experiments, trained gates as
            .json, or folders of these.
        samples : str or list of str, optional
            The samples that the populations are for. By default a labels file, a workspace or an
            experiment finds its own samples, and Gating-ML holds for every sample that has its
            channels, now and later.
        where : str, optional
            A SQL condition on `cohort` that selects those samples.
        prefix : str, optional
            A text to put before each population's name.
        name : str, optional
            The name for a trained gate. By default it is the file's name.
        panel : bool, default False
            Use a workspace's gates for every sample that has their channels, now and later. With a
            selection, the selected samples say which markers those channels measure.
        replace : bool, default False
            Replace gates that have the same names. Their earlier versions can be restored.

        Returns
        -------
        Report
            The samples that were rebuilt, and any warnings.

        Raises
        ------
        InputError
            If a file cannot be read or does not fit its sample, or if a name is that of another
            column. Nothing is imported then.
        QueryError
            If `where` is not a valid condition.

        Examples
        --------
        >>> len(archive.gates.import_("labels").outcomes)
        4
        """
        from cytoarchive.populations.gates import import_files
        from cytoarchive.populations.importing import ImportRequest

        request = ImportRequest(
            Selection(samples, where=where), prefix, for_panel=panel, may_replace=replace
        )
        return self._edit(import_files, [Path(file) for file in files], request, name)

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
        replace: bool = False,
    ) -> Report:
        """Define a population by a SQL condition on each event.

        Without `samples` or `where`, it also applies to samples that are added later.

        Parameters
        ----------
        name : str
            The population's name, which becomes a column of `events`.
        condition : str
            A condition on the columns of `events`, such as `CD19 > 2000 and not debris`.
        scaled : bool, default False
            The condition uses the common scale of `scaled_events`, and not linear values.
        parent : str, optional
            Use only the events of this population. Percentages are then of the parent.
        samples : str or list of str, optional
            The ids of the samples. By default all are selected.
        where : str, optional
            A SQL condition on `cohort` that selects the samples.
        scale_of : str, optional
            The id of a sample that has the scale of the condition's numbers. By default the archive
            chooses the scale that the numbers suit. Samples on other scales get no result.
        replace : bool, default False
            Replace a gate that has this name. Its earlier version can be restored.

        Returns
        -------
        Report
            The samples that were rebuilt, and any warnings.

        Raises
        ------
        InputError
            If the name is that of another column, the parent does not exist, or the samples lack
            the condition's columns.
        QueryError
            If `condition` or `where` is not valid SQL.

        Examples
        --------
        >>> report = archive.gates.define("precursors", "CD19 > 1000 and CD10 > 3000")
        >>> archive.sql("select count(precursors_pct) as n from cohort").to_pylist()
        [{'n': 54}]
        """
        from cytoarchive.populations.defining import NewGate, define

        request = NewGate(name, parent, Selection(samples, where=where), scale_of, replace)
        return self._edit(define, request, condition, scaled)

    def draw(
        self,
        name: str,
        channels: tuple[str, str],
        polygon: Sequence[tuple[float, float]],
        *,
        parent: str | None = None,
        samples: Ids = None,
        scale_of: str | None = None,
        replace: bool = False,
    ) -> Report:
        """Define a population by a polygon on two channels.

        Without `samples`, it also applies to samples that are added later.

        Parameters
        ----------
        name : str
            The population's name, which becomes a column of `events`.
        channels : pair of str
            The channels on the x axis and the y axis.
        polygon : list of pairs of float
            From 3 to 200 corners, on the common scale of `scaled_events`.
        parent : str, optional
            Use only the events of this population. Percentages are then of the parent.
        samples : str or list of str, optional
            The ids of the samples. By default all are selected.
        scale_of : str, optional
            The id of the sample that the polygon was drawn on. By default the archive chooses the
            scale that the corners suit. Samples on other scales get no result.
        replace : bool, default False
            Replace a gate that has this name. Its earlier version can be restored.

        Returns
        -------
        Report
            The samples that were rebuilt, and any warnings.

        Raises
        ------
        InputError
            If the polygon is not valid, the name is that of another column, or the parent does not
            exist.
        QueryError
            If no sample has one of the channels.
        """
        from cytoarchive.populations.defining import NewGate, draw

        request = NewGate(name, parent, Selection(samples), scale_of, replace)
        return self._edit(draw, request, channels, polygon)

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
        """Train an SVM gate on labels.

        The gate is applied to every specimen that has its channels, including those that are added
        later. Training again with the same name replaces it.

        Parameters
        ----------
        name : str
            The population's name, which becomes a column of `events`.
        labels : str
            The population, or the labels with classes, to learn.
        where : str, optional
            A SQL condition on `cohort` that selects among the labelled samples.
        parent : str, optional
            Use only the events of this population. Percentages are then of the parent.
        channels : str or list of str, optional
            The channels to use. By default they are the markers and scatter that all the labelled
            samples have.
        gammas : list of float, optional
            The values of the SVM's γ to try. By default four are tried.
        costs : list of float, optional
            The values of the SVM's C to try. By default three are tried.

        Returns
        -------
        Report
            The samples that were rebuilt, and any warnings.

        Raises
        ------
        InputError
            If no selected sample has the labels, the samples share no marker, or the name is that
            of another column.
        QueryError
            If `where` is not a valid condition.

        Examples
        --------
        >>> report = archive.gates.import_("labels")
        >>> report = archive.gates.train("svm", labels="blast")
        >>> archive.sql("select count(svm_pct) as n from cohort").to_pylist()
        [{'n': 54}]
        """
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
        """Train a gate, and score it on patients that it was not trained on. Nothing is stored.

        Parameters
        ----------
        labels : str
            The population, or the labels with classes, to learn.
        where : str, optional
            A SQL condition on `cohort` that selects among the labelled samples.
        parent : str, optional
            Use only the events of this population. Percentages are then of the parent.
        channels : str or list of str, optional
            The channels to use. By default they are the markers and scatter that all the labelled
            samples have.
        gammas : list of float, optional
            The values of the SVM's γ to try. By default four are tried.
        costs : list of float, optional
            The values of the SVM's C to try. By default three are tried.
        test : str, optional
            A SQL condition on `cohort` that selects the samples to test on. By default each patient
            is held out in turn.
        splits : int, default 10
            How many random halves of the patients give the summary's intervals. None are used with
            `test`, or with fewer than three patients.
        replicates : str, default "case_id"
            The column of `cohort` in which replicates have the same value.
        by_class : bool, default False
            For labels with classes, give a row for each sample and class.
        plot : path or bool, optional
            Plot the events where the gate and the labels disagree. A path ending in .png, .svg or
            .pdf is written. True puts the figure in the result.

        Returns
        -------
        GateEvaluation
            The scores of each held-out sample, and their summary.

        Raises
        ------
        InputError
            If no selected sample has the labels, all are from one patient, or `test` selects none
            or all of them.
        QueryError
            If `where` or `test` is not a valid condition.

        Examples
        --------
        >>> report = archive.gates.import_("labels")
        >>> evaluation = archive.gates.evaluate(labels="blast", test="sample_id = 'sim01'")
        >>> [row["sample_id"] for row in evaluation.samples]
        ['sim01']
        """
        from cytoarchive.populations.evaluation import GateEvaluator
        from cytoarchive.populations.training import TrainingRequest

        request = TrainingRequest(labels, where, parent, as_list(channels), gammas, costs)
        trial = GateEvaluator(test, splits, replicates, by_class, bool(plot))
        evaluation = trial.run(self._store(), request, self._progress)
        if not plot or evaluation.figure is None:
            return evaluation
        return dataclasses.replace(evaluation, figure=kept_or_saved(evaluation.figure, plot))

    def tree(self) -> list[dict[str, Any]]:
        """List the gates, each followed by its children.

        Returns
        -------
        list of dict
            The rows of the view `gate_tree`, each with its `depth` in the tree.
        """
        from cytoarchive.populations.tree import tree_rows

        return tree_rows(self._store())

    def show(self, name: str, *, sample: str | None = None) -> dict[str, Any]:
        """Return a gate's definition.

        Parameters
        ----------
        name : str
            The gate's name.
        sample : str, optional
            The id of a sample, for the gate as it is adjusted there.

        Returns
        -------
        dict
            Its `name`, `parent` and `source`, with its `shape` or `condition` if it has one.

        Raises
        ------
        InputError
            If there is no such gate, or it differs between samples and none is given.
        """
        from cytoarchive.populations.tree import describe

        return describe(self._store(), name, sample)

    def edit(
        self,
        name: str,
        *,
        shape: Mapping[str, Any] | None = None,
        condition: str | None = None,
        parent: str | None = None,
        samples: Ids = None,
        where: str | None = None,
    ) -> Report:
        """Change a gate's shape, condition or parent. Its children follow.

        Parameters
        ----------
        name : str
            The gate's name.
        shape : dict, optional
            The new shape, in the form that `show` returns under `shape`.
        condition : str, optional
            The new SQL condition.
        parent : str, optional
            The new parent. An empty text means all events.
        samples : str or list of str, optional
            Adjust the gate for these samples only. By default it changes for its panel, and samples
            that were adjusted before keep their shape.
        where : str, optional
            A SQL condition on `cohort` that selects those samples.

        Returns
        -------
        Report
            The samples that were rebuilt, and any warnings.

        Raises
        ------
        InputError
            If the gate does not exist, is trained or is labels, or would need itself.
        QueryError
            If `condition` or `where` is not valid SQL.
        """
        from cytoarchive.populations.editing import GateChanges, edit

        changes = GateChanges(shape, condition, parent)
        return self._edit(edit, name, changes, Selection(samples, where=where))

    def rename(self, name: str, new_name: str) -> Report:
        """Rename a gate or labels, also in the gates that use it.

        Parameters
        ----------
        name : str
            Its name.
        new_name : str
            Its new name, which becomes its column of `events`.

        Returns
        -------
        Report
            The samples that were rebuilt, and any warnings.

        Raises
        ------
        InputError
            If the gate does not exist, or the new name is that of another gate or column.
        """
        from cytoarchive.populations.editing import rename

        return self._edit(rename, name, new_name)

    def history(self, name: str | None = None) -> list[dict[str, Any]]:
        """List the versions of gates, with their authors. Dropped gates are included.

        Parameters
        ----------
        name : str, optional
            List only this gate's versions.

        Returns
        -------
        list of dict
            The rows of the view `gate_history`.

        Raises
        ------
        InputError
            If no gate has or had this name.
        """
        from cytoarchive.populations.tree import history_rows

        return history_rows(self._store(), name)

    def restore(self, name: str, version: int | None = None) -> Report:
        """Make an earlier version of a gate its next one.

        A dropped gate comes back with the gates that were dropped with it.

        Parameters
        ----------
        name : str
            The gate's name.
        version : int, optional
            A version from `history`. By default it is the one before the latest.

        Returns
        -------
        Report
            The samples that were rebuilt, and any warnings.

        Raises
        ------
        InputError
            If there is no such version, its parent is gone, or it is labels.
        """
        from cytoarchive.populations.editing import restore

        return self._edit(restore, name, version)

    def export(self, name: str | None, file: File, *, sample: str | None = None) -> list[str]:
        """Write gates as Gating-ML 2.0, or a trained gate as JSON for another archive.

        A trained gate's file holds some training events with noise added, and no ids.

        Parameters
        ----------
        name : str or None
            The gate's name. Gating-ML also gets its children and the gates that these need. With
            None it gets all gates.
        file : path
            The file to write. Its name must end in .xml, or in .json for a trained gate.
        sample : str, optional
            The id of a sample, for the gates as they are adjusted there.

        Returns
        -------
        list of str
            What had to be left out, and why.

        Raises
        ------
        InputError
            If there is no such gate, none can be written, or the file cannot be written.
        """
        from cytoarchive.populations.tree import export

        return export(self._store(), name, Path(file), sample)

    def drop(self, name: str, *, samples: Ids = None) -> Report:
        """Delete a gate or labels, with the drawn and imported gates below it.

        Parameters
        ----------
        name : str
            Its name.
        samples : str or list of str, optional
            Delete only these samples' adjustments or labels. The gate for their panel then holds
            for them again.

        Returns
        -------
        Report
            The samples that were rebuilt, and any warnings.

        Raises
        ------
        InputError
            If the name does not exist, or a condition, labels or a trained gate depends on it.
        """
        from cytoarchive.populations.editing import drop

        return self._edit(drop, name, Selection(samples))

    def missing(self, name: str) -> list[dict[str, str]]:
        """List the samples in which a gate has no result, with the reasons.

        Parameters
        ----------
        name : str
            A trained gate, imported labels or a condition.

        Returns
        -------
        list of dict
            The `sample_id` and the `reason` for each such sample.

        Raises
        ------
        InputError
            If there is no gate of that name.
        """
        from cytoarchive.populations.missing import missing_results

        return missing_results(self._store(), name)

    def index(self, *populations: str) -> Report:
        """Index populations now, so that their first search does not wait.

        Each index is kept up to date from then on.

        Parameters
        ----------
        *populations : str
            The names of populations that gates or labels select.

        Returns
        -------
        Report
            The samples that were indexed, and any warnings.

        Raises
        ------
        InputError
            If no gate or labels give such a population.
        """
        from cytoarchive.populations.gates import index

        return self._edit(index, populations)

    def set_limits(self, *, detection: int, quantification: int) -> None:
        """Set the laboratory's limits for reporting MRD.

        Parameters
        ----------
        detection : int
            The fewest events that count as detected. It is 20 in a new archive.
        quantification : int
            The fewest events that are quantified. It is 50 in a new archive.

        Raises
        ------
        InputError
            If `detection` is below 1 or above `quantification`.
        """
        from cytoarchive.populations.gates import set_limits

        set_limits(self._store(), detection, quantification)
