"""The three engines of the two papers, and two gensets. What no paper gives is typical of each kind."""

from itertools import combinations

import msgspec
import numpy as np

from ...schemas.config.engine import EngineType, Valves, Wheel
from .conditions import DIESEL_FAULTS, PETROL_FAULTS, TWIN_FAULTS, Condition


class Sensor(msgspec.Struct, frozen=True):
    cylinder: int  # the one that it sits on
    on_head: bool = True  # else on the block, far from the valves and near the pistons


class Injection(msgspec.Struct, frozen=True):
    """A common-rail diesel's settings at full load, for each of the design's speeds."""

    fuel_mg: tuple[float, ...]
    rail_bar: tuple[float, ...]
    flow_mg_ms: float = 75  # through one nozzle, at 1,400 bar


class Design(msgspec.Struct, frozen=True, kw_only=True):
    name: str
    engine_type: EngineType
    litres: float
    stroke_m: float
    compression: float
    piston_kg: float  # reciprocating mass of one cylinder
    inertia_kgm2: float  # crank and flywheel
    rated_rpm: float
    speeds_rpm: tuple[float, ...]  # those of the paper
    advance_deg: tuple[float, ...]  # of injection or spark, for each speed
    injection: Injection | None = None  # None for spark ignition
    resonances_hz: tuple[float, ...]
    sensors: dict[str, Sensor]
    faults: dict[str, Condition]
    labels: tuple[str, ...]  # the conditions of the paper, in its order
    banks: int = 1  # cylinders are numbered from the free end, one bank after the other
    twist_hz: float | None = None  # the crank's first torsional mode; None for a rigid crank

    @property
    def throws(self) -> np.ndarray:
        """Each cylinder's place along the crank, from 0 at the free end."""
        count = len(self.engine_type.firing_order)
        return np.arange(count) % (count // self.banks)

    def distances(self, sensor: Sensor) -> np.ndarray:
        """From each cylinder to the sensor, in cylinder spacings. Crossing the banks counts as two."""
        throws, own = self.throws, sensor.cylinder - 1
        banks = np.cumsum(throws == 0)
        return np.abs(throws - throws[own]) + 2 * (banks != banks[own])

    def labels_at(self, rpm: float) -> list[str]:
        """The paper's conditions at one speed: it changed no injection timing at idle."""
        return [label for label in self.labels if rpm > 700 or not label.startswith("injection")]


def _both_banks(*throws: int) -> tuple[str, ...]:
    return tuple(f"{bank}{throw}" for throw in throws for bank in "AB")


DIESEL = Design(
    name="diesel",
    engine_type=EngineType(
        cylinders=6,
        firing_order=(1, 5, 3, 6, 2, 4),
        wheel=Wheel(60, (58, 59)),
        tdc_deg=114,
        valves=Valves(130, 385, 340, 565),
    ),
    litres=7.14,
    stroke_m=0.13,
    compression=17.5,
    piston_kg=2.8,
    inertia_kgm2=1.6,
    rated_rpm=2300,
    speeds_rpm=(700, 1300, 1600, 2000, 2300),
    advance_deg=(4, 9.49, 12.98, 15, 18.45),
    injection=Injection(fuel_mg=(60, 117, 117, 117, 112.5), rail_bar=(405, 1250, 1350, 1500, 1550)),
    resonances_hz=(150, 720, 1450, 1950, 2450, 3400, 4950, 7050, 9600),
    sensors={"1H": Sensor(1), "3H": Sensor(3), "1B": Sensor(1, on_head=False)},
    faults=DIESEL_FAULTS,
    labels=("healthy", *DIESEL_FAULTS),
)
TWIN = Design(
    name="twin",
    engine_type=EngineType(strokes=2, cylinders=2, firing_order=(1, 2), wheel=Wheel(24, (23,)), tdc_deg=75),
    litres=0.294,
    stroke_m=0.052,
    compression=10,
    piston_kg=0.22,
    inertia_kgm2=0.012,
    rated_rpm=8500,
    speeds_rpm=(5000, 7000),
    advance_deg=(10, 10),
    resonances_hz=(310, 1150, 2100, 3300, 4600, 6300, 8200, 10400),
    sensors={"1Y": Sensor(1), "2X": Sensor(2)},
    faults=TWIN_FAULTS,
    labels=("healthy", *TWIN_FAULTS),
)
PETROL = Design(
    name="petrol",
    engine_type=EngineType(
        cylinders=4,
        firing_order=(1, 3, 4, 2),
        wheel=Wheel(36, (34, 35)),
        tdc_deg=90,
        valves=Valves(128, 374, 346, 592),
    ),
    litres=1.3,
    stroke_m=0.084,
    compression=9.7,
    piston_kg=0.45,
    inertia_kgm2=0.12,
    rated_rpm=5000,
    speeds_rpm=(1500,),
    advance_deg=(16,),
    resonances_hz=(240, 860, 1600, 2700, 3900, 5600, 7600, 9900),
    sensors={"2B": Sensor(2, on_head=False), "1H": Sensor(1)},
    faults=PETROL_FAULTS,
    labels=("healthy", *("+".join(parts) for n in (1, 2, 3) for parts in combinations(PETROL_FAULTS, n))),
)
V16 = Design(
    name="v16",
    engine_type=EngineType(
        firing_order=_both_banks(1, 3, 7, 4, 8, 6, 2, 5),
        wheel=Wheel(182),  # the starter's ring gear
        tdc_deg=60,
        valves=Valves(125, 378, 338, 575),
    ),
    litres=69,
    stroke_m=0.19,
    compression=15.5,
    piston_kg=13,
    inertia_kgm2=80,
    rated_rpm=1800,
    speeds_rpm=(1500, 1800),
    advance_deg=(12, 14),
    injection=Injection(fuel_mg=(420, 420), rail_bar=(1400, 1500), flow_mg_ms=220),
    resonances_hz=(90, 480, 1100, 1700, 2600, 3700, 5200, 6900, 9100),
    sensors={"A2H": Sensor(2), "A7H": Sensor(7), "B2H": Sensor(10), "B7H": Sensor(15)},
    faults=DIESEL_FAULTS,
    labels=("healthy", *DIESEL_FAULTS),
    banks=2,
    twist_hz=80,
)
V12 = msgspec.structs.replace(
    V16,
    name="v12",
    engine_type=EngineType(
        firing_order=_both_banks(1, 5, 3, 6, 2, 4),
        firing_angles_deg=tuple(120 * throw + bank for throw in range(6) for bank in (0, 90)),
        wheel=Wheel(60, (58, 59)),
        tdc_deg=96,
        valves=Valves(125, 378, 338, 575),
    ),
    litres=52,
    inertia_kgm2=35,
    sensors={"A2H": Sensor(2), "A5H": Sensor(5), "B2H": Sensor(8), "B5H": Sensor(11)},
    twist_hz=105,
)
DESIGNS = {design.name: design for design in (DIESEL, TWIN, PETROL)}
GENSETS = {design.name: design for design in (V12, V16)}
