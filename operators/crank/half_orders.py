"""A weak or dead cylinder where single pushes can't be told from the wheel's errors, as on a large V engine.

A wheel's errors repeat each turn, so they cancel in the time that a whole turn takes. What is left of the
speed's ripple is at the half orders. Order 0.5 tells that a push is missing, and the others tell whose.
"""

import math
from functools import lru_cache

import msgspec
import numpy as np

from ...schemas.packing import State
from ...schemas.signals import SECOND
from ...schemas.tables.crank import CycleRow
from .counter import Cycle
from .geometry import CACHED, CycleGeometry
from .half_order_changes import HalfOrderChanges, Look
from .pushes import PULSE_PEAK_DEG, weigh
from .ringing import Ringing
from .twist import ORDERS, fitting_signs

MANY_CYLINDERS, LEAST_TEETH = 10, 20
LEARNING, MEMORY, RECENT, STEPS = 12, 12, 4, 48  # cycles
WHOLE_IN_SCATTERS = 32  # a whole push, in standard deviations of order 0.5 from cycle to cycle
MOST_STORED_S = 8  # no flywheel stores more than this many seconds of the engine's work
WEAK, DEAD = 0.55, 0.45  # of a whole push
LARGE = 0.6  # of a whole push: a larger change is most likely a dead cylinder
MOST_NAMED = 4  # cylinders
SAME_SPEED = 0.03
LOCATE_AT, LOCATE_EVERY = (20, 40, 60, 120), 240  # cycles of a fault
LOOK, SHORTEST_LOOK = 40, 8  # cycles
STEADY_SPEED, STEADY_LOAD = 0.01, 0.05  # within a look


def suits(geometry: CycleGeometry) -> bool:
    """A four-stroke with many cylinders or uneven firing, and with no order 0.5 while it is healthy."""
    uneven = geometry.pattern_deg * geometry.segments > 721
    return geometry.cycle_deg == 720 > geometry.pattern_deg and (
        uneven or geometry.segments >= MANY_CYLINDERS
    )


def hard_rivals(cycle: CycleRow) -> list[int]:
    """The numbers of the cylinders that would explain this cycle's misfire as well, by firing hard."""
    if not cycle.misfire or cycle.cylinder or not cycle.phased or cycle.contributions is None:
        return []
    return (np.flatnonzero(cycle.contributions > 2 - DEAD) + 1).tolist()


def phasors_of(cycle: Cycle) -> np.ndarray | None:
    """For each of ORDERS. None for a coarse wheel, or a cycle with damaged teeth."""
    if (weights := phasor_weights(cycle.geometry)) is None or cycle.times_s is None:
        return None
    return weigh(weights, cycle.times_s, 720 / ((cycle.end_us - cycle.start_us) / SECOND)).view(complex)


def _same_speed(first_s: float, second_s: float) -> bool:
    return abs(first_s / second_s - 1) < SAME_SPEED


def _phasors() -> np.ndarray:
    return np.zeros(len(ORDERS), complex)


class HalfOrders(State):
    """Phasors are in shares of the crank's kinetic energy, as pushes are."""

    mean: np.ndarray = msgspec.field(default_factory=_phasors)
    cycles: int = 0  # in `mean`
    look: np.ndarray = msgspec.field(default_factory=_phasors)  # the sum over some steady cycles
    look_s: float = 0.0  # the length of the first of them
    steps: list[float] = []  # how far order 0.5 moved over a few cycles, the last STEPS times
    recent: list[float] = []  # order 0.5 of the last cycles: real and imaginary part
    faulty: np.ndarray = msgspec.field(default_factory=_phasors)  # the mean since a cylinder turned weak
    faulty_s: float = 0.0
    faulty_cycles: int = 0
    weak: list[int] = []  # the cylinders that fit, counted from 0
    hard: list[int] = []  # and those that fit if they fire hard
    look_cycles: int = 0
    look_load: float | None = None
    last: np.ndarray = msgspec.field(default_factory=_phasors)  # of the look: it shows the noise
    changes: HalfOrderChanges = msgspec.field(default_factory=HalfOrderChanges)
    is_calm: bool = False  # no push was missing in the last cycle
    ringing: Ringing = msgspec.field(default_factory=Ringing)

    @property
    def scatter(self) -> float:
        """Of order 0.5, and infinite until it is known. A median ignores the onset of a fault."""
        return 0.6 * sorted(self.steps)[len(self.steps) // 2] if len(self.steps) >= LEARNING else math.inf

    def resume(self, *, phased: bool) -> None:
        """After a break, the mean holds only if a cam mark says in which turn the cycles start."""
        self.recent, self.cycles = [], min(self.cycles, RECENT) if phased else 0

    def reset(self) -> None:
        """After work on the engine, its past no longer holds."""
        self.changes, self.look_cycles = HalfOrderChanges(), 0

    def contributions(
        self, cycle: Cycle, phasors: np.ndarray, load: float | None, firing_deg: tuple[float, ...] | None
    ) -> np.ndarray | None:
        """By cylinder number, with each cylinder low that may be the weak one. None until that is known.

        Without `firing_deg`, the first stands for whichever is weak.
        """
        cycle_s = (cycle.end_us - cycle.start_us) / SECOND
        self.learn(phasors)
        self.ringing.add(cycle, phasors.item(0), scatter := self.scatter)
        if len(self.steps) < LEARNING or self.cycles < RECENT:
            return None
        count = cycle.geometry.segments
        whole = max(WHOLE_IN_SCATTERS * scatter * self.ringing.share, cycle_s / count / MOST_STORED_S)
        # The lesser of the two, so that one jolt of the load is no fault, and a fault's end shows at once.
        size, mean_size = abs(phasors.item(0)), abs(self.mean.item(0))
        share = max(1 - min(size, mean_size) / whole, 0)
        self.is_calm = size < (1 - WEAK) * whole
        latest = Look(phasors, cycle_s, load, whole)
        if share < DEAD:
            self.look_cycles = 0
        elif firing_deg:
            self._gather(latest, firing_deg)
        changed = self.changes.contributions
        if share > WEAK or (share >= DEAD and changed is not None):
            if self.faulty_cycles and self.is_calm and mean_size < (1 - WEAK) * whole:
                self.weak, self.hard, self.faulty_cycles = [], [], 0
            return np.ones(count, np.float32) if changed is None else changed
        if firing_deg:
            self._locate(latest, firing_deg)
        if share and self.hard and (1 - share < LARGE or len(self.weak + self.hard) > MOST_NAMED):
            share = WEAK  # too doubtful to be called a misfire
        contributions, share = np.ones(count, np.float32), round(share * 128) / 128
        contributions[self.weak if firing_deg else 0], contributions[self.hard] = share, 2 - share
        return contributions if self.weak or self.hard or not firing_deg else None

    def _gather(self, latest: Look, firing_deg: tuple[float, ...]) -> None:
        """A look ends when it is full, or when speed or load move. It may span a break."""
        cycles, phasors = self.look_cycles, latest.phasors
        steady = (
            abs(self.look_s / latest.cycle_s - 1) < STEADY_SPEED
            and abs((latest.load or 0) - (self.look_load or 0)) < STEADY_LOAD
        )
        if steady and 0 < cycles < LOOK:
            self.look += phasors
            self.last = phasors
            self.look_cycles += 1
            return
        was_healthy = self.changes.normal or abs(self.look[0]) < cycles * (1 - WEAK) * latest.whole
        if cycles >= SHORTEST_LOOK and was_healthy:
            look = Look(self.look / cycles, self.look_s, self.look_load, latest.whole)
            self.changes.add(look, np.abs(self.last - look.phasors) ** 2 / cycles, cycles, firing_deg)
        self.look, self.look_s, self.look_load, self.look_cycles = phasors, latest.cycle_s, latest.load, 1

    def _locate(self, latest: Look, firing_deg: tuple[float, ...]) -> None:
        """The higher orders are noisy, so they are averaged over the fault before a cylinder is named."""
        cycle_s, whole = latest.cycle_s, latest.whole
        if not _same_speed(self.faulty_s, cycle_s):
            self.faulty_cycles, self.faulty_s = 0, cycle_s
        self.faulty_cycles += 1
        self.faulty += (latest.phasors - self.faulty) / min(self.faulty_cycles, STEPS)
        if self.faulty_cycles not in LOCATE_AT and self.faulty_cycles % LOCATE_EVERY:
            return
        size, before = abs(self.faulty[0]), self.changes.before(cycle_s, latest.load)
        if before is None or abs(before[0]) > size / 2:
            before = _phasors()
        signs = fitting_signs(self.faulty - before, before, firing_deg, pushes=size / whole)
        weak, hard = np.flatnonzero(signs < 0).tolist(), np.flatnonzero(signs > 0).tolist()
        # Noise would rule out one of two rivals now and then. But no cylinder fires twice as hard.
        if size > whole or not set(weak + hard) < set(self.weak + self.hard):
            self.hard = hard
        if not set(weak + self.hard) < set(self.weak + self.hard):
            self.weak = weak

    def learn(self, phasors: np.ndarray) -> None:
        half = phasors.item(0)
        if len(self.recent) == 2 * RECENT:  # a coupling rings, so cycles next to each other are too alike
            self.steps = [*self.steps[1 - STEPS :], abs(half - complex(*self.recent[:2]))]
        self.cycles, self.recent = self.cycles + 1, [*self.recent[2 - 2 * RECENT :], half.real, half.imag]
        self.mean += (phasors - self.mean) / min(self.cycles, MEMORY)


@lru_cache(maxsize=CACHED)
def phasor_weights(geometry: CycleGeometry) -> np.ndarray | None:
    """Weights on a block's tooth times, in degrees, for each phasor's real and imaginary part.

    None for a coarse wheel.
    """
    turn = geometry.teeth // 2
    if turn < LEAST_TEETH:
        return None
    teeth = np.flatnonzero(geometry.reliable[:-turn])
    angles_deg, orders = geometry.angles_deg[teeth], np.arange(0.5, 8)
    phases = np.radians(np.outer(angles_deg, orders))
    solved = np.linalg.pinv(np.hstack([np.cos(phases), np.sin(phases), np.vander(angles_deg / 720, 2)]))
    amplitudes = (solved[: len(orders)] - 1j * solved[len(orders) : -2])[: len(ORDERS)]
    # From the ripple of a turn's time to that of angle, to torque, and to the pulse that causes it.
    per_deg = np.radians(ORDERS)
    amplitudes *= (-360 * per_deg**2 * (1 + 1j * per_deg * PULSE_PEAK_DEG) ** 2)[:, None]
    weights = np.zeros((len(ORDERS), len(geometry.reliable)), complex)
    weights[:, teeth + turn] += amplitudes
    weights[:, teeth] -= amplitudes
    return np.stack([np.real(weights), np.imag(weights)], axis=1).reshape(2 * len(ORDERS), -1)
