"""Which cylinder's changed push explains the half orders of speed, on a crank that may twist.

A crank that twists passes on more of the far cylinders' torque than of the near ones', so a healthy engine
has half orders too. Their pattern follows from the firing order. The crank's torsional mode is unknown, so
each cylinder is tried with a range of modes, and the fits are weighed against each other.
"""

from functools import lru_cache
from itertools import product

import numpy as np

from .pushes import PULSE_PEAK_DEG

ORDERS = np.array([0.5, 1.5, 2.5, 3.5, 4.5])
MODE_ORDERS = (*np.geomspace(2, 8, 56), *np.geomspace(9, 100, 8))  # the torsional mode, over the speed
DAMPINGS = (0.04, 0.08)
FREE_END_GAIN = 4 / np.pi  # of a shaft that is held at one end by a heavy flywheel
COMPRESSION_PEAK_DEG = 18  # its torque is about as large as that of burning, at order 2.5
LATE_DEG = 6  # fuel burns for a while, so its push comes this much after the pulse of the fit
LEAD_DEG = (-5, 110)  # a coupling near resonance advances order 0.5, and seldom by more than this
LIKELY = 0.1  # a cylinder that fits at least this well, against the best, can't be ruled out
MOST_MISFIT = 18  # if even the best fit is worse, the errors are larger than was assumed

# By the share by which a push has changed, how likely that is before the half orders are fitted.
ODDS = {-1.0: 0.5, -0.6: 1.0, -0.3: 1.0, 0.3: 1.0, 0.6: 0.3}
TWO_DEAD = -2.0  # a cylinder and the one that fires next
ODDS_IF_LARGE = ODDS | {TWO_DEAD: 0.1, -1.0: 1.0, -0.6: 0.5}

# Standard deviations of what is unknown of an engine.
ORDER_ERRORS = np.array([0.08, 0.12, 0.2, 0.3])  # of each order's size
SIZE_ERROR = 0.5  # of the logarithm of a change's size, as a whole push is only roughly known
UNEVEN = 0.08  # the sum of the healthy cylinders' differences, in pushes
TIMING_DEG = 4  # of the push
LEAD_ERRORS_DEG = (10, 25)
BURNING_ERROR, COMPRESSION_ERROR, HEALTHY_ERROR = (
    0.3,
    0.6,
    0.4,
)  # of the healthy pattern's parts, and its shape


def fitting_signs(
    change: np.ndarray,
    before: np.ndarray,
    firing_deg: tuple[float, ...],
    noise: np.ndarray | float = 0.0,
    *,
    pushes: float | None = None,
) -> np.ndarray:
    """By cylinder: -1 if it may be weak, 1 if it may fire hard, and 0 if it doesn't fit the change.

    `before` are the engine's phasors while it was healthy, or zeros. `pushes` is the rough size of a large
    change. On a stiff crank, only that tells a dead cylinder from one that fires hard a turn later.
    """
    odds = ODDS if pushes is None else _odds_by_size(pushes)
    misfits = np.array([_misfits(change, share, before, firing_deg, noise) for share in odds])
    best = misfits.min()
    fits = np.exp((best - misfits) / (2 * max(best / MOST_MISFIT, 1))).sum(axis=1)
    if pushes is not None:  # two dead neighbours count for each of them
        two = list(odds).index(TWO_DEAD)
        fits[two, _next_to_fire(firing_deg)] += fits[two].copy()
    weak, hard = ([p * (share * sign > 0) for share, p in odds.items()] @ fits for sign in (-1, 1))
    least = LIKELY * max(weak.max(), hard.max())
    return np.where(weak > least, -1, hard > least)


def _next_to_fire(firing_deg: tuple[float, ...]) -> np.ndarray:
    order = np.argsort(firing_deg, kind="stable")
    return np.roll(order, -1)[np.argsort(order)]


def _odds_by_size(pushes: float) -> dict[float, float]:
    return {
        share: odds * np.exp(-0.5 * (np.log(pushes / abs(share)) / SIZE_ERROR) ** 2)
        for share, odds in ODDS_IF_LARGE.items()
    }


def _misfits(
    change: np.ndarray,
    share: float,
    before: np.ndarray,
    firing_deg: tuple[float, ...],
    noise: np.ndarray | float,
) -> np.ndarray:
    """By model of the crank and cylinder, if its push has changed by this share."""
    sign = np.sign(share)
    own, burning, compression = _models(firing_deg)
    at_deg = np.array(firing_deg)
    if share == TWO_DEAD:
        after = _next_to_fire(firing_deg)
        own, at_deg = (own + own[:, after]) / 2, at_deg + (at_deg[after] - at_deg) % 720 / 2
    seen, before, push = change[1:], before[1:], min(abs(change[0]), abs(change[1]))
    errors = np.hypot(
        ORDER_ERRORS * np.hypot(np.abs(seen), push / 2), np.broadcast_to(noise, len(ORDERS))[1:]
    )
    if before.any():
        expected = sign * (own - burning / len(firing_deg))  # the others make up for it
        size = _size(seen, expected, errors, push / 4)
        unknowns = [BURNING_ERROR * before]  # a change of load
        misfit = _misfit_while_healthy(
            before, size * burning / abs(share), size * compression / abs(share), push
        )
    else:
        burning, compression = burning / abs(share), compression / abs(share)
        widened = np.hypot(1, UNEVEN * push / abs(share) / errors)
        expected, errors = sign * own + burning + compression, errors * widened
        size = _size(seen, expected, errors, push / 4)
        unknowns, misfit = (
            [BURNING_ERROR * size * burning, COMPRESSION_ERROR * size * compression],
            4 * np.log(widened).sum(),
        )
    expected = size * expected
    unknowns += [expected, expected * 1j * np.radians(TIMING_DEG * ORDERS[1:])]
    return misfit + _misfit(seen - expected, errors, unknowns) + _misfit_of_lead(sign * change[0], at_deg)


def _misfit_while_healthy(
    before: np.ndarray, burning: np.ndarray, compression: np.ndarray, push: float
) -> np.ndarray:
    """The healthy half orders tell where the mode lies, which end is which, and how large a whole push is."""
    errors = HEALTHY_ERROR * np.hypot(np.abs(before), push / 2)
    unknowns = [BURNING_ERROR * burning, COMPRESSION_ERROR * compression]
    return _misfit(before - burning - compression, errors, unknowns)


def _misfit_of_lead(half: complex, firing_deg: np.ndarray) -> np.ndarray:
    lead_deg = (np.angle(half, deg=True) + firing_deg / 2 + 100) % 360 - 100
    outside_deg = lead_deg - np.clip(lead_deg, *LEAD_DEG)
    return (outside_deg / np.where(outside_deg < 0, *LEAD_ERRORS_DEG)) ** 2


def _size(seen: np.ndarray, shape: np.ndarray, errors: np.ndarray, least: np.ndarray | float) -> np.ndarray:
    shape = shape / errors
    return np.maximum(_dot(shape, seen / errors) / (_dot(shape, shape) + 1e-30), least)


def _misfit(rest: np.ndarray, errors: np.ndarray, unknowns: list[np.ndarray]) -> np.ndarray:
    """-2 log likelihood of `rest`, as noise plus a standard normal multiple of each unknown."""
    vectors, misfit = [vector / errors for vector in (rest, *unknowns)], 0.0
    for _ in unknowns:
        unknown = vectors.pop()
        variance = 1 + _dot(unknown, unknown)
        vectors = [one - unknown * (_dot(unknown, one) / (variance + np.sqrt(variance))) for one in vectors]
        misfit = misfit + np.log(variance)
    return (misfit + _dot(vectors[0], vectors[0]))[..., 0]


def _dot(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.einsum("...i,...i", first.view(float), second.view(float))[..., None]


@lru_cache(maxsize=256)
def _models(firing_deg: tuple[float, ...]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """By model of the crank, the phasors of each cylinder's push, of all burning, and of all compression."""
    orders, throws = ORDERS[1:], _throws(np.array(firing_deg))
    firings, per_deg, torques = np.exp(-1j * np.radians(np.outer(firing_deg, orders))), np.radians(orders), []
    # Makers count cylinders from either end.
    for along, mode, damping in product((throws, throws.max() - throws), MODE_ORDERS, DAMPINGS):
        shape, ratio = np.cos(np.pi / 2 * along / (along.max() + 1)), orders / mode
        twisted = FREE_END_GAIN * np.outer(shape, ratio**2 / (1 - ratio**2 + 2j * damping * ratio))
        torques.append(firings * (1 + twisted))
    burning, total = np.exp(-1j * per_deg * LATE_DEG), np.sum(torques, axis=1, keepdims=True)
    compression = compression_phasors(orders, COMPRESSION_PEAK_DEG)
    return np.array(torques) * burning, total * burning, total * compression / abs(compression[1])


def compression_phasors(orders: np.ndarray, peak_deg: float) -> np.ndarray:
    """Of one cylinder, to some scale. Its torque is largest `peak_deg` on either side of top dead centre."""
    per_deg = np.radians(orders)
    return -1j * per_deg / (1 + (per_deg * peak_deg) ** 2) ** 2 * (1 + 1j * per_deg * PULSE_PEAK_DEG) ** 2


def _throws(firing_deg: np.ndarray) -> np.ndarray:
    """Each cylinder's place along the crank. Makers number one bank after the other, or the two in turn.

    Under the right numbering, the two cylinders of every throw reach the top the same angle apart.
    """
    numbers, half = np.arange(len(firing_deg)), len(firing_deg) // 2
    by_bank, in_turn = firing_deg[half : 2 * half] - firing_deg[:half], np.diff(firing_deg)[::2]
    alike = [abs(np.exp(1j * np.radians(apart)).mean()) for apart in (by_bank, in_turn)]
    return numbers % half if alike[0] >= alike[1] else numbers // 2
