"""Gathers the cycles that events are measured on."""

from functools import lru_cache

import msgspec
import numba
import numpy as np

from ...schemas.model import Decomposition
from ...schemas.packing import State
from ...schemas.signals import SECOND, Window
from ..conditions import Conditions
from ..crank.angles import WIDE_MODES, cycle_energy
from .unsent_load import Orders, order_powers, orders_of

CYCLES, FEWEST_CYCLES = 20, 10  # twenty measure a clear valve to 0.1° and 0.3 dB
LEAST_SAMPLES = 360
STEADY_SPEED, STEADY_LOAD = 0.02, 0.1
_STEPS = 256  # of a stored level, for each factor of e in energy


@lru_cache(maxsize=64)
def modes_at(rate_hz: float) -> Decomposition:
    """The wide modes, lowered in proportion for a sensor that can't reach them."""
    scale = min(rate_hz / WIDE_MODES.rate_hz, 1)
    return Decomposition(
        WIDE_MODES.rate_hz * scale, tuple(hz * scale for hz in WIDE_MODES.centers_hz), WIDE_MODES.alpha
    )


def mode_energy(samples: np.ndarray, rate_hz: float, stated_hz: float) -> np.ndarray:
    """The transform joins a window's ends. A step there would look like an impact, so it is removed."""
    return cycle_energy(_levelled(samples), rate_hz, modes_at(stated_hz))


@numba.njit(cache=True)
def _levelled(samples: np.ndarray) -> np.ndarray:
    out, slope = np.empty(len(samples), np.float32), np.float32((samples[-1] - samples[0]) / len(samples))
    for at in range(len(samples)):
        out[at] = samples[at] - np.float32(np.int32(at)) * slope
    return out


def is_usable(window: Window) -> bool:
    return window.cut != "fixed" and window.quality == "ok" and len(window.samples) >= LEAST_SAMPLES


class Look(State):
    """Cycles in a row, at one speed and load."""

    end_us: int
    rate_hz: float  # as the sensor states it
    phased: bool
    rpm: float
    load: float | None
    start: Conditions
    levels: list[np.ndarray] = []  # each cycle's log energy in _STEPS, by mode and angle
    powers: list[np.ndarray] = []  # of each cycle's lowest orders, if no load is sent

    @classmethod
    def starting_at(cls, window: Window, at: Conditions) -> "Look":
        rate_hz = window.stated_rate_hz or window.rate_hz
        return cls(
            window.start_us, float(rate_hz), window.cut == "angle", float(window.rpm or 1), window.load, at
        )

    def is_followed_by(self, window: Window) -> bool:
        follows = abs(window.start_us - self.end_us) < window.duration_s * SECOND / 2
        return follows and (window.cut == "angle") == self.phased and is_usable(window)

    def is_steady_in(self, window: Window) -> bool:
        speed, load = (window.rpm or 0) / self.rpm - 1, (window.load or 0) - (self.load or 0)
        return abs(speed) < STEADY_SPEED and abs(load) < STEADY_LOAD

    def add(self, window: Window) -> None:
        energy = mode_energy(window.samples, window.rate_hz, self.rate_hz)
        self.levels.append(np.rint(np.log(energy + 1e-30) * _STEPS).astype(np.int16))
        if self.load is None:
            self.powers.append(order_powers(window.samples))
        self.end_us = window.start_us + round(window.duration_s * SECOND)
        self.rpm += ((window.rpm or 1) - self.rpm) / len(self.levels)
        if self.load is not None and window.load is not None:
            self.load += (window.load - self.load) / len(self.levels)

    def conditions(self) -> Conditions:
        return msgspec.structs.replace(self.start, time_us=self.end_us, rpm=self.rpm, load=self.load)

    def orders(self) -> Orders | None:
        return orders_of(self.powers) if self.powers else None

    def envelopes(self) -> np.ndarray:
        """RMS amplitudes by cycle, mode and angle."""
        return np.exp(np.array(self.levels, np.float32) * (0.5 / _STEPS))
