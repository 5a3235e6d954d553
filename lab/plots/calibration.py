"""A picture of a calibration."""

from pathlib import Path

import numpy as np

from ...schemas.signals import Window
from ..calibration.ivmd import ALPHAS, BANDS, Calibration, plain
from .canvas import drawing, mode_spectra


def plot_calibration(calibration: Calibration, example: Window, path: Path) -> None:
    settings = calibration.decomposition
    with drawing(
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
        mode_spectra(before, example, plain(settings), "Modes of one window: VMD from 0 Hz")
        mode_spectra(after, example, settings, "Modes of one window: IVMD")
