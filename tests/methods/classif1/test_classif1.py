import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import cross_val_predict
from sklearn.utils.estimator_checks import parametrize_with_checks

from cytoarchive import Classif1
from cytoarchive.methods.classif1.classifier import Call, Classifier, Position
from cytoarchive.methods.classif1.features import quadrant_statistics
from cytoarchive.methods.classif1.triple_matrix import MISSING, classify, percentiles, triple_matrix


def signs(*patterns):
    return np.array(
        [[{"-": -1, "0": 0, "+": 1, ".": MISSING}[s] for s in p] for p in patterns], "i1"
    )


@parametrize_with_checks([Classif1(max_columns=1)])
def test_it_is_a_scikit_learn_estimator(estimator, check):
    check(estimator)


def test_valets_example_with_missing_values_and_a_tie():
    cases = signs("00000", "-++--", "+--++", "+--00", "+--..", "+-.00")
    called, coincidence = classify(cases, signs("00000", "+--++"))
    assert called.tolist() == [0, 0, 1, 1, 1, -1]
    assert coincidence.tolist() == [1, 1, 1, 0.6, 1, 0.5]


def test_a_call_needs_a_value_in_more_than_half_of_the_positions():
    positions = [
        Position(name, 5, (0, 1, sign)) for name, sign in zip("abcd", (1, 1, -1, -1), strict=True)
    ]
    classifier = Classifier(("normal", "A", "B"), tuple(positions))
    too_few = "the case has {} of the classifier's 4 features, and a call needs 3"
    assert classifier.calls(signs("+++.", "000.", "00..", "....", "+++-")) == [
        Call("A", 1, 3, None),
        Call("normal", 1, 3, None),
        Call(None, None, 2, too_few.format(2)),
        Call(None, None, 0, too_few.format(0)),
        Call("unclassified", 0.75, 4, "the case matches A and B equally well"),
    ]


def test_the_estimator_withholds_a_call_on_one_column():
    values, benign = load_breast_cancer(return_X_y=True)
    model = Classif1(1).fit(values, benign)
    values[:, model.columns_[1:]] = np.nan
    assert (model.predict(values) == -1).all() and np.isnan(model.coincidence(values)).all()


@given(st.integers(0, 1000), st.floats(0, 100))
def test_percentiles_equal_numpys(seed, level):
    values = np.random.default_rng(seed).normal(size=(12, 4))
    values[1:][values[1:] > 0.5] = np.nan
    np.testing.assert_allclose(
        percentiles(values, level)[0], np.nanpercentile(values, level, axis=0)
    )


def test_it_finds_the_columns_and_signs_of_several_diseases():
    rng = np.random.default_rng(0)
    labels, values = rng.choice(["a", "b", "normal"], 600), rng.normal(size=(600, 500))
    values[labels == "a", :3] += 2.5
    values[labels == "b", 2:5] -= 2.5
    values[rng.random(values.shape) < 0.05] = np.nan
    model = Classif1("normal").fit(values[:400], labels[:400])
    masks = dict(zip(model.columns_.tolist(), model.masks_.T.tolist(), strict=True))
    assert (masks[0], masks[2], masks[4]) == ([1, 0, 0], [1, -1, 0], [0, -1, 0])
    true_masks = signs("+++00", "00---", "00000")
    by_truth, _ = classify(triple_matrix(values[400:, :5], -1.25, 1.25), true_masks)
    best = np.mean(by_truth == np.unique(labels, return_inverse=True)[1][400:])
    assert np.mean(model.predict(values[400:]) == labels[400:]) > best - 0.05


def test_breast_cancer_and_permuted_labels():
    values, benign = load_breast_cancer(return_X_y=True)
    for labels, low, high in (
        (benign, 0.93, 1),
        (np.random.default_rng(0).permutation(benign), 0.42, 0.56),
    ):
        right = cross_val_predict(Classif1(1), values, labels) == labels
        assert low < np.mean([right[labels == c].mean() for c in (0, 1)]) < high


def test_quadrants():
    levels = np.random.default_rng(0).random((2, 500))
    a, b = levels
    found = quadrant_statistics(["A", "B"], levels, levels > 0.4, {"FSC": 4 * np.ones(500)})
    both = (a > 0.4) & (b > 0.4)
    assert found["A+B- %"] == pytest.approx(100 * np.mean((a > 0.4) & (b <= 0.4)))
    assert found["A+B+ ratio"] == pytest.approx(a[both].mean() / b[both].mean())
    assert found["B+ density B"] == pytest.approx(b[b > 0.4].mean() / 2)
