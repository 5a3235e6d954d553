"""The timing and strength of events, from the modes' envelopes over some cycles.

An impact rings on long after it, but starts sharply. So an event is measured on the rise of the mean
envelope: its timing is the middle of the rise, and its strength the size.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numba
import numpy as np
from scipy.ndimage import correlate1d

from ...schemas.packing import State
from ..crank.angles import BINS
from ..crank.geometry import START_DEG

VALVES = ("intake_valve", "exhaust_valve")
MOST_ERROR_DEG, MOST_ERROR_DB = 0.7, 1.0  # of an event that repeats
LEAST_RISE = 0.03  # of the envelope in a gate
FOLLOW_DEG = 6  # an impact of unknown source may rise slowly and fill its gate, so the gate moves with it
FREE_DEG = 5  # a valve further than this from the middle of its gate would be cut off by the edge
_STEP = np.array([-0.1, -0.4, -0.5, 0, 0.5, 0.4, 0.1], np.float32)  # the mean after a bin less that before
_STEP_GAIN = 2.5  # the sum of the squared rises at a step of 1


class Gate(State):
    """The span of the cycle and the mode in which one event is measured."""

    cylinder: int | None  # counted from 0
    event: str
    angle_deg: float  # its middle, after cylinder 1's firing top dead centre
    reach_deg: float  # to either side
    mode: int


class Events(NamedTuple):
    """A value for each gate. Errors are standard errors."""

    angle_deg: np.ndarray  # after the middle of the gate
    angle_error: np.ndarray
    strength_db: np.ndarray
    strength_error: np.ndarray

    @property
    def repeats(self) -> np.ndarray:
        return (self.angle_error < MOST_ERROR_DEG) & (self.strength_error < MOST_ERROR_DB)


def rise(envelopes: np.ndarray) -> np.ndarray:
    return correlate1d(envelopes, _STEP, mode="wrap")


def measure(envelopes: np.ndarray, gates: Sequence[Gate], cycle_deg: int) -> Events:
    """`envelopes` are RMS amplitudes by cycle, mode and angle. Errors come from leaving out each cycle."""
    bin_deg = cycle_deg / BINS
    moves_deg = [FOLLOW_DEG * (gate.event == "impact" or gate.event in VALVES) for gate in gates]
    widest_deg = max(gate.reach_deg + move_deg for gate, move_deg in zip(gates, moves_deg, strict=True))
    side, figures = int(widest_deg / bin_deg) + len(_STEP) // 2 + 1, []
    envelopes = np.ascontiguousarray(envelopes, np.float32)
    for gate in gates:
        first = math.floor((gate.angle_deg - START_DEG) / bin_deg) - side
        offsets_deg = START_DEG + (first + 0.5) * bin_deg - gate.angle_deg, bin_deg
        where, kind = (gate.mode, first, 2 * side + 1), (gate.event == "impact", gate.event in VALVES)
        figures.append(_measure(envelopes, *where, offsets_deg, float(gate.reach_deg), *kind))
    return Events(*np.array(figures).T)


@numba.njit(cache=True, error_model="numpy")
def _squared_rises(envelopes: np.ndarray, mode: int, first: int, width: int) -> tuple[np.ndarray, float]:
    """Of the mean of all cycles, and then of that without each. Also the least that counts as an event."""
    cycles, half = len(envelopes), len(_STEP) // 2
    rises, gated, level = np.zeros((1 + cycles, width)), np.empty(width), 0.0
    bins = (first + np.arange(width)) % envelopes.shape[2]
    for cycle in range(cycles):
        for at in range(width):
            gated[at] = envelopes[cycle, mode, bins[at]]
            level += gated[at]
        for at in range(half, width - half):
            for step in range(len(_STEP)):
                rises[1 + cycle, at] += _STEP[step] * gated[at + step - half]
            rises[0, at] += rises[1 + cycle, at]
    for row in range(cycles, -1, -1):
        for at in range(width):
            mean = (rises[0, at] - rises[row, at]) / (cycles - 1) if row else rises[0, at] / cycles
            rises[row, at] = max(mean, 0.0) ** 2
    return rises, (LEAST_RISE * level / (cycles * width)) ** 2 + 1e-29


@numba.njit(cache=True, error_model="numpy", fastmath={"reassoc", "arcp"})
def _within(
    squares: np.ndarray, offsets_deg: tuple[float, float], reach_deg: float, moved_deg: float
) -> tuple[float, float]:
    """The middle and the energy of a rise, in a gate with soft edges. Offsets are the first and the step."""
    moment, energy = 0.0, 1e-30
    for at in range(len(squares)):
        offset_deg = offsets_deg[0] + at * offsets_deg[1]
        weight = squares[at] * min(
            max((reach_deg - abs(offset_deg - moved_deg)) / (0.3 * reach_deg), 0.0), 1.0
        )
        moment, energy = moment + weight * offset_deg, energy + weight
    return moment / energy, energy


@numba.njit(cache=True, error_model="numpy")
def _measure(
    envelopes: np.ndarray,
    mode: int,
    first: int,
    width: int,
    offsets_deg: tuple[float, float],
    reach_deg: float,
    follows: bool,
    is_valve: bool,
) -> tuple[float, float, float, float]:
    squares, least = _squared_rises(envelopes, mode, first, width)
    angles, strengths, absent = np.empty(len(squares)), np.empty(len(squares)), 0.0
    for row in range(len(squares)):
        angle = energy = 0.0
        for _ in range(4 if follows else 1):
            angle, energy = _within(
                squares[row], offsets_deg, reach_deg, min(max(angle, -FOLLOW_DEG), FOLLOW_DEG)
            )
        if energy < least:  # where the envelope hardly rises there is no event, however well the cycles agree
            absent = 99.0
        # A valve is timed in its own gate, which a louder neighbour can't draw away, but all its rise counts.
        if is_valve and abs(angle) > FREE_DEG:
            beyond_deg = math.copysign(min(abs(angle) - FREE_DEG, FOLLOW_DEG), angle)
            energy = _within(squares[row], offsets_deg, reach_deg, beyond_deg)[1]
        angles[row], strengths[row] = angle, 10 * math.log10(max(energy, least) / _STEP_GAIN)
    spread = math.sqrt(len(squares) - 2)
    return angles[0], spread * angles[1:].std() + absent, strengths[0], spread * strengths[1:].std() + absent
