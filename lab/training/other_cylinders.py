"""Training windows in which a fault that was recorded on one cylinder is moved to each of the others."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace
from scipy import fft

from ...common.batches import grouped
from ...common.error_text import listing
from ...schemas.model import Mask, is_fault
from ...schemas.signals import Window
from .cycles import Complex, Cycles
from .fault_effects import FaultEffect, heard_counts, is_of_one_cylinder, shakes_unevenly
from .groups import Groups, load_groups, speed_groups

LEAST_SAMPLES = 512
LEAST_CYCLES, MAX_CYCLES = 8, 30  # to measure a condition on
COPIES = 180  # of a fault on each cylinder, at one speed and load, over all engines


class Example(NamedTuple):
    window: Window
    label: int
    move: int  # by how many firings its fault was moved. 0 for a recorded window.


class _Fault(NamedTuple):
    """Of one engine, at one speed and load."""

    label: int
    spectra: Complex
    cycles: Cycles
    healthy: list[Window]
    counts: list[int]  # that its number of cylinders may be, the surest first


def on_other_cylinders(
    windows: Sequence[Window], y: Groups, healthy: Mask, cylinders: int | None, seed: int
) -> Iterator[Example]:
    """A fault is moved where its engine also has cycles of a `healthy` class at the same speed and load.

    Without the number of `cylinders`, it goes to each angle at which those cycles' impacts repeat. Some of
    those may be no cylinder's, which blurs a mild fault. So only one that shakes the engine is then moved.
    """
    rng, is_moved = np.random.default_rng(seed), is_of_one_cylinder if cylinders else shakes_unevenly
    for engines in _by_condition(windows, y):
        faults = [fault for by_label in engines for fault in _faults(by_label, healthy, cylinders)]
        for own in grouped(faults, lambda fault: fault.label).values():
            if np.mean([is_moved(one.cycles, one.spectra, one.counts[0]) for one in own]) > 0.5:
                for fault in own:
                    yield from _moved(fault, max(fault.counts), -(-COPIES // len(own)), rng)


def cylinder_warning(windows: Sequence[Window], labels: Sequence[str], cylinders: int | None) -> str | None:
    """Which faults the default method can't learn for other cylinders, and what would let it."""
    if cylinders == 1 or all(window.cut == "fixed" for window in windows):
        return None
    if not cylinders:
        return (
            "A fault may be learned only for the cylinder that it was recorded on, and be called healthy on "
            "another. Give these engines one number of `cylinders` in the fleet file, so that it is learned "
            "for all wherever it shows at one."
        )
    if faults := _unmovable(windows, labels):
        return (
            "A fault is learned only for the cylinder that it was recorded on, and may be called healthy on "
            f"another: {listing(faults)}. To learn it for all, give {LEAST_CYCLES} or more cycles each of "
            "the fault and of the same engine when healthy, at one speed and load. A cycle needs "
            f"{LEAST_SAMPLES} samples."
        )
    return None


def _unmovable(windows: Sequence[Window], labels: Sequence[str]) -> list[str]:
    """The faults that no engine has enough cycles of, beside healthy ones at the same speed and load."""
    classes, y = np.unique(labels, return_inverse=True)
    faults = set(filter(is_fault, labels))
    recorded = [set(classes[list(own)]) for engines in _by_condition(windows, y) for own in engines]
    return sorted(faults.difference(*(own for own in recorded if own - faults)))


def _by_condition(windows: Sequence[Window], y: Groups) -> Iterator[list[dict[int, list[Window]]]]:
    """For each channel, speed and load, each engine's cycles by their label."""
    speeds, loads = speed_groups(windows), load_groups(windows)
    usable = (i for i, w in enumerate(windows) if w.cut != "fixed" and len(w.samples) >= LEAST_SAMPLES)
    for alike in grouped(usable, lambda i: (windows[i].channel, speeds[i], loads[i])).values():
        yield [_by_label(windows, y, rows) for rows in grouped(alike, lambda i: windows[i].engine).values()]


def _by_label(windows: Sequence[Window], y: Groups, rows: list[int]) -> dict[int, list[Window]]:
    labelled = grouped(rows, lambda i: int(y[i])).items()
    return {
        label: [windows[i] for i in own[:MAX_CYCLES]] for label, own in labelled if len(own) >= LEAST_CYCLES
    }


def _faults(by_label: dict[int, list[Window]], healthy: Mask, cylinders: int | None) -> Iterator[_Fault]:
    if originals := next((own for label, own in by_label.items() if healthy[label]), None):
        cycles = Cycles(originals, min(len(window.samples) for own in by_label.values() for window in own))
        counts = [cylinders] if cylinders else heard_counts(cycles)
        for label, own in by_label.items():
            if counts and not healthy[label]:
                yield _Fault(label, cycles.aligned(own), cycles, originals, counts)


def _moved(fault: _Fault, cylinders: int, copies: int, rng: np.random.Generator) -> Iterator[Example]:
    effect = FaultEffect(fault.cycles, fault.spectra)
    for move in range(1, cylinders):
        spectra = effect.moved(fault.cycles.healthy[:copies], move / cylinders, rng).astype(np.complex64)
        for window, spectrum in zip(fault.healthy[:copies], spectra, strict=True):
            samples = np.asarray(fft.irfft(spectrum, len(window.samples), norm="forward"))
            yield Example(replace(window, samples=samples), fault.label, move)


def balanced(y: Groups, moves: Groups, healthy: Mask) -> Groups:
    """How often each window counts for the forest, so that made windows don't make faults seem likelier.

    A fault keeps as many made windows as recorded ones, and health gains half of what all faults gain.
    """
    counts = (moves == 0).astype(np.intp)
    for label in np.unique(y[moves > 0]):
        made = np.flatnonzero((y == label) & (moves > 0))
        counts[made[np.linspace(0, len(made) - 1, counts[y == label].sum()).astype(int)]] = 1
    counts[healthy[y]] += round(counts[moves > 0].sum() / 2 / max(healthy[y].sum(), 1))
    return counts
