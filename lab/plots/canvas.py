"""What all pictures share."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ...common.errors import InputError
from ...operators.diagnosis.cosine import waveforms
from ...operators.diagnosis.paper_features import spectrum_at
from ...operators.diagnosis.vmd import decompose
from ...schemas.model import Decomposition
from ...schemas.signals import Window

_STYLE: Any = {
    "text.parse_math": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "lines.linewidth": 0.9,
}


def check_picture(path: Path) -> None:
    if path.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise InputError(f"{path} must end in .png, .svg or .pdf")


@contextmanager
def drawing(path: Path, title: str, height: float) -> Iterator[Figure]:
    with mpl.rc_context(_STYLE):
        figure = Figure((13, height), layout="constrained")
        figure.suptitle(title)
        yield figure
        path.parent.mkdir(parents=True, exist_ok=True)
        figure.savefig(path, dpi=110)


def mode_spectra(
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
