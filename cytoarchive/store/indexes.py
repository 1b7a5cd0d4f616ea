"""Indexes and their members, to and from the catalog."""

import hashlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cytoarchive.errors import StoreError
from cytoarchive.fine.density import Bandwidth, Space
from cytoarchive.fine.signature import Signatures
from cytoarchive.fine.sketch import Sketch
from cytoarchive.store.sql import Db, literal, records

ALL = "all"  # the population of every event
K = 10  # neighbours kept for each sample


@dataclass(frozen=True)
class Scope:
    """The samples that can be compared with each other."""

    panel_id: str
    transform: str
    population: str
    markers: tuple[str, ...] = field(compare=False)

    @property
    def id(self) -> str:
        return f"{self.panel_id}/{self.transform}/{self.population}"


@dataclass(frozen=True)
class Arrival:
    scope: Scope
    key: str
    sketch_file: str


@dataclass(frozen=True)
class Index:
    scope: Scope
    space: Space
    codebook: NDArray
    n_fitted: int
    stray_from: float

    def row(self) -> dict[str, Any]:
        bandwidth, unit = str(self.space.bandwidth), self.space.unit
        version = hashlib.sha256(bandwidth.encode() + unit.tobytes() + self.codebook.tobytes())
        return {
            **vars(self.scope),
            "index_id": self.scope.id,
            "version": version.hexdigest()[:12],
            "bandwidth": bandwidth,
            "unit": unit,
            "codebook": self.codebook.ravel(),
            "n_fitted": self.n_fitted,
            "stray_from": self.stray_from,
        }


@dataclass(frozen=True)
class Members:
    """In the order of their keys."""

    keys: list[str]
    sketch_files: list[str]
    signatures: Signatures
    landmark: NDArray
    misfit: NDArray


def parse_bandwidth(text: str) -> Bandwidth:
    return "maximal" if text == "maximal" else float(text)


def load_indexes(db: Db) -> dict[Scope, Index]:
    indexes = {}
    for row in records(db, "FROM stored.indexes ORDER BY index_id"):
        scope = Scope(row["panel_id"], row["transform"], row["population"], tuple(row["markers"]))
        space = Space(np.array(row["unit"], np.float32), parse_bandwidth(row["bandwidth"]))
        codebook = np.array(row["codebook"], np.float32).reshape(-1, len(space.unit))
        indexes[scope] = Index(scope, space, codebook, row["n_fitted"], row["stray_from"])
    return indexes


def load_members(db: Db, scope: Scope) -> Members:
    rows = f"FROM stored.members WHERE index_id = {literal(scope.id)}"
    found = db.execute(
        f"SELECT key, sketch_file, landmark, misfit, shares, logs {rows}"
    ).fetchnumpy()
    order = np.argsort(found["key"].astype(str))
    keys, names, landmark, misfit, shares, logs = (np.asarray(v)[order] for v in found.values())
    signatures = Signatures(np.stack(list(shares)), np.stack(list(logs)))
    return Members(keys.tolist(), names.tolist(), signatures, landmark, misfit)


def load_sketch(path: Path) -> Sketch:
    try:
        return Sketch.from_array(np.load(path))
    except (OSError, ValueError, EOFError) as error:
        raise StoreError(f"{path}: it cannot be read ({error}); `reindex` rebuilds it") from None
