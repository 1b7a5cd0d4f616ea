"""Gate a tube that is looked up, storing nothing."""

import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cytoarchive.errors import InputError, listed
from cytoarchive.populations.apply import Drawn, Populations
from cytoarchive.preprocess.raw import SUBSAMPLE
from cytoarchive.preprocess.sample import PreprocessedSample
from cytoarchive.store.definitions import Definitions, Labels
from cytoarchive.store.files import sha256
from cytoarchive.store.indexes import ALL
from cytoarchive.store.sql import records
from cytoarchive.store.store import Store


def gated(
    store: Store,
    tube: PreprocessedSample,
    definitions: Definitions,
    population: str,
    gate_file: Path | None,
) -> tuple[NDArray, list[dict[str, Any]]]:
    """A subsample of the population's linear values, and what the archive's gates find."""
    if population == ALL and not definitions.gates and not definitions.conditions:
        return tube.subsample, []
    with tempfile.TemporaryDirectory() as scratch:
        if gate_file:
            definitions = _with_own_gate(definitions, tube, population, gate_file, Path(scratch))
        populations = Populations(tube, definitions, store.folder.joinpath)
    if population != ALL and population.lower() not in populations.subsample.masks:
        raise InputError(
            f"no gate finds {population} in it; give its own with --gate, "
            "or search in the population of a gate that has its markers"
        )
    drawn = Drawn(tube, [] if population == ALL else [population], SUBSAMPLE)
    for frame in populations.frames():
        drawn.offer(frame, frame.masks)
    rows = [row for row in populations.rows() if row["source"] != "rule"]
    return tube.subsample if population == ALL else drawn.events(population), _reported(store, rows)


def _with_own_gate(
    definitions: Definitions, tube: PreprocessedSample, population: str, file: Path, scratch: Path
) -> Definitions:
    """The file's population of that name, or else its only one, in place of the archive's."""
    from cytoarchive.populations.labels import read_for

    found = read_for(file, tube)
    masks = {own.lower(): m for one in found for own, m in one.members.masks(one.name).items()}
    if population.lower() not in masks and len(masks) > 1:
        raise InputError(f"{file} has no population {population}; it has {listed(masks)}")
    np.save(
        path := scratch / "own.npy",
        masks.get(population.lower(), next(iter(masks.values()))).view(np.int8),
    )
    path = path.rename(scratch / f"{sha256(path)}.npy")
    own = Labels(population, str(path), None, None, found[0].source, "")
    gates = {
        name: gate
        for name, gate in definitions.gates.items()
        if not population.lower().startswith(name.lower())
    }
    conditions = tuple(c for c in definitions.conditions if c.name.lower() != population.lower())
    return replace(definitions, labels={tube.raw.key: (own,)}, gates=gates, conditions=conditions)


def _reported(store: Store, rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
    if not rows:
        return []
    counts = ", ".join(f"({i}, {row['count']}, {row['total']})" for i, row in enumerate(rows))
    with store.reading() as db:
        each = f"SELECT i, mrd(n, total) AS m FROM (VALUES {counts}) t(i, n, total)"
        query = f"SELECT m.* FROM ({each}) ORDER BY i"
        reported = records(db, query)
    return [
        {"population": row["population"], "count": row["count"]}
        | {"denominator": row["parent"] or "all events", "denominator_count": row["total"]}
        | more
        | {"warning": row["warning"], "source": row["source"], "gate": row["name"]}
        for row, more in zip(rows, reported, strict=True)
    ]
