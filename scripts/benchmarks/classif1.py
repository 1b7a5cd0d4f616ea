"""CLASSIF1 with default settings: balanced accuracy in 10 × 5 folds, transfer and speed."""

import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.datasets import load_breast_cancer
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_selection import RFECV
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import RepeatedStratifiedKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks.tools import DATA, command, ratio, seconds
from cytoarchive import Classif1

AML = DATA / "tables" / "aml_population_percent.csv"


def table(path: Path, label: str, reference: str) -> tuple[NDArray, NDArray]:
    rows = pd.read_csv(path, index_col="case_id")
    return rows.select_dtypes("number").to_numpy(), (rows[label] != reference).to_numpy(int)


def accuracy(model: BaseEstimator, values: NDArray, ill: NDArray) -> float:
    """An unclassified case is wrong."""

    def diagonal(fitted: BaseEstimator, x: NDArray, y: NDArray) -> float:
        right = fitted.predict(x) == y
        return (right[y == 0].mean() + right[y == 1].mean()) / 2

    folds = RepeatedStratifiedKFold(n_splits=5, n_repeats=10, random_state=0)
    return cross_val_score(model, values, ill, cv=folds, scoring=diagonal, n_jobs=-1).mean()


def transfer(values: NDArray, ill: NDArray) -> None:
    """Half the cases are another laboratory's; half of its normals are its reference."""
    scores = []
    for seed in range(20):
        rng = np.random.default_rng(seed)
        ours, theirs = np.array_split(rng.permutation(len(ill)), 2)
        reference = theirs[ill[theirs] == 0][::2]
        tested, gains = np.setdiff1d(theirs, reference), rng.lognormal(0, 0.7, values.shape[1])
        model = Classif1(0).fit(values[ours], ill[ours])
        before = model.predict(values[tested]) == ill[tested]
        after = (
            model.fit_reference(values[reference] * gains).predict(values[tested] * gains)
            == ill[tested]
        )
        scores.append(
            [np.mean([right[ill[tested] == c].mean() for c in (0, 1)]) for right in (before, after)]
        )
    print(
        "AML, at home and at a laboratory with other gains: {:.3f}, {:.3f}".format(
            *np.mean(scores, 0)
        )
    )


def speed(folder: Path, values: NDArray, ill: NDArray) -> None:
    scaled = StandardScaler().fit_transform(values)
    theirs = seconds(lambda: RFECV(LogisticRegression(), n_jobs=-1).fit(scaled, ill), 1)
    ratio("Fitting 359 × 378", seconds(lambda: Classif1(0).fit(values, ill)), "RFECV", theirs)
    rng = np.random.default_rng(0)
    large, sick = rng.lognormal(size=(10_000, 2_000)).round(3), rng.random(10_000) < 0.3
    large[sick, :30] *= 2
    print(f"Fitting 10,000 × 2,000: {seconds(lambda: Classif1(False).fit(large, sick), 1):.1f} s")
    rows = pd.DataFrame(large).add_prefix("f").assign(diagnosis=np.where(sick, "ill", "normal"))
    rows.to_csv(folder / "large.csv", index_label="case_id")
    for name, sheet in (("359 × 378", AML), ("10,000 × 2,000", folder / "large.csv")):
        steps = [("annotate", folder / name, sheet)]
        steps += [
            (
                "classif1",
                "train",
                folder / name,
                "c",
                "--label",
                "diagnosis",
                "--reference",
                "normal",
            )
        ]
        times = [seconds(lambda step=step: command(*step), 1) for step in steps]
        print(f"{name}, whole processes: annotate {times[0]:.1f} s; train {times[1]:.1f} s")


def run(folder: Path) -> None:
    warnings.simplefilter("ignore")
    cancer, benign = load_breast_cancer(return_X_y=True)
    tables = {
        "AML": table(AML, "diagnosis", "normal"),
        "CMV": table(DATA / "tables" / "cmv_immunophenotypes.csv", "CMVPositiveSerology", "No"),
        "Breast cancer": (cancer, 1 - benign),
    }
    filled = SimpleImputer(strategy="median"), StandardScaler()
    models = {
        "CLASSIF1": Classif1(0),
        "logistic regression": make_pipeline(
            *filled, LogisticRegression(class_weight="balanced", max_iter=500)
        ),
        "random forest": RandomForestClassifier(class_weight="balanced", random_state=0),
    }
    for name, (values, ill) in tables.items():
        each = (f"{model} {accuracy(own, values, ill):.3f}" for model, own in models.items())
        shuffled = (np.random.default_rng(seed).permutation(ill) for seed in range(5))
        permuted = np.mean([accuracy(Classif1(0), values, own) for own in shuffled])
        print(f"{name}: {', '.join(each)}; permuted labels {permuted:.3f}", flush=True)
    transfer(*tables["AML"])
    speed(folder, *tables["AML"])
