"""What a model got right."""

from collections import Counter
from collections.abc import Sequence

import msgspec
import numpy as np
from numpy.typing import NDArray

from ...schemas.model import is_fault, label_parts


class Score(msgspec.Struct):
    precision: float | None  # None if it was never guessed
    recall: float | None  # None if it never occurred
    f1: float
    windows: int


class Confusion(msgspec.Struct):
    labels: list[str]
    counts: list[list[int]]  # a row for each true label, a column for each best guess


class Scores(msgspec.Struct):
    """All but `unknown` and `wrong` are of the best guess, whether or not the model would give it."""

    windows: int
    accuracy: float
    unknown: float  # the share of windows that the model would not label
    wrong: float  # the share that it would label, and wrongly
    unknown_reasons: dict[str, int]
    classes: dict[str, Score]
    faults: dict[str, Score]  # each part of labels such as "a+b", where there are any
    confusion: Confusion


def score(truths: Sequence[str], guesses: Sequence[str], reasons: Sequence[str | None]) -> Scores:
    labels = sorted({*truths, *guesses})
    counts = np.zeros((len(labels), len(labels)), int)
    np.add.at(counts, (np.searchsorted(labels, truths), np.searchsorted(labels, guesses)), 1)
    parts = [label_parts(label) for label in labels]
    faults = (
        sorted({part for own in parts for part in own if is_fault(part)}) if max(map(len, parts)) > 1 else []
    )
    outcomes = zip(truths, guesses, reasons, strict=True)
    return Scores(
        windows=len(truths),
        accuracy=float(counts.trace() / len(truths)),
        unknown=sum(map(bool, reasons)) / len(truths),
        wrong=sum(truth != guess and not reason for truth, guess, reason in outcomes) / len(truths),
        unknown_reasons=dict(Counter(filter(None, reasons)).most_common()),
        classes={label: _score(counts, np.array(labels) == label) for label in labels},
        faults={fault: _score(counts, np.array([fault in own for own in parts])) for fault in faults},
        confusion=Confusion(labels, counts.tolist()),
    )


def _score(counts: NDArray[np.int_], among: NDArray[np.bool_]) -> Score:
    hits, true, guessed = (int(c.sum()) for c in (counts[among][:, among], counts[among], counts[:, among]))
    return Score(
        hits / guessed if guessed else None, hits / true if true else None, 2 * hits / (true + guessed), true
    )
