"""Pictures of a calibration and of a recording."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.signal import welch

from ..operators.diagnosis.paper_features import spectrum_at
from ..operators.diagnosis.vmd import decompose, waveforms
from ..schemas.errors import InputError
from ..schemas.model import Decomposition
from ..schemas.signals import Window
from .calibration.ivmd import ALPHAS, BANDS, Calibration, plain

_STYLE = {
    "text.parse_math": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "lines.linewidth": 0.9,
}
_CYCLES_DRAWN = 6


def check_picture(path: Path) -> None:
    if path.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise InputError(f"{path} must end in .png, .svg or .pdf")


@contextmanager
def _figure(path: Path, title: str, height: float) -> Iterator[Figure]:
    with mpl.rc_context(_STYLE):
        figure = Figure((13, height), layout="constrained")
        figure.suptitle(title)
        yield figure
        path.parent.mkdir(parents=True, exist_ok=True)
        figure.savefig(path, dpi=110)


def plot_calibration(calibration: Calibration, example: Window, path: Path) -> None:
    settings = calibration.decomposition
    with _figure(
        path, f"IVMD calibration: {len(settings.centers_hz)} modes, α = {settings.alpha:g}", 8
    ) as figure:
        (energy, sweep), (before, after) = figure.subplots(2, 2)
        band_hz, shares = settings.rate_hz / 2 / BANDS, calibration.energies / calibration.energies.max()
        energy.bar((np.arange(BANDS) + 0.5) * band_hz, shares, band_hz, color="0.6")
        for k, hz in enumerate(settings.centers_hz):
            energy.bar(hz, shares[int(hz / band_hz)], band_hz, color=f"C{k}", label=f"{hz:.0f} Hz")
        energy.set(
            title="Mean unit-bandwidth energy of ARVMD's modes", xlabel="Hz", ylabel="share of the highest"
        )
        energy.set_yscale("symlog", linthresh=0.001)
        energy.yaxis.set_major_formatter("{x:g}")
        energy.legend(frameon=False)
        sweep.plot(ALPHAS, calibration.snr_db)
        sweep.plot(ALPHAS, calibration.snr_db.mean(axis=1), "k", linewidth=2, label="mean")
        sweep.axvline(settings.alpha, color="k", linestyle=":")
        sweep.set(title="Recovery of a tone at each centre", xlabel="α", ylabel="SNR, dB")
        sweep.legend(frameon=False)
        _mode_spectra(before, example, plain(settings), "Modes of one window: VMD from 0 Hz")
        _mode_spectra(after, example, settings, "Modes of one window: IVMD")


def plot_recording(windows: Sequence[Window], settings: Decomposition, title: str, path: Path) -> None:
    """The first few windows, the spectrum of all, and the modes of the first."""
    window, count = windows[0], len(settings.centers_hz)
    with _figure(path, title, 7 + 0.7 * count) as figure:
        top, bottom = figure.subfigures(2, 1, height_ratios=[4, 3 + 0.7 * count])
        cycles, mean = top.subplots(1, 2)
        gap = 1.1 * np.ptp(window.samples)
        for row, drawn in enumerate(windows[:_CYCLES_DRAWN]):
            times_ms = 1000 * np.arange(len(drawn.samples)) / drawn.rate_hz
            cycles.plot(
                times_ms,
                drawn.samples - drawn.samples.mean() - row * gap,
                "0.5" if row else "k",
                linewidth=0.5,
            )
        kind = "Windows" if window.cut == "fixed" else "Cycles"
        cycles.set(title=f"{kind}, {gap:.3g} m/s² apart", xlabel="ms", yticks=[])
        size = min(len(w.samples) for w in windows)
        hz, power = welch(
            np.array([w.samples[:size] for w in windows]), window.rate_hz, nperseg=min(size, 1024)
        )
        mean.plot(hz, _decibels(power.mean(axis=0)), "k")
        mean.fill_between(hz, *_decibels(np.percentile(power, [5, 95], axis=0)), color="0.85")
        mean.set(
            title=f"Spectrum of {len(windows)} {kind.lower()}: mean, 5% to 95%",
            xlabel="Hz",
            ylabel="dB re 1 (m/s²)²/Hz",
        )

        left, right = bottom.subfigures(1, 2)
        modes, centers_hz = _mode_spectra(
            right.subplots(), window, settings, "Spectra of the first one's modes"
        )
        times_ms = 1000 * np.arange(modes.shape[1]) / settings.rate_hz
        rows = left.subplots(count, 1, sharex=True, squeeze=False)[:, 0]
        for k, axes in enumerate(rows):
            axes.plot(times_ms, modes[k], f"C{k}", linewidth=0.6)
            axes.set_ylabel(f"{centers_hz[k]:.0f} Hz")
        rows[0].set_title("Modes of the first one, m/s²")
        rows[-1].set_xlabel("ms")


def _decibels(power: np.ndarray) -> np.ndarray:
    return 10 * np.log10(power + 1e-12 * power.max())


def _mode_spectra(
    axes: Axes, window: Window, settings: Decomposition, title: str
) -> tuple[np.ndarray, np.ndarray]:
    """Draw them, and give the modes and their centres in Hz."""
    start = np.array(settings.centers_hz) / settings.rate_hz
    spectra, centers, iterations = decompose(spectrum_at(window, settings.rate_hz), start, settings.alpha)
    modes = waveforms(spectra)
    amplitudes = 2 * np.abs(np.fft.rfft(modes, norm="forward"))
    axes.plot(np.fft.rfftfreq(modes.shape[1], 1 / settings.rate_hz), amplitudes.T)
    axes.set(title=f"{title}, {iterations} iterations", xlabel="Hz", ylabel="m/s²")
    axes.set_xlim(0, min(1.3 * max(*centers, *start) + 0.02, 0.5) * settings.rate_hz)
    return modes, centers * settings.rate_hz
