"""Which cylinder's missing push explains the half orders of speed, on a crank that may twist.

A crank that twists passes on more of the far cylinders' torque than of the near ones', so a healthy engine
has half orders too. Their pattern follows from the firing order. The crank's torsional mode is unknown, so
each cylinder is tried with a range of modes, and the fits are weighed against each other.
"""

from functools import lru_cache
from itertools import product

import numpy as np

from .pushes import PULSE_PEAK_DEG

ORDERS = np.array([0.5, 1.5, 2.5, 3.5, 4.5])
MODE_ORDERS = (*np.geomspace(2, 8, 40), 1000)  # the torsional mode, as a multiple of the speed
DAMPINGS = (0.04, 0.1)
COMPRESSIONS = (0.5, 2.0)  # the torque of compression against that of burning, at order 2.5
COMPRESSION_PEAK_DEG = 12
FREE_END_GAIN = 4 / np.pi  # of a shaft that is held at one end by a heavy flywheel
MODEL_ERROR, HEALTHY_ERROR = 0.12, 0.5  # of each order's size
LIKELY = 0.1  # a cylinder that fits at least this well, against the best, can't be ruled out


def fitting_cylinders(phasors: np.ndarray, before: np.ndarray, firing_deg: tuple[float, ...]) -> list[int]:
    """The cylinders that fit, counted from 0. There are several where the phasors can't tell them apart.

    `before` are the engine's phasors while it was healthy, perhaps at a higher load, or zeros.
    """
    own, healthy = _models(firing_deg)
    phasors, unlike_before = phasors - before, _misfit_while_healthy(healthy, before, abs(phasors[0]))
    errors = MODEL_ERROR * np.hypot(np.abs(phasors[1:]), 0.5 * np.hypot(abs(phasors[0]), np.abs(before[1:])))
    seen, own, healthy = phasors[1:] / errors, own / errors, healthy / errors
    # Least squares for the sizes of the missing push and of the healthy pattern.
    overlap, healthy_size = _dot(own, healthy), _dot(healthy, healthy) + 1e-30
    missing = _dot(own, seen) - overlap * _dot(healthy, seen) / healthy_size
    missing = np.maximum(missing / (_dot(own, own) - overlap**2 / healthy_size + 1e-30), abs(phasors[0]) / 4)
    rest = seen - missing[..., None] * own
    pattern = _dot(healthy, rest) if before.any() else np.maximum(_dot(healthy, rest), 0)
    misfit = _dot(rest, rest) - pattern**2 / healthy_size
    # A coupling near resonance can only advance order 0.5, by up to half a turn.
    lead_deg = np.angle(-phasors[0] * np.exp(0.5j * np.radians(firing_deg)), deg=True)
    outside_deg = np.maximum(np.abs((lead_deg - 75 + 180) % 360 - 180) - 80, 0)
    misfit += (outside_deg / 10) ** 2
    # Near a resonance, a wrong cylinder may fit best on a crank that the healthy engine has ruled out.
    # The healthy pattern is only roughly known, so it may add a cylinder, but never remove one.
    return np.flatnonzero(_likely(misfit) | _likely(misfit + unlike_before)).tolist()


def _misfit_while_healthy(healthy: np.ndarray, before: np.ndarray, push: float) -> np.ndarray:
    """How badly each model of the crank explains the half orders that the healthy engine had."""
    errors = HEALTHY_ERROR * np.hypot(np.abs(before[1:]), 0.5 * push)
    seen, healthy = before[1:] / errors, healthy / errors
    return _dot(seen, seen) - np.maximum(_dot(healthy, seen), 0) ** 2 / (_dot(healthy, healthy) + 1e-30)


def _likely(misfit: np.ndarray) -> np.ndarray:
    likelihood = np.exp((misfit.min() - misfit) / 2).sum(axis=0)
    return likelihood > LIKELY * likelihood.max()


def _dot(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.real(first.conj() * second).sum(axis=-1)


@lru_cache(maxsize=16)
def _models(firing_deg: tuple[float, ...]) -> tuple[np.ndarray, np.ndarray]:
    """For each model of the crank, the phasors of each cylinder's missing push, and those of equal pushes."""
    orders, throws = ORDERS[1:], _throws(np.array(firing_deg))
    firings = np.exp(-1j * np.radians(np.outer(firing_deg, orders)))
    per_deg = np.radians(orders)
    compression = per_deg / (1 + (per_deg * COMPRESSION_PEAK_DEG) ** 2) ** 2
    compression = -1j * compression * (1 + 1j * per_deg * PULSE_PEAK_DEG) ** 2
    own, healthy = [], []
    # Makers count cylinders from either end.
    for along, mode, damping, share in product(
        (throws, throws.max() - throws), MODE_ORDERS, DAMPINGS, COMPRESSIONS
    ):
        shape, ratio = np.cos(np.pi / 2 * along / (along.max() + 1)), orders / mode
        twisted = FREE_END_GAIN * np.outer(shape, ratio**2 / (1 - ratio**2 + 2j * damping * ratio))
        own.append(-firings * (1 + twisted))
        healthy.append(
            (firings * (1 + twisted)).sum(axis=0) * (1 + share * compression / abs(compression[1]))
        )
    return np.array(own), np.array(healthy)[:, None]


def _throws(firing_deg: np.ndarray) -> np.ndarray:
    """Each cylinder's place along the crank. Makers number one bank after the other, or the two in turn.

    Under the right numbering, the two cylinders of every throw reach the top the same angle apart.
    """
    numbers, half = np.arange(len(firing_deg)), len(firing_deg) // 2
    by_bank, in_turn = firing_deg[half : 2 * half] - firing_deg[:half], np.diff(firing_deg)[::2]
    alike = [abs(np.exp(1j * np.radians(apart)).mean()) for apart in (by_bank, in_turn)]
    return numbers % half if alike[0] >= alike[1] else numbers // 2
