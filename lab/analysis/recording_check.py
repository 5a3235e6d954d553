"""What `check` tells of a recording beyond how it is read."""

from itertools import islice
from statistics import median
from typing import NamedTuple

import numpy as np

from ...schemas.config.fleet_file import Fleet
from ..recordings.recording import Recording

_WINDOWS = 100  # from which the speed of a wheel of unknown teeth is told


class RecordingCheck(NamedTuple):
    recording: Recording
    rpm: float | None
    findings: list[str]


def check_recording(recording: Recording, fleet: Fleet) -> RecordingCheck:
    speeds, findings = _speeds(recording, fleet), []
    if recording.speed and not speeds:
        findings.append(
            "no speed could be told from its teeth: give --pulses, or a `wheel` in the fleet file"
        )
    if gaps := len(recording.clock.resumptions):
        signal_s = recording.series.length / recording.rate_hz
        findings.append(
            f"it holds {gaps + 1:,} records with gaps between them, and {signal_s:,.2f} s of signal"
        )
    counts = np.sum([(np.isinf(block).sum(), np.isnan(block).sum()) for block in recording.blocks()], axis=0)
    for count, state in zip(counts, ("over range", "missing"), strict=True):
        if count:
            findings.append(f"{count:,} samples are {state}, and their windows will be marked invalid")
    return RecordingCheck(recording, median(speeds) if speeds else None, findings)


def _speeds(recording: Recording, fleet: Fleet) -> list[float]:
    if not recording.speed:
        return [] if recording.rpm is None else [recording.rpm]
    if speeds := [crank.rpm for crank in recording.cranks() if crank.rpm is not None]:
        return speeds
    from ...operators.windowing.windower import cut_windows  # numba is slow to import

    return [window.rpm for window in islice(cut_windows(recording.messages(), fleet), _WINDOWS) if window.rpm]
