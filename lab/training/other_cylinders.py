"""Training windows in which a combustion fault that was recorded on one cylinder is moved to the others.

A weak cylinder shakes the whole engine at orders below and between the firing orders, whichever cylinder it
is, and only the angle differs. It also changes the loudness of that cylinder's own events, which a sensor
further away hears less of. Both changes are measured against healthy cycles, turned by a firing interval,
and applied to healthy cycles. A fault that doesn't shake the engine, such as a valve's, is not moved: from
a far cylinder, one cycle of it can't be told from a healthy one.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise, product

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray
from scipy import fft
from scipy.ndimage import uniform_filter1d

from ...common.batches import grouped
from ...schemas.model import is_fault
from ...schemas.signals import Window
from .groups import load_groups, speed_groups

Spectra = NDArray[np.complex128]  # (cycles, harmonics of the cycle)

LOW = 24  # harmonics below this are the engine's shaking, and those above it the ringing of events
LEAST_SAMPLES = 512
LEAST_CYCLES, MAX_CYCLES = 8, 30  # to measure a condition on
COPIES = 8  # for each other cylinder


def on_other_cylinders(
    windows: Sequence[Window], labels: Sequence[str], cylinders: int, seed: int
) -> Iterator[tuple[Window, str]]:
    """A fault is moved where its engine also has healthy cycles at the same speed and load."""
    rng = np.random.default_rng(seed)
    rows = zip(windows, labels, speed_groups(windows).tolist(), load_groups(windows).tolist(), strict=True)
    cycles = (row for row in rows if row[0].cut != "fixed" and len(row[0].samples) >= LEAST_SAMPLES)
    for run in grouped(cycles, lambda row: (row[0].engine, row[0].channel, *row[2:])).values():
        size = min(len(row[0].samples) for row in run)
        by_label = {
            label: [row[0] for row in own[:MAX_CYCLES]]
            for label, own in grouped(run, lambda row: row[1]).items()
            if len(own) >= LEAST_CYCLES
        }
        if healthy := next((own for label, own in by_label.items() if not is_fault(label)), None):
            like, spectra = healthy[0], _spectra(healthy, size)
            spectra = _aligned(spectra, _powers(spectra[:1])[0])
            for label in filter(is_fault, by_label):
                for moved in _moved(spectra, _spectra(by_label[label], size), cylinders, rng):
                    samples = fft.irfft(moved, len(like.samples), norm="forward")
                    yield replace(like, samples=np.asarray(samples, np.float32)), label


def _moved(healthy: Spectra, faulty: Spectra, cylinders: int, rng: np.random.Generator) -> Iterator[Spectra]:
    powers, harmonics = _powers(healthy).mean(axis=0), np.arange(healthy.shape[1])
    faulty, low = _aligned(faulty, powers), harmonics < LOW
    shaking, uneven = (faulty.mean(axis=0) - healthy.mean(axis=0)) * low, low & (harmonics % cylinders > 0)
    if np.sum(np.abs(shaking[uneven]) ** 2) < 2 * healthy[:, uneven].var(axis=0).sum():
        return
    gains = np.sqrt(_powers(faulty).mean(axis=0) / powers)
    # A healthy engine's uneven orders come from the cylinders near the sensor. If the fault silenced one of
    # those, their loss is in `shaking` too, but does not move with the fault.
    near_sensor = healthy.mean(axis=0) * uneven
    for step, _ in product(range(1, cylinders), range(COPIES)):
        cycle, turn = healthy[rng.integers(len(healthy))], step / cylinders
        heard, silenced = rng.random(2)
        ringing = _bands(cycle) * np.roll(gains, round(turn * gains.shape[1]), axis=1) ** heard
        turned = (shaking + silenced * near_sensor) * np.exp(-2j * np.pi * turn * harmonics)
        yield cycle * low + turned + np.asarray(fft.fft(ringing.sum(axis=0)))[: len(cycle)]


def _spectra(windows: Sequence[Window], size: int) -> Spectra:
    return np.array([np.asarray(fft.rfft(w.samples, norm="forward"))[: size // 2] for w in windows])


def _bands(spectra: Spectra) -> Spectra:
    """The analytic signals of four bands above LOW, along the last two axes."""
    count = spectra.shape[-1]
    harmonics, edges = np.arange(count), np.linspace(LOW**0.5, count**0.5, 5) ** 2 - 0.5
    masks = np.array([(low < harmonics) & (harmonics < high) for low, high in pairwise(edges)])
    return np.asarray(fft.ifft(spectra[..., None, :] * masks, fft.next_fast_len(count)))


def _powers(spectra: Spectra) -> NDArray[np.float64]:
    """Each band's power by crank angle, smoothed over an 80th of the cycle."""
    powers = np.abs(_bands(spectra)).astype(float) ** 2
    return uniform_filter1d(powers, powers.shape[-1] // 80, mode="wrap") + 1e-9 * powers.mean()


def _aligned(spectra: Spectra, powers: NDArray[np.float64]) -> Spectra:
    """The cycles, each turned to where its powers best match these."""
    own, wanted = (np.asarray(fft.rfft(np.log(p))) for p in (_powers(spectra), powers))
    steps = powers.shape[-1]
    turns = np.fft.irfft((own * wanted.conj()).sum(axis=1), steps).argmax(axis=1) / steps
    return spectra * np.exp(2j * np.pi * np.outer(turns, np.arange(spectra.shape[1])))
