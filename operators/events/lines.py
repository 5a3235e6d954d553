"""Impacts that repeat at a rate of their own, as from a bearing, a pump or a loose part."""

import math
from functools import cache

import numpy as np
from scipy.fft import rfft

from ..crank.angles import BINS
from .findings import Finding, cause, finding

MOST_PER_CYCLE, MOST_MULTIPLE = 30, 5
MOST_SLIP_BINS = 16  # over all cycles: more, and the speed is too far out to tell the cycle's own harmonics
LEAST_CYCLES = 16  # in a row: with fewer, a line can't be told from the cycle's own harmonics
LEAST_DB, LEAST_RISE_DB = 17, 5  # real healthy signal reaches 11 dB


def strongest_line(envelopes: np.ndarray, lags: np.ndarray | None = None) -> tuple[float, float]:
    """The rate, in impacts a cycle, and the height in dB over the noise, of the clearest such line.

    `envelopes` are by cycle, mode and angle, and the cycles follow one another. `lags` align them.
    A line that is too low to count has a rate of 0.
    """
    cycles = len(envelopes)
    if cycles < LEAST_CYCLES or (lags is not None and _slip(lags.tolist()) > MOST_SLIP_BINS):
        return 0.0, 0.0
    levels = np.log(envelopes + 1e-20)
    levels = (levels - levels.mean(axis=0)).swapaxes(0, 1).reshape(-1, cycles * BINS)
    spectrum = np.abs(np.asarray(rfft(levels))[:, : (MOST_PER_CYCLE + 2) * cycles]) ** 2
    places, mirrors = _places(cycles)
    power = spectrum[:, places]
    # A load that swings gives lines on both sides of a harmonic, so a line must top its mirror image too.
    ordered = np.sort(power.reshape(*power.shape[:2], -1))
    medians = (ordered[..., (ordered.shape[2] - 1) // 2] + ordered[..., ordered.shape[2] // 2]) / 2
    noise = np.maximum(medians[..., None, None], spectrum[:, mirrors])
    # An impact is heard in at least two modes, and the beat of a tone in one.
    heights = np.sort(power / (noise + 1e-20), axis=0)[-2]
    heights = heights.reshape(MOST_PER_CYCLE, -1)
    height_db = 10 * math.log10((highest := heights.max()) + 1e-9)
    if not height_db >= LEAST_DB:
        return 0.0, height_db
    # A train of impacts has harmonics, and the lowest is its rate.
    harmonic, place = np.argwhere(heights >= highest / 2)[0]
    return _fundamental(spectrum, int((1 + harmonic) * cycles + place + 3), cycles) / cycles, height_db


def _slip(lags: list[float]) -> float:
    """The range of the lags, each taken by the shorter way round from the first."""
    apart = [(lag - lags[0] + BINS / 2) % BINS for lag in lags]
    return max(apart) - min(apart)


@cache
def _places(cycles: int) -> tuple[np.ndarray, np.ndarray]:
    """The lines that count, in groups of five harmonics, and their mirror images about the nearest one."""
    # What is tied to the cycle but drifts lies beside its harmonics, so only the places between them count.
    places = np.arange(cycles, (MOST_PER_CYCLE + 1) * cycles).reshape(-1, 5, cycles)[..., 3:-2]
    return places, 2 * cycles * np.rint(places / cycles).astype(int) - places


def _fundamental(spectrum: np.ndarray, line: int, cycles: int) -> float:
    """A train's own rate may lie too near a harmonic of the cycle to be found, while a multiple does not."""
    power = spectrum.sum(axis=0)
    for multiple in range(MOST_MULTIPLE, 1, -1):
        # Each lower multiple must be there, but for those that went with the cycle's mean.
        lower = line * np.arange(1, multiple) / multiple
        lower = lower[np.abs((lower + cycles / 2) % cycles - cycles / 2) > 0.7].astype(int)
        if len(lower) and (power[lower] + power[lower + 1] > power[line] / 4).all():
            return line / multiple
    return line


def line_finding(
    per_cycle: float, height_db: float, first_db: float, rpm: float, turns: int
) -> Finding | None:
    """Many healthy engines drive a pump that knocks, so only a line above the first ones counts."""
    if height_db < max(LEAST_DB, first_db + LEAST_RISE_DB):
        return None
    order = per_cycle / turns
    rate = f"{order:.2f} times a turn ({order * rpm / 60:.0f} Hz)"
    evidence = f"An impact repeats about {rate}, {height_db:.0f} dB above the noise"
    message = f"{evidence}. It is not tied to the working cycle"
    return finding("impact", message, [cause(None, "impact", evidence, "impact")])
