"""Healthy references for labelled windows, made as the pipeline makes them."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from ...operators.diagnosis.diagnoser import ReferenceOf
from ...operators.diagnosis.reference import Reference
from ...schemas.model import Mask, Matrix
from ...schemas.signals import Window


def learn_references(windows: Sequence[Window], features: Matrix, healthy: Mask, given: Mask) -> ReferenceOf:
    """A reference for each engine and channel, from the portable features of the `given` windows.

    If no engine has both healthy and faulty windows, the names stand for recordings of one engine.
    """
    engines = np.array([window.engine for window in windows])
    named, references = set(engines[healthy]) & set(engines[~healthy]), defaultdict(Reference)

    def own(window: Window) -> Reference:
        return references[window.engine if named else "", window.channel]

    for i in np.flatnonzero(given).tolist():
        if own(windows[i]).wants(windows[i]):
            own(windows[i]).learn(windows[i], features[i])
    for reference in references.values():
        reference.use_all()
    return lambda window: own(window).at(window)
