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
from ....schemas.signals import Array, Samples

BINS = 256
WIDTH = 2  # bins that each point of a pattern covers
FEWEST_CYCLES, MOST_CYCLES = 8, 14
MOST_SLIP = 0.25  # bins a cycle

Pattern = NDArray[np.float32]

_HALF = BINS // 2
_ROOT_OF_HALF = 0x3F3504F3  # as the bits of a float32


@numba.njit(inline="always")
def _db(power: np.float32) -> np.float32:
    """10·log10 of a positive number. Unlike the library's, this suits vector instructions."""
    bits = np.float32(power).view(np.int32)
    exponent = np.int32(bits - _ROOT_OF_HALF) >> 23
    mantissa = np.int32(bits - (exponent << 23)).view(np.float32)  # from √½ to √2
    z = (mantissa - np.float32(1)) / (mantissa + np.float32(1))
    atanh = z + z * z * z * (np.float32(1 / 3) + z * z * (np.float32(1 / 5) + z * z * np.float32(1 / 7)))
    return np.float32(3.0103) * np.float32(exponent) + np.float32(8.6858896) * atanh


@numba.njit(cache=True, fastmath=False)
def _accumulate(values: Array) -> None:
    """Running totals of each whole pair. With two at a time, half as many sums wait for the one before."""
    total = 0.0
    for pair in range(len(values) // 2):
        first, second = values[2 * pair], values[2 * pair + 1]
        values[2 * pair] = total + first
        values[2 * pair + 1] = total = total + (first + second)


@numba.njit(cache=True, fastmath=True, error_model="numpy")
def _outline(totals: Array, turn: float, out: Pattern) -> None:
    """The energy around the cycle in dB about its mean, from its running totals, starting at bin `turn`."""
    size = len(totals) - 1
    edges = np.empty(BINS + WIDTH)
    for index in range(BINS + WIDTH):
        laps = (index + turn) / BINS
        position = (laps - np.floor(laps)) * size
        whole = np.uint64(np.int64(position))
        below, above = totals[whole], totals[whole + np.uint64(1)]
        edges[index] = (
            np.floor(laps) * totals[size] + below + (position - np.floor(position)) * (above - below)
        )
    floor, mean = 1e-2 * totals[size] * WIDTH / BINS + 1e-30, np.float32(0)
    for index in range(BINS):
        out[index] = _db(np.float32(edges[index + WIDTH] - edges[index] + floor))
        mean += out[index]
    for index in range(BINS):
        out[index] -= mean / np.float32(BINS)


@numba.njit(cache=True, fastmath=True, error_model="numpy")
def add_cycle(samples: Samples, before: Samples, template: Pattern, sums: Pattern) -> float:
    """Add the pattern of a cycle's high frequencies to `sums`, turned to match `template`. Give the turn.

    `before` holds the three samples that precede the cycle, so that an impact at the cut is not lost. It is
    then set to the cycle's own last three.
    """
    size = len(samples)
    joined, totals = np.empty(size + 3, np.float32), np.empty(size + 2)
    for index in range(size):
        joined[index + 3] = samples[index]
    for index in range(3):
        joined[index] = before[index]
        before[index] = joined[size + index]
    for index in range(size):
        jolt = joined[index + 3] - joined[index] - np.float32(3) * (joined[index + 2] - joined[index + 1])
        totals[index + 1] = np.float64(jolt) ** 2
    totals[0] = totals[-1] = 0
    _accumulate(totals[1:])
    totals = totals[:-1]
    twice, fits = np.empty(2 * BINS, np.float32), np.zeros(BINS, np.float32)
    _outline(totals, 0.0, twice)
    for index in range(BINS):
        twice[BINS + index] = twice[index]
    for first in range(0, BINS, 8):
        for turn in range(_HALF):  # two turns at a time share their loads
            near, far = fits[turn], fits[turn + _HALF]
            for step in range(8):
                level = twice[np.uint64(turn + first + step)]
                near += template[np.uint64(first + step)] * level
                far += template[np.uint64((first ^ _HALF) + step)] * level
            fits[turn], fits[turn + _HALF] = near, far
    best = fits.argmax()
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
        slips = sorted([(after - before + _HALF) % BINS - _HALF for before, after in pairwise(self.turns)])
        return self.sums / np.float32(len(self.turns)) if abs(slips[len(slips) // 2]) <= MOST_SLIP else None
