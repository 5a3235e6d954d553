"""Removes the readings that a controller marks as not available, and those that cannot be true."""

import math
from typing import Any

import msgspec

from . import limits
from .names import is_name
from .signals import Context, Crank, Frame, Message

_RANGES = {
    "rpm": (0, limits.MAX_RPM),
    "load": (0, limits.MAX_LOAD),
    "kw": (-limits.MAX_KW, limits.MAX_KW),
    "coolant_c": (limits.MIN_TEMPERATURE_C, limits.MAX_COOLANT_C),
    "exhaust_c": (limits.MIN_TEMPERATURE_C, limits.MAX_EXHAUST_C),
    "values": (-limits.MAX_VALUE, limits.MAX_VALUE),
}
_FIELDS = {Frame: ("rpm",), Crank: ("rpm", "load"), Context: tuple(_RANGES)}


def _roundings(*codes: float) -> set[float]:
    """Gateways round or truncate the numbers that they pass on."""
    return {
        number for code in codes for number in (code, round(code, 2), round(code, 1), round(code), int(code))
    }


# J1939 and NMEA 2000 reserve the highest values of a field for "not available" and "error". These are the
# codes of 16-bit and 32-bit fields before scaling, and the number that NMEA 2000 libraries use for them.
_RAW = {0xFFFF, 0xFFFE, 0x7FFF, 0x7FFE, -0x8000, 0xFFFFFFFF, 0xFFFFFFFE, 0x7FFFFFFF, -0x80000000, -1e9}
_J1939_16_BITS = (0xFFFF, 0xFF00, 0xFEFF, 0xFE00)
_J1939_C = _roundings(*(code / 32 - 273 for code in _J1939_16_BITS))
_NMEA_C = {382.2, 382.19, 6280.35, 6280.25}  # in steps of 0.01 K and of 0.1 K
_NOT_AVAILABLE = {
    "rpm": _RAW | _roundings(*(code / 8 for code in _J1939_16_BITS), 0xFFFF / 4, 0xFFFE / 4) | {-1},
    "load": _RAW | {-1, -0.01, 255, 254, 2.55, 2.54, 127, 1.27},
    "kw": _RAW | _roundings((0xFFFFFFFF - 2e9) / 1000, 0x7FFFFFFF / 1000),
    "coolant_c": _RAW | _J1939_C | _NMEA_C | {255, 254, 215, 214, 382},
    "exhaust_c": _RAW | _J1939_C | _NMEA_C,
    "values": _RAW | {code for code in _J1939_C if code % 1} | _NMEA_C,
}
# Scaling leaves rounding errors, as in 255 * 0.01, so codes are compared in millionths.
_MILLIONTHS = {field: {round(code * 1e6) for code in codes} for field, codes in _NOT_AVAILABLE.items()}
_NOT_AVAILABLE_TEXT = ("", "n/a", "na", "null", "none", "unavailable", "unknown")


def to_reading(value: Any) -> float:
    """Any value as a number: NaN if it says "not available", and infinity if it makes no sense."""
    if value is None or (isinstance(value, str) and value.strip(" -#").lower() in _NOT_AVAILABLE_TEXT):
        return math.nan
    try:
        return float(value)
    except (TypeError, ValueError, OverflowError):
        return math.inf


def to_readings(values: Any) -> dict[str, float]:
    """A map of readings by name. The items of a list are named 1, 2, 3 and so on."""
    if isinstance(values, list):
        values = dict(enumerate(values, 1))
    if not isinstance(values, dict):
        return {} if values is None else {"": math.inf}
    return {str(name): to_reading(value) for name, value in values.items()}


def readings_by_name(context: Context) -> dict[str, float]:
    """Under the names that they have in the results."""
    standard = {"rpm": context.rpm, "load": context.load, "kw": context.kw, "coolant_c": context.coolant_c}
    exhaust = {f"exhaust_c.{cylinder}": value for cylinder, value in context.exhaust_c.items()}
    own = {name: value for name, value in standard.items() if value is not None} | exhaust
    return own | {name: value for name, value in context.values.items() if name not in own}


def is_raw_code(value: float) -> bool:
    return value in _RAW


def without_bad_readings(message: Message) -> tuple[Message | None, list[str]]:
    """What is left of a message, and a reason for each impossible reading. A code needs no reason."""
    changes, reasons = {}, []
    for field in _FIELDS[type(message)]:
        if (value := getattr(message, field)) is None:
            continue
        if type(value) is dict:
            changes[field], problems = _good_readings(field, value)
            reasons += problems
        elif not _is_good(field, value):
            changes[field] = None
            reasons += _reasons(field, field, value)
    if not changes:
        return message, reasons
    message = msgspec.structs.replace(message, **changes)
    if isinstance(message, Crank):
        is_empty = message.rpm is None and message.load is None and message.teeth_s is None
    else:
        is_empty = isinstance(message, Context) and message == Context(message.engine, message.t_us)
    return None if is_empty else message, reasons


def _good_readings(field: str, readings: dict[str, float]) -> tuple[dict[str, float], list[str]]:
    if len(readings) > limits.MAX_READINGS or not all(map(is_name, readings)):
        most = limits.MAX_READINGS
        return {}, [f"`{field}` was left out: it must be a map of at most {most} numbers, each with a name"]
    good = {name: value for name, value in readings.items() if _is_good(field, value)}
    bad = (name for name in readings if name not in good)
    return good, [reason for name in bad for reason in _reasons(field, f"{field}.{name}", readings[name])]


def _is_good(field: str, value: float) -> bool:
    low, high = _RANGES[field]
    return low <= value <= high and not _is_code(field, value)


def _is_code(field: str, value: float) -> bool:
    return round(value * 1e6) in _MILLIONTHS[field] if -1e12 < value < 1e12 else math.isnan(value)


def _reasons(field: str, name: str, value: float) -> list[str]:
    if _is_code(field, value):
        return []
    low, high = _RANGES[field]
    return [f"`{name}` was left out: it is not a number from {low:g} to {high:g}"]
