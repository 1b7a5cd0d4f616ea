"""The `batch` commands in Python."""

from __future__ import annotations

from cytoarchive.command_groups.access import CommandGroup
from cytoarchive.result_rows import BatchEffectRow
from cytoarchive.results import Report
from cytoarchive.store.selection import Ids, as_list
from cytoarchive.tabular import RowList


class BatchEffects(CommandGroup):
    """The `batch` commands of an archive, as `archive.batch`."""

    def show(self, columns: Ids = None, *, population: str = "all") -> RowList[BatchEffectRow]:
        """Measure how often a sample's nearest neighbour is from the same batch.

        Parameters
        ----------
        columns : str or list of str, optional
            Columns of `cohort`. By default they are those for instrument, site, date and diagnosis
            that have more than one value.
        population : str, default "all"
            Compare only the events of this population. It is indexed at its first use.

        Returns
        -------
        list of BatchEffectRow
            A row for each column, the strongest effect first.

        Raises
        ------
        InputError
            If a column does not exist.

        Examples
        --------
        >>> [effect] = archive.batch.show("collected")
        >>> effect["strength"] < 0.5
        True
        """
        from cytoarchive.search.effects import batch_effects

        effects = batch_effects(self._indexed(population), as_list(columns), population)
        return RowList(effects, BatchEffectRow)

    def correct(self, column: str, *, reference: str | None = None) -> Report:
        """Correct searches and their maps for a batch effect. Stored events do not change.

        Samples that are added later are corrected too. This replaces any earlier correction.

        Parameters
        ----------
        column : str
            The column of `cohort` that names the batches. Dates are grouped by month.
        reference : str, optional
            A SQL condition on `cohort` that selects the samples to fit the correction on, such as
            the normal ones. By default all are used.

        Returns
        -------
        Report
            Any warnings.

        Raises
        ------
        InputError
            If the column does not exist, is `diagnosis`, has only one value, or differs for most
            samples.
        QueryError
            If `reference` is not a valid condition.
        """
        from cytoarchive.index.batches import correct_for

        return correct_for(self._store(), column, reference, self._progress)

    def drop(self) -> Report:
        """Remove the batch correction.

        Returns
        -------
        Report
            Any warnings.
        """
        from cytoarchive.index.batches import correct_for

        return correct_for(self._store(), None, None, self._progress)
