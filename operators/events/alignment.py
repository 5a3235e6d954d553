"""Without a cam mark a cycle starts at any angle, so cycles are shifted until their impacts line up."""

import math

import numba
import numpy as np
from scipy.fft import irfft, rfft

from ..crank.angles import BINS
from ..crank.geometry import START_DEG
from .measuring import rise

_LEAST_ORDER = 4  # slower changes of level say little about angle


def align(envelopes: np.ndarray, template: np.ndarray | None = None) -> np.ndarray:
    """Envelopes by cycle, mode and angle, each shifted to fit `template` or, without one, each other."""
    return shift(envelopes, lags(envelopes, template))


def shift(envelopes: np.ndarray, bins: np.ndarray) -> np.ndarray:
    """Move each cycle earlier."""
    return np.asarray(irfft(rfft(envelopes) * _turns(bins, BINS), BINS))


def lags(envelopes: np.ndarray, template: np.ndarray | None) -> np.ndarray:
    """How many bins late each cycle is."""
    patterns = _pattern(envelopes)
    if template is not None:
        return _best_lags(patterns, _pattern(template))
    found = _best_lags(patterns, patterns[len(patterns) // 2])
    for _ in range(2):
        # A cycle is fitted to the others alone, as it would always fit best where it already is.
        moved = patterns * _turns(found, BINS)
        found = _best_lags(patterns, moved.sum(axis=0) - moved)
    return found


def from_strongest(envelopes: np.ndarray, cycle_deg: int) -> np.ndarray:
    """Aligned cycles, shifted together so that the strongest impact comes at an angle of 0."""
    strongest = rise(envelopes.mean(axis=0)).max(axis=0).argmax()
    return np.roll(envelopes, round(-START_DEG / cycle_deg * BINS) - strongest, axis=-1)


def _pattern(envelopes: np.ndarray) -> np.ndarray:
    """The spectrum of the envelope's root, in which loud impacts and loud modes don't outvote the rest."""
    rows = np.ascontiguousarray(envelopes, np.float32).reshape(-1, BINS)
    spectrum = np.asarray(rfft(_roots(rows).reshape(envelopes.shape)))
    spectrum[..., :_LEAST_ORDER] = 0
    return spectrum


@numba.njit(cache=True, fastmath=True, error_model="numpy")
def _roots(rows: np.ndarray) -> np.ndarray:
    """The roots of each row, over their mean."""
    roots = np.empty_like(rows)
    for row in range(len(rows)):
        total = np.float32(1e-17)
        for at in range(rows.shape[1]):
            roots[row, at] = math.sqrt(max(rows[row, at], np.float32(0)))
            total += roots[row, at]
        for at in range(rows.shape[1]):
            roots[row, at] *= np.float32(rows.shape[1]) / total
    return roots


@numba.njit(cache=True)
def _turns(bins: np.ndarray, size: int) -> np.ndarray:
    """What a spectrum is multiplied by to move it. Powers of one step are far quicker than `exp`."""
    turns = np.empty((len(bins), 1, size // 2 + 1), np.complex64)
    for cycle in range(len(bins)):
        turn, step = 1 + 0j, np.exp(2j * np.pi / size * bins[cycle])
        for order in range(turns.shape[2]):
            turns[cycle, 0, order], turn = turn, turn * step
    return turns


def _best_lags(patterns: np.ndarray, reference: np.ndarray) -> np.ndarray:
    return _peaks(np.asarray(irfft((patterns * reference.conj()).sum(axis=1), BINS)))


@numba.njit(cache=True, error_model="numpy")
def _peaks(fits: np.ndarray) -> np.ndarray:
    """Where each row is highest, by a parabola through three points."""
    found = np.empty(len(fits))
    for row, fit in enumerate(fits):
        best = fit.argmax()
        before, after = fit[best - 1], fit[(best + 1) % len(fit)]
        found[row] = best + (after - before) / (2 * (2 * fit[best] - before - after) + 1e-20)
    return found
