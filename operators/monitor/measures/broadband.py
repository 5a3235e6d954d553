"""RMS acceleration, velocity and displacement from 2 to 1000 Hz."""

import math

import msgspec
import numpy as np

from ....schemas.packing import State
from ....schemas.signals import Array, Samples
from .filters import OUTPUTS, STATES, STRIDE, aligned_zeros

LOW_HZ, HIGH_HZ = 2.0, 1000.0
SETTLING_S = 1.0  # of the high-pass filter, which is the slowest of all
PART_S = 0.3
QUANTITIES = (("acceleration", "m/s²"), ("velocity", "mm/s"), ("displacement", "µm"))
# The trapezoid rule reads low near half the sample rate. This much of the acceleration, times the square
# of half a step, restores velocity to within 3% and displacement to within 6%, up to 0.4 of the rate.
_TRAPEZOID_LOSS = 0.555
_INPUTS = STATES + STRIDE


def _low_pass(rate_hz: int) -> Array:
    """The two sections of a fourth-order Butterworth filter, or of none if the rate is too low to need it."""
    if rate_hz <= 2.2 * HIGH_HZ:
        return np.array([[1.0, 0, 0, 0, 0]] * 2)
    angle = 2 * math.pi * HIGH_HZ / rate_hz
    gain = (1 - math.cos(angle)) / 2
    widths = [math.sin(angle) * math.cos(pole * math.pi / 8) for pole in (1, 3)]
    return np.array([np.array([gain, 2 * gain, gain, -2 * math.cos(angle), 1 - w]) / (1 + w) for w in widths])


def broadband_matrices(rate_hz: int) -> Samples:
    """For 1 to STRIDE samples, the matrix from the states and those samples to the next states and results.

    The filters are linear, so running them on unit vectors gives the matrix. Unlike the filters themselves,
    it suits vector instructions. The states of the third-order Butterworth high-pass are the integrals.
    """
    units, sections = np.eye(_INPUTS), _low_pass(rate_hz)
    delays, (first, second, third) = units[:4].reshape(2, 2, -1).copy(), units[4:STATES]
    half, warp = 0.5 / rate_hz, math.tan(math.pi * LOW_HZ / rate_hz)
    corner, gain = warp / half, 1 / (1 + warp * (2 + warp * (2 + warp)))
    k1, k2, k3 = gain * corner * (2 + warp * (2 + warp)), gain * corner**2 * (2 + warp), gain * corner**3
    matrices, results = aligned_zeros(STRIDE * _INPUTS * OUTPUTS).reshape(STRIDE, _INPUTS, OUTPUTS), []
    for matrix, x in zip(matrices, units[STATES:], strict=True):
        for (b0, b1, b2, a1, a2), delay in zip(sections, delays, strict=True):
            y = b0 * x + delay[0]
            delay[0], delay[1], x = b1 * x - a1 * y + delay[1], b2 * x - a2 * y, y
        acceleration = gain * x - k1 * first - k2 * second - k3 * third
        velocity = first + half * acceleration
        displacement = second + half * velocity
        first, second = first + 2 * half * acceleration, second + 2 * half * velocity
        third = third + 2 * half * displacement
        results += [acceleration, velocity, displacement - _TRAPEZOID_LOSS * half**2 * acceleration]
        matrix.T[: STATES + len(results)] = [*delays[0], *delays[1], first, second, third, *results]
    return matrices


def velocity_loss(rate_hz: float) -> float:
    """The share of the squared acceleration that the filter's squared velocity lacks."""
    return _TRAPEZOID_LOSS * (0.5 / rate_hz) ** 2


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


class Calmest(State):
    """The part of some signal that has the least velocity."""

    square: float = math.inf  # its mean
    count: int = 0  # these two are the signal's sums at the start of the present part
    velocity: float = 0.0

    def follow(self, sums: Squares, rate_hz: float) -> None:
        if (count := sums.count - self.count) >= PART_S * rate_hz:
            self.square = min(self.square, (sums.velocity - self.velocity) / count)
            self.count, self.velocity = sums.count, sums.velocity

    def excess_db(self, sums: Squares) -> float:
        """Of the whole signal over that part."""
        return (
            10 * math.log10(sums.velocity / sums.count / self.square) if 0 < self.square < math.inf else 0.0
        )


class BroadbandFilter(State):
    memory: Array = msgspec.field(default_factory=lambda: np.zeros(STATES + 1))  # and the sensor's offset
