"""Tells a file's signals from its times, counters, speeds and labels."""

import re
from collections.abc import Sequence

import numpy as np

from ...common.error_text import listing, suggestion
from ...common.errors import InputError
from ...schemas.units import SECONDS, is_acceleration, spelling
from .series import NoVibrationError, Series

_TIME = re.compile(r"t|zeit|temps|x_value|x-axis|(date ?)?time ?(stamp)?s?|elapsed.*|.*elapsed")
_MAYBE_TIME = re.compile(r"ts|(.*[ _])?(date)?time(stamp)?s?([ _].*)?")  # but DE_time is a signal in time
_SPEED = re.compile(r"(.*[ _.])?rpm")
_SPEED_UNITS = ("rpm", "1/min", "r/min", "rev/min", "u/min", "min-1")
_NO_SIGNAL = re.compile(
    r"#|n|no\.?|nr\.?|id|idx|index|row|seq(uence)?|count(er)?|sample[ _]?(no\.?|number|index)"
    r"|__index_level_0__|labels?|class|target|fault|status|flag"
    r"|date|datum|load|speed|tach.*|(crank|cam|trigger)([ _]?(signal|pulses?|mark))?"
    r"|(.*[ _])?(temp(erature?)?|coolant|humidity)\d*([ _].*)?"
)
_TEMPERATURE = re.compile(r"(°|deg)? ?[cfk]|celsius|%? ?rh")
_OTHER_SENSOR = re.compile(r"(mag(n?|net.*)|gyro?(scope)?)([ _.]?[xyz])?")  # whose unit may be mG, for gauss


def _trend(series: Series) -> str:
    """Whether it is `constant`, `rising` like a counter that may wrap, or `moving` like a signal."""
    last = None
    for block in filter(len, series.blocks()):
        before = np.r_[block[0] if last is None else last, block[:-1]]
        rises, falls, last = np.sum(block > before), np.sum(block < before), block[-1]
        if rises or falls:
            return "rising" if rises > 20 * falls else "moving"
    return "constant"


def time_unit(series: Series) -> str | None:
    """The unit of a time column, as stated or as in the names `seconds` and `micros`."""
    unit = spelling(series.unit or (series.bare_name if len(series.bare_name) > 2 else ""))
    return unit if unit in SECONDS else None


def is_named_as_time(series: Series) -> bool:
    return bool(time_unit(series) or _TIME.fullmatch(series.bare_name))


def is_speed(series: Series) -> bool:
    return bool(_SPEED.fullmatch(series.bare_name)) or spelling(series.unit or "") in _SPEED_UNITS


def time_columns(found: list[Series]) -> list[Series]:
    """The columns that could hold times. Those that rise come first, and of these the plainly named."""
    trends = {s: _trend(s) for s in found if is_named_as_time(s) or _MAYBE_TIME.fullmatch(s.bare_name)}
    times = [s for s, trend in trends.items() if trend != "moving" or _TIME.fullmatch(s.bare_name)]
    return sorted(
        times, key=lambda series: (trends[series] != "rising", not _TIME.fullmatch(series.bare_name))
    )


def refuse_unreadable_time(found: list[Series]) -> None:
    """Without that column, any gap would go unseen."""
    for series in time_columns([series for series in found if series.unusable]):
        raise InputError(series.unusable)


def find_time(signal: Series, found: list[Series]) -> list[Series]:
    """The columns that could hold the times of a signal's samples, with the likeliest first."""
    if signal.time or signal.signal:
        return [signal.time] if signal.time else []
    alongside = [series for series in found if series is not signal and series.is_sampled_with(signal)]
    if times := time_columns(alongside):
        return times
    refuse_unreadable_time(found)
    first = found[0]
    fractions = first.numbered and first in alongside and np.any(next(first.blocks()) % 1)
    return [first] if fractions and _trend(first) == "rising" else []


def choose(found: list[Series], wanted: Sequence[str]) -> dict[str, Series]:
    """The signals by channel name: those wanted, or else those that clearly are the file's signals."""
    if not wanted:
        return {series.name: series for series in accelerations(found) or _evident(possible_signals(found))}
    chosen = {}
    for name in wanted:
        if _matching(found, name):
            chosen[name] = named(found, name)
        elif "*" in name:
            pattern = re.compile(".*".join(map(re.escape, name.split("*"))), re.IGNORECASE)
            matches = {
                series.name: series for series in possible_signals(found) if pattern.fullmatch(series.name)
            }
            chosen |= matches or {name: named(found, name)}
        elif len(wanted) == 1 and len(only := possible_signals(found)) == 1:
            chosen[name] = only[0]  # with nothing to choose from, the name is the user's own
        else:
            named(found, name)
    return chosen


def named(found: list[Series], name: str) -> Series:
    matches = _matching(found, name)
    if not matches:
        raise InputError(f"it has no channel {name!r}: {suggestion(name, (series.name for series in found))}")
    if len(matches) > 1:
        raise InputError(f"channel {name!r} could be any of {listing(series.name for series in matches)}")
    return matches[0]


def _matching(found: list[Series], name: str) -> list[Series]:
    """By the exact name, or else in any letter case, and with or without unit and group."""
    exact = [series for series in found if series.name == name]
    return exact or [series for series in found if name.lower() in (series.name.lower(), series.bare_name)]


def accelerations(found: list[Series]) -> list[Series]:
    """Where the units tell, the other channels need not be read. A logger's file may have hundreds."""
    told = [series for series in found if is_acceleration(series.unit) and not _is_other_quantity(series)]
    return told and possible_signals([series for series in found if series.numbered or series in told])


def possible_signals(found: list[Series]) -> list[Series]:
    trends = {
        series: "moving" if series.signal or is_acceleration(series.unit) else _trend(series)
        for series in found
        if not _is_other_quantity(series)
    }
    moving = [series for series, trend in trends.items() if trend == "moving"]
    # With nothing else, a constant is a dead sensor, which the user should hear about.
    constant = [series for series, trend in trends.items() if trend == "constant"]
    return moving or [series for series in constant if not _MAYBE_TIME.fullmatch(series.bare_name)]


def _is_other_quantity(series: Series) -> bool:
    if _OTHER_SENSOR.fullmatch(series.bare_name):
        return True
    return not is_acceleration(series.unit) and bool(
        is_speed(series)
        or is_named_as_time(series)
        or _NO_SIGNAL.fullmatch(series.bare_name)
        or _TEMPERATURE.fullmatch(spelling(series.unit or ""))
    )


def _evident(possible: list[Series]) -> list[Series]:
    if not possible:
        raise NoVibrationError(
            "it holds only times, counters, speeds, temperatures or labels. "
            "If one is a signal, name it with --channel"
        )
    evident = [series for series in possible if series.numbered or is_acceleration(series.unit)]
    if len(possible) > 1 and not evident:
        raise InputError(
            f"the signal could be any of {listing(series.name for series in possible)}: "
            "choose with --channel or a manifest's column 'channel' ('*' takes them all)"
        )
    return evident or possible
