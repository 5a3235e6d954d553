"""From windows to diagnoses."""

from collections.abc import Sequence
from functools import cached_property, lru_cache, partial
from typing import NamedTuple

import numpy as np

from ...schemas.model import UNKNOWN, Matrix, Model, is_fault
from ...schemas.signals import Diagnosis, Window
from ...schemas.tables.signal import ModelRow
from .classifiers import probabilities
from .coverage import LEAST_RATE, operating_point, outside
from .features import compute_features, feature_names, flaw, levels
from .prototypes import nearness

FAULT_ODDS = 3  # a fault is named only when it is this many times as likely as a sound engine

_DOUBTFUL = "the signal lies between a sound engine's and a fault's"
_UNLIKE = "the signal is unlike any that the model was trained on"
_TOO_LARGE = "the signal is too large to analyse"


class Guesses(NamedTuple):
    """A row for each window."""

    features: Matrix
    probabilities: Matrix
    reasons: list[str | None]  # why the best guess is not to be trusted


class Diagnoser:
    """Applies a model to batches of windows, of any engines, lengths and rates.

    A window's result never depends on the others in its batch.
    """

    def __init__(self, model: Model) -> None:
        self.model = model
        self._sound = np.array([not is_fault(label) for label in model.classes])
        self._outside = lru_cache(100_000)(partial(outside, trained=model.coverage.points))

    @cached_property
    def id(self) -> str:
        """Hashing the model costs more than guessing for a window."""
        return self.model.id

    def describe(self, time_us: int) -> ModelRow:
        model, names = self.model, feature_names(self.model.features)
        return ModelRow(self.id, time_us, model.method, model.classes, names, model.training.simulated)

    def guess(self, windows: Sequence[Window]) -> Guesses:
        """Probabilities for windows without a flaw, whether or not the model can be trusted with them."""
        model = self.model
        features = compute_features(model.features, windows)
        finite = np.isfinite(features).all(axis=1)
        features[~finite] = 0
        inputs = levels(features)
        margins, distances = nearness(model.prototypes, inputs, len(model.classes))
        shares = probabilities(model.classifier, np.hstack([inputs, margins]))

        unlike = (distances - model.coverage.distance_limits).max(axis=1) > 0
        sound = shares[:, self._sound].sum(axis=1)
        doubtful = ~self._sound[shares.argmax(axis=1)] & (FAULT_ODDS * sound > shares.max(axis=1))
        least_hz = LEAST_RATE * model.features.rate_hz
        too_slow = f"the sample rate is too low for a model trained at {model.features.rate_hz:.0f} Hz"
        reasons = [too_slow if w.rate_hz < least_hz else self._outside(operating_point(w)) for w in windows]
        for i in np.flatnonzero(unlike | doubtful):
            reasons[i] = reasons[i] or (_UNLIKE if unlike[i] else _DOUBTFUL)
        for i in np.flatnonzero(~finite):
            reasons[i] = _TOO_LARGE
        return Guesses(features, shares, reasons)

    def diagnose(self, windows: Sequence[Window]) -> list[Diagnosis]:
        model = self.model
        simulated, flaws = model.training.simulated, [flaw(window) for window in windows]
        features, shares, reasons = self.guess([w for w, f in zip(windows, flaws, strict=True) if not f])
        confidences = np.round(shares.max(axis=1) * 1024) / 1024  # finer digits would only fill the disk
        guesses = zip(features, shares.argmax(axis=1).tolist(), confidences.tolist(), reasons, strict=True)
        diagnoses = []
        for problem in flaws:
            row, best, share, reason = (None, 0, None, problem) if problem else next(guesses)
            if reason:
                row = None if reason is _TOO_LARGE else row
                diagnoses.append(Diagnosis(UNKNOWN, None, reason, row, self.id, simulated))
            else:
                diagnoses.append(Diagnosis(model.classes[best], share, None, row, self.id, simulated))
        return diagnoses
