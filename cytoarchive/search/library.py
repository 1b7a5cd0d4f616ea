"""All that a search needs from the catalog, read at one moment and kept until the next commit."""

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
from cytoarchive.store.catalog import Catalog
from cytoarchive.store.indexes import ALL, Index, load_indexes, load_members
from cytoarchive.store.query import selected
from cytoarchive.store.sql import Db, column, literal, setting
from cytoarchive.store.store import Store

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
MOST_KEPT = 64  # things worked out from one library

SAMPLES = """
    SELECT key, sample_id, case_id, patient_id, cases.diagnosis, counts_as, batch
    FROM stored.members JOIN stored.indexes USING (index_id) JOIN stored.samples USING (key)
    JOIN (SELECT case_id, patient_id, diagnosis FROM cases) cases USING (case_id)
    LEFT JOIN diagnoses USING (case_id) LEFT JOIN stored.batched USING (key)
    WHERE population = {} ORDER BY index_id, key
"""


@dataclass(frozen=True, eq=False)
class Coded:
    """A value for each row, as a number; -1 where it has none."""

    names: list[str]
    codes: NDArray

    @classmethod
    def of(cls, values: Sequence[str | None]) -> "Coded":
        numbers = {name: n for n, name in enumerate(dict.fromkeys(filter(None, values)))}
        return cls(list(numbers), np.array([numbers.get(v or "", -1) for v in values], int))

    def having(self, name: str) -> NDArray:
        return self.codes == (self.names.index(name) if name in self.names else len(self.names))

    def __getitem__(self, row: int) -> str | None:
        return self.names[self.codes[row]] if self.codes[row] >= 0 else None


@dataclass(frozen=True, eq=False)
class Shelf:
    """One index and its members."""

    index: Index
    rows: NDArray  # in the library; consecutive
    signatures: Signatures
    landmark: NDArray


@dataclass(frozen=True, eq=False)
class Library:
    """The samples in one population's indexes, a row each."""

    folder: Path
    population: str
    batch_column: str | None
    shelves: list[Shelf]
    sketch_files: list[str]
    keys: NDArray
    sample_ids: NDArray
    cases: Coded
    patients: Coded
    typed: NDArray  # the diagnosis as it was typed
    diagnoses: Coded  # as it votes
    batches: Coded
    _kept: dict[Hashable, Any] = field(default_factory=dict)

    def shelf_of(self, row: int) -> Shelf:
        return next(shelf for shelf in self.shelves if row <= shelf.rows[-1])

    def meeting(self, store: Store, where: str | None) -> NDArray:
        """Whether each row meets a condition on `cohort`."""
        if where is None:
            return np.ones(len(self.keys), bool)
        ids = {sample_id for sample_id, _ in selected(store, where)}
        return np.array([sample_id in ids for sample_id in self.sample_ids], bool)

    def kept(self, name: Hashable, work: Callable[[], Result]) -> Result:
        if (result := self._kept.get(name)) is None:
            if len(self._kept) >= MOST_KEPT:
                self._kept.clear()
            self._kept[name] = result = work()
        return result


_loading = Lock()  # threads that find the library outdated wait for one of them to read it


def library_of(store: Store, population: str = ALL) -> Library:
    with _loading:
        loaded = _loaded(store.catalog, store.catalog.stamp())
        if population.lower() not in loaded:
            with store.reading() as db:
                loaded[population.lower()] = _load(db, store.folder, population)
        return loaded[population.lower()]


def retried(
    read: Callable[Concatenate[Store, Arguments], Result],
) -> Callable[Concatenate[Store, Arguments], Result]:
    """A writer may replace a file after the catalog was read; then the reading starts again."""

    @wraps(read)
    def again(store: Store, /, *arguments: Arguments.args, **options: Arguments.kwargs) -> Result:
        before = store.catalog.stamp()
        try:
            return read(store, *arguments, **options)
        except StoreError:
            if store.catalog.stamp() == before:
                raise
        return read(store, *arguments, **options)

    return again


@lru_cache(1)
def _loaded(catalog: Catalog, stamp: object) -> dict[str, Library]:
    return {}


def _load(db: Db, folder: Path, population: str) -> Library:
    if indexed := column(db, "SELECT DISTINCT population FROM stored.indexes ORDER BY 1"):
        population = one_of("indexed population", population, indexed)
    shelves, files = [], list[str]()
    for scope, index in load_indexes(db, f"population = {literal(population)}").items():
        members = load_members(db, scope)
        rows = len(files) + np.arange(len(members.keys))
        shelves.append(Shelf(index, rows, members.signatures, members.landmark))
        files += members.sketch_files
    found = db.execute(SAMPLES.format(literal(population))).fetchall()
    keys, ids, cases, patients, typed, diagnoses, batches = [*zip(*found, strict=True)] or [()] * 7
    return Library(
        folder,
        population,
        setting(db, "batch_column") or None,
        shelves,
        files,
        np.array(keys, object),
        np.array(ids, object),
        Coded.of(cases),
        Coded.of(patients),
        np.array(typed, object),
        Coded.of(diagnoses),
        Coded.of(batches),
    )
