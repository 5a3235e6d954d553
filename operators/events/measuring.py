"""The timing and strength of events, from the modes' envelopes over some cycles.

An impact rings on long after it, but starts sharply. So an event is measured on the rise of the mean
envelope: its timing is the middle of the rise, and its strength the size.
"""

from collections.abc import Sequence
from typing import NamedTuple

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
    bin_deg, cycles = cycle_deg / BINS, len(envelopes)
    settings = [(g.angle_deg, g.reach_deg, g.mode, g.event == "impact", g.event in VALVES) for g in gates]
    middles, reaches, modes, unnamed, valves = np.array(settings).T[..., None]
    follows, slides = FOLLOW_DEG * unnamed, FOLLOW_DEG * valves
    side = int((reaches + follows + slides).max() / bin_deg) + len(_STEP) // 2 + 1
    bins = np.floor((middles - START_DEG) / bin_deg).astype(int) + np.arange(-side, side + 1)
    offsets_deg = START_DEG + (bins + 0.5) * bin_deg - middles
    gated = envelopes[:, modes.astype(int), bins % BINS]
    rises, least = rise(gated).astype(float), (LEAST_RISE * gated.mean(axis=(0, 2), dtype=float)) ** 2 + 1e-29
    total = rises.sum(axis=0, keepdims=True)
    squares = np.maximum(np.concatenate([total / cycles, (total - rises) / (cycles - 1)]), 0) ** 2

    def within(moved_deg: np.ndarray | float) -> tuple[np.ndarray, np.ndarray]:
        weights = squares * np.clip((reaches - np.abs(offsets_deg - moved_deg)) / (0.3 * reaches), 0, 1)
        energy = weights.sum(axis=-1) + 1e-30
        return (weights * offsets_deg).sum(axis=-1) / energy, energy

    angles, energy = within(0.0)
    for _ in range(3 if follows.any() else 0):
        angles, energy = within(np.clip(angles[..., None], -follows, follows))
    # A valve is timed in its own gate, which a louder neighbour can't draw away, but all its rise counts.
    beyond_deg = np.clip((angles - np.clip(angles, -FREE_DEG, FREE_DEG))[..., None], -slides, slides)
    whole = np.where(valves.T, within(beyond_deg)[1], energy) if beyond_deg.any() else energy
    strengths = 10 * np.log10(np.maximum(whole, least) / _STEP_GAIN)
    angle_error, strength_error = (
        np.sqrt(cycles - 1) * values[1:].std(axis=0) for values in (angles, strengths)
    )
    # Where the envelope hardly rises there is no event, however well the cycles agree on that.
    absent = 99.0 * (energy.min(axis=0) < least)
    return Events(angles[0], angle_error + absent, strengths[0], strength_error + absent)
