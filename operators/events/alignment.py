"""Without a cam mark a cycle starts at any angle, so cycles are shifted until their impacts line up."""

import numpy as np
from scipy.fft import irfft, rfft

from ..crank.angles import BINS
from ..crank.geometry import START_DEG
from .measuring import rise

_ORDERS = np.arange(BINS // 2 + 1)
_LEAST_ORDER = 4  # slower changes of level say little about angle


def align(envelopes: np.ndarray, template: np.ndarray | None = None) -> np.ndarray:
    """Envelopes by cycle, mode and angle, each shifted to fit `template` or, without one, each other."""
    return shift(envelopes, lags(envelopes, template))


def shift(envelopes: np.ndarray, bins: np.ndarray) -> np.ndarray:
    """Move each cycle earlier."""
    return np.asarray(irfft(rfft(envelopes) * _turns(bins), BINS))


def lags(envelopes: np.ndarray, template: np.ndarray | None) -> np.ndarray:
    """How many bins late each cycle is."""
    patterns = _pattern(envelopes)
    if template is not None:
        return _best_lags(patterns, _pattern(template))
    found = _best_lags(patterns, patterns[len(patterns) // 2])
    for _ in range(2):
        # A cycle is fitted to the others alone, as it would always fit best where it already is.
        moved = patterns * _turns(found)
        found = _best_lags(patterns, moved.sum(axis=0) - moved)
    return found


def from_strongest(envelopes: np.ndarray, cycle_deg: int) -> np.ndarray:
    """Aligned cycles, shifted together so that the strongest impact comes at an angle of 0."""
    strongest = rise(envelopes.mean(axis=0)).max(axis=0).argmax()
    return np.roll(envelopes, round(-START_DEG / cycle_deg * BINS) - strongest, axis=-1)


def _pattern(envelopes: np.ndarray) -> np.ndarray:
    """The spectrum of the envelope's root, in which loud impacts and loud modes don't outvote the rest."""
    roots = np.sqrt(np.maximum(envelopes, 0))
    roots /= roots.mean(axis=-1, keepdims=True) + 1e-20
    spectrum = np.asarray(rfft(roots))
    spectrum[..., :_LEAST_ORDER] = 0
    return spectrum


def _turns(bins: np.ndarray) -> np.ndarray:
    """Powers of one step, as a product is far quicker than `exp`."""
    turns = np.empty((len(bins), 1, len(_ORDERS)), complex)
    turns[:, 0, 0], turns[:, 0, 1:] = 1, np.exp(2j * np.pi / BINS * bins)[:, None]
    return turns.cumprod(axis=-1).astype(np.complex64)


def _best_lags(patterns: np.ndarray, reference: np.ndarray) -> np.ndarray:
    fits = np.asarray(irfft((patterns * reference.conj()).sum(axis=1), BINS))
    best = fits.argmax(axis=1)
    before, peak, after = (fits[np.arange(len(fits)), (best + step) % BINS] for step in (-1, 0, 1))
    return best + (after - before) / (2 * (2 * peak - before - after) + 1e-20)
