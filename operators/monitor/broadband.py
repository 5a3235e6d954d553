"""RMS acceleration, velocity and displacement from 2 to 1000 Hz, and the user's limits on them."""

import math
from functools import lru_cache

import msgspec
import numba
import numpy as np

from ...schemas.config.monitoring import Limit, Limits
from ...schemas.signals import SECOND, Samples, Window
from ...schemas.tables import Row
from ...schemas.tables.alerts import BroadbandRow
from ..alerts.latch import CRITICAL, QUIET, WARNING, Latch
from ..alerts.updates import AlertUpdate
from .measures import Array

LOW_HZ, HIGH_HZ = 2.0, 1000.0
SETTLING_S = 1.0  # of the high-pass filter
ROW_EVERY_US = 10 * SECOND
QUANTITIES = (("acceleration", "m/s²", 1.0), ("velocity", "mm/s", 1e3), ("displacement", "µm", 1e6))
HYSTERESIS = 0.9  # of a limit, which the vibration must fall below for its alert to clear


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
        memory[-1] = 0
        for index in range(len(samples)):
            memory[-1] += samples[index] / len(samples)
        for index in range(len(memory) - 1):
            memory[index] = 0
    x1, x2, y1, y2, z1, z2, velocity, displacement, drift, offset = memory
    b0, b1, b2, a1, a2 = low_pass[0]
    d0, d1, d2, c1, c2 = low_pass[1]
    corner, step = 2 * math.pi * LOW_HZ, 1 / rate_hz
    accelerations = velocities = displacements = 0.0
    for _ in range(rehearsals + 1):
        accelerations = velocities = displacements = 0.0
        for sample in samples:
            x = sample - offset
            y = b0 * x + b1 * x1 + b2 * x2 - a2 * y2 - a1 * y1
            z = d0 * y + d1 * y1 + d2 * y2 - c2 * z2 - c1 * z1
            x1, x2, y1, y2, z1, z2 = x, x1, y, y1, z, z1
            acceleration = z - corner**3 * drift - 2 * corner**2 * displacement - 2 * corner * velocity
            drift += step * displacement
            displacement += step * velocity
            velocity += step * acceleration
            accelerations += acceleration * acceleration
            velocities += velocity * velocity
            displacements += displacement * displacement
    for index, value in enumerate((x1, x2, y1, y2, z1, z2, velocity, displacement, drift)):
        memory[index] = value
    return accelerations, velocities, displacements


class Squares(msgspec.Struct, array_like=True):
    count: int = 0
    acceleration: float = 0.0
    velocity: float = 0.0
    displacement: float = 0.0

    def add(self, count: int, acceleration: float, velocity: float, displacement: float) -> None:
        self.count += count
        self.acceleration += acceleration
        self.velocity += velocity
        self.displacement += displacement

    def rms(self) -> list[float]:
        sums = self.acceleration, self.velocity, self.displacement
        return [
            math.sqrt(total / self.count) * scale for total, (*_, scale) in zip(sums, QUANTITIES, strict=True)
        ]


def _level(value: float, limit: Limit) -> int:
    if limit.critical and value > limit.critical:
        return CRITICAL
    return WARNING if limit.warning and value > limit.warning else QUIET


class Broadband(msgspec.Struct):
    memory: Array = msgspec.field(default_factory=lambda: np.zeros(10))
    block: Squares = msgspec.field(default_factory=Squares)
    since_row: Squares = msgspec.field(default_factory=Squares)
    row_us: int | None = None
    latches: list[Latch] = msgspec.field(default_factory=lambda: [Latch() for _ in QUANTITIES])

    def add(self, window: Window, unbroken_s: float) -> None:
        """Take a window that follows `unbroken_s` of signal with no gap."""
        samples, rate_hz = window.samples, window.rate_hz
        rehearsals = 0 if unbroken_s else math.ceil(SETTLING_S / window.duration_s)
        sums = _integrate(samples, rate_hz, rehearsals, _low_pass(round(rate_hz)), self.memory)
        # A cycle repeats, so rehearsing it settles the filters. Any other window must wait for them.
        if window.cut != "fixed" or unbroken_s + window.duration_s > SETTLING_S:
            self.block.add(len(samples), *sums)

    def close_block(self, window: Window, limits: Limits, usable: bool, rows: list[Row]) -> list[AlertUpdate]:
        block, self.block = self.block, Squares()
        if not (block.count and usable):
            return []
        self.since_row.add(*msgspec.structs.astuple(block))
        if self.row_us is None or abs(window.start_us - self.row_us) >= ROW_EVERY_US:
            rows.append(BroadbandRow(window.engine, window.channel, window.start_us, *self.since_row.rms()))
            self.row_us, self.since_row = window.start_us, Squares()
        return self._check(block.rms(), limits, window.start_us)

    def _check(self, values: list[float], limits: Limits, time_us: int) -> list[AlertUpdate]:
        claims = []
        for (name, unit, _), value, limit, latch in zip(
            QUANTITIES, values, msgspec.structs.astuple(limits), self.latches, strict=True
        ):
            level = _level(value, limit) if limit else QUIET
            if latch.update(level, not (limit and _level(value / HYSTERESIS, limit)), time_us):
                message = f"RMS {name} is {value:.3g} {unit}"
                if level:
                    bound = limit.critical if level == CRITICAL else limit.warning
                    message += f", above the limit of {bound:g} {unit}"
                claims.append(AlertUpdate("limit", name, level, message, latch.since_us))
        return claims
