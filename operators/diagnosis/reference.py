"""A channel's healthy reference: the mean of its portable features at each speed and load."""

import math

import numpy as np

from ...schemas.model import Matrix
from ...schemas.packing import State
from ...schemas.signals import Window
from .coverage import LOAD_MARGIN, SPEED_MARGIN

LEAST_WINDOWS = 8
FULL_WINDOWS = 256  # after these a mean is frozen, so that a slow fault can't become part of it
MAX_MEANS = 32


class Mean(State):
    duration_s: float  # of its first window. It follows the speed, even where that isn't given.
    load: float | None
    windows: int
    features: Matrix

    def offset(self, window: Window) -> float:
        """How far the window's speed and load are from ours. Up to 1 they count as the same."""
        speed = abs(math.log(window.duration_s / self.duration_s)) / SPEED_MARGIN
        load = 0 if window.load is None or self.load is None else abs(window.load - self.load) / LOAD_MARGIN
        return 2 * max(speed, load)


class Reference(State):
    means: list[Mean] = []

    def learn(self, window: Window, features: Matrix) -> None:
        """Add the portable features of a healthy window."""
        if (mean := self._nearest(window)) is None:
            if len(self.means) == MAX_MEANS:
                self.means.sort(key=lambda mean: -mean.windows)
                self.means.pop()
            self.means.append(Mean(window.duration_s, window.load, 1, features.copy()))
        elif mean.windows < FULL_WINDOWS:
            mean.windows += 1
            mean.features = (mean.features + (features - mean.features) / mean.windows).astype(np.float32)

    def at(self, window: Window) -> Matrix | None:
        """The healthy features at this window's speed and load, if they are known."""
        mean = self._nearest(window)
        return mean.features if mean and mean.windows >= LEAST_WINDOWS else None

    def _nearest(self, window: Window) -> Mean | None:
        mean = min(self.means, key=lambda mean: mean.offset(window), default=None)
        return mean if mean and mean.offset(window) <= 1 else None
