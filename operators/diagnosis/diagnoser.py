"""From windows to diagnoses."""

from collections.abc import Callable, Sequence
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from ...schemas.model import UNKNOWN, Mask, Matrix, Model, is_fault
from ...schemas.signals import Diagnosis, Window
from ...schemas.tables.signal import ModelRow
from .classifiers import probabilities
from .coverage import (
    LEAST_RATE,
    NEW_LOAD,
    NEW_SPEED,
    SEVERAL_ENGINES,
    Steps,
    missing_rivals,
    outside,
    point_at,
    steps_of,
)
from .features import compute_features, feature_names, flaw, levels
from .prototypes import nearness
from .transfer import Evidence, carry_over

FAULT_ODDS = 3  # a fault is named only when it is this many times as likely as a healthy engine

_DOUBTFUL = "the signal lies between a healthy engine's and a fault's"
_UNLIKE = "the signal is unlike any that the model was trained on"
_TOO_LARGE = "the signal is too large to analyse"
_EVIDENCE: dict[str, Evidence] = {NEW_SPEED: ("speeds",), NEW_LOAD: ("loads",)}

ReferenceOf = Callable[[Window], Matrix | None]  # the healthy reference at its speed and load, if it has one


class Guesses(NamedTuple):
    """A row for each window."""

    features: Matrix
    probabilities: Matrix
    reasons: list[str | None]  # why the best guess is not to be trusted


class _Doubt(NamedTuple):
    reason: str
    wanted: Evidence | None = None  # None where not even a healthy reference can lift the doubt


class Diagnoser:
    """Applies a model to batches of windows, of any engines, lengths and rates.

    A window's result never depends on the others in its batch.
    """

    def __init__(self, model: Model) -> None:
        self.model = model
        self._healthy = np.array([not is_fault(label) for label in model.classes])
        if model.healthy_names is None:  # format 1 knew only two healthy labels, and its results stay
            self._healthy = np.array([label.casefold() in ("healthy", "normal") for label in model.classes])
        # With several engines, the distance limits already allow for all that validation could show.
        several = len(model.training.engines) >= SEVERAL_ENGINES
        self._unlike = _Doubt(_UNLIKE, () if several else ("speeds", "loads", "engines"))
        self._doubts_at = lru_cache(100_000)(self._find_doubts)

    @cached_property
    def id(self) -> str:
        """Hashing the model costs more than guessing for a window."""
        return self.model.id

    def describe(self, time_us: int) -> ModelRow:
        model, names = self.model, feature_names(self.model.features)
        return ModelRow(self.id, time_us, model.method, model.classes, names, model.training.simulated)

    def guess(self, windows: Sequence[Window], reference_of: ReferenceOf | None = None) -> Guesses:
        """Probabilities for windows without a flaw, whether or not the model can be trusted with them."""
        model = self.model
        features = compute_features(model.features, windows)
        finite = np.isfinite(features).all(axis=1)
        features[~finite] = 0
        inputs = levels(features)
        margins, distances = nearness(model.prototypes, inputs, len(model.classes))
        shares = probabilities(model.classifier, np.hstack([inputs, margins]))

        unlike = (distances - model.coverage.distance_limits).max(axis=1) > 0
        doubts = list(map(self._doubt, windows, shares.argmax(axis=1).tolist(), unlike.tolist()))
        reasons = [doubt.reason if doubt else None for doubt in doubts]
        wanted = {i: doubt.wanted for i, doubt in enumerate(doubts) if doubt and doubt.wanted is not None}
        if model.transfer and (rows := list(wanted)):
            own = [reference_of(windows[i]) if reference_of else None for i in rows]
            carried = carry_over(model.transfer, self._healthy, inputs[rows], list(wanted.values()), own)
            # The main forest's vote fades as a window leaves the region in which it tells the classes apart.
            weights = np.fmin(model.coverage.distance_limits[0] / distances[rows, :1], 1) ** 2
            shares[rows] = weights * shares[rows] + (1 - weights) * carried.probabilities
            agreed = shares[rows].argmax(axis=1) == carried.probabilities.argmax(axis=1)
            # It may never have seen a healthy engine here, so its vote can't make a doubtful fault sure.
            doubtful = self._may_be_healthy(carried.probabilities)
            for i in np.array(rows)[carried.trusted & agreed & ~doubtful]:
                reasons[i] = None

        for i in np.flatnonzero(self._may_be_healthy(shares)):
            reasons[i] = reasons[i] or _DOUBTFUL
        for i in np.flatnonzero(~finite):
            reasons[i] = _TOO_LARGE
        return Guesses(features, shares, reasons)

    def diagnose(self, windows: Sequence[Window], reference_of: ReferenceOf | None = None) -> list[Diagnosis]:
        model, flaws = self.model, [flaw(window) for window in windows]
        usable = [window for window, problem in zip(windows, flaws, strict=True) if not problem]
        features, shares, reasons = self.guess(usable, reference_of)
        confidences = np.round(shares.max(axis=1) * 1024) / 1024  # finer digits would only fill the disk
        guesses = zip(features, shares.argmax(axis=1).tolist(), confidences.tolist(), reasons, strict=True)
        source = self.id, model.training.simulated, model.alerting
        diagnoses = []
        for problem in flaws:
            row, best, share, reason = (None, 0, None, problem) if problem else next(guesses)
            if reason:
                diagnoses.append(
                    Diagnosis(UNKNOWN, None, reason, None if reason is _TOO_LARGE else row, *source)
                )
            else:
                diagnoses.append(Diagnosis(model.classes[best], share, None, row, *source))
        return diagnoses

    def _may_be_healthy(self, shares: Matrix) -> Mask:
        """Where the best guess is a fault, but too little ahead of a healthy engine to be named."""
        healthy = shares[:, self._healthy].sum(axis=1)
        return ~self._healthy[shares.argmax(axis=1)] & (FAULT_ODDS * healthy > shares.max(axis=1))

    def _doubt(self, window: Window, best: int, unlike: bool) -> _Doubt | None:
        """Why the main forest's best guess is not to be trusted."""
        rate_hz = self.model.features.rate_hz
        if window.rate_hz < LEAST_RATE * rate_hz:
            return _Doubt(f"the sample rate is too low for a model trained at {rate_hz:.0f} Hz")
        doubt = self._doubts_at(steps_of(window))[best]
        return doubt or (self._unlike if unlike else None)

    def _find_doubts(self, steps: Steps) -> list[_Doubt | None]:
        """For each class, why it is not to be trusted at this point."""
        point = point_at(steps)
        if reason := outside(point, self.model.coverage.points):
            return [_Doubt(reason, _EVIDENCE.get(reason))] * len(self.model.classes)
        reasons = missing_rivals(point, self.model)
        return [_Doubt(reason, ("speeds", "loads")) if reason else None for reason in reasons]
