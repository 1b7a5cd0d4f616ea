"""The Archive's searches, and what tunes them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cytoarchive.facade.base import File, Folder, flat
from cytoarchive.results import Evaluation, Found, Matches
from cytoarchive.store.query import table

if TYPE_CHECKING:
    import pyarrow as pa

    from cytoarchive.formats.dataset import DataSet
    from cytoarchive.workflows.search.nearest import Search


class Searching(Folder):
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
        dots: bool = False,
    ) -> Matches:
        """The nearest cases to the tubes of one new case, and their gates. Nothing is stored."""
        from cytoarchive.formats.event_table import as_tube
        from cytoarchive.workflows.sample.recipe import choices
        from cytoarchive.workflows.search.arrival import Handling
        from cytoarchive.workflows.search.nearest import Options, lookup

        given = choices(spillover=spillover, markers=markers)
        handling = Handling(given, Path(gate) if gate else None, batch)
        options = Options(k, where, population, exact, reasons)
        search = lookup(self._store(), [*map(as_tube, flat(tubes))], handling, options)
        if dots:
            from cytoarchive.workflows.search.pictures import with_dots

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
        plot: File | None = None,
    ) -> Matches:
        """The nearest cases to an archived sample or case; with `case`, the id is no sample's."""
        from cytoarchive.workflows.search.nearest import Options, similar

        search = similar(
            self._store(), str(id), Options(k, where, population, exact, reasons), case
        )
        return self._plotted(search, population, plot)

    def _plotted(self, search: Search, population: str, plot: File | None) -> Matches:
        if plot:
            from cytoarchive.workflows.search.pictures import plot_neighbors

            plot_neighbors(self._store(), search, population, Path(plot))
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

        return find(self._store(), Phenotype(phenotype, of, min_percent, where, thresholds))

    def thresholds(self) -> list[dict[str, Any]]:
        """Where each panel's markers turn positive, dim and bright, in the units of `events`."""
        from cytoarchive.workflows.search.thresholds import threshold_rows

        return threshold_rows(self._store())

    def set_thresholds(
        self, values: Mapping[str, float | str | None], *, panel: str | None = None
    ) -> None:
        """For `CD19`, `CD45dim` or `CD38bright`: a number, or None to return to the data's."""
        from cytoarchive.workflows.search.thresholds import set_thresholds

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
        from cytoarchive.workflows.search.evaluate import evaluate
        from cytoarchive.workflows.search.nearest import Options

        options = Options(where=where, population=population, exact=exact)
        return evaluate(self._store(), label, options, self._progress)

    def diagnoses(self) -> pa.Table:
        """What each spelling of a diagnosis votes as."""
        from cytoarchive.workflows.search.synonyms import SPELLINGS

        return table(self._store(), SPELLINGS)

    def set_synonyms(self, meanings: Mapping[str, str]) -> list[str]:
        """Have diagnoses count as others; an empty meaning drops the rule. Returns any warnings."""
        from cytoarchive.workflows.search.synonyms import set_synonyms

        return set_synonyms(self._store(), meanings)

    def map_points(
        self, *, color: str = "diagnosis", population: str = "all", where: str | None = None
    ) -> list[list[dict[str, Any]]]:
        """What `map` draws: each index's samples, with their place and their `value`."""
        from cytoarchive.workflows.search.pictures import map_points

        return map_points(self._store(), color, population, None, where)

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

        store = self._store()
        new, warnings = places(store, [*map(Path, flat([place]))] if place else [], population)
        indexes = map_points(store, color, population, panel, where)
        return warnings + draw_map(Path(output), indexes, color, new)
