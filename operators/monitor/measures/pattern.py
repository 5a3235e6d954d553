"""The pattern of impacts around the cycle, which shows one cylinder's valves or firing changing.

Such a change is a fraction of a dB in any average over the cycle. Each cycle is turned to match a template,
so the pattern needs no crank angle.
"""

from itertools import pairwise

import msgspec
import numba
import numpy as np
from numpy.typing import NDArray

from ....schemas.packing import State
from ....schemas.signals import Samples

BINS = 256
WIDTH = 2  # bins that each point of a pattern covers
FEWEST_CYCLES, MOST_CYCLES = 8, 14
MOST_SLIP = 0.25  # bins a cycle

Pattern = NDArray[np.float32]


@numba.njit(cache=True, fastmath=True)
def _outline(totals: NDArray[np.float64], turn: float, out: Pattern) -> None:
    """The energy around the cycle in dB about its mean, from its running totals, starting at bin `turn`."""
    size = len(totals) - 1
    edges = np.empty(BINS + WIDTH)
    for index in range(BINS + WIDTH):
        laps = (index + turn) / BINS
        position = (laps - int(laps)) * size
        whole = int(position)
        edges[index] = int(laps) * totals[size] + totals[whole]
        edges[index] += (position - whole) * (totals[whole + 1] - totals[whole])
    floor, mean = 1e-2 * totals[size] * WIDTH / BINS + 1e-30, 0.0
    for index in range(BINS):
        out[index] = 4.3429448 * np.log(np.float32(edges[index + WIDTH] - edges[index] + floor))
        mean += out[index] / BINS
    for index in range(BINS):
        out[index] -= mean


@numba.njit(cache=True, fastmath=True)
def add_cycle(samples: Samples, before: Samples, template: Pattern, sums: Pattern) -> float:
    """Add the pattern of a cycle's high frequencies to `sums`, turned to match `template`. Give the turn.

    `before` holds the three samples that precede the cycle, so that an impact at the cut is not lost. It is
    then set to the cycle's own last three.
    """
    size = len(samples)
    totals = np.zeros(size + 1)
    total, third, second, first = 0.0, before[0], before[1], before[2]
    for index in range(size):
        jolt = np.float64(samples[index] - third - 3 * (first - second))
        third, second, first = second, first, samples[index]
        total += jolt * jolt
        totals[index + 1] = total
    before[0], before[1], before[2] = third, second, first
    twice, fits = np.empty(2 * BINS, np.float32), np.empty(BINS, np.float32)
    _outline(totals, 0.0, twice)
    for index in range(BINS):
        twice[BINS + index] = twice[index]
    best = 0
    for turn in range(BINS):
        fit, turned = np.float32(0), twice[turn:]
        for index in range(len(template)):
            fit += template[index] * turned[index]
        fits[turn] = fit
        best = turn if fit > fits[best] else best
    left, right = fits[best - 1], fits[(best + 1) % BINS]
    bend = left - 2 * fits[best] + right
    exact = BINS + best + (0.5 * (left - right) / bend if bend < 0 else 0.0)
    _outline(totals, exact, twice)
    for index in range(BINS):
        sums[index] += twice[index]
    return exact


class PatternSum(State):
    """The pattern of one block's first cycles."""

    template: Pattern | None  # without one, the cycles are matched to each other
    sums: Pattern = msgspec.field(default_factory=lambda: np.zeros(BINS, np.float32))
    turns: list[float] = []
    before: Samples | None = None

    def add(self, samples: Samples) -> None:
        if len(self.turns) < MOST_CYCLES and len(samples) >= BINS / 2:
            self.before = np.full(3, samples[0]) if self.before is None else self.before
            template = self.sums if self.template is None else self.template
            self.turns.append(add_cycle(samples, self.before, template, self.sums))

    def mean(self) -> Pattern | None:
        """None unless it stood still from cycle to cycle: a wrong speed, such as a nominal one, smears it."""
        if len(self.turns) < FEWEST_CYCLES:
            return None
        slips = sorted(
            (after - before + BINS / 2) % BINS - BINS / 2 for before, after in pairwise(self.turns)
        )
        return self.sums / np.float32(len(self.turns)) if abs(slips[len(slips) // 2]) <= MOST_SLIP else None
