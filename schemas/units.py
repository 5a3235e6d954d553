"""Units of acceleration and of time, in their usual spellings."""

import re
import unicodedata
from functools import lru_cache

from ..common.errors import InputError
from .signals import GRAVITY

_ACCELERATION = {
    "m/s2": 1.0,
    "ms-2": 1.0,
    "m/s/s": 1.0,
    "mps2": 1.0,
    "ms2": 1.0,
    "cm/s2": 0.01,
    "mm/s2": 0.001,
    "in/s2": 0.0254,
    "ft/s2": 0.3048,
    "g": GRAVITY,
    "gn": GRAVITY,
    "g's": GRAVITY,
    "gs": GRAVITY,
    "gpk": GRAVITY,
    "g-force": GRAVITY,
    "mg": GRAVITY / 1000,
}
MOTION = ("m/s", "mm/s", "in/s", "ips", "m", "mm", "um", "mil", "mils")  # velocity and displacement
SECONDS = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}
_PREFIXES = {"milli": "m", "micro": "u", "μ": "u", "nano": "n"}


def spelling(unit: str) -> str:
    """One spelling for `m/s²`, `M/S^2` and `m/sec**2`."""
    unit = re.sub(r"[\s^*·()]", "", unicodedata.normalize("NFKC", unit).lower()).replace("−", "-")
    unit = re.sub("|".join(_PREFIXES), lambda prefix: _PREFIXES[prefix[0]], unit)
    return re.sub(r"sec(ond)?s?", "s", unit)


def is_acceleration(unit: str | None) -> bool:
    return unit is not None and spelling(unit) in _ACCELERATION


@lru_cache(maxsize=64)
def metres_per_s2(unit: str) -> float:
    """How many m/s² one `unit` is."""
    if not is_acceleration(unit):
        raise InputError(f"{unit!r} is not a unit of acceleration: use m/s2, mm/s2, in/s2, g or mg")
    return _ACCELERATION[spelling(unit)]


def unix_unit(time: float) -> str:
    """The unit of a Unix time, from its size. That is unambiguous for the years 1973 to 5138."""
    return "s" if time < 1e11 else "ms" if time < 1e14 else "us" if time < 1e17 else "ns"
