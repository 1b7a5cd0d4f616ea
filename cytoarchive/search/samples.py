"""The indexed samples of one population, read once and kept until the archive changes."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache, wraps
from pathlib import Path
from threading import Lock
from typing import Any, Concatenate, ParamSpec, TypeVar

import numpy as np
from numpy.typing import NDArray

from cytoarchive.errors import StoreError, one_of
from cytoarchive.methods.fine.signature import Signatures
from cytoarchive.methods.fine.sketch import Sketch
from cytoarchive.store.catalog import Catalog
from cytoarchive.store.indexes import ALL, Index, load_sketch
from cytoarchive.store.query import selected
from cytoarchive.store.search import indexed_populations, population_indexes, sample_columns
from cytoarchive.store.sql import Db, setting
from cytoarchive.store.store import Store
from cytoarchive.store.thresholds import UserThresholds, load_user_thresholds

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
MAX_CACHED_RESULTS = 64


@dataclass(frozen=True, eq=False)
class Categories:
    """A column of text, with each row's value given by its position in `names`."""

    names: list[str]
    codes: NDArray  # -1 for a row without a value

    @classmethod
    def of(cls, values: Sequence[str | None]) -> "Categories":
        code_of = {name: code for code, name in enumerate(dict.fromkeys(filter(None, values)))}
        return cls(list(code_of), np.array([code_of.get(value or "", -1) for value in values], int))

    def equal_to(self, name: str) -> NDArray:
        """Return a mask of the rows that have this value."""
        if name not in self.names:
            return np.zeros(len(self.codes), bool)
        return self.codes == self.names.index(name)

    def occurring_in(self, rows: NDArray) -> NDArray:
        """Tell, for each name, whether one of these rows has it. They must all have a value."""
        return np.bincount(self.codes[rows], minlength=len(self.names)) > 0

    def __getitem__(self, row: int) -> str | None:
        return self.names[self.codes[row]] if self.codes[row] >= 0 else None


@dataclass(frozen=True, eq=False)
class IndexedPanel:
    """The samples that have one panel and one scale, with their index."""

    index: Index
    rows: NDArray  # consecutive
    signatures: Signatures  # one for each of `rows`
    landmark: NDArray  # for each of `rows`, whether the index was fitted on it

    @property
    def markers(self) -> tuple[str, ...]:
        return self.index.scope.markers

    @property
    def scale(self) -> str:
        return self.index.scale


@dataclass(frozen=True, eq=False)
class IndexedSamples:
    """A table with a row for each sample in one population's indexes."""

    folder: Path
    population: str
    batch_column: str | None  # the column that the search is corrected for
    user_thresholds: UserThresholds
    panels: list[IndexedPanel]
    sketch_files: list[str]
    keys: NDArray
    sample_ids: NDArray
    cases: Categories
    patients: Categories
    typed_diagnoses: Sequence[str | None]
    shown_diagnoses: Sequence[str | None]  # as in `cohort`
    state_problems: Sequence[str | None]  # why a sample's state of disease is unknown
    diagnoses: Categories  # what each sample votes as
    batches: Categories
    _cache: dict[Hashable, Any] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.keys)

    def case_id(self, row: int) -> str:
        return self.cases.names[self.cases.codes[row]]

    def panel_of(self, row: int) -> IndexedPanel:
        return next(panel for panel in self.panels if row <= panel.rows[-1])

    def sketch(self, row: int) -> Sketch:
        """Load a sample's sketch, which is not corrected for its batch."""
        return load_sketch(self.folder / self.sketch_files[row])

    def where(self, store: Store, condition: str | None) -> NDArray:
        """Return a mask of the rows that meet a condition on `cohort`, or of all rows."""
        if condition is None:
            return np.ones(len(self), bool)
        ids = {sample_id for sample_id, _ in selected(store, condition)}
        return np.array([sample_id in ids for sample_id in self.sample_ids], bool)

    def cached(self, key: Hashable, compute: Callable[[], Result]) -> Result:
        """Keep a result that stays true until the archive changes."""
        result = self._cache.get(key)
        if result is None:
            if len(self._cache) >= MAX_CACHED_RESULTS:
                self._cache.clear()
            result = self._cache[key] = compute()
        return result


_loading = Lock()  # After a change, one thread reads the catalog while the others wait for it.


def load_samples(store: Store, population: str = ALL) -> IndexedSamples:
    """Return a population's indexed samples. The catalog is read only if it has changed."""
    with _loading:
        loaded = _loaded_populations(store.catalog, store.catalog.stamp())
        if population.lower() not in loaded:
            with store.reading() as db:
                loaded[population.lower()] = _read_samples(db, store.folder, population)
        return loaded[population.lower()]


def retry_after_change(
    read: Callable[Concatenate[Store, Arguments], Result],
) -> Callable[Concatenate[Store, Arguments], Result]:
    """Run a function once more if it failed because a writer replaced a file that it needed."""

    @wraps(read)
    def retry(store: Store, /, *arguments: Arguments.args, **options: Arguments.kwargs) -> Result:
        before = store.catalog.stamp()
        try:
            return read(store, *arguments, **options)
        except StoreError:
            if store.catalog.stamp() == before:
                raise
        return read(store, *arguments, **options)

    return retry


@lru_cache(1)
def _loaded_populations(catalog: Catalog, stamp: object) -> dict[str, IndexedSamples]:
    """Return the cache for one state of one catalog. Another state starts an empty one."""
    return {}


def _read_samples(db: Db, folder: Path, population: str) -> IndexedSamples:
    if populations := indexed_populations(db):
        population = one_of("indexed population", population, populations)
    panels: list[IndexedPanel] = []
    sketch_files: list[str] = []
    for index, members in population_indexes(db, population):
        rows = len(sketch_files) + np.arange(len(members.keys))
        panels.append(IndexedPanel(index, rows, members.signatures, members.landmark))
        sketch_files += members.sketch_files
    columns = sample_columns(db, population)
    return IndexedSamples(
        folder=folder,
        population=population,
        batch_column=setting(db, "batch_column") or None,
        user_thresholds=load_user_thresholds(db),
        panels=panels,
        sketch_files=sketch_files,
        keys=np.array(columns.keys, object),
        sample_ids=np.array(columns.sample_ids, object),
        cases=Categories.of(columns.case_ids),
        patients=Categories.of(columns.patient_ids),
        typed_diagnoses=columns.typed_diagnoses,
        shown_diagnoses=columns.shown_diagnoses,
        state_problems=columns.state_problems,
        diagnoses=Categories.of(columns.counts_as),
        batches=Categories.of(columns.batches),
    )
