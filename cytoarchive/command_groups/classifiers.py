"""The `classif1` commands in Python."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from cytoarchive.command_groups.access import CommandGroup, File, kept_or_saved
from cytoarchive.result_rows import MaskRow
from cytoarchive.results import Comparison, Figure, Training
from cytoarchive.store.selection import Ids, as_list
from cytoarchive.tabular import RowList


class Classifiers(CommandGroup):
    """The `classif1` commands of an archive, as `archive.classif1`."""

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
        """Train a CLASSIF1 classifier, and classify every case, including those added later.

        Parameters
        ----------
        name : str
            The classifier's name, which becomes a column of `cohort`. A classifier with this name
            is replaced.
        label : str
            The column of `cases` that holds the classes.
        reference : str or number
            The class whose percentiles are the thresholds, such as the normal cases.
        where : str, optional
            A SQL condition on `cohort` that selects the cases to learn from.
        reference_where : str, optional
            A further condition, for the reference cases only.
        columns : str or list of str, optional
            The features to choose from, as names or as patterns such as `CD*`. By default all are
            tried.
        percentiles : list of float, optional
            The thresholds to try: 10 means the 10th and 90th percentiles. By default seven from 1
            to 30 are tried.
        max_columns : int, default 25
            The largest number of features to keep.

        Returns
        -------
        Training
            The cross-validated accuracy, and the features that were kept.

        Raises
        ------
        InputError
            If the label, the reference or a feature does not exist, or there are too few cases. It
            needs 10 reference cases, and 3 of another class.
        QueryError
            If `where` or `reference_where` is not a valid condition.

        Examples
        --------
        >>> training = archive.classif1.train(
        ...     "leukaemia", label="diagnosis", reference="hematogones", max_columns=5
        ... )
        >>> training.balanced_accuracy > 0.8
        True
        >>> len(archive.classif1.show("leukaemia")) == len(training.columns)
        True
        """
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
        """List a classifier's features, thresholds and masks.

        Parameters
        ----------
        name : str
            The classifier's name.
        case : str, optional
            The id of a case to compare with the masks.
        picture : path, optional
            Also write the figure of `plot` to this .png, .svg or .pdf file.

        Returns
        -------
        list of dict
            A row for each feature, with `feature`, `percentiles`, `low`, `high`, and a sign for
            each class under a key such as `AML mask`. With `case`, it also has `value`, `sign` and
            `agrees_with`.

        Raises
        ------
        InputError
            If the classifier or the case does not exist, or the picture cannot be written.
        """
        from cytoarchive.classify.patterns import show

        if picture:
            kept_or_saved(self.plot(name, case=case), picture)
        return RowList(show(self._store(), name, case))

    def plot(self, name: str, *, case: str | None = None) -> Figure:
        """Draw a classifier's masks beside the signs of the archive's cases.

        Parameters
        ----------
        name : str
            The classifier's name.
        case : str, optional
            The id of a case to show separately.

        Returns
        -------
        matplotlib.figure.Figure
            The triple matrix.

        Raises
        ------
        InputError
            If the classifier or the case does not exist.
        """
        from cytoarchive.classify.patterns import figure

        return figure(self._store(), name, case)

    def export(self, name: str, file: File) -> None:
        """Write a classifier to a file that another laboratory can import. It holds no case.

        Parameters
        ----------
        name : str
            The classifier's name.
        file : path
            The file to write. Its name must end in .json.

        Raises
        ------
        InputError
            If the classifier does not exist, or the file cannot be written.
        """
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
        """Import another laboratory's classifier, and classify every case.

        The masks are kept, and the thresholds are taken from this archive's reference cases.

        Parameters
        ----------
        file : path
            A file that `export` wrote.
        name : str, optional
            The classifier's name here. By default it is the file's name.
        label : str, default "diagnosis"
            The column of `cases` that holds the classes.
        reference : str or number, optional
            The reference class here. By default it has the same name as in the file.
        where : str, optional
            A SQL condition on `cohort` that selects among the reference cases.

        Returns
        -------
        list of str
            Any warnings.

        Raises
        ------
        InputError
            If the file cannot be read, or the archive lacks its features or has too few reference
            cases.
        QueryError
            If `where` is not a valid condition.
        """
        from cytoarchive.classify.learning_set import LearningSet
        from cytoarchive.classify.training import import_classifier

        return import_classifier(
            self._store(), Path(file), name, LearningSet(label, str(reference), where, None)
        )

    def compare(self, first: File, second: File) -> Comparison:
        """Compare two classifiers and their reference groups.

        Parameters
        ----------
        first, second : str or path
            Each is a classifier's name, or a .json file that `export` wrote.

        Returns
        -------
        Comparison
            How their masks, calls and reference groups agree.

        Raises
        ------
        InputError
            If a classifier does not exist, or a file cannot be read.
        """
        from cytoarchive.classify.patterns import compare

        return compare(self._store(), str(first), str(second))

    def drop(self, name: str) -> None:
        """Delete a classifier and its calls.

        Parameters
        ----------
        name : str
            The classifier's name.

        Raises
        ------
        InputError
            If the classifier does not exist.
        """
        from cytoarchive.classify.training import drop

        drop(self._store(), name)
