"""The healthy reference of each labelled window, as the pipeline would have learned it."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from ...operators.diagnosis.reference import Reference
from ...schemas.model import Mask, Matrix
from ...schemas.signals import Window


def sources(windows: Sequence[Window], healthy: Mask) -> list[tuple[str, str]]:
    """For each window, the engine and channel whose reference it is judged against.

    If no engine has both healthy and faulty windows, the names stand for recordings of one engine.
    """
    engines = np.array([window.engine for window in windows])
    named = set(engines[healthy]) & set(engines[~healthy])
    return [(window.engine if named else "", window.channel) for window in windows]


def references_of(
    windows: Sequence[Window], features: Matrix, healthy: Mask, learned: Mask
) -> list[Matrix | None]:
    """`features` are the portable ones. References are made of the `learned` windows."""
    keys, references = sources(windows, healthy), defaultdict(Reference)
    for i in np.flatnonzero(learned).tolist():
        references[keys[i]].learn(windows[i], features[i])
    return [references[key].at(window) for key, window in zip(keys, windows, strict=True)]
