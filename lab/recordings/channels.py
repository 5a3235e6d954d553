"""Tells a file's signals from its times, counters, speeds and labels."""

import re
from collections.abc import Sequence

import numpy as np

from ...common.error_text import listing, suggestion
from ...common.errors import InputError
from ...schemas.units import SECONDS, is_acceleration, spelling
from .source import Series

_TIME = re.compile(r"t|ts|zeit|temps|x_value|sec(ond)?s?|(.*[ _])?(date)?time(stamp)?s?([ _].*)?|elapsed.*")
_SPEED = re.compile(r"(.*[ _])?rpm")
_NO_SIGNAL = re.compile(
    r"#|n|no\.?|nr\.?|id|idx|index|row|seq(uence)?|count(er)?|sample[ _]?(no\.?|number|index)"
    r"|__index_level_0__|labels?|class|target|fault|status|flag"
    r"|load|speed|temp(erature)?|tach.*|(crank|cam|trigger)([ _]?(signal|pulses?|mark))?"
)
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


def _named_as_time(series: Series) -> bool:
    return bool(_TIME.fullmatch(series.bare_name)) or spelling(series.unit or "") in SECONDS


def is_speed(series: Series) -> bool:
    return bool(_SPEED.fullmatch(series.bare_name)) or spelling(series.unit or "") in ("rpm", "1/min")


def find_time(signal: Series, found: list[Series]) -> Series | None:
    """The column that holds the times of a signal's samples."""
    if signal.time or signal.signal:
        return signal.time
    alongside = [series for series in found if series is not signal and series.is_sampled_with(signal)]
    for series in alongside:
        if _named_as_time(series) and _trend(series) != "moving":
            return series
    for series in found:
        if series.unusable and _named_as_time(series):  # without it, any gap would go unseen
            raise InputError(series.unusable)
    first = found[0]
    if first.numbered and first in alongside and _trend(first) == "rising":
        return first if np.any(next(first.blocks()) % 1) else None
    return None


def choose(found: list[Series], wanted: Sequence[str]) -> dict[str, Series]:
    """The signals by channel name: those wanted, or else those that clearly are the file's signals."""
    if not wanted:
        return {series.name: series for series in _evident(_possible(found))}
    chosen = {}
    for name in wanted:
        if _matching(found, name):
            chosen[name] = named(found, name)
        elif "*" in name:
            pattern = re.compile(".*".join(map(re.escape, name.split("*"))), re.IGNORECASE)
            matches = {series.name: series for series in _possible(found) if pattern.fullmatch(series.name)}
            chosen |= matches or {name: named(found, name)}
        elif len(wanted) == 1 and len(only := _possible(found)) == 1:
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


def _possible(found: list[Series]) -> list[Series]:
    trends = {
        series.name: "moving" if series.signal or is_acceleration(series.unit) else _trend(series)
        for series in found
        if is_acceleration(series.unit) or not (is_speed(series) or _NO_SIGNAL.fullmatch(series.bare_name))
        if not _OTHER_SENSOR.fullmatch(series.bare_name)
    }
    moving = [series for series in found if trends.get(series.name) == "moving"]
    # With nothing else, a constant is a dead sensor, which the user should hear about.
    return moving or [s for s in found if trends.get(s.name) == "constant" and not _named_as_time(s)]


def _evident(possible: list[Series]) -> list[Series]:
    if not possible:
        raise InputError(
            "it holds only times, counters, speeds or labels. If one is a signal, name it with --channel"
        )
    evident = [series for series in possible if series.numbered or is_acceleration(series.unit)]
    if len(possible) > 1 and not evident:
        raise InputError(
            f"the signal could be any of {listing(series.name for series in possible)}: "
            "choose with --channel or a manifest's column 'channel' ('*' takes them all)"
        )
    return evident or possible
