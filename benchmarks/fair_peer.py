"""A peer pipeline that does the work of our default, in numpy and scipy on batches of windows.

It has the features of the hybrid method, a forest, the monitor's measures, and a drift test on each block.
It trusts the order of messages, keeps no state on disk, fits no baseline to speed and load, and times no
valves. So it does less than we do, and errs in its own favour.
"""

from collections import defaultdict
from functools import cache

import numpy as np
from river.drift import PageHinkley
from scipy import fft, signal
from sklearn.ensemble import RandomForestClassifier

from crankwatch.operators.diagnosis import envelopes, hybrid_features, quick_modes
from crankwatch.operators.monitor.measures import bands, detail, pattern
from tests.support.load import labelled_windows

MODES, ALPHA, BLOCK_S = 6, 6800, 2


def padded(windows):
    """The windows about their means, as rows of one quick length."""
    rows = np.zeros((len(windows), fft.next_fast_len(max(map(len, windows)), real=True)), np.float32)
    for row, window in zip(rows, windows, strict=True):
        row[: len(window)] = window - window.mean()
    return rows


def energies(power, edges):
    """Between neighbouring edges, which are shares of the sample rate."""
    places = (2 * np.asarray(edges) * power.shape[1]).astype(int).clip(0, power.shape[1] - 1)
    return np.add.reduceat(power, places, axis=1)[:, :-1]


def gains(frequencies, centers):
    """The filters of VMD's converged modes, by window, mode and frequency."""
    weights = 1 / (ALPHA * (frequencies - centers[..., None]) ** 2 + np.float32(1e-6))
    return weights / (1 + weights.sum(axis=1, keepdims=True))


def settled_centers(power):
    edges = np.linspace(0, 0.5, quick_modes.BINS + 1, dtype=np.float32)
    coarse, moving = energies(power, edges), np.arange(len(power))
    centers = np.tile(np.linspace(0.01, 0.28, MODES, dtype=np.float32), (len(power), 1))
    for _ in range(quick_modes.MAX_ITERATIONS):
        modes = gains(edges[:-1], centers[moving]) ** 2 * coarse[moving, None]
        moved = modes @ edges[:-1] / modes.sum(axis=2)
        steps, centers[moving] = abs(moved - centers[moving]).max(axis=1), moved
        if not len(moving := moving[steps > 10 * quick_modes.TOL]):
            break
    return np.sort(centers)


def features(lines, power):
    centers, count = settled_centers(power), lines.shape[1]
    modes = lines[:, None] * gains(np.linspace(0, 0.5, count, dtype=np.float32), centers)
    width = 2 * count // quick_modes.DECIMATION
    firsts = ((2 * count * centers).astype(int) - width // 2).clip(0, count - width)
    modes = np.take_along_axis(modes, firsts[..., None] + np.arange(width), axis=2)
    plain = [lines[:, None, int(2 * count * edge) :][..., :width] for edge in quick_modes.PLAIN_BANDS]
    envelope = abs(fft.ifft(np.concatenate([modes, *plain], axis=1)))
    energy = (envelope**2).mean(axis=2)
    envelope /= np.sqrt(energy)[..., None]
    fourth = (envelope**2) ** 2
    parts = [centers, energy, fourth.mean(axis=2), (fourth**2).mean(axis=2), envelope.mean(axis=2)]
    parts.append(abs(fft.rfft(envelope)[..., 1 : 1 + envelopes.ORDERS]).reshape(len(lines), -1))
    for band_count in hybrid_features.WIDE_BANDS, hybrid_features.FINE_BANDS:
        parts.append(energies(power, hybrid_features.TOP * np.linspace(0, 1, band_count + 1) ** 2))
    return np.log(np.hstack(parts) + 1e-20)


def measures(rows, power, rate_hz):
    """Levels, impulsiveness, motion, the spectrum's detail and the pattern of impacts, in dB."""
    squares, hz = rows**2, fft.rfftfreq(rows.shape[1], 1 / rate_hz).clip(1)
    level, heard = squares.mean(axis=1, keepdims=True), (hz >= 2) & (hz <= 1000)
    motion = power @ (heard / (2 * np.pi * hz) ** np.array([[0], [2], [4]])).T.astype(np.float32)
    levels = [energies(power, edges / rate_hz) for edges in (bands.BANDS_HZ, detail.DETAIL_HZ)]
    jolts = energies(np.diff(rows, 3) ** 2, np.linspace(0, 0.5, pattern.BINS + 1))
    impacts = np.log10(jolts + 1e-20)
    turns = signal.fftconvolve(np.tile(impacts, 2), impacts[:1, ::-1], "valid", axes=1).argmax(axis=1)
    turned = np.take_along_axis(jolts, (turns[:, None] + np.arange(pattern.BINS)) % pattern.BINS, axis=1)
    kurtosis = (squares**2).mean(axis=1, keepdims=True) / level**2
    return 10 * np.log10(np.hstack([level, kurtosis, motion, *levels, turned]) + 1e-20)


class Drift:
    def __init__(self):
        self.block, self.normal, self.test = [], None, PageHinkley()

    def add(self, values, windows_a_block):
        self.block.append(values)
        if len(self.block) >= windows_a_block:
            mean, self.block = np.mean(self.block, axis=0), []
            self.normal = mean if self.normal is None else self.normal + 0.02 * (mean - self.normal)
            self.test.update(float((mean - self.normal).max()))


@cache
def _forest(rpm, rate_hz):
    windows, labels = (column[::4] for column in labelled_windows(rpm=rpm, rate_hz=rate_hz))
    lines = fft.rfft(padded([window.samples for window in windows]))
    return RandomForestClassifier(random_state=0).fit(features(lines, abs(lines) ** 2), labels)


def analyser(rpm, rate_hz):
    """A function from a batch's engines and windows to their labels."""
    forest, drifts = _forest(rpm, rate_hz), defaultdict(Drift)

    def analyse(engines, windows):
        lines = fft.rfft(rows := padded(windows))
        power = abs(lines) ** 2
        for engine, values in zip(engines, measures(rows, power, rate_hz), strict=True):
            drifts[engine].add(values, BLOCK_S * rpm / 120)
        return forest.predict(features(lines, power))

    return analyse
