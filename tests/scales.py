"""Simulated blood, raw and under the transforms that programs write."""

import numpy as np
from flowutils.transforms import logicle

from tests.fcs_bytes import floats

STAINS = ["CD3", "CD4", "CD8", "CD19", "CD45"]
COLUMNS = ["FSC-A", "SSC-A", *STAINS]
TOP = 2**18
# Each kind of cell: its share, and the logarithm of its signal in each stain.
CELLS = {
    "CD4 T": (0.25, [4.2, 4.0, 2.0, 1.8, 4.4]),
    "CD8 T": (0.15, [4.1, 1.9, 4.5, 1.8, 4.4]),
    "B": (0.10, [1.9, 1.8, 2.0, 4.0, 4.3]),
    "other": (0.50, [2.2, 2.3, 2.2, 2.1, 3.7]),
}
TRANSFORMS = {
    "log": lambda x: np.log10(np.maximum(x, 10) / 10) / np.log10(TOP / 10),
    "arcsinh": lambda x: np.arcsinh(x / 150) / np.arcsinh(TOP / 150),
    "logicle": lambda x: logicle(x.ravel(), None, t=TOP).reshape(x.shape),
}


def blood(seed, n=2000, *, stained=True):
    """Return raw events by COLUMNS. The shares of the cells are exact."""
    rng = np.random.default_rng(seed)
    levels = np.vstack([np.tile(row, (round(share * n), 1)) for share, row in CELLS.values()])
    levels = rng.permutation(levels) if stained else np.full(levels.shape, 2.1)
    signal = 10 ** (levels + rng.normal(0, 0.08, 5) + rng.normal(0, 0.15, levels.shape))
    scatter = 10 ** rng.normal([4.9, 4.5], 0.1, (len(levels), 2))
    return np.hstack([scatter, signal + rng.normal(0, 40, levels.shape)])


def transformed(events, top, transform="logicle"):
    return top * np.hstack([events[:, :2] / TOP, TRANSFORMS[transform](events[:, 2:])])


def as_table(lab, name, events):
    rows = [COLUMNS, *events.astype("f4").tolist()]
    return lab.file(f"drive/{name}.csv", "".join(",".join(map(str, row)) + "\n" for row in rows))


def as_fcs(lab, name, events, keywords=None):
    return lab.file(f"drive/{name}.fcs", floats(events.astype("f4"), COLUMNS, keywords))
