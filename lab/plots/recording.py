"""A picture of a recording."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import SubFigure
from scipy.signal import welch

from ...operators.crank.angles import BINS, bin_angles, energy_by_angle
from ...operators.crank.events import events_of
from ...operators.crank.geometry import START_DEG
from ...schemas.config.engine import EngineType
from ...schemas.model import Decomposition
from ...schemas.signals import Window
from .canvas import drawing, mode_spectra

_CYCLES_DRAWN = 6


def plot_recording(
    windows: Sequence[Window],
    baseline: Sequence[Window],
    settings: Decomposition,
    engine_type: EngineType,
    title: str,
    path: Path,
) -> None:
    """The first few windows, the spectrum of all, the first one's modes, and any energy by angle."""
    phased = [window for window in windows if window.cut == "angle"]
    heights = [4, 3 + 0.5 * len(settings.centers_hz), *([4] if phased else [])]
    with drawing(path, title, sum(heights)) as figure:
        top, middle, *bottom = figure.subfigures(len(heights), 1, squeeze=False, height_ratios=heights).flat
        cycles, spectrum = top.subplots(1, 2)
        _cycles(cycles, windows[:_CYCLES_DRAWN])
        _spectrum(spectrum, windows, baseline)
        _modes(middle, windows[0], settings)
        if phased:
            _angles(bottom[0].subplots(), phased, baseline, settings, engine_type)


def _cycles(axes: Axes, windows: Sequence[Window]) -> None:
    gap = 1.1 * np.ptp(windows[0].samples)
    for row, window in enumerate(windows):
        times_ms = 1000 * np.arange(len(window.samples)) / window.rate_hz
        axes.plot(times_ms, window.samples - window.samples.mean() - row * gap, "0.5" if row else "k", lw=0.5)
    kind = "Windows" if windows[0].cut == "fixed" else "Cycles"
    axes.set(title=f"{kind}, {gap:.3g} m/s² apart", xlabel="ms", yticks=[])


def _spectrum(axes: Axes, windows: Sequence[Window], baseline: Sequence[Window]) -> None:
    for group, color, name in ((baseline, "C0", "baseline"), (windows, "k", "this recording")):
        if group:
            size = min(len(window.samples) for window in group)
            rows = np.array([window.samples[:size] for window in group], float)
            hz, power = welch(rows, group[0].rate_hz, nperseg=min(size, 1024))
            curves = np.array([power.mean(axis=0), *np.percentile(power, [5, 95], axis=0)])
            mean, low, high = 10 * np.log10(curves + 1e-12 * curves.max())
            axes.plot(hz, mean, color, label=name)
            axes.fill_between(hz, low, high, color=color, alpha=0.12, lw=0)
    title = f"Spectrum of {len(windows)} windows: mean, and 5% to 95%"
    axes.set(title=title, xlabel="Hz", ylabel="dB re 1 (m/s²)²/Hz")
    if baseline:
        axes.legend(frameon=False)


def _modes(figure: SubFigure, window: Window, settings: Decomposition) -> None:
    left, right = figure.subfigures(1, 2, squeeze=False).flat
    modes, centers_hz = mode_spectra(right.subplots(), window, settings, "Spectra of the first one's modes")
    rows = left.subplots(len(modes), 1, sharex=True, squeeze=False)[:, 0]
    for k, axes in enumerate(rows):
        axes.plot(1000 * np.arange(modes.shape[1]) / settings.rate_hz, modes[k], f"C{k}", lw=0.6)
        axes.set_ylabel(f"{centers_hz[k]:.0f} Hz", rotation=0, ha="right", va="center")
    rows[0].set_title("Modes of the first one, m/s²")
    rows[-1].set_xlabel("ms")


def _angles(
    axes: Axes,
    windows: Sequence[Window],
    baseline: Sequence[Window],
    settings: Decomposition,
    engine_type: EngineType,
) -> None:
    angles = bin_angles(BINS, engine_type.cycle_deg)
    for group, style in ((windows, "-"), (baseline, ":")):
        for k, energy in enumerate(energy_by_angle(group, settings) if group else ()):
            axes.plot(angles, 10 * np.log10(energy), f"C{k}{style}")
    for event, first_deg, last_deg in events_of(engine_type):
        at = ((first_deg + last_deg) / 2 - START_DEG) % engine_type.cycle_deg + START_DEG
        axes.axvline(at, color="0.85", zorder=0)
        name = f" {event.cylinder} {event.name.split()[0]}"
        axes.text(at, 1, name, transform=axes.get_xaxis_transform(), rotation=90, ha="center", size=8)
    dotted = ". The baseline is dotted." if baseline else ""
    axes.set(xlabel=f"Degrees after cylinder 1's firing top dead centre{dotted}", ylabel="dB re 1 (m/s²)²")
    axes.set_title("Each mode's energy by crank angle, with combustions and valve closings", pad=72)
    axes.margins(x=0)
