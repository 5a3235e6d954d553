"""Compares measures with a baseline, and teaches it the healthy ones."""

from typing import NamedTuple

import msgspec
import numpy as np

from ...schemas.signals import SECOND
from ..conditions import Conditions
from ..monitor.baseline import Baseline

RECENT_US = 75 * SECOND
READY_AFTER = 6  # looks
FAMILIAR = 0.16  # the baseline's doubt at a speed, load and warmth that it has seen a few times


class Comparison(NamedTuple):
    change: np.ndarray  # NaN while there is no baseline
    doubt: float


def compare(
    baseline: Baseline, at: Conditions, values: np.ndarray, by_load: np.ndarray | float, *, alerting: bool
) -> Comparison:
    """`by_load` is how far the range of load may move each measure."""
    if baseline.count < READY_AFTER or not baseline.last:
        return Comparison(np.full_like(values, np.nan), np.inf)
    if alerting:  # nothing is learned meanwhile, and the doubt that this wait adds would hide the fault
        at = msgspec.structs.replace(at, time_us=min(at.time_us, baseline.last.time_us + RECENT_US))
    expected, warmed = baseline.expect(at), 0.0
    if expected.recent_doubt > FAMILIAR / 2 and abs(at.time_us - baseline.last.time_us) < RECENT_US:
        # The first warm-up has nothing to be compared with, but it is slow, and a step still shows.
        as_before = baseline.expect(msgspec.structs.replace(baseline.last, rpm=at.rpm, load=at.load))
        if as_before.recent_doubt < expected.recent_doubt:
            expected, warmed = as_before, abs(at.cold_head - baseline.last.cold_head) * by_load
    # Drift is wear only where it is more than the doubt about what is normal.
    settling = 2 * expected.normal_doubt * by_load
    change = values - expected.normal - np.clip(baseline.drift, -settling, settling)
    return Comparison(change - np.clip(change, -warmed, warmed), expected.recent_doubt)


def can_clear(doubt: float, *, stands_out: bool) -> bool:
    """At conditions that are not familiar, a change may have no cause found and yet be the same fault."""
    return doubt < (FAMILIAR if stands_out else 2 * FAMILIAR)


def learn(baseline: Baseline, at: Conditions, values: np.ndarray, doubt: float) -> None:
    """`doubt` is the comparison's. At familiar conditions, the first look at a fault teaches little."""
    if baseline.count:
        expected = baseline.expect(at)
        errors = values - expected.normal - baseline.drift
        if doubt < FAMILIAR:
            values = values - errors + np.clip(errors, -3 * baseline.scatter, 3 * baseline.scatter)
        baseline.learn_scatter(errors, min(doubt, expected.recent_doubt))
    baseline.learn(at, values)
