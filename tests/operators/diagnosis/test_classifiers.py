import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import RandomForestClassifier
from sklearn.neural_network import MLPClassifier

from crankwatch.common.progress import silent
from crankwatch.lab.training import discriminant, forest, network
from crankwatch.operators.diagnosis.classifiers import probabilities
from crankwatch.operators.diagnosis.prototypes import nearness


def blobs(n, classes, width=5):
    y = np.arange(n) % classes
    return (np.random.default_rng(n).normal(size=(n, width)) + np.eye(classes, width)[y]).astype(
        np.float32
    ), y


@settings(max_examples=25)
@given(st.integers(2, 200), st.integers(2, 5), st.integers(1, 4))
def test_the_forest_gives_scikit_learns_probabilities(n, classes, leaf):
    x, y = blobs(n, classes)
    columns = np.array([4, 0, 2])
    grown = RandomForestClassifier(8, min_samples_leaf=leaf, random_state=0).fit(x[:, columns], y)
    on_thresholds = np.repeat(grown.estimators_[0].tree_.threshold[:, None], 5, axis=1).astype(np.float32)
    tried = np.vstack([x, blobs(300, classes)[0], on_thresholds])

    found = probabilities(forest.export(grown, columns), tried)

    np.testing.assert_allclose(found, grown.predict_proba(tried[:, columns]), atol=1e-6)


@pytest.mark.filterwarnings("ignore:lbfgs")
@pytest.mark.parametrize("classes", [2, 4])
def test_the_network_gives_scikit_learns_probabilities(classes):
    x, y = blobs(200, classes)
    scaled = (x - x.mean(0, dtype=float)) / (x.std(0, dtype=float) + 1e-6)
    fitted = MLPClassifier((1,), "tanh", solver="lbfgs", max_iter=100, random_state=0).fit(scaled, y)

    found = probabilities(network.fit(x, y, units=1, seed=0), x)

    np.testing.assert_allclose(found, fitted.predict_proba(scaled), atol=1e-3)


def test_the_search_picks_a_hidden_size_that_can_part_the_classes():
    y = np.arange(400) % 2
    x = (np.arange(400) % 4 + np.random.default_rng(0).normal(0, 0.05, 400)).astype(np.float32)[:, None]

    _, figures = network.search(x, y, 0, silent, max_units=8)

    assert figures["hidden_units"] >= 2  # one unit can draw only one border
    assert (figures["test_windows"], figures["test_accuracy"]) == (60, 1)
    assert figures["test_rmse"] < 0.05 < 0.99 < figures["test_r2"]


def test_margins_are_the_log_odds_of_discriminant_analysis(monkeypatch):
    monkeypatch.setattr(discriminant, "SHRINKAGES", (1e-9,))
    x, y = blobs(3000, 3)
    fitted = discriminant.fit_discriminant(x, y, [(y, np.arange(3000) % 5)], np.zeros(5, np.float32), silent)
    scores = LinearDiscriminantAnalysis().fit(x, y).decision_function(x)

    margins, distances = nearness(fitted.prototypes, x, 3)

    expected = np.column_stack([scores[:, c] - np.delete(scores, c, axis=1).max(axis=1) for c in range(3)])
    np.testing.assert_allclose(margins, expected, atol=0.02)
    assert 0.5 < distances.mean() < 1


def test_a_mild_fault_is_told_apart_beside_a_gross_one_at_many_speeds_and_cylinders():
    rng, regimes = np.random.default_rng(0), np.r_[np.arange(800) % 2, 2 + np.arange(1000) % 100]
    means = np.r_[np.zeros((1, 200)), 6 * np.eye(1, 200), rng.normal(0, 3, (100, 200))]
    x, y = (means[regimes] + rng.normal(size=(1800, 200))).astype(np.float32), np.minimum(regimes, 2)
    folds = rng.integers(5, size=1800)

    fitted = discriminant.fit_discriminant(x, y, [(regimes, folds)], np.zeros(200, np.float32), silent)

    assert np.mean(fitted.held_out.margins[:800].argmax(axis=1) == y[:800]) > 0.99
