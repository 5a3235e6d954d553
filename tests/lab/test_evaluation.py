from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

from crankwatch.common.errors import InputError
from crankwatch.lab.evaluation.scores import Score, score
from crankwatch.lab.evaluation.splits import folds, leaks, speed_gaps
from crankwatch.lab.training.examples import Examples
from crankwatch.schemas.signals import Window


def examples(engines="xyz", speeds=(1500, 1510, 1800)):
    rows = list(product(engines, "ab", speeds, range(20)))
    windows = [Window(e, "c", i * 100_000, 1000, np.zeros(100, np.float32), rpm) for e, _, rpm, i in rows]
    return Examples(windows, [row[1] for row in rows], [str(row[:3]) for row in rows], False)


def test_a_speed_does_not_lack_a_healthy_label_that_has_another_name_there():
    all_ = examples(speeds=(1500, 1800))
    names = ["ok" if window.rpm == 1500 else "fine" for window in all_.windows]
    all_ = all_._replace(labels=[n if own == "a" else own for n, own in zip(names, all_.labels, strict=True)])
    assert (len(speed_gaps(all_)), speed_gaps(all_, ["fine"])) == (2, [])


@pytest.mark.parametrize(("split", "count"), [("recording", 5), ("engine", 3), ("speed", 2)])
def test_whole_groups_are_held_out_once_each(split, count):
    all_ = examples()
    keys = {
        "recording": all_.recordings,
        "engine": [window.engine for window in all_.windows],
        "speed": [window.rpm > 1600 for window in all_.windows],
    }
    parts, groups = folds(all_, split), np.array(keys[split])

    assert len(parts) == count
    assert (sum(fold.test for fold in parts) == 1).all()
    for fold in parts:
        assert not set(groups[fold.train]) & set(groups[fold.test])
        assert set(np.array(all_.labels)[fold.train]) == {"a", "b"}


def test_the_split_by_time_leaves_a_gap():
    ((train, test),) = folds(examples(), "time")
    assert (train + 2 * test).reshape(-1, 20).tolist() == [[1] * 14 + [0] + [2] * 5] * 18


@pytest.mark.parametrize(
    ("split", "warning"),
    [
        ("paper", "neighbouring"),
        ("time", "recognising the recording"),
        ("recording", "same engines"),
        ("engine", ""),
    ],
)
def test_leaks_are_named(split, warning):
    found = leaks(examples(), split, folds(examples(), split))
    assert [warning in line for line in found] == ([True] if warning else [])


@pytest.mark.parametrize(
    ("all_", "split", "message"),
    [
        (examples(engines="x"), "engine", "two engines"),
        (examples(speeds=[1500]), "speed", "two speeds"),
        (examples(speeds=[None]), "speed", "column rpm"),
    ],
)
def test_a_split_that_the_data_does_not_allow_is_refused(all_, split, message):
    with pytest.raises(InputError, match=message):
        folds(all_, split)


def test_a_label_that_one_speed_lacks_is_named():
    whole = examples()
    labels = ["a" if window.rpm == 1800 else label for window, label in zip(*whole[:2], strict=True)]
    assert speed_gaps(whole) == []
    assert speed_gaps(whole._replace(labels=labels)) == [
        "Near 1800 rpm nothing is labelled 'b', so the label may be unknown there."
    ]


@given(st.lists(st.tuples(st.sampled_from("abc"), st.sampled_from("abd")), min_size=1))
def test_scores_are_scikit_learns(pairs):
    truths, guesses = zip(*pairs, strict=True)
    scores = score(truths, guesses, [None] * len(pairs))

    expected = metrics.precision_recall_fscore_support(truths, guesses, zero_division=0)
    found = [(s.precision or 0, s.recall or 0, s.f1, s.windows) for s in scores.classes.values()]
    np.testing.assert_allclose(found, np.transpose(expected))
    assert scores.accuracy == metrics.accuracy_score(truths, guesses)
    assert np.sum(scores.confusion.counts, axis=1).tolist() == expected[3].tolist()


def test_each_part_of_a_combined_label_is_scored():
    scores = score(["a+b", "a+b", "a", "healthy"], ["a+b", "a", "a", "b"], [None, None, None, "too far"])
    assert scores.faults == {"a": Score(1, 1, 1, 3), "b": Score(0.5, 0.5, 0.5, 2)}
    assert (scores.accuracy, scores.wrong, scores.unknown) == (0.5, 0.25, 0.25)
