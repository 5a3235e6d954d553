"""Changes in plain words."""

import numpy as np

from ..alerts.updates import Shift
from .measures import BANDS, BANDS_HZ, LEVEL, Array

NAMES = [
    "overall level",
    *(f"level around {hz:g} Hz" if hz < 1000 else f"level around {hz / 1000:g} kHz" for hz in BANDS_HZ),
    "impulsiveness",
    "timing of an impact in the cycle",
    "strength of an impact in the cycle",
    "model's confidence",
    "share of cycles that the model calls faulty",
    "share of cycles that the model doesn't recognise",
]
UNITS = ["m/s²"] * BANDS.stop + ["kurtosis", "dB", "dB", "%", "%", "%"]


def _linear(index: int, value: float) -> float:
    if UNITS[index] in ("%", "dB"):
        return 100 * value if UNITS[index] == "%" else value
    return 10 ** (value / (10 if UNITS[index] == "kurtosis" else 20))


def _shift(index: int, baseline: Array, values: Array) -> Shift:
    return Shift(NAMES[index], UNITS[index], *(_linear(index, float(v[index])) for v in (baseline, values)))


def shifts(baseline: Array, values: Array) -> list[Shift]:
    return [_shift(int(index), baseline, values) for index in np.flatnonzero(np.isfinite(values - baseline))]


def _phrase(shift: Shift) -> str:
    verb = "rose" if shift.value > shift.baseline else "fell"
    if shift.unit == "%":
        return f"the {shift.measure} {verb} from {shift.baseline:.0f}% to {shift.value:.0f}%"
    if shift.unit == "dB":
        return f"the {shift.measure} changed by {shift.value:.0f} dB ({shift.baseline:.0f} dB is usual)"
    ratio = shift.value / shift.baseline
    amount = f"to {ratio:.1f} times its baseline" if ratio >= 2 else f"by {abs(ratio - 1):.0%}"
    span = f" ({shift.baseline:.3g} to {shift.value:.3g} m/s²)" if shift.unit == "m/s²" else ""
    return f"the {shift.measure} {verb} {amount}{span}"


def describe(baseline: Array, values: Array, deviations: Array, worse: bool) -> str:
    """Name the overall level if that moved, and the two measures that moved most, of which one band."""
    size = np.where(np.isfinite(values - baseline), np.abs(deviations), 0)
    band = BANDS.start + int(size[BANDS].argmax())
    ranked = sorted([band, *range(BANDS.stop, len(size))], key=lambda index: -size[index])
    named = [LEVEL] * bool(worse or size[LEVEL] >= 1) + [index for index in ranked[:2] if size[index] >= 1]
    phrases = [_phrase(_shift(index, baseline, values)) for index in named or [int(size.argmax())]]
    return f"Vibration {'is getting worse' if worse else 'has changed'}: {'; '.join(phrases)}"
