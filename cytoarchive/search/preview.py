"""Gate a tube that is looked up, storing nothing."""

import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from cytoarchive.errors import InputError, listed
from cytoarchive.populations.apply import Drawn, Populations, SampleGates
from cytoarchive.preprocess.raw import SUBSAMPLE
from cytoarchive.preprocess.sample import PreprocessedSample
from cytoarchive.result_rows import PopulationRow
from cytoarchive.store.definitions import Definitions, Labels
from cytoarchive.store.files import sha256
from cytoarchive.store.indexes import ALL
from cytoarchive.store.search import mrd_results
from cytoarchive.store.store import Store


def gated(
    store: Store,
    tube: PreprocessedSample,
    definitions: Definitions,
    population: str,
    gate_file: Path | None,
) -> tuple[NDArray, list[dict[str, Any]]]:
    """Return a subsample of the population's linear values, and each gate's counts."""
    if population == ALL and not definitions.computed_gates(tube.raw.key):
        return tube.subsample, []
    with tempfile.TemporaryDirectory() as scratch:
        if gate_file:
            definitions = _with_gate_file(definitions, tube, population, gate_file, Path(scratch))
        available = SampleGates(tube, definitions)
        populations = Populations(available, store.folder.joinpath)
    withheld = available.withheld_rows()
    for row in withheld:
        row.update(count=None, total=None)
        if row["population"].lower() == population.lower():
            raise InputError(f"it has no {population}, since {row['warning']}")
    if population != ALL and population.lower() not in populations.subsample.masks:
        raise InputError(
            f"no gate finds {population} in it; give its own with --gate, "
            "or search in the population of a gate that has its markers"
        )
    drawn = Drawn(tube, [] if population == ALL else [population], SUBSAMPLE)
    for frame in populations.frames():
        drawn.offer(frame, frame.masks)
    rows = [row for row in populations.rows() if row["source"] != "rule"] + withheld
    return tube.subsample if population == ALL else drawn.events(population), rows


def _with_gate_file(
    definitions: Definitions, tube: PreprocessedSample, population: str, file: Path, scratch: Path
) -> Definitions:
    """Replace the archive's population by the file's of that name, or else by its only one."""
    from cytoarchive.populations.importing import read_for

    found = read_for(file, tube)
    masks = {
        name.lower(): mask
        for labels in found
        for name, mask in labels.members.masks(labels.name).items()
    }
    if population.lower() not in masks and len(masks) > 1:
        raise InputError(f"{file} has no population {population}; it has {listed(masks)}")
    path = scratch / "labels.npy"
    np.save(path, masks.get(population.lower(), next(iter(masks.values()))).view(np.int8))
    path = path.rename(scratch / f"{sha256(path)}.npy")
    from_file = Labels(population, str(path), None, None, found[0].source, "")
    replaced = definitions.gate_of.get(population.lower(), population)
    others = replace(definitions, labels={}).with_definitions({replaced: {}})
    return replace(others, labels={tube.raw.key: (from_file,)})


def with_percentages(store: Store, rows: list[dict[str, Any]]) -> list[PopulationRow]:
    """Turn the counts from `gated` into rows like those of the view `populations`."""
    if not rows:
        return []
    with store.reading() as db:
        results = mrd_results(db, [(row["count"], row["total"]) for row in rows])
    populations = [
        {
            "population": row["population"],
            "count": row["count"],
            "denominator": row["parent"] or "all events",
            "denominator_count": row["total"],
            **result,
            "warning": row["warning"],
            "source": row["source"],
            "gate": row["name"],
        }
        for row, result in zip(rows, results, strict=True)
    ]
    return cast(list[PopulationRow], populations)
