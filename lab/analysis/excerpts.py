"""Chooses the windows that `inspect` shows."""

from collections.abc import Iterable
from datetime import datetime
from itertools import islice, takewhile
from pathlib import Path
from typing import Any, NamedTuple

from ...common.error_text import listing
from ...common.errors import InputError
from ...common.progress import OnProgress
from ...operators.diagnosis.coverage import operating_point, outside
from ...operators.diagnosis.features import flaw
from ...operators.windowing.windower import cut_windows
from ...schemas.config.fleet_file import Fleet
from ...schemas.signals import SECOND, Window
from ...schemas.times import format_time, to_microseconds
from ..recordings.inputs import open_recordings
from ..recordings.saved import open_saved

_MOST_WINDOWS = 200
_NEARBY_US = 60 * SECOND  # saved windows this close to each other are shown together


class Excerpt(NamedTuple):
    name: str
    start: str
    windows: list[Window]
    simulated: bool = False


def from_file(
    path: Path,
    manifest: Path | None,
    at_s: float,
    fleet: Fleet,
    reading: dict[str, Any],
    progress: OnProgress,
) -> Excerpt:
    """One channel of a file. A manifest that lists the file supplies its speed, engine and crank capture."""
    found = open_recordings([manifest or path], fleet=fleet, progress=progress, **reading)
    if manifest and not (found := [recording for recording in found if recording.path.samefile(path)]):
        raise InputError(f"{manifest} does not list {path}: leave out --manifest, or add a row")
    if len({recording.path for recording in found}) > 1:
        raise InputError(
            f"{path} holds several recordings: name one, as in {found[0].path} --manifest {path}"
        )
    wanted = reading.get("channel") or ()  # a manifest names its own
    found = [recording for recording in found if recording.channel in wanted] or found
    _require_one(path, "channel", (recording.channel for recording in found))
    recording, start_us = found[0], found[0].start_us + at_s * SECOND
    later = (w for w in cut_windows(recording.messages(), fleet) if w.start_us >= start_us and not flaw(w))
    if not (windows := list(islice(later, _MOST_WINDOWS))):
        raise InputError(
            f"{recording.path} lasts {recording.duration_s:g} s and has no whole, usable window "
            f"from {at_s:g} s on: check its channel, speed and rate"
        )
    return Excerpt(recording.path.name, f"{at_s:g} s", windows, recording.simulated)


def from_results(
    folder: Path,
    fleet: Fleet,
    reading: dict[str, Any],
    time: datetime | None = None,
    like: Window | None = None,
) -> Excerpt:
    """The last saved windows, the first from `time` on, or the first with a speed and load `like` this."""
    days = open_saved([folder], fleet=fleet, **reading)
    if like:
        days = [day for day in days if day.channel == like.channel] or days
    _require_one(folder, "engine", (day.engine for day in days))
    _require_one(folder, "channel", (day.channel for day in days))
    since_us, forwards = to_microseconds(time) if time else 0, bool(time or like)
    days = [day for day in days if day.start_us + day.duration_s * SECOND > since_us]
    step = 1 if forwards else -1
    saved = (w for day in days[::step] for w in list(day.windows())[::step] if w.start_us >= since_us)
    usable = (w for w in saved if not flaw(w) and (not like or _are_alike(w, like)))
    if (first := next(usable, None)) is None:
        where = "at that speed and load" if like else f"from {format_time(since_us)} on" if time else "at all"
        raise InputError(f"{folder} has saved no usable window of that channel {where}")
    nearby = takewhile(lambda window: abs(window.start_us - first.start_us) < _NEARBY_US, usable)
    windows = [first, *islice((window for window in nearby if _are_alike(window, first)), _MOST_WINDOWS - 1)][
        ::step
    ]
    return Excerpt(first.engine, format_time(windows[0].start_us), windows)


def _are_alike(window: Window, other: Window) -> bool:
    same_rate = abs(window.rate_hz / other.rate_hz - 1) < 0.01
    return same_rate and not outside(operating_point(window), [operating_point(other)])


def _require_one(path: Path, kind: str, names: Iterable[str]) -> None:
    if len(names := dict.fromkeys(names)) > 1:
        raise InputError(f"{path} has the {kind}s {listing(names)}: choose with --{kind}")
