"""The head and block as a set of damped resonances, heard from one sensor's place."""

import zlib

import numpy as np
from numba import njit

from .crankshaft import Motion
from .designs import Design
from .impacts import SOURCES

BLOW_M_S2 = 90  # ringing next to a blow of strength 1
SENSOR_NOISE_M_S2 = 0.05


class Structure:
    """The paths from each cylinder and source to one sensor."""

    def __init__(
        self, design: Design, name: str, rate_hz: float, step_s: float, tuning: np.ndarray, seed: int
    ) -> None:
        sensor = design.sensors[name]
        place = zlib.crc32(f"{design.name}/{name}".encode())
        self._rng = rng = np.random.default_rng([seed, place])
        hz = np.array(design.resonances_hz) * tuning
        distance = design.distances(sensor)[:, None, None]
        corner_hz = np.array([[source.corner_hz] for source in SOURCES.values()])
        across = np.array([[source.on_head != sensor.on_head] for source in SOURCES.values()])
        # High frequencies fade faster along the engine and across the head gasket.
        gains = np.exp(-(0.3 * distance + 0.7 * across) * (0.6 + hz / 6000)) / (1 + (hz / corner_hz) ** 2)
        gains *= hz / np.hypot(hz, 1000)  # acceleration favours the stiff modes
        # Mode shapes belong to the design; castings and mountings differ a little from engine to engine.
        shapes = np.random.default_rng(place)
        gains *= shapes.choice([-1, 1], gains.shape) * shapes.lognormal(0, 0.4, gains.shape)
        gains *= rng.lognormal(0, 0.06, gains.shape) * rng.lognormal(0, 0.05) * BLOW_M_S2
        self._gains = gains * (hz < 0.45 * rate_hz)  # the sensor's anti-alias filter
        damping = np.interp(hz, [200, 2000], [0.1, 0.03]) * rng.lognormal(0, 0.08, len(hz))
        self._exponents = 2 * np.pi * hz * step_s * (1j - damping)
        self._ringing = np.zeros(len(hz), complex)
        self._reach = np.exp(-0.3 * distance.ravel() - 0.7 * (not sensor.on_head))
        self._coupling = np.abs(self._gains[sensor.cylinder - 1, 0]) * 10 * step_s
        # The block, at about 100 kg a litre, rolls against the torque; the head is furthest from its axis.
        self._rocking = (0.045 if sensor.on_head else 0.025) / design.litres * rng.lognormal(0, 0.05)
        self._mount_nm = 0.0
        self._step_s = step_s

    def vibration(
        self, motion: Motion, speed: float, cold: float, at: np.ndarray, blows: tuple, strength: np.ndarray
    ) -> np.ndarray:
        """Acceleration at each step. Blows fall at fractional steps `at`; `blows` is (cylinders, sources)."""
        noise = self._rng.standard_normal((2, len(motion.angle_deg)), np.float32)
        # Burning is rough, and gears and flow hiss more as speed rises. Both are white.
        burning = motion.rise_pa_s @ self._reach * 2e-8
        force = burning + (0.5 * burning + 80 * speed) * noise[0] * np.sqrt(1 / (25_600 * self._step_s))
        exponents = self._exponents * (1 + 0.01 * cold)  # cold metal is stiffer
        steps = np.ceil(at).astype(np.int64)
        kicks = self._gains[blows] * strength[:, None] * np.exp(exponents * (steps - at)[:, None])
        out = SENSOR_NOISE_M_S2 * noise[1].astype(np.float64)
        self._mount_nm = _ring(
            self._ringing, np.exp(exponents), self._coupling, force, steps, kicks,
            motion.torque_nm * self._rocking, self._mount_nm, 20 * self._step_s, out,
        )  # fmt: skip
        return out


@njit(cache=True)
def _ring(
    ringing: np.ndarray, poles: np.ndarray, coupling: np.ndarray, force: np.ndarray, steps: np.ndarray,
    kicks: np.ndarray, rocking: np.ndarray, steady: float, follow: float, out: np.ndarray,
) -> float:  # fmt: skip
    """Add the resonances, and the rocking of the block, whose steady part the mounts take."""
    blow = 0
    for step in range(len(out)):
        steady += follow * (rocking[step] - steady)
        total = rocking[step] - steady
        for mode in range(len(poles)):
            ringing[mode] = ringing[mode] * poles[mode] + coupling[mode] * force[step]
            total += ringing[mode].imag
        while blow < len(steps) and steps[blow] == step:
            for mode in range(len(poles)):
                ringing[mode] += kicks[blow, mode]
                total += kicks[blow, mode].imag
            blow += 1
        out[step] += total
    return steady
