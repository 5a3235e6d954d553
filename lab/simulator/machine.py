"""One built engine: a design with its own tolerances, stepped through time."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .combustion import Point, charges
from .crankshaft import SEALED_FROM_DEG, Crankshaft, at_rest
from .designs import Design
from .impacts import impacts
from .pickups import Pickups
from .structure import Structure

MIN_STEPS_PER_S = 20_000  # slower sensors keep every so many steps
LOAD_NOISE = 0.01  # of the load's torque, changing every 50 ms


class Trace(NamedTuple):
    """What the sensors saw. Times are seconds from the first sample."""

    vibration: list[np.ndarray]
    angle_deg: np.ndarray  # at each sample, and at the end
    teeth_s: np.ndarray
    cam_s: np.ndarray
    misfires: list[tuple[float, int]]  # the time of top dead centre, and the cylinder


class Machine:
    def __init__(self, design: Design, sensors: Sequence[str], rate_hz: float, seed: int) -> None:
        self._design, self._rng = design, np.random.default_rng(seed)
        self._every = math.ceil(MIN_STEPS_PER_S / rate_hz)
        self._step_s = 1 / (rate_hz * self._every)
        self._firing_deg = np.array(design.engine_type.firing_deg)
        self._trim = 1 + 0.015 * self._rng.standard_normal(len(self._firing_deg))
        self._clearance_mm = 0.01 * self._rng.standard_normal((2, len(self._firing_deg)))
        tuning = 1 + 0.015 * self._rng.standard_normal(len(design.resonances_hz))
        self._structures = [Structure(design, name, rate_hz, self._step_s, tuning, seed) for name in sensors]
        self._pickups = Pickups(design.engine_type, self._rng)
        self.crankshaft = Crankshaft(design, self._step_s, self._rng)
        self._drawn: list[np.ndarray] = []  # charges, impact angles and strengths, from `_first_cycle` on
        self._first_cycle = 0

    def advance(self, samples: int, point: Point, from_rpm: float, to_rpm: float) -> Trace:
        steps, start_deg = samples * self._every, self.crankshaft.angle_deg
        flywheel_deg = self.crankshaft.flywheel_deg if to_rpm else start_deg
        time_s = np.arange(steps + 1) * self._step_s
        cycle_deg = self._design.engine_type.cycle_deg
        if to_rpm:
            # Room for the controller's overshoot: the crank must not outrun the drawn cycles.
            self._draw(point, math.ceil((2 * max(from_rpm, to_rpm) + 2000) * 6 * time_s[-1] / cycle_deg) + 1)
            set_rpm = np.linspace(from_rpm, to_rpm, steps)
            burnt = self._drawn[0]
            motion = self.crankshaft.turn(set_rpm, self._load_nm(time_s[1:]), burnt, self._first_cycle)
        else:
            self._draw(point, 1)
            motion = at_rest(steps, len(self._trim), start_deg)
        angle_deg = np.append(start_deg, motion.angle_deg)
        burnt, impact_deg, strengths = self._drawn
        tdc_deg = (self._first_cycle + np.arange(len(burnt)))[:, None] * cycle_deg + self._firing_deg

        impact_deg = impact_deg + tdc_deg[..., None]
        struck = np.nonzero((impact_deg > start_deg) & (impact_deg <= angle_deg[-1]) & (strengths > 0))
        order = np.argsort(impact_deg[struck])
        struck = tuple(index[order] for index in struck)
        at = np.interp(impact_deg[struck], motion.angle_deg, np.arange(steps))
        speed = to_rpm / self._design.rated_rpm
        vibration = [
            structure.vibration(motion, speed, point.cold, at, struck[1:], strengths[struck])[:: self._every]
            for structure in self._structures
        ]
        failed = (tdc_deg > start_deg) & (tdc_deg <= angle_deg[-1]) & (burnt[..., 1] == 0)
        misfires = zip(
            np.interp(tdc_deg[failed], angle_deg, time_s), (np.nonzero(failed)[1] + 1).tolist(), strict=True
        )
        edges = self._pickups.edges(np.append(flywheel_deg, motion.angle_deg + motion.twist_deg), time_s)
        return Trace(vibration, angle_deg[:: self._every], *edges, sorted(misfires))

    def _draw(self, point: Point, cycles: int) -> None:
        """Keep the two cycles that cylinders are now in, and draw those after them afresh."""
        first = int((self.crankshaft.angle_deg - SEALED_FROM_DEG) // self._design.engine_type.cycle_deg) - 1
        charge = charges(self._design, point, self._trim, cycles + 2, self._rng)
        drawn = [
            np.stack(charge[:5], -1),
            *impacts(self._design, point, charge, self._clearance_mm, self._rng),
        ]
        for new, old in zip(drawn, self._drawn, strict=False):
            new[:2] = old[first - self._first_cycle :][:2]
        self._drawn, self._first_cycle = drawn, first

    def _load_nm(self, time_s: np.ndarray) -> np.ndarray:
        """Friction and load together take about the work that an ideal cycle gets from the fuel."""
        efficiency = 0.85 * (1 - self._design.compression**-0.33)
        heat_j = np.median(self._drawn[0][2:, :, 1]) * len(self._trim)
        torque_nm = efficiency * heat_j / math.radians(self._design.engine_type.cycle_deg)
        knots = self._rng.standard_normal(int(time_s[-1] * 20) + 2)
        return torque_nm * (1 + LOAD_NOISE * np.interp(time_s * 20, np.arange(len(knots)), knots))
