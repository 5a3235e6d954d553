"""A dead cylinder where the firing intervals don't repeat within the cycle, as on a V-twin.

Such an engine has large half orders of speed while it is healthy. Their pattern follows from the firing
angles, and a dead cylinder changes it. Only the pattern is fitted, so the crank's inertia need not be known.
"""

import cmath
import math
from functools import lru_cache
from itertools import product
from typing import NamedTuple

import msgspec
import numpy as np

from ...schemas.packing import State
from ...schemas.signals import SECOND
from .counter import Cycle
from .geometry import CACHED, CycleGeometry
from .half_orders import phasor_weights
from .twist import ORDERS, compression_phasors

LOOK, STEADY = 24, 0.05  # cycles, and how far the speed may move in them
REST = 2 * LOOK  # cycles between looks while all is well, to save time
SAME_SPEED = 0.025  # within this, the driveline's gain is taken to be the same
UNEVEN = 0.2  # of a push: a healthy cylinder may differ from the others by this much
LATE_DEG, COMPRESSION_PEAKS_DEG = (-2, 4, 10, 16), (14, 20)  # the shapes of pulse that are tried
SHIFTS_DEG = np.arange(-360, 360, 4)  # of top dead centre, from where the cycle has it
MOST_SHIFT_DEG = 20  # with a larger one, no cylinder is named
ERRORS = np.array([0.09, 0.06, 0.06, 0.08])  # of orders 1.5 to 4.5, as shares of their mean size
LEAD_DEG, LEAD_ERROR_DEG = (-25, 165), 8  # a driveline can advance order 0.5, but can't delay it
GAIN_ERROR, SHIFT_ERROR_DEG = 0.2, 5  # against the engine's own past
MOST_BY_PAST = 60  # misfit, as a clutch or a gear changes the driveline
MOST_MISFIT = 25  # a worse fit shows nothing: the driveline may ring at a higher order
CLEAR, TIE = 12, 1  # a difference in misfit that counts, and one that doesn't
TIMES, TIMES_IF_KNOWN = 2.5, 1.5  # how much worse a healthy engine must fit, less so if it once fitted well
CONFIRMED = 2  # looks


def is_irregular(geometry: CycleGeometry) -> bool:
    return geometry.segments > 1 and geometry.cycle_deg == 720 and geometry.pattern_deg > 719


class Past(State):
    """What fitted while the engine was healthy, at one speed."""

    cycle_s: float
    gain: float  # of the driveline at order 0.5
    lead: float  # and its phase, in radians
    tdc_deg: float | None  # on the wheel. None once the count of a wheel with no gap has been lost.


class UnevenFiring(State):
    look: np.ndarray = msgspec.field(default_factory=lambda: np.zeros(2 * len(ORDERS)))  # a sum of phasors
    look_s: float = 0.0  # the length of its first cycle
    look_cycles: int = 0
    past: list[Past] = []
    rest: int = 0  # cycles until the next look
    doubts: int = 0  # looks in a row that contradict `is_dead`
    is_dead: bool = False
    dead: list[int] = []  # the places in the firing order that fit, if they are known

    def add(self, cycle: Cycle) -> None:
        cycle_s = (cycle.end_us - cycle.start_us) / SECOND
        geometry = cycle.geometry
        is_adrift = not (cycle.continues or cycle.phased or 2 * geometry.repeat == geometry.teeth)
        if is_adrift or abs(self.look_s / cycle_s - 1) > STEADY:
            self.look_cycles = 0
        if is_adrift:
            for past in self.past:
                past.tdc_deg = None
        if self.rest:
            self.rest -= 1
            return
        if (weights := phasor_weights(geometry)) is None or cycle.times_s is None:
            return
        if not self.look_cycles:
            self.look, self.look_s = np.zeros(len(weights)), cycle_s
        spans_deg, teeth, by_span = _energy_weights(geometry)
        times_s = cycle.times_s[teeth]
        phasors = by_span @ (spans_deg * (cycle_s / 720) / (times_s[1:] - times_s[:-1])) ** 2
        # Without a cam mark, a burst may start a turn later, which changes the sign of each half order.
        self.look += phasors if cycle.phased or phasors @ self.look >= 0 else -phasors
        self.look_cycles += 1
        if self.look_cycles == LOOK:
            self.look_cycles = 0
            self._judge(geometry, (self.look_s + cycle_s) / 2)
            self.dead = self.dead if cycle.phased else []

    def _judge(self, geometry: CycleGeometry, cycle_s: float) -> None:
        """Where neither fits clearly better, as at no load, the last verdict stays."""
        phasors, count = self.look.view(complex), geometry.segments
        if not (np.isfinite(phasors).all() and phasors.all()):
            return
        past = next((past for past in self.past if abs(past.cycle_s / cycle_s - 1) < SAME_SPEED), None)
        misfits, gains = _fit(phasors, geometry, past)
        healthy, dead = misfits[count:].min(), misfits[:count].min()
        least = max(TIMES_IF_KNOWN * dead + CLEAR / 2, CLEAR) if past else TIMES * dead + CLEAR
        is_dead = dead < MOST_MISFIT and healthy > least
        if is_dead and past:  # a clutch or a gear also makes an engine differ from its past
            alone, _ = _fit(phasors, geometry, None)
            is_dead = alone[:count].min() < alone[count:].min() + TIE
        contradicts = dead > healthy + CLEAR / 2 if self.is_dead else is_dead
        self.doubts = self.doubts + 1 if contradicts else 0
        if self.doubts == CONFIRMED:
            self.is_dead, self.doubts, self.dead = not self.is_dead, 0, []
        if past and not (self.is_dead or self.doubts) and healthy < dead - CLEAR:
            self.rest = REST
        elif is_dead and self.is_dead:
            in_place = misfits[:count, :, np.abs(SHIFTS_DEG) <= MOST_SHIFT_DEG].min(axis=(1, 2))
            self.dead = np.flatnonzero(in_place < dead + CLEAR).tolist()
        elif not (past or self.is_dead) and healthy < min(MOST_MISFIT, dead):
            best = int(misfits[count:].argmin())
            gain, tdc_deg = gains[count:].item(best), _tdcs_deg(geometry).item(best % len(SHIFTS_DEG))
            self.past.append(Past(cycle_s, abs(gain), cmath.phase(gain), tdc_deg))


class Models(NamedTuple):
    """By engine (each with one dead cylinder, and then the healthy ones) and shape of pulse.

    Each has two parts, burning and compression.
    """

    half: np.ndarray  # order 0.5
    parts: np.ndarray  # the higher orders over their errors, as real numbers
    solve: np.ndarray  # from those to the size of each part
    turns: np.ndarray  # by order and shift


def _tdcs_deg(geometry: CycleGeometry) -> np.ndarray:
    """For each shift, the angle on the wheel. So the past still holds when `tdc_deg` is corrected."""
    position = geometry.wheel.present[geometry.anchor % (geometry.teeth // 2)]
    return SHIFTS_DEG + 360 * position / geometry.wheel.teeth - geometry.angles_deg[geometry.before]


def _fit(phasors: np.ndarray, geometry: CycleGeometry, past: Past | None) -> tuple[np.ndarray, np.ndarray]:
    """By engine, shape and shift: the misfit, and the gain that the driveline then has."""
    models = _models(tuple(geometry.firing_deg.tolist()))
    shifted = phasors[:, None] * models.turns / math.sqrt(np.mean(np.abs(phasors[1:]) ** 2))
    seen = _real(shifted[1:].T).T
    sizes = np.maximum(models.solve @ seen, 0)
    rest = models.parts @ sizes - seen
    misfits = np.einsum("...ns,...ns->...s", rest, rest)
    # Order 0.5 is tried only where the others leave a chance.
    engine, shape, shift = likely = np.nonzero(misfits < misfits.min() + 2 * MOST_BY_PAST)
    expected = (models.half[engine, shape] * sizes[engine, shape, :, shift]).sum(axis=1)
    gains = np.zeros(misfits.shape, complex)
    gains[likely] = gain = shifted[0, shift] / (expected + 1e-12)
    lead_deg = (np.angle(gain, deg=True) + 110) % 360 - 110
    more = ((lead_deg - np.clip(lead_deg, *LEAD_DEG)) / LEAD_ERROR_DEG) ** 2
    if past:
        more += np.abs(np.log(gain / cmath.rect(past.gain, past.lead)) / GAIN_ERROR) ** 2
    if past and past.tdc_deg is not None:
        more += (((_tdcs_deg(geometry)[shift] - past.tdc_deg + 180) % 360 - 180) / SHIFT_ERROR_DEG) ** 2
    misfits[likely] += np.minimum(more, MOST_BY_PAST)
    return misfits, gains


def _real(higher_orders: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(higher_orders / ERRORS).view(float)


@lru_cache(maxsize=256)
def _models(firing_deg: tuple[float, ...]) -> Models:
    per_deg = np.radians(ORDERS)
    each = np.exp(-1j * np.outer(firing_deg, per_deg))
    total = each.sum(axis=0)
    engines = np.vstack([total - each, total, total - UNEVEN * each])
    shapes = list(product(LATE_DEG, COMPRESSION_PEAKS_DEG))
    burning = engines[:, None] * np.exp(-1j * np.outer([late for late, _ in shapes], per_deg))
    compression = total * np.array([compression_phasors(ORDERS, peak) for _, peak in shapes])
    phasors = np.stack(np.broadcast_arrays(burning, compression), axis=2)
    parts = _real(phasors[..., 1:]).swapaxes(-1, -2)
    return Models(phasors[..., 0], parts, np.linalg.pinv(parts), np.exp(1j * np.outer(per_deg, SHIFTS_DEG)))


@lru_cache(maxsize=CACHED)
def _energy_weights(geometry: CycleGeometry) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The spans between reliable teeth, those teeth, and the phasors' weights on the energy in each span.

    A twin's speed swings so far that tooth times would mix its orders. Kinetic energy keeps them apart.
    """
    weights, teeth = phasor_weights(geometry), np.flatnonzero(geometry.reliable)
    assert weights is not None
    spans_deg = np.diff(geometry.angles_deg[teeth])
    # A span that is longer by some share has twice that share less energy, and delays all later teeth.
    return spans_deg, teeth, np.cumsum(weights[:, teeth], axis=1)[:, :-1] * spans_deg / 2
