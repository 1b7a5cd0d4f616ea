"""SVM gating with default settings: accuracy on held-out samples, and speed."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import f1_score
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.svm import SVC

from benchmarks.tools import DATA, ratio, seconds
from cytoarchive import Archive, SVMGate
from cytoarchive.methods.svm.machine import SupportVectorMachine
from cytoarchive.methods.svm.training import FOLDS, SvmOptions
from cytoarchive.simulation.residual import write_residual_study


def labelled(folder: Path, data: Path, sheet: Path, transform: str = "auto") -> Archive:
    archive = Archive(folder)
    archive.add(data, cases=sheet, transform=transform)
    archive.gates.import_(*sheet.parent.glob("labels/*.csv"))
    return archive


def show(what: str, archive: Archive, **options: str) -> None:
    found = archive.gates.evaluate(splits=0, **options)
    each = (
        f"{row['sample_id']} {row['f1']:.3f}{' (flagged)' * bool(row['warning'])}"
        for row in found.samples
    )
    f1 = found.summary[-1]
    print(f"{what}: F1 {', '.join(each)}; median {f1['median']:.3f}, all {f1['all_events']:.3f}")


def papers_design(folder: Path) -> None:
    sheet = write_residual_study(folder / "study", np.random.default_rng(0))
    archive = labelled(folder / "simulated", sheet.parent / "fcs", sheet)
    for row in archive.gates.evaluate(labels="blast", where="not dilution", splits=20).summary[:2]:
        halves = "{split_mean:.2%} ({split_low:.2%} to {split_high:.2%}) over halves".format(**row)
        print(f"Simulated study, {row['measure']}: {row['all_events']:.2%} by patient; {halves}")
    archive.gates.train("svm", labels="blast", where="not dilution")
    query = "SELECT blast_pct, svm_pct FROM cohort WHERE dilution ORDER BY 1"
    pairs = (
        f"{row['blast_pct']:.3f} {row['svm_pct']:.3f}" for row in archive.sql(query).to_pylist()
    )
    print("Dilution series, true and called percent:", "; ".join(pairs))


def drawn(archive: Archive, label: str, where: str, n: int) -> tuple[NDArray, NDArray, NDArray]:
    markers = set.intersection(*map(set, archive.sql("FROM panels")["markers"].to_pylist()))
    names = sorted(name + "-A" * (name in ("FSC", "SSC")) for name in markers)
    table = archive.sql(
        f"FROM scaled_events JOIN cohort USING (sample_id) WHERE {where} ORDER BY sample_id, event"
    )
    table = table.take(np.random.default_rng(0).permutation(len(table))[:n])
    events = np.column_stack([table[name].to_numpy() for name in names])
    return events, table[label].to_numpy(), table["sample_id"].to_numpy()


def speed(what: str, archive: Archive, label: str, held_out: str) -> None:
    events, classes, groups = drawn(archive, label, f"NOT ({held_out})", 20_000)
    test, truth, _ = drawn(archive, label, held_out, 50_000)
    events, test = ((x - events.mean(axis=0)) / events.std(axis=0) for x in (events, test))
    gammas, costs = map(set, zip(*SvmOptions().grid(events.shape[1]), strict=True))
    search = GridSearchCV(
        SVC(),
        {"gamma": sorted(gammas), "C": sorted(costs)},
        cv=GroupKFold(FOLDS),
        n_jobs=-1,
        scoring="f1_macro",
    )
    gate = SVMGate()
    ours, theirs = (
        seconds(lambda m=model: m.fit(events, classes, groups=groups), 1)
        for model in (gate, search)
    )
    scores = [f1_score(truth, model.predict(test), average="weighted") for model in (gate, search)]
    ratio(
        f"{what}, training on 20,000 events (F1 {scores[0]:.3f})",
        ours,
        f"GridSearchCV (F1 {scores[1]:.3f})",
        theirs,
    )
    svc = SVC(**search.best_params_).fit(events, np.unique(classes, return_inverse=True)[1])
    machine = SupportVectorMachine.from_svc(svc)
    differing = np.count_nonzero(machine.call(test)[0] != svc.predict(test))
    calls = (
        f"{what}, {len(test):,} events by {len(svc.support_):,} vectors ({differing} calls differ)"
    )
    ratio(
        calls,
        seconds(lambda: machine.call(test)),
        "SVC.predict",
        seconds(lambda: svc.predict(test), 1),
    )


def run(folder: Path) -> None:
    mrd = labelled(folder / "mrd", DATA / "mrd", DATA / "mrd" / "cases.csv")
    hipc = labelled(folder / "hipc", DATA / "hipc", DATA / "hipc" / "cases.csv", "none")
    show("B-ALL blasts, each sample held out", mrd, labels="blast")
    show("T-cell subsets, Yale to Stanford", hipc, labels="subset", test="lab = 'Stanford'")
    papers_design(folder)
    speed("Blasts", mrd, "blast", "sample_id = 'bd_2'")
    speed("Subsets", hipc, "subset", "lab = 'Stanford'")
