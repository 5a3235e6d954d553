import numpy as np
import pytest
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.feature_selection import SelectKBest
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from crankwatch.lab import FaultClassifier, FaultFeatures
from crankwatch.lab.calibration import ivmd
from crankwatch.lab.training import discriminant, forest


@parametrize_with_checks([FaultClassifier(all_faults=True), FaultFeatures()])
def test_scikit_learns_checks(estimator, check, monkeypatch):
    monkeypatch.setenv("SCIPY_ARRAY_API", "1")  # or one check skips itself
    monkeypatch.setattr(forest, "TREES", 8)  # the checks fit over a hundred times, and none scores the fit
    monkeypatch.setattr(forest, "_TREES_A_STEP", 8)
    monkeypatch.setattr(ivmd, "ALPHAS", ivmd.ALPHAS[::50])
    monkeypatch.setattr(discriminant, "SHRINKAGES", discriminant.SHRINKAGES[:2])
    check(estimator)


def ragged(seed, tones_hz=(1000, 1300), count=20):
    rng = np.random.default_rng(seed)
    lengths = rng.integers(900, 1100, count * len(tones_hz))
    return [
        np.sin(2 * np.pi * hz * np.arange(n) / 25_600) + rng.normal(size=n)
        for hz, n in zip(np.repeat(tones_hz, count), lengths, strict=True)
    ]


def test_predict_always_guesses_and_diagnose_may_not():
    labels = np.repeat(["healthy", "whine"], 20)
    classifier = FaultClassifier().fit(ragged(0), labels)
    strange = [100 * ragged(1)[0], np.ones(1000), np.full(1000, np.nan)]

    assert classifier.score(ragged(1), labels) == 1
    assert set(classifier.predict(strange[:2])) <= set(labels)
    assert [d.label for d in classifier.diagnose([ragged(1)[-1], *strange])] == ["whine"] + 3 * ["unknown"]
    assert len(repr(classifier.diagnose(strange[:1]))) < 200  # without the features


def test_spellings_of_one_combination_are_one_class():
    with pytest.warns(UserWarning, match="will raise no alert"):
        classifier = FaultClassifier().fit(ragged(0), ["a"] * 20 + ["a+b", "b+a"] * 10)
    assert classifier.classes_.tolist() == classifier.model_.classes == ["a", "a+b"]


def test_a_reference_lets_a_model_with_a_healthy_label_of_its_own_judge_a_louder_machine():
    def blows(seed, size):
        envelope = 1 + size * np.cos(2 * np.pi * 5 * np.arange(2000) / 2000)
        return np.random.default_rng(seed).normal(size=(20, 2000)) * envelope

    classifier = FaultClassifier(healthy=0).fit(np.r_[blows(0, 0), blows(1, 0.8)], np.repeat([0, 1], 20))
    louder = 5 * np.r_[blows(2, 0)[:2], blows(3, 0.8)[:2]]

    assert classifier.predict(louder).tolist() == [0, 0, 1, 1]
    assert {d.label for d in classifier.diagnose(louder)} == {"unknown"}
    assert [d.label for d in classifier.diagnose(louder, 5 * blows(4, 0))] == ["healthy", "healthy", "1", "1"]


@pytest.mark.parametrize("method", ["hybrid", "ivmd-rf"])
def test_the_features_work_in_a_pipeline(method):
    labels = np.repeat([0, 1], 20)
    pipeline = make_pipeline(
        FaultFeatures(method=method), SelectKBest(k=2), LinearDiscriminantAnalysis()
    ).fit(ragged(0), labels)
    assert pipeline.score(ragged(1), labels) > 0.9
    assert len(pipeline[0].get_feature_names_out()) == pipeline[1].n_features_in_
