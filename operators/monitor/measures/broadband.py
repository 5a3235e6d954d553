"""RMS acceleration, velocity and displacement from 2 to 1000 Hz."""

import math
from functools import lru_cache

import msgspec
import numba
import numpy as np

from ....schemas.packing import State
from ....schemas.signals import Array, Samples, Window

LOW_HZ, HIGH_HZ = 2.0, 1000.0
SETTLING_S = 1.0  # of the high-pass filter
QUANTITIES = (("acceleration", "m/s²"), ("velocity", "mm/s"), ("displacement", "µm"))
# The trapezoid rule reads low near half the sample rate. This much of the acceleration, times the square
# of half a step, restores velocity to within 3% and displacement to within 6%, up to 0.4 of the rate.
_TRAPEZOID_LOSS = 0.555
_STATES, _STRIDE = 7, 8  # of the filters, and the samples that they take at a time
_INPUTS, _OUTPUTS = _STATES + _STRIDE, 32  # the states and three results for each sample, rounded up


def _low_pass(rate_hz: int) -> Array:
    """The two sections of a fourth-order Butterworth filter, or of none if the rate is too low to need it."""
    if rate_hz <= 2.2 * HIGH_HZ:
        return np.array([[1.0, 0, 0, 0, 0]] * 2)
    angle = 2 * math.pi * HIGH_HZ / rate_hz
    gain = (1 - math.cos(angle)) / 2
    widths = [math.sin(angle) * math.cos(pole * math.pi / 8) for pole in (1, 3)]
    return np.array([np.array([gain, 2 * gain, gain, -2 * math.cos(angle), 1 - w]) / (1 + w) for w in widths])


def _aligned_zeros(*shape: int) -> Samples:
    """They start on a cache line, as vectors that lie across two take half as long again."""
    room = np.zeros(math.prod(shape) + 16, np.float32)
    return room[-room.ctypes.data % 64 // 4 :][: math.prod(shape)].reshape(shape)


@lru_cache(maxsize=1024)
def _matrices(rate_hz: int) -> Samples:
    """For 1 to _STRIDE samples, the matrix from the states and those samples to the next states and results.

    The filters are linear, so running them on unit vectors gives the matrix. Unlike the filters themselves,
    it suits vector instructions. The states of the third-order Butterworth high-pass are the integrals.
    """
    units, sections = np.eye(_INPUTS), _low_pass(rate_hz)
    delays, (first, second, third) = units[:4].reshape(2, 2, -1).copy(), units[4:_STATES]
    half, warp = 0.5 / rate_hz, math.tan(math.pi * LOW_HZ / rate_hz)
    corner, gain = warp / half, 1 / (1 + warp * (2 + warp * (2 + warp)))
    k1, k2, k3 = gain * corner * (2 + warp * (2 + warp)), gain * corner**2 * (2 + warp), gain * corner**3
    matrices, results = _aligned_zeros(_STRIDE, _INPUTS, _OUTPUTS), []
    for matrix, x in zip(matrices, units[_STATES:], strict=True):
        for (b0, b1, b2, a1, a2), delay in zip(sections, delays, strict=True):
            y = b0 * x + delay[0]
            delay[0], delay[1], x = b1 * x - a1 * y + delay[1], b2 * x - a2 * y, y
        acceleration = gain * x - k1 * first - k2 * second - k3 * third
        velocity = first + half * acceleration
        displacement = second + half * velocity
        first, second = first + 2 * half * acceleration, second + 2 * half * velocity
        third = third + 2 * half * displacement
        results += [acceleration, velocity, displacement - _TRAPEZOID_LOSS * half**2 * acceleration]
        matrix.T[: _STATES + len(results)] = [*delays[0], *delays[1], first, second, third, *results]
    return matrices


@numba.njit(inline="always")
def _advance(matrix: Samples, inputs: Samples, start: int, outputs: Samples, squares: Samples) -> None:
    s = outputs[0], outputs[1], outputs[2], outputs[3], outputs[4], outputs[5], outputs[6]  # the states
    for column in range(_OUTPUTS):
        total = np.float32(0)
        for step in range(_STRIDE):
            total += matrix[_STATES + step, column] * inputs[np.uint64(start + step)]
        # The states wait for the step before, so they come last, in two sums that don't wait for each other.
        total = total + matrix[0, column] * s[0] + matrix[1, column] * s[1] + matrix[2, column] * s[2]
        other = matrix[3, column] * s[3] + matrix[4, column] * s[4] + matrix[5, column] * s[5]
        total += other + matrix[6, column] * s[6]
        outputs[column] = total
        squares[column] += total * total


@numba.njit(cache=True, fastmath={"contract"})
def _integrate(
    samples: Samples, rehearsals: int, matrices: Samples, memory: Array
) -> tuple[float, float, float]:
    """Sums of squares. `memory` holds the states, and last the sensor's offset."""
    if rehearsals:
        memory[:] = 0
        memory[-1] = samples.mean()
    inputs, offset = np.empty(len(samples) + _STRIDE, np.float32), np.float32(memory[-1])
    inputs[len(samples) :] = 0
    for index in range(len(samples)):
        inputs[index] = samples[index] - offset
    outputs, squares = np.zeros(_OUTPUTS, np.float32), np.zeros(_OUTPUTS, np.float32)
    for state in range(_STATES):
        outputs[state] = memory[state]
    rest, whole = len(samples) % _STRIDE, matrices[_STRIDE - 1]
    for _ in range(rehearsals + 1):
        squares[:] = 0
        if rest:
            _advance(matrices[rest - 1], inputs, 0, outputs, squares)
        for start in range(rest, len(samples), _STRIDE):
            _advance(whole, inputs, start, outputs, squares)
    for state in range(_STATES):
        memory[state] = outputs[state]
    return squares[_STATES::3].sum(), squares[_STATES + 1 :: 3].sum(), squares[_STATES + 2 :: 3].sum()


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
    memory: Array = msgspec.field(default_factory=lambda: np.zeros(_STATES + 1))

    def add(self, window: Window, unbroken_s: float) -> tuple[int, float, float, float]:
        """Take a window that follows `unbroken_s` of signal with no gap, and give what to add to Squares."""
        samples, rate_hz = window.samples, window.rate_hz
        rehearsals = 0 if unbroken_s else math.ceil(SETTLING_S / window.duration_s)
        accelerations, velocities, displacements = _integrate(
            samples, rehearsals, _matrices(round(rate_hz)), self.memory
        )
        # A cycle repeats, so rehearsing it settles the filters. Any other window must wait for them.
        if window.cut == "fixed" and unbroken_s + window.duration_s <= SETTLING_S:
            return 0, 0.0, 0.0, 0.0
        velocities += _TRAPEZOID_LOSS * (0.5 / rate_hz) ** 2 * accelerations
        return len(samples), accelerations, velocities, displacements
