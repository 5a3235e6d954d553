"""A channel's healthy reference: the mean of its portable features at each speed and load."""

import math

import numpy as np

from ...schemas.model import Matrix
from ...schemas.packing import State
from ...schemas.signals import Window
from .coverage import LOAD_MARGIN, SPEED_MARGIN

# A mean is put to use at these numbers of windows. At the last it is frozen, so that it can't follow a fault.
MILESTONES = (8, 32, 256)
MAX_MEANS = 64


class Mean(State):
    duration_s: float  # of its first window. It follows the speed, even where that isn't given.
    load: float | None
    windows: int
    running: Matrix
    in_use: Matrix | None = None

    def offset(self, window: Window) -> float:
        """How far the window's speed and load are from ours. Up to 1 they count as the same."""
        speed = abs(math.log(window.duration_s / self.duration_s)) / SPEED_MARGIN
        load = 0 if window.load is None or self.load is None else abs(window.load - self.load) / LOAD_MARGIN
        return 2 * max(speed, load)


class Reference(State):
    rate_hz: float = 0  # of the models whose features it holds
    learned_us: int = 0  # the start of the latest window that was offered
    means: list[Mean] = []

    def wants(self, window: Window) -> bool:
        mean = _nearest(self.means, window)
        return mean is None or mean.windows < MILESTONES[-1]

    def learn(self, window: Window, features: Matrix) -> bool:
        """Add the portable features of a healthy window, and tell whether that changed what is in use."""
        if (mean := _nearest(self.means, window)) is None:
            if len(self.means) == MAX_MEANS:
                self.means = [mean for mean in self.means if mean.in_use is not None]
            if len(self.means) < MAX_MEANS:
                self.means.append(Mean(window.duration_s, window.load, 1, features))
            return False
        mean.windows += 1
        mean.running = (mean.running + (features - mean.running) / mean.windows).astype(np.float32)
        if mean.windows in MILESTONES:
            mean.in_use = mean.running
        return mean.windows in MILESTONES

    def use_all(self) -> None:
        """Put what was learned since the last milestones to use, as no more is to come."""
        for mean in self.means:
            mean.in_use = None if mean.in_use is None else mean.running

    def at(self, window: Window) -> Matrix | None:
        """The healthy features at this window's speed and load, if they are known."""
        mean = _nearest([mean for mean in self.means if mean.in_use is not None], window)
        return mean.in_use if mean else None


def _nearest(means: list[Mean], window: Window) -> Mean | None:
    offsets = [mean.offset(window) for mean in means]
    return means[offsets.index(least)] if (least := min(offsets, default=math.inf)) <= 1 else None
