"""From an operating point and a condition to what burns in each cylinder in each cycle.

Every array has a row for each cycle and a column for each cylinder. Angles are after firing top dead centre.
"""

from typing import NamedTuple

import msgspec
import numpy as np

from .conditions import Condition
from .designs import Design, Injection

FUEL_J_PER_MG = 42.7
KEPT_HEAT = 0.8  # the rest goes into the walls
STOICHIOMETRIC_J_PER_LITRE_BAR = 2900


class Point(msgspec.Struct, frozen=True):
    """How the engine is being run."""

    rpm: float
    load: float
    cold: float  # 1 at ambient temperature, 0 when warm
    condition: Condition


class Charge(NamedTuple):
    intake_bar: np.ndarray
    heat_j: np.ndarray
    start_deg: np.ndarray
    burn_deg: np.ndarray
    premixed: np.ndarray  # share of the heat that is released at once, on ignition
    injects_deg: np.ndarray
    injected_deg: np.ndarray
    needle: np.ndarray  # speed of the injector's needle, 1 at 1,400 bar
    knock: np.ndarray


def on_cylinder(condition: Condition, cylinders: int, faulty: float, healthy: float) -> np.ndarray:
    return np.where(np.isin(np.arange(1, cylinders + 1), condition.cylinder), faulty, healthy)


def charges(design: Design, point: Point, trim: np.ndarray, cycles: int, rng: np.random.Generator) -> Charge:
    """Draw the next cycles. `trim` is each injector's delivery over the nominal one."""
    condition, shape = point.condition, (cycles, len(trim))
    scatter = rng.standard_normal((4, *shape))
    supply = trim * on_cylinder(condition, len(trim), condition.fuel_supply, 1) * (1 + 0.01 * scatter[0])
    advance = float(np.interp(point.rpm, design.speeds_rpm, design.advance_deg)) + condition.advance_deg
    advance += on_cylinder(condition, len(trim), condition.cylinder_advance_deg, 0)
    if design.injection:
        charge = _diesel(design, design.injection, point, supply, advance, scatter[1:])
    else:
        charge = _spark(design, point, supply, advance, scatter[1:])
    burns = rng.random(shape) >= on_cylinder(condition, len(trim), condition.misfire_rate, 0)
    charge = charge._replace(heat_j=charge.heat_j * burns, knock=charge.knock * burns)
    return Charge(*np.broadcast_arrays(*charge))


def _diesel(
    design: Design,
    injection: Injection,
    point: Point,
    supply: np.ndarray,
    advance: np.ndarray,
    scatter: np.ndarray,
) -> Charge:
    commanded_mg = np.interp(point.rpm, design.speeds_rpm, injection.fuel_mg) * (0.15 + 0.85 * point.load)
    rail_bar = np.interp(point.rpm, design.speeds_rpm, injection.rail_bar) + point.condition.rail_bar
    # Under the needle's opening pressure nothing would be injected, so the controller keeps a floor.
    needle = np.sqrt(max(rail_bar, 200) / 1400 * (1 + 0.01 * scatter[0]))
    boost_bar = 1 + 1.4 * commanded_mg / max(injection.fuel_mg) * min(point.rpm / 1300, 1)
    fuel_mg = commanded_mg * supply
    injection_ms = fuel_mg / (injection.flow_mg_ms * needle)
    # Fuel waits longer to ignite in thin, cool air (cold, or early in compression) and in a coarse spray.
    delay_ms = 0.7 * boost_bar**-0.7 * needle**-0.5 * np.exp(0.02 * advance + 0.4 * point.cold)
    delay_ms *= 1 + 0.04 * scatter[1]
    deg_per_ms = point.rpm * 0.006
    injects_deg = -advance + 0.1 * scatter[2]
    return Charge(
        intake_bar=np.asarray(boost_bar),
        heat_j=fuel_mg * FUEL_J_PER_MG * KEPT_HEAT,
        start_deg=injects_deg + delay_ms * deg_per_ms,
        burn_deg=30 + 1.5 * injection_ms * deg_per_ms,
        premixed=0.5 * delay_ms / np.maximum(injection_ms, delay_ms),
        injects_deg=injects_deg,
        injected_deg=injects_deg + injection_ms * deg_per_ms,
        needle=needle,
        knock=np.zeros(1),
    )


def _spark(
    design: Design, point: Point, supply: np.ndarray, advance: np.ndarray, scatter: np.ndarray
) -> Charge:
    condition, cylinders = point.condition, supply.shape[1]
    intake_bar = 0.3 + 0.7 * point.load
    # The controller meters fuel and times the spark by the manifold pressure that it reads.
    fuel = supply * condition.map_reading / on_cylinder(condition, cylinders, condition.air_fuel, 1)
    advance = advance + (20 * (1 - intake_bar * condition.map_reading) + 6 * condition.knock_sensor_dead)
    # A lean or cold flame is slower and less repeatable.
    slow = 1 + 1.5 * np.clip(1 - fuel, 0, 0.5) + 0.15 * point.cold
    start_deg = -advance + slow * (4 + 1.5 * scatter[0])
    full_j = STOICHIOMETRIC_J_PER_LITRE_BAR * design.litres / cylinders * intake_bar
    trapped = 0.7 if design.engine_type.strokes == 2 else 1  # ports let part of the charge out again
    return Charge(
        intake_bar=np.asarray(intake_bar),
        heat_j=full_j * trapped * KEPT_HEAT * np.minimum(fuel, 1.03) * (1 + 0.015 * slow**2 * scatter[1]),
        start_deg=start_deg,
        burn_deg=50 * slow * (1 + 0.06 * slow * scatter[2]),
        premixed=np.zeros(1),
        injects_deg=np.zeros(1),
        injected_deg=np.zeros(1),
        needle=np.zeros(1),
        # The end gas ignites by itself when an early, fast flame squeezes a dense charge.
        knock=np.maximum(-start_deg - 2 * scatter[2] - 17 - 22 * (1 - intake_bar), 0) / 4,
    )
