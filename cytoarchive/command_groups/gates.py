"""The `gate` commands in Python."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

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
    ) -> Report:
        """Import populations from files, or a gate that was trained in another archive.

        Parameters
        ----------
        *files : path
            Labels files, Gating-ML files, FlowJo workspaces, trained gates as .json, or folders of
            these.
        samples : str or list of str, optional
            The samples that the populations are for. By default a labels file or a workspace finds
            its samples by their file names.
        where : str, optional
            A SQL condition on `cohort` that selects those samples.
        prefix : str, optional
            A text to put before each population's name.
        name : str, optional
            The name for a trained gate. By default it is the file's name.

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
        return replace(evaluation, figure=kept_or_saved(evaluation.figure, plot))

    def export(self, name: str, file: File) -> None:
        """Write a trained gate to a file that another archive can import.

        The file holds some training events with noise added, and no ids.

        Parameters
        ----------
        name : str
            The gate's name.
        file : path
            The file to write. Its name must end in .json.

        Raises
        ------
        InputError
            If no trained gate has this name, or the file cannot be written.
        """
        from cytoarchive.populations.gates import export

        export(self._store(), name, Path(file))

    def drop(self, name: str) -> Report:
        """Delete a trained gate, imported labels or a condition from all samples.

        Parameters
        ----------
        name : str
            Its name.

        Returns
        -------
        Report
            The samples that were rebuilt, and any warnings.

        Raises
        ------
        InputError
            If the name does not exist, or another gate depends on it.
        """
        from cytoarchive.populations.gates import drop

        return self._edit(drop, name)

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
