"""Read FINE indexes and their samples from the catalog, and turn them into its rows."""

import hashlib
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cytoarchive.errors import StoreError
from cytoarchive.methods.cytometry.markers import SCATTER
from cytoarchive.methods.cytometry.transforms import scale_name, size_of, transformed_top
from cytoarchive.methods.fine.batch import Correction
from cytoarchive.methods.fine.density import Bandwidth, Space
from cytoarchive.methods.fine.rarity import Rarity
from cytoarchive.methods.fine.signature import Signatures
from cytoarchive.methods.fine.sketch import Sketch
from cytoarchive.methods.numerics.kmeans import WeightedPoints
from cytoarchive.store.sql import Db, literal, records, setting

ALL = "all"  # the population of every event
K = 10  # neighbours kept for each sample
AUTO = "auto"
WEIGHTINGS = ("rare", "even")


@dataclass(frozen=True)
class IndexScope:
    """Which samples one search index holds: those with the same panel, scale and population."""

    panel_id: str
    transform: str
    population: str
    markers: tuple[str, ...] = field(compare=False)
    top: float | None = None  # of values that came transformed; an older release recorded none

    @property
    def id(self) -> str:
        return f"{self.panel_id}/{scale_name(self.transform, self.top)}/{self.population}"


@dataclass(frozen=True)
class IndexEntry:
    """One sample in one search index."""

    scope: IndexScope
    key: str
    sketch_file: str


@dataclass(frozen=True)
class Method:
    """How the archive's indexes are fitted."""

    bandwidth: str  # AUTO, or as `parse_bandwidth` reads it
    weighting: str

    @classmethod
    def load(cls, db: Db) -> "Method":
        return cls(setting(db, "bandwidth") or AUTO, setting(db, "weighting") or WEIGHTINGS[0])


@dataclass(frozen=True)
class Batches:
    """An index's batch corrections.

    The batch that the others are moved onto has an entry in `sizes`, but none in `corrections`.
    """

    sizes: dict[str, int] = field(default_factory=dict)  # each batch's reference samples
    corrections: dict[str, Correction] = field(default_factory=dict)

    def corrected(self, sketch: Sketch, batch: str | None) -> Sketch:
        return self.corrections[batch](sketch) if batch in self.corrections else sketch


@dataclass(frozen=True)
class Index:
    """A search index: what is fitted once to the samples of one scope, to compare them."""

    scope: IndexScope
    space: Space
    codebook: NDArray
    n_fitted: int
    outlier_limit: float  # of a sample's `codebook_error`; stored as `stray_from`
    batches: Batches

    @cached_property
    def size(self) -> float:
        """How high the brightest stain's values reach in the codebook."""
        return size_of(self.codebook.T[[marker not in SCATTER for marker in self.scope.markers]])

    @property
    def top(self) -> float | None:
        """The top of values that came transformed. If none is recorded, the codebook shows it."""
        if self.scope.top or self.scope.transform != "none":
            return self.scope.top
        return transformed_top(self.size)

    @property
    def scale(self) -> str:
        return scale_name(self.scope.transform, self.top)

    def row(self) -> dict[str, Any]:
        """Return the index as a row of `stored.indexes`."""
        bandwidth, unit, rarity = str(self.space.bandwidth), self.space.unit, self.space.rarity
        fitted = [unit, self.codebook, *([rarity.common.weights] if rarity else [])]
        version = hashlib.sha256(bandwidth.encode() + b"".join(part.tobytes() for part in fitted))
        return {
            **vars(self.scope),
            "index_id": self.scope.id,
            "version": version.hexdigest()[:12],
            "bandwidth": bandwidth,
            "unit": unit,
            "codebook": self.codebook.ravel(),
            "n_fitted": self.n_fitted,
            "stray_from": self.outlier_limit,
            "common": rarity and rarity.common.weights,
            "rarity_floor": rarity and rarity.floor,
        }

    def correction_rows(self) -> list[dict[str, Any]]:
        """Return a row of `stored.corrections` for each batch of samples in this search index."""
        arrays = {batch: fitted.to_array() for batch, fitted in self.batches.corrections.items()}
        return [
            {"index_id": self.scope.id, "batch": batch, "n_fitted": n}
            | {"correction": arrays.get(batch)}
            for batch, n in self.batches.sizes.items()
        ]


@dataclass(frozen=True)
class Members:
    """The samples of one search index. Each field has an item for each sample."""

    keys: list[str]
    sketch_files: list[str]
    signatures: Signatures
    landmark: NDArray
    codebook_error: NDArray  # mean squared distance from the codebook; stored as `misfit`


def parse_bandwidth(text: str) -> Bandwidth:
    return "maximal" if text == "maximal" else float(text)


def load_indexes(db: Db, where: str = "true") -> dict[IndexScope, Index]:
    indexes, corrections = {}, records(db, "FROM stored.corrections ORDER BY batch")
    for row in records(db, f"FROM stored.indexes WHERE {where} ORDER BY index_id"):
        scope = IndexScope(
            row["panel_id"], row["transform"], row["population"], tuple(row["markers"]), row["top"]
        )
        unit, rarity, batches = np.array(row["unit"], np.float32), None, Batches()
        codebook = np.array(row["codebook"], np.float32).reshape(-1, len(unit))
        if row["common"]:
            common = WeightedPoints(codebook, np.array(row["common"], np.float32))
            rarity = Rarity(common, unit, row["rarity_floor"])
        for stored in (stored for stored in corrections if stored["index_id"] == scope.id):
            batches.sizes[stored["batch"]] = stored["n_fitted"]
            if stored["correction"]:
                array = np.array(stored["correction"], np.float32)
                batches.corrections[stored["batch"]] = Correction.from_array(array, len(unit))
        space = Space(unit, parse_bandwidth(row["bandwidth"]), rarity)
        indexes[scope] = Index(scope, space, codebook, row["n_fitted"], row["stray_from"], batches)
    return indexes


def load_members(db: Db, scope: IndexScope) -> Members:
    """Read the samples of an index, in the order of their keys."""
    rows = f"FROM stored.members WHERE index_id = {literal(scope.id)}"
    query = f"SELECT key, sketch_file, landmark, misfit, shares, logs {rows}"
    table: Any = db.sql(query).to_arrow_table()
    order = np.argsort(np.array(table["key"].to_pylist(), "S"))
    columns = (column.to_pylist() for column in table.columns[:4])
    keys, names, landmark, errors = ([values[i] for i in order.tolist()] for values in columns)
    signatures = Signatures(_matrix(table["shares"], order), _matrix(table["logs"], order))
    return Members(keys, names, signatures, np.array(landmark, bool), np.array(errors))


def _matrix(lists: Any, order: NDArray) -> NDArray:
    """Turn a column of lists into a matrix. Arrow's `to_numpy` would import pandas."""
    parts = [
        np.from_dlpack(chunk.flatten()).reshape(len(chunk), -1)
        for chunk in lists.chunks
        if len(chunk)
    ]
    return (parts[0] if len(parts) == 1 else np.vstack(parts or [np.empty((0, 0), "f4")]))[order]


def load_sketch(path: Path) -> Sketch:
    try:
        return Sketch.from_array(np.load(path))
    except (OSError, ValueError, EOFError) as error:
        raise StoreError(f"{path}: it cannot be read ({error}); `reindex` rebuilds it") from None
