"""Retrieval by bandwidth: nearest neighbour right, and mean average precision."""

from pathlib import Path

import numpy as np

from benchmarks.tools import DATA
from cytoarchive import Archive
from cytoarchive.simulation.study import write_study


def retrieval(archive: Archive, label: str) -> str:
    rows = archive.sql(f"SELECT sample_id, {label} AS label FROM cohort").to_pylist()
    labels = {row["sample_id"]: row["label"] for row in rows}
    ranked = (archive.similar(id, k=len(labels), exact=True).neighbors for id in labels)
    right = np.array([[labels[n.sample_id] for n in found] for found in ranked])
    right = right == np.array(list(labels.values()))[:, None]
    precision = np.cumsum(right, axis=1) / np.arange(1, len(labels))
    return f"{right[:, 0].mean():.2f}, {np.mean((precision * right).sum(1) / right.sum(1)):.2f}"


def run(folder: Path) -> None:
    study = write_study(folder / "study", seed=1)
    tasks = {
        "aml diagnosis": (DATA / "aml", DATA / "aml" / "cases.csv", "auto", "diagnosis"),
        "hipc donor": (DATA / "hipc", DATA / "hipc" / "cases.csv", "none", "donor"),
        "simulated diagnosis": (study.tubes, study.sheet, "auto", "diagnosis"),
    }
    for task, (files, cases, transform, label) in tasks.items():
        archive = Archive(folder / task)
        archive.add(files, cases=cases, transform=transform)
        for bandwidth in ("maximal", 0.5, 1, 2):
            archive.reindex(bandwidth=bandwidth)
            print(f"{task}, bandwidth {bandwidth}: {retrieval(archive, label)}", flush=True)
