"""RMS acceleration, velocity and displacement from 2 to 1000 Hz."""

import math
from functools import lru_cache

import msgspec
import numba
import numpy as np
from numpy.typing import NDArray

from ....schemas.packing import State
from ....schemas.signals import Samples, Window

Array = NDArray[np.float64]

LOW_HZ, HIGH_HZ = 2.0, 1000.0
SETTLING_S = 1.0  # of the high-pass filter
QUANTITIES = (("acceleration", "m/s²"), ("velocity", "mm/s"), ("displacement", "µm"))
# The trapezoid rule reads low near half the sample rate. This much of the acceleration, times the square
# of half a step, restores velocity to within 3% and displacement to within 6%, up to 0.4 of the rate.
_TRAPEZOID_LOSS = 0.555


@lru_cache(maxsize=1024)
def _low_pass(rate_hz: int) -> Array:
    """The two sections of a fourth-order Butterworth filter, or of none if the rate is too low to need it."""
    if rate_hz <= 2.2 * HIGH_HZ:
        return np.array([[1.0, 0, 0, 0, 0]] * 2)
    angle = 2 * math.pi * HIGH_HZ / rate_hz
    gain = (1 - math.cos(angle)) / 2
    widths = [math.sin(angle) * math.cos(pole * math.pi / 8) for pole in (1, 3)]
    return np.array([np.array([gain, 2 * gain, gain, -2 * math.cos(angle), 1 - w]) / (1 + w) for w in widths])


@numba.njit(cache=True, fastmath={"contract"})
def _integrate(
    samples: Samples, rate_hz: float, rehearsals: int, low_pass: Array, memory: Array
) -> tuple[float, float, float]:
    """Sums of squares. The states of the third-order Butterworth high-pass are the integrals themselves."""
    if rehearsals:
        memory[:] = 0
        for index in range(len(samples)):
            memory[-1] += samples[index] / len(samples)
    x1, x2, y1, y2, z1, z2, first, second, third, offset = memory
    b0, b1, b2, a1, a2 = low_pass[0]
    d0, d1, d2, c1, c2 = low_pass[1]
    half = 0.5 / rate_hz
    warp = math.tan(math.pi * LOW_HZ / rate_hz)
    corner, gain = warp / half, 1 / (1 + warp * (2 + warp * (2 + warp)))
    k1, k2, k3 = gain * corner * (2 + warp * (2 + warp)), gain * corner**2 * (2 + warp), gain * corner**3
    loss = _TRAPEZOID_LOSS * half**2
    accelerations = velocities = displacements = 0.0
    for _ in range(rehearsals + 1):
        accelerations = velocities = displacements = 0.0
        for sample in samples:
            x = sample - offset
            y = b0 * x + b1 * x1 + b2 * x2 - a2 * y2 - a1 * y1
            z = d0 * y + d1 * y1 + d2 * y2 - c2 * z2 - c1 * z1
            x1, x2, y1, y2, z1, z2 = x, x1, y, y1, z, z1
            acceleration = gain * z - k1 * first - k2 * second - k3 * third
            velocity = first + half * acceleration
            displacement = second + half * velocity
            first += 2 * half * acceleration
            second += 2 * half * velocity
            third += 2 * half * displacement
            accelerations += acceleration * acceleration
            velocities += velocity * velocity
            displacements += (displacement - loss * acceleration) ** 2
    for index, value in enumerate((x1, x2, y1, y2, z1, z2, first, second, third)):
        memory[index] = value
    return accelerations, velocities + loss * accelerations, displacements


class Squares(State):
    count: int = 0
    acceleration: float = 0.0
    velocity: float = 0.0
    displacement: float = 0.0

    def add(self, count: int, acceleration: float, velocity: float, displacement: float) -> None:
        self.count += count
        self.acceleration += acceleration
        self.velocity += velocity
        self.displacement += displacement

    def rms(self) -> tuple[float, float, float]:
        """In the units of QUANTITIES."""
        return (
            math.sqrt(self.acceleration / self.count),
            math.sqrt(self.velocity / self.count) * 1e3,
            math.sqrt(self.displacement / self.count) * 1e6,
        )


class BroadbandFilter(State):
    memory: Array = msgspec.field(default_factory=lambda: np.zeros(10))

    def add(self, window: Window, unbroken_s: float) -> tuple[int, float, float, float]:
        """Take a window that follows `unbroken_s` of signal with no gap, and give what to add to Squares."""
        samples, rate_hz = window.samples, window.rate_hz
        rehearsals = 0 if unbroken_s else math.ceil(SETTLING_S / window.duration_s)
        sums = _integrate(samples, rate_hz, rehearsals, _low_pass(round(rate_hz)), self.memory)
        # A cycle repeats, so rehearsing it settles the filters. Any other window must wait for them.
        settled = window.cut != "fixed" or unbroken_s + window.duration_s > SETTLING_S
        return (len(samples), *sums) if settled else (0, 0.0, 0.0, 0.0)
