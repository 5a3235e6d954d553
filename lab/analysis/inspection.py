"""A close look at one recording."""

from itertools import islice
from pathlib import Path
from typing import Any

from ...common.error_text import listing
from ...common.errors import InputError
from ...operators.crank.angles import energy_by_angle
from ...operators.crank.events import locate_change
from ...operators.diagnosis.coverage import operating_point, outside
from ...operators.diagnosis.diagnoser import Diagnoser
from ...operators.diagnosis.features import flaw
from ...operators.windowing.windower import cut_windows
from ...schemas.config.engine import EngineType
from ...schemas.config.fleet_file import Fleet
from ...schemas.model import Decomposition, Model
from ...schemas.signals import SECOND, Window
from ..calibration.ivmd import calibrate
from ..plots.recording import plot_recording
from ..recordings.inputs import open_recordings
from ..recordings.recording import Recording

WINDOWS = 200
LEAST_CYCLES = 12  # whose mean is steady enough to place a change


def one_recording(path: Path, manifest: Path | None, fleet: Fleet, **reading: Any) -> Recording:
    """One channel of a file. A manifest that lists the file supplies its speed, engine and crank capture."""
    found = open_recordings([manifest or path], fleet=fleet, **reading)
    if manifest and not (found := [recording for recording in found if recording.path.samefile(path)]):
        raise InputError(f"{manifest} does not list {path}: leave out --manifest, or add a row")
    if len({recording.path for recording in found}) > 1:
        raise InputError(
            f"{path} holds several recordings: name one, as in {found[0].path} --manifest {path}"
        )
    wanted = reading.get("channel") or ()  # a manifest names its own
    found = [recording for recording in found if recording.channel in wanted] or found
    if len(found) > 1:
        raise InputError(
            f"{path} has the channels {listing(r.channel for r in found)}: choose with --channel"
        )
    return found[0]


def inspect(
    recording: Recording,
    at_s: float,
    baseline: Recording | None,
    model: Model | None,
    fleet: Fleet,
    out: Path,
) -> list[str]:
    """Draw the picture, and give the lines of its title."""
    windows, engine_type = _windows(recording, at_s, fleet), fleet.type_of(recording.engine)
    speed = f"{windows[0].rpm:.0f} rpm" if windows[0].rpm else "no speed"
    lines = [f"{recording.path.name}, channel {recording.channel}, from {at_s:g} s, {speed}"]
    if recording.simulated:
        lines[0] += " (simulated)"
    if model:
        first = Diagnoser(model).diagnose(windows[:1])[0]
        lines.append(
            f"First window: {first.label} ({first.reason or f'{first.confidence:.0%}'}), by {first.model}"
        )
    before = _windows(baseline, 0, fleet) if baseline else []
    if any(window.cut == "angle" for window in windows):
        before = [window for window in before if window.cut == "angle"]
    if baseline:
        lines.append(f"Against {baseline.path.name}: {_change(windows, before, engine_type)}")
    own = model.features if model else None
    settings = own if isinstance(own, Decomposition) else calibrate(windows).decomposition
    plot_recording(windows, before, settings, engine_type, "\n".join(lines), out)
    return lines


def _windows(recording: Recording, at_s: float, fleet: Fleet) -> list[Window]:
    start_us = recording.start_us + at_s * SECOND
    later = (w for w in cut_windows(recording.messages(), fleet) if w.start_us >= start_us and not flaw(w))
    if not (windows := list(islice(later, WINDOWS))):
        raise InputError(
            f"{recording.path} lasts {recording.duration_s:g} s and has no whole, sound window "
            f"from {at_s:g} s on: check its channel, speed and rate"
        )
    return windows


def _change(windows: list[Window], before: list[Window], engine_type: EngineType) -> str:
    phased = [window for window in windows if window.cut == "angle"]
    if min(len(phased), len(before)) < LEAST_CYCLES:
        return f"placing a change needs {LEAST_CYCLES} cycles of each, with a cam mark and the engine's type"
    if outside(operating_point(phased[len(phased) // 2]), [operating_point(window) for window in before]):
        return "its speed or load differs, so no change can be placed"
    change = locate_change(energy_by_angle(phased), energy_by_angle(before), engine_type)
    if not change:
        return "no change stands out at any one angle"
    return f"{change.decibels:+.1f} dB at {change}{'' if change.events else ', which no one event explains'}"
