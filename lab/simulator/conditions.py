"""Faults, as departures of physical causes from their settings."""

from collections.abc import Mapping
from typing import Literal

import msgspec

from ...common.errors import InputError

_RANGES = {
    "clearance_mm": (-0.3, 1),
    "fuel_supply": (0, 1.5),
    "air_fuel": (0.5, 2),
    "misfire_rate": (0, 1),
    "rail_bar": (-1000, 1000),
    "advance_deg": (-20, 20),
    "cylinder_advance_deg": (-20, 20),
    "map_reading": (0.5, 1.5),
}


class Condition(msgspec.Struct, frozen=True, kw_only=True):
    """The state of an engine. The default is a healthy one."""

    cylinder: int | tuple[int, ...] = 1  # the one, or those, that the next six apply to
    clearance_mm: float = 0.0  # added to the valves' clearance
    valves: Literal["both", "intake", "exhaust"] = "both"  # those whose clearance is changed
    cylinder_advance_deg: float = 0.0  # added to this cylinder's injection or spark advance
    fuel_supply: float = 1.0  # share of the commanded fuel that the injector delivers
    air_fuel: float = 1.0  # air to fuel ratio over the stoichiometric one (spark ignition)
    misfire_rate: float = 0.0  # chance that a charge fails to burn
    rail_bar: float = 0.0  # added to the rail pressure (diesel)
    advance_deg: float = 0.0  # added to the injection or spark advance
    map_reading: float = 1.0  # manifold pressure that the controller reads, over the true one
    knock_sensor_dead: bool = False  # the controller no longer holds the spark back from the knock limit

    def __post_init__(self) -> None:
        for cause, (lowest, highest) in _RANGES.items():
            if not lowest <= getattr(self, cause) <= highest:
                raise InputError(f"`{cause}` is {getattr(self, cause)}: give {lowest} to {highest}")


HEALTHY = Condition()

DIESEL_FAULTS = {
    "valve_clearance_tight": Condition(clearance_mm=-0.10),
    "valve_clearance_wide": Condition(clearance_mm=0.05),
    "valve_clearance_widest": Condition(clearance_mm=0.10),
    "fuel_supply_75": Condition(fuel_supply=0.75),
    "fuel_supply_25": Condition(fuel_supply=0.25),
    "rail_pressure_low": Condition(rail_bar=-200),
    "rail_pressure_lowest": Condition(rail_bar=-400),
    "injection_late_1": Condition(advance_deg=-1),
    "injection_late_2": Condition(advance_deg=-2),
    "injection_early_1": Condition(advance_deg=1),
    "injection_early_2": Condition(advance_deg=2),
    "misfire": Condition(misfire_rate=1),
}
TWIN_FAULTS = {
    "injection_late_5": Condition(advance_deg=-5),
    "injection_early_5": Condition(advance_deg=5),
    "lean_10": Condition(air_fuel=1.1),
    "lean_20": Condition(air_fuel=1.2),
    "misfire_5": Condition(misfire_rate=0.05),
    "misfire_10": Condition(misfire_rate=0.1),
}
PETROL_FAULTS = {
    "misfire": Condition(misfire_rate=1, cylinder=4),
    "map_sensor": Condition(map_reading=0.85),
    "knock_sensor": Condition(knock_sensor_dead=True),
}


def parse_condition(label: str, faults: Mapping[str, Condition]) -> Condition:
    """The condition that `healthy`, a fault's name, or several joined by `+` stand for."""
    changes: dict[str, float] = {}
    for name in [] if label == "healthy" else label.split("+"):
        if name not in faults:
            raise InputError(
                f"this engine has no fault {name!r}: give healthy, or any of {', '.join(faults)} joined by +"
            )
        causes = msgspec.structs.asdict(faults[name])
        changed = {cause: value for cause, value in causes.items() if value != getattr(HEALTHY, cause)}
        if changed.keys() & changes.keys():
            raise InputError(f"{label!r} sets one cause twice: keep one fault of each kind")
        changes |= changed
    return msgspec.structs.replace(HEALTHY, **changes)
