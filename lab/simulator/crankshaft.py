"""Cylinder pressure, slider-crank torque, and a crank that drives its load through an elastic coupling."""

import math
from typing import NamedTuple

import numpy as np
from numba import njit

from .designs import Design
from .impacts import port_angles

GAMMA = 1.33
ROD_RATIO = 0.3  # crank radius over rod length
COUPLING_HZ = 14
SEALED_FROM_DEG = -180  # a cylinder's cycle is counted from the bottom dead centre before it fires
THROWS_SHARE = 0.25  # of the inertia; the rest is the flywheel's
TWIST_DAMPING = 0.06  # with a torsional damper
_PER_DEG = 8  # entries in the tables of geometry
_PREMIXED_S = 0.0006


class Motion(NamedTuple):
    """One value for each step of time."""

    angle_deg: np.ndarray  # after cylinder 1's first firing top dead centre
    torque_nm: np.ndarray  # of all pistons on the crank, and so back on the block
    rise_pa_s: np.ndarray  # pressure rise from combustion, by cylinder
    twist_deg: np.ndarray  # of the flywheel, ahead of `angle_deg`


def at_rest(steps: int, cylinders: int, angle_deg: float) -> Motion:
    return Motion(np.full(steps, angle_deg), np.zeros(steps), np.zeros((steps, cylinders)), np.zeros(steps))


def _twisting(design: Design, inertia: float) -> np.ndarray:
    """How each cylinder's torque accelerates the flywheel in the first torsional mode, a quarter wave."""
    shape = np.cos(np.pi / 2 * design.throws / (design.throws.max() + 1))
    flywheel = -THROWS_SHARE * shape.mean() / (1 - THROWS_SHARE)
    modal_inertia = inertia * (THROWS_SHARE * np.mean(shape**2) + (1 - THROWS_SHARE) * flywheel**2)
    return shape * flywheel / modal_inertia * bool(design.twist_hz)


class Crankshaft:
    def __init__(self, design: Design, step_s: float, rng: np.random.Generator) -> None:
        self._firing_deg = np.array(design.engine_type.firing_deg)
        swept_m3 = design.litres / 1000 / len(self._firing_deg)
        angle = np.radians(np.arange(360 * _PER_DEG) / _PER_DEG)
        drop = 1 - np.cos(angle) + (1 - np.sqrt(1 - (ROD_RATIO * np.sin(angle)) ** 2)) / ROD_RATIO
        lever = np.gradient(drop, angle)
        volume_m3 = swept_m3 * (1 / (design.compression - 1) + drop / 2)
        shaking = design.piston_kg * (design.stroke_m / 2) ** 2 * lever * np.gradient(lever, angle)
        self._geometry = np.column_stack([1 / volume_m3, swept_m3 * lever / 2, shaking])
        inertia = design.inertia_kgm2 * (1 + 0.03 * rng.standard_normal())
        inertias = inertia, inertia * rng.uniform(1, 2)
        twist = 2 * math.pi * (design.twist_hz or 0)
        self._constants = np.array(
            [step_s, design.engine_type.cycle_deg, *port_angles(design), *inertias, twist]
        )
        self._twisting = _twisting(design, inertia)
        self._pressure_pa = np.full(len(self._firing_deg), 1e5)
        # Crank angle and speed, the load's speed, the coupling's twist, the speed controller's sum,
        # and the flywheel's twist with its rate.
        self._state = np.array([rng.uniform(0, 720), 0, 0, 0, 0, 0, 0])

    @property
    def angle_deg(self) -> float:
        return float(self._state[0])

    @property
    def flywheel_deg(self) -> float:
        return self.angle_deg + math.degrees(self._state[5])

    def spin_at(self, rpm: float) -> None:
        self._state[1:] = rpm * math.pi / 30, rpm * math.pi / 30, 0, 0, 0, 0

    def turn(self, set_rpm: np.ndarray, load_nm: np.ndarray, charges: np.ndarray, first_cycle: int) -> Motion:
        """Step once for each set speed. `charges` is Charge's first five fields, by cycle and cylinder."""
        steps = len(set_rpm)
        motion = at_rest(steps, len(self._firing_deg), self.angle_deg)
        start_deg = self._firing_deg + SEALED_FROM_DEG + first_cycle * self._constants[1]
        _turn(
            self._state, self._pressure_pa, self._constants, self._geometry, self._twisting, start_deg,
            set_rpm * (math.pi / 30), load_nm, charges, *motion,
        )  # fmt: skip
        return motion


@njit(cache=True, error_model="numpy")
def _wiebe(progress: float) -> float:
    """The rate at which a charge burns, against the share of its burning time that has passed."""
    return 13.8 * progress * math.exp(-6.9 * progress * progress) if 0 < progress < 1.2 else 0.0


@njit(cache=True, error_model="numpy")
def _turn(
    state: np.ndarray, pressure: np.ndarray, constants: np.ndarray, geometry: np.ndarray,
    twisting: np.ndarray, start_deg: np.ndarray, set_speed: np.ndarray, load_nm: np.ndarray,
    charges: np.ndarray, angles: np.ndarray, torques: np.ndarray, rises: np.ndarray, twists: np.ndarray,
) -> None:  # fmt: skip
    dt, cycle_deg, seals, opens = constants[0], constants[1], constants[2], constants[3]
    inertia, load_inertia = constants[4], constants[5]
    angle, speed, load_speed, twist, held = state[0], state[1], state[2], state[3], state[4]
    mode, wound, winding = constants[6], state[5], state[6]
    both, coupling = inertia + load_inertia, 2 * math.pi * COUPLING_HZ
    reduced = inertia * load_inertia / both
    for step in range(len(angles)):
        torque, excited, deg_per_s = 0.0, 0.0, math.degrees(speed)
        for cylinder in range(len(pressure)):
            cycle = int((angle - start_deg[cylinder]) / cycle_deg)
            own = angle - start_deg[cylinder] - cycle * cycle_deg + SEALED_FROM_DEG
            at = int((own + 360) * _PER_DEG + 0.5) % (360 * _PER_DEG)
            per_volume, lever, shaking = geometry[at, 0], geometry[at, 1], geometry[at, 2]
            if seals < own < opens:
                since, burn = own - charges[cycle, cylinder, 2], charges[cycle, cylinder, 3]
                premixed = charges[cycle, cylinder, 4]
                burning = (1 - premixed) * _wiebe(since / burn) * deg_per_s / burn
                burning += premixed * _wiebe(since / (deg_per_s * _PREMIXED_S)) / _PREMIXED_S
                rise = (GAMMA - 1) * per_volume * charges[cycle, cylinder, 1] * burning
                pressure[cylinder] += dt * (rise - GAMMA * pressure[cylinder] * per_volume * lever * speed)
                rises[step, cylinder] = rise
            else:
                pressure[cylinder] += (
                    (1e5 * charges[cycle, cylinder, 0] - pressure[cylinder]) * 5 * speed * dt
                )
            own_nm = (pressure[cylinder] - 1e5) * lever - shaking * speed * speed
            torque, excited = torque + own_nm, excited + own_nm * twisting[cylinder]
        winding += (excited - mode * (mode * wound + 2 * TWIST_DAMPING * winding)) * dt
        wound += winding * dt
        # The load takes its expected torque, corrected by a controller too slow to hide a misfire.
        error = load_speed - set_speed[step]
        held += 9 * both * error * dt
        carried = reduced * coupling * (coupling * twist + 0.2 * (speed - load_speed))
        speed = max(speed + (torque - load_nm[step] - held - carried) / inertia * dt, 1.0)
        load_speed += (carried - 6 * both * error) / load_inertia * dt
        twist += (speed - load_speed) * dt
        angle += math.degrees(speed) * dt
        angles[step], torques[step], twists[step] = angle, torque, math.degrees(wound)
    state[0], state[1], state[2], state[3], state[4] = angle, speed, load_speed, twist, held
    state[5], state[6] = wound, winding
