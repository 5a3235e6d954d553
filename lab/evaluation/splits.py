"""Ways to part examples into training and test windows."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...common.error_text import listing
from ...common.errors import InputError
from ...operators.diagnosis.coverage import SPEED_MARGIN
from ...schemas.model import Split
from ..training.examples import Examples
from ..training.train import canonical

FOLDS = 5

Mask = NDArray[np.bool_]


class Fold(NamedTuple):
    train: Mask
    test: Mask


def folds(examples: Examples, split: Split) -> list[Fold]:
    match split:
        case "recording":
            return _held_out(examples.recordings, examples.labels, split)
        case "engine":
            return _held_out([window.engine for window in examples.windows], examples.labels, split)
        case "speed":
            return _held_out(_speeds(examples), [""] * len(examples.labels), split)
        case "time":
            return [_early_against_late(examples)]
        case "paper":
            test = np.zeros(len(examples.labels), bool)
            for members in _indexes(examples.labels):
                test[np.random.default_rng(0).permutation(members)[: len(members) // 5]] = True
            return [Fold(~test, test)]


def _indexes(keys: Sequence[object]) -> list[NDArray[np.intp]]:
    members = defaultdict(list)
    for i, key in enumerate(keys):
        members[key].append(i)
    return [np.array(indexes) for indexes in members.values()]


def _held_out(groups: Sequence[object], labels: Sequence[str], name: str) -> list[Fold]:
    """Deal whole groups out to the folds, label by label, so that each fold gets its share of each."""
    members = sorted(_indexes(groups), key=lambda indexes: labels[int(indexes[0])])
    if len(members) < 2:
        raise InputError(f"a split by {name} needs at least two {name}s: add some, or split by time")
    fold_of = np.empty(len(groups), int)
    for dealt, indexes in enumerate(members):
        fold_of[indexes] = dealt % FOLDS
    return [Fold(fold_of != fold, fold_of == fold) for fold in np.unique(fold_of)]


def _speeds(examples: Examples) -> list[int]:
    """Number the speeds. Those that a model would take for the same share a number."""
    if not all(window.rpm for window in examples.windows):
        raise InputError(
            "a split by speed needs the speed of every recording: add a column rpm to the manifest"
        )
    speeds = np.log([window.rpm or 1 for window in examples.windows])
    ascending = np.unique(speeds)
    starts = ascending[1:][np.diff(ascending) > SPEED_MARGIN]
    if not len(starts):  # a sweep has no gaps to part it at
        starts = np.arange(ascending[0], ascending[-1], 3 * SPEED_MARGIN)[1:]
    return np.searchsorted(starts, speeds, side="right").tolist()


def _early_against_late(examples: Examples) -> Fold:
    """The first 70% of each recording against its last 25%."""
    starts = np.array([window.start_us for window in examples.windows], float)
    ends = starts + [window.duration_s * 1e6 for window in examples.windows]
    fold = Fold(np.zeros(len(starts), bool), np.zeros(len(starts), bool))
    for own in _indexes(examples.recordings):
        first, span = starts[own].min(), ends[own].max() - starts[own].min()
        fold.train[own], fold.test[own] = ends[own] <= first + 0.7 * span, starts[own] >= first + 0.75 * span
    return fold


def leaks(examples: Examples, split: Split, parts: Sequence[Fold]) -> list[str]:
    """What makes the score of this split look better, or worse, than a new engine's would."""

    def shared(keys: Sequence[str]) -> bool:
        values = np.array(keys)
        return any(set(values[fold.train]) & set(values[fold.test]) for fold in parts)

    warnings = []
    if split == "paper":
        warnings.append("This split leaks: neighbouring windows of one recording are on both sides of it.")
    elif shared(examples.recordings):
        warnings.append(
            "This split leaks: a model can score by recognising the recording, and not the fault."
        )
    elif shared([window.engine for window in examples.windows]):
        warnings.append("The same engines are on both sides of this split: other engines may score lower.")
    return warnings


def speed_gaps(examples: Examples) -> list[str]:
    """Speeds at which some labels were not recorded. A model takes the speed as evidence against them."""
    if not all(window.rpm for window in examples.windows):
        return []
    every, gaps = {canonical(label) for label in set(examples.labels)}, []
    for own in _indexes(_speeds(examples)):
        if missing := every - {canonical(label) for label in {examples.labels[i] for i in own}}:
            rpm = np.median([examples.windows[i].rpm or 0 for i in own])
            names = listing(sorted(missing))
            gaps.append(f"Near {rpm:.0f} rpm the model will miss {names}, for want of recordings.")
    return gaps
