"""Charts of a saved waveform against its baseline's."""

import numpy as np

from ..queries.evidence import Record
from .charts import Axis, Chart, Line, number_axis

_BANDS = 96
_MODES = 5


def _signal(name: str, waveform: Record, samples: np.ndarray) -> Line:
    return Line(name, np.arange(len(samples)) / waveform["rate"] * 1000, samples - samples.mean())


def _spectrum(name: str, waveform: Record) -> Line:
    samples, rate = waveform["samples"].astype(float), waveform["rate"]
    density = 2 * np.abs(np.fft.rfft(samples - samples.mean())[1:]) ** 2 / (rate * len(samples))
    bands = np.array_split(np.arange(len(density)), min(_BANDS, len(density)))
    power = np.array([density[band].mean() for band in bands])
    centres = [(band.mean() + 1) * rate / len(samples) for band in bands]
    return Line(name, centres, 10 * np.log10(np.maximum(power, 1e-12)))


def _axes(lines: list[Line]) -> tuple[Axis, Axis]:
    peak = max(float(np.abs(line.ys).max()) for line in lines) or 1
    top = number_axis(0, peak, count=5).high
    y = Axis(-top, top, [(value, f"{value:,.6g}") for value in (-top, 0, top)])
    return number_axis(0, max(float(np.max(line.xs)) for line in lines), snap=False, count=6), y


def drawable(named: dict[str, Record | None]) -> dict[str, Record]:
    """Leave out what is missing, and what a broken sensor filled with NaN."""
    return {
        name: waveform
        for name, waveform in named.items()
        if waveform and len(waveform["samples"]) > 2 * _MODES and np.isfinite(waveform["samples"]).all()
    }


def signal_charts(named: dict[str, Record]) -> list[Chart]:
    """A chart for each waveform, all to one scale."""
    lines = [_signal(name, waveform, waveform["samples"]) for name, waveform in named.items()]
    return [Chart(f"{line.name}, m/s² over ms", *_axes(lines), [line]) for line in lines]


def spectrum_chart(named: dict[str, Record]) -> Chart:
    lines = [_spectrum(name, waveform) for name, waveform in named.items()]
    levels = np.concatenate([line.ys for line in lines])
    x = number_axis(0, max(waveform["rate"] for waveform in named.values()) / 2, snap=False, count=7)
    y = number_axis(max(levels.min(), levels.max() - 70), levels.max())
    return Chart("Spectrum, dB re 1 (m/s²)²/Hz over Hz", x, y, lines)


def mode_charts(named: dict[str, Record]) -> list[list[Chart]]:
    """A row for each mode and a column for each waveform, which starts from the one before's centres."""
    from ...operators import vmd  # loads numba, which a report of the whole fleet can do without

    centres, columns = None, []
    for waveform in named.values():
        samples, rate = waveform["samples"] - waveform["samples"].mean(), waveform["rate"]
        if not samples.any():
            return []
        fits = centres is not None and centres[-1] < rate / 2
        result = vmd(samples, rate, centers=centres) if fits else vmd(samples, rate, modes=_MODES)
        centres = result.centers
        modes = zip(centres, result.modes, strict=True)
        columns.append(
            [_signal(f"{hz:,.0f} Hz, {mode.std():.3g} m/s² RMS", waveform, mode) for hz, mode in modes]
        )
    rows = [list(row) for row in zip(*columns, strict=True)]
    return [[Chart(line.name, *_axes(row), [line]) for line in row] for row in rows]


def load_decomposition() -> None:
    mode_charts({"": {"samples": np.sin(np.arange(64, dtype=np.float32)), "rate": 1000.0}})
