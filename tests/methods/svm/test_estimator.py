import numpy as np
import pytest
from sklearn.datasets import make_blobs
from sklearn.metrics import f1_score, precision_score, recall_score
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import parametrize_with_checks

from cytoarchive import SVMGate
from cytoarchive.methods.numerics.alignment import ReferenceMixture
from cytoarchive.methods.svm.machine import SupportVectorMachine
from cytoarchive.methods.svm.scores import confusion, scores_of, weighted_scores
from cytoarchive.methods.svm.training import LabelledEvents, fit_pooled


@parametrize_with_checks([SVMGate(gammas=[0.5], costs=[4])])
def test_it_is_a_scikit_learn_estimator(estimator, check):
    check(estimator)


@pytest.mark.parametrize("n_classes", [2, 3, 5])
def test_calls_equal_libsvms(n_classes):
    events, classes = make_blobs(1500, 4, centers=n_classes, cluster_std=4, random_state=0)
    svc = SVC(C=4, gamma=0.05).fit(events[:600], classes[:600])
    calls, values = SupportVectorMachine.from_svc(svc).call(events)
    np.testing.assert_array_equal(calls, svc.predict(events))
    if n_classes == 2:
        np.testing.assert_allclose(values, svc.decision_function(events), atol=1e-3)


def test_pooling_support_vectors_agrees_with_one_fit():
    events, classes = make_blobs(8000, 3, centers=2, cluster_std=3, random_state=1)
    pooled = fit_pooled([LabelledEvents(events, classes, np.ones(8000), "")], 0.05, 1)
    assert (
        np.mean(pooled.call(events)[0] == SVC(gamma=0.05).fit(events, classes).predict(events))
        > 0.998
    )


def test_a_rare_class_is_learned():
    events, classes = make_blobs([100_000, 100], 4, centers=[[0] * 4, [3.5] * 4], random_state=0)
    gate = SVMGate().fit(events[::2], classes[::2], groups=np.arange(50_050) % 3)
    assert f1_score(classes[1::2], gate.predict(events[1::2])) > 0.9


def test_scores_equal_scikit_learns():
    true, called = np.random.default_rng(0).integers(3, size=(2, 500))
    matrix = confusion(true, called, 3)
    scores = scores_of(matrix, 1)
    assert scores.precision == pytest.approx(precision_score(true == 1, called == 1))
    assert scores.specificity == pytest.approx(recall_score(true != 1, called != 1))
    assert weighted_scores(matrix).f1 == pytest.approx(f1_score(true, called, average="weighted"))


def test_alignment_undoes_a_shift_whatever_the_mixture():
    centres = np.array([[0, 0], [3, 0], [0, 3], [3, 3], [9, -6]])

    def sample(*counts):
        return make_blobs(counts, centers=centres, cluster_std=0.3, random_state=counts[0])[0]

    reference = ReferenceMixture.fit(sample(1000, 1000, 1000, 1000, 0), np.random.default_rng(0))
    true = sample(1500, 200, 400, 200, 1500)  # and a large population that is new
    measured = true * [0.9, 1] + [0.4, -0.4]
    np.testing.assert_allclose(
        reference.align(measured)(centres[:4] * [0.9, 1] + [0.4, -0.4]), centres[:4], atol=0.15
    )
