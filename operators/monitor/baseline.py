"""What one channel is like at each operating point that its engine has run at."""

import msgspec
import numpy as np
from numpy.typing import NDArray

from .measures import BANDS, COUNT, IMPULSIVENESS, LEVEL, OF_MODEL, STRENGTH, TIMING, Array
from .pattern import Pattern
from .warmth import WARM, Reading

USABLE_BLOCKS = 12
FROZEN_S = 600.0  # of running
MAX_POINTS = 256
FRESH_START_DB = 15.0  # such a step in the first blocks is a start or a stop that no speed signal told of
TEMPLATE_AFTER, TEMPLATE_BLOCKS, TEMPLATE_FROZEN = 3, 6, 30  # blocks
SPREADS = 4.0  # mean absolute deviations of a block in a margin: 3.2 standard deviations

# A margin is the smallest change that matters, however certain: in dB, or as a share of the model's cycles.
# It widens toward the edge of a baseline's reach, and while the engine may be colder or warmer than it was.
_MARGINS = np.zeros((COUNT, 3))
_MARGINS[LEVEL] = 3.0, 0.5, 1.2
_MARGINS[BANDS] = 4.0, 1.0, 2.0
_MARGINS[IMPULSIVENESS] = 3.0, 0.5, 1.0
_MARGINS[TIMING] = 3.5, 4.0, 16.0
_MARGINS[STRENGTH] = 1.5, 1.0, 2.5
_MARGINS[OF_MODEL] = (0.4, 0, 1), (0.6, 0, 1), (0.7, 0, 1)
FLOORS, AT_THE_EDGE, WHEN_COLD = _MARGINS.T.copy()

COUNTS, MEAN, SPREAD = range(3)


class Point(msgspec.Struct, array_like=True):
    """The baseline at one speed and load. It is judged against early, refined for a while, then frozen."""

    born_us: int
    moments: NDArray[np.float32] = msgspec.field(default_factory=lambda: np.zeros((3, COUNT), np.float32))
    blocks: int = 0  # seen here, learned from or not
    learned_s: float = 0.0
    lowest_db: float = 0.0  # the lowest level that the engine settled at, against the baseline's
    waveform_us: int | None = None
    warmth: Reading = (0.0, 0.0)  # on average while it was learned
    template: NDArray[np.float16] | None = None
    template_warmth: Reading = (0.0, 0.0)
    template_blocks: int = 0
    warm_blocks: int = 0  # of those, on a warm engine

    @property
    def usable(self) -> bool:
        return self.moments[COUNTS, LEVEL] >= USABLE_BLOCKS

    @property
    def frozen(self) -> bool:
        return self.usable and self.learned_s >= FROZEN_S

    def expected(self) -> tuple[Array, Array]:
        """Each measure's mean, NaN while it is being learned, and the margin around it."""
        counts, mean, spread = self.moments
        margin = np.maximum(FLOORS, SPREADS * spread)
        return np.where(counts >= USABLE_BLOCKS, mean, np.nan).astype(float), margin

    def learn(self, values: Array, warmth: Reading) -> None:
        """Refine the baseline. Once it is frozen, only measures that are new to it are learned."""
        counts, mean, spread = self.moments
        if not self.usable and abs(values[LEVEL] - mean[LEVEL]) > FRESH_START_DB:
            self.moments[:] = 0
        wanted = np.isfinite(values)
        if self.frozen:
            wanted &= counts < USABLE_BLOCKS
            if not wanted.any():
                return
        else:
            self.warmth = _toward(self.warmth, warmth, 1 / (float(counts[LEVEL]) + 1))
        error = np.where(wanted, values - mean, 0)
        bound = np.where(counts >= USABLE_BLOCKS, np.maximum(FLOORS / 2, SPREADS * spread), np.inf)
        error = np.clip(error, -bound, bound)  # one wild block must not move a baseline
        spread += np.where(wanted & (counts > 0), np.abs(error) - spread, 0) / np.maximum(counts, 1)
        counts += wanted
        mean += error / np.maximum(counts, 1)

    def trace(self, pattern: Pattern, warmth: Reading) -> None:
        """Impacts move as an engine warms, so the template follows them until it is warm, then freezes."""
        if self.blocks < TEMPLATE_AFTER or self.warm_blocks >= TEMPLATE_FROZEN:
            return
        self.template_blocks += 1
        self.warm_blocks = self.warm_blocks + 1 if warmth[0] <= WARM else 0
        step = 1 / min(self.template_blocks, TEMPLATE_BLOCKS)
        if self.template is not None:
            pattern = np.add(step * pattern, (1 - step) * self.template.astype(np.float32), dtype=np.float32)
        self.template = pattern.astype(np.float16)
        self.template_warmth = _toward(self.template_warmth, warmth, step)


def _toward(old: Reading, new: Reading, step: float) -> Reading:
    return old[0] + step * (new[0] - old[0]), old[1] + step * (new[1] - old[1])


class Baselines(msgspec.Struct):
    points: list[Point] = []
    places: Array = msgspec.field(default_factory=lambda: np.empty((0, 3)))

    def nearest(self, place: Array) -> int | None:
        """The baseline within reach of this operating point: a usable one before a nearer one."""
        distances = np.abs(self.places - place).max(axis=1).tolist()
        near = [index for index, distance in enumerate(distances) if distance <= 1]
        return min(near, key=lambda index: (not self.points[index].usable, distances[index]), default=None)

    def visit(self, place: Array, time_us: int) -> tuple[Point, Array]:
        """The baseline for this operating point, a new one if there is none, and where its centre lies."""
        index = self.nearest(place)
        if index is None:
            if len(self.points) == MAX_POINTS:
                rarest = min(self.points, key=lambda point: point.blocks)
                self.keep([point is not rarest for point in self.points])
            self.points.append(Point(time_us))
            self.places, index = np.vstack([self.places, place]), -1
        point = self.points[index]
        point.blocks += 1
        if not point.usable:
            self.places[index] += (place - self.places[index]) / point.blocks
        return point, self.places[index]

    def keep(self, wanted: list[bool]) -> None:
        self.points = [point for point, keep in zip(self.points, wanted, strict=True) if keep]
        self.places = self.places[np.array(wanted, bool)]

    def forget_model(self) -> None:
        for point in self.points:
            point.moments[:, OF_MODEL] = 0
