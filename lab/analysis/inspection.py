"""A close look at a recording, or at a record that a results folder has saved."""

from pathlib import Path

from ...operators.crank.angles import energy_by_angle
from ...operators.crank.events import locate_change
from ...operators.diagnosis.coverage import operating_point, outside
from ...operators.diagnosis.diagnoser import Diagnoser
from ...schemas.config.engine import EngineType
from ...schemas.config.fleet_file import Fleet
from ...schemas.model import Decomposition, Model
from ...schemas.signals import Window
from ..calibration.ivmd import calibrate
from ..plots.recording import plot_recording
from .excerpts import Excerpt

LEAST_CYCLES = 12  # whose mean is steady enough to place a change


def inspect(
    excerpt: Excerpt, baseline: Excerpt | None, model: Model | None, fleet: Fleet, out: Path
) -> list[str]:
    """Draw the picture, and give the lines of its title."""
    windows, engine_type = excerpt.windows, fleet.type_of(excerpt.windows[0].engine)
    speed = f"{windows[0].rpm:.0f} rpm" if windows[0].rpm else "no speed"
    lines = [f"{excerpt.name}, channel {windows[0].channel}, from {excerpt.start}, {speed}"]
    if excerpt.simulated:
        lines[0] += " (simulated)"
    if model:
        first = Diagnoser(model).diagnose(windows[:1])[0]
        lines.append(
            f"First window: {first.label} ({first.reason or f'{first.confidence:.0%}'}), by {first.model}"
        )
    before = baseline.windows if baseline else []
    if any(window.cut == "angle" for window in windows):
        before = [window for window in before if window.cut == "angle"]
    if baseline:
        lines.append(
            f"Against {baseline.name}, from {baseline.start}: {_change(windows, before, engine_type)}"
        )
    own = model.features if model else None
    settings = own if isinstance(own, Decomposition) else calibrate(windows).decomposition
    plot_recording(windows, before, settings, engine_type, "\n".join(lines), out)
    return lines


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
