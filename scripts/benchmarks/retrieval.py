"""Wrong nearest neighbours, and mean average precision, with each patient held out."""

from pathlib import Path

import numpy as np
import ot
from numpy.typing import NDArray
from scipy.spatial.distance import cdist
from sklearn.cluster import MiniBatchKMeans

from benchmarks import cohorts
from benchmarks.tools import DATA
from cytoarchive import Archive
from cytoarchive.methods.fine.scores import average_precision

QUANTILES = (np.arange(1000) + 0.5) / 1000
METHODS = [("auto", "rare"), (0.5, "rare"), (2, "rare"), ("auto", "even"), ("maximal", "even")]


def earth_movers(samples: list[NDArray]) -> NDArray:
    curves = [np.quantile(events, QUANTILES, axis=0).ravel() for events in samples]
    return cdist(curves, curves, "cityblock")


def sliced_wasserstein(samples: list[NDArray]) -> NDArray:
    """POT's projections, with each sample sorted once and not for each pair."""
    directions = ot.sliced.get_random_projections(samples[0].shape[1], 50, seed=0)
    curves = [np.quantile(events @ directions, QUANTILES, axis=0).ravel() for events in samples]
    return cdist(curves, curves)


def cluster_frequencies(samples: list[NDArray]) -> NDArray:
    """Roots of the frequencies, which retrieve better than the frequencies themselves."""
    model = MiniBatchKMeans(50, n_init=3, random_state=0).fit(np.vstack([s[::5] for s in samples]))
    shares = [np.bincount(model.predict(s), minlength=50) / len(s) for s in samples]
    return cdist(np.sqrt(shares), np.sqrt(shares))


def peers(archive: Archive, label: str) -> list[str]:
    names = archive.sql(
        "SELECT DISTINCT name FROM channels WHERE compared_as IS NOT NULL ORDER BY 1"
    )
    cohort = archive.sql(f"SELECT sample_id, patient_id, {label} FROM cohort ORDER BY 1")
    ids, patients, labels = (column.to_numpy() for column in cohort.columns)
    table = archive.sql("FROM scaled_events ORDER BY sample_id, event")
    values = np.column_stack([table[name].to_numpy() for name in names["name"].to_pylist()])
    starts = np.searchsorted(table["sample_id"].to_numpy(), ids[1:])
    samples, results = np.split(values / values.std(axis=0), starts), []
    for peer in (earth_movers, sliced_wasserstein, cluster_frequencies):
        right = [
            labels[order[patients[order] != patient]] == own
            for order, patient, own in zip(peer(samples).argsort(1), patients, labels, strict=True)
        ]
        wrong, precision = sum(not r[0] for r in right), np.mean([*map(average_precision, right)])
        results.append(f"{peer.__name__} {wrong}, {precision:.2f}")
    return results


def real(folder: Path, name: str, transform: str) -> Archive:
    archive = Archive(folder / name)
    archive.add((DATA / name).glob("*.fcs"), cases=DATA / name / "cases.csv", transform=transform)
    return archive


def run(folder: Path) -> None:
    rng = np.random.default_rng(7)
    tasks = {
        "aml diagnosis": lambda: real(folder, "aml", "auto"),
        "hipc donor": lambda: real(folder, "hipc", "none"),
        "simulated diagnoses": lambda: cohorts.several_diagnoses(folder / "several", rng),
        "simulated co-expression": lambda: cohorts.coexpression(folder / "together", rng),
        "simulated 1% to 5% blasts": lambda: cohorts.residual(folder / "residual", rng),
        "real 1% to 5% blasts": lambda: cohorts.spiked(folder / "spiked", rng, False),
        "the same, in another marrow": lambda: cohorts.spiked(folder / "other", rng, True),
    }
    for task, make in tasks.items():
        archive, label, results = make(), "donor" if "donor" in task else "diagnosis", []
        for bandwidth, weighting in METHODS:
            archive.reindex(bandwidth=bandwidth, weighting=weighting)
            found = archive.evaluate(label, exact=True)
            wrong = round(found.n_cases * (1 - found.accuracy))
            results.append(f"{bandwidth} {weighting} {wrong}, {found.mean_average_precision:.2f}")
        print(
            f"{task}, of {found.n_cases}: {'; '.join(results + peers(archive, label))}", flush=True
        )
