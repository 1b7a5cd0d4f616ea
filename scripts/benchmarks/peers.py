"""Each feature as it is done without cytoarchive: `python peers.py JOB TUBES OUTPUT FILE`."""

import hashlib
import shutil
import sys
from pathlib import Path

import numpy as np
from numpy.typing import NDArray


def samples(tubes: Path) -> object:
    return map(compensated, sorted(tubes.rglob("*.fcs")))


def compensated(path: Path) -> object:
    import flowkit

    sample = flowkit.Sample(str(path))
    sample.apply_compensation(sample.metadata["spillover"])
    return sample


def scaled(sample: object) -> NDArray:
    return np.arcsinh(sample.get_events(source="comp")[:, [0, 2, 3, 4, 5, 6]] / 150)


def curves(some: object) -> NDArray:
    """For summed earth mover's distances, the quickest of the retrieval peers."""
    return np.array([np.sort(scaled(own), axis=0)[::20].ravel() for own in some])


def add(tubes: Path, output: Path, _: Path) -> None:
    import flowkit

    for n, sample in enumerate(samples(tubes)):
        sample.apply_transform(flowkit.transforms.AsinhTransform(262144, 4, 0))
        frame = sample.as_dataframe(source="xform")
        frame.columns = sample.pnn_labels
        frame.to_parquet(output / f"{n}.parquet")


def lookup(tubes: Path, _: Path, file: Path) -> None:
    np.abs(curves(samples(tubes)) - curves([compensated(file)])).sum(axis=1).argsort()


def distances(tubes: Path) -> NDArray:
    from scipy.spatial.distance import pdist, squareform

    return squareform(pdist(curves(samples(tubes)), "cityblock"))


def evaluate(tubes: Path, *_: Path) -> None:
    distances(tubes).argsort(axis=1)


def draw_map(tubes: Path, output: Path, _: Path) -> None:
    from matplotlib.figure import Figure
    from sklearn.manifold import Isomap

    places = Isomap(n_neighbors=10, metric="precomputed").fit_transform(distances(tubes))
    (figure := Figure()).add_subplot().scatter(*places.T)
    figure.savefig(output / "map.png")


def find(tubes: Path, *_: Path) -> None:
    for sample in samples(tubes):
        cd45, cd10, cd19 = sample.get_events(source="comp")[:, 3:6].T
        np.count_nonzero((cd19 >= 800) & (cd10 >= 2800) & (cd45 >= 370) & (cd45 < 15000))


def aggregate(tubes: Path, *_: Path) -> None:
    for sample in samples(tubes):
        sample.get_events(source="comp")[:, 5].mean()


def report(tubes: Path, output: Path, _: Path) -> None:
    import pandas as pd

    counts = pd.read_csv(tubes / "cases.csv").groupby("diagnosis").size()
    counts.plot.barh().figure.savefig(output / "counts.png")
    counts.to_frame().to_html(output / "report.html")


def export(tubes: Path, output: Path, _: Path) -> None:
    for n, sample in enumerate(samples(tubes)):
        sample.export(f"{n}.fcs", source="comp", directory=str(output))


def verify(tubes: Path, *_: Path) -> None:
    for path in tubes.rglob("*.fcs"):
        hashlib.sha256(path.read_bytes()).digest()


def backup(tubes: Path, output: Path, _: Path) -> None:
    shutil.copytree(tubes, output / "copy")


if __name__ == "__main__":
    globals()[sys.argv[1]](*map(Path, sys.argv[2:]))
