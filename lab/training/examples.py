"""Windows to calibrate, train or score on, cut exactly as the pipeline cuts them."""

import logging
import math
from collections.abc import Sequence
from functools import partial
from itertools import compress, islice
from pathlib import Path
from typing import Any, NamedTuple

from ...common.errors import InputError
from ...common.parallel import HERE, Parallel
from ...common.progress import OnProgress, silent
from ...operators.diagnosis.features import flaw
from ...operators.windowing.windower import cut_windows
from ...schemas.config.fleet_file import Fleet
from ...schemas.model import Mask
from ...schemas.signals import SECOND, Window
from ..recordings.inputs import open_recordings
from ..recordings.listing import is_results_folder
from ..recordings.recording import Recording

MAX_SAMPLES = 250_000_000  # a gigabyte. Of longer recordings, every n-th window is kept.
_CUTTING = "Cutting windows"

log = logging.getLogger(__name__)


class Examples(NamedTuple):
    """Labelled windows. Those of one channel of one recording stand together and in time order."""

    windows: list[Window]
    labels: list[str]
    recordings: list[str]  # where each window comes from
    simulated: bool  # any of them

    def chosen(self, mask: Mask) -> "Examples":
        windows, labels = [*compress(self.windows, mask)], [*compress(self.labels, mask)]
        return Examples(windows, labels, [*compress(self.recordings, mask)], self.simulated)


def read_examples(
    inputs: Sequence[Path],
    fleet: Fleet,
    progress: OnProgress = silent,
    parallel: Parallel = HERE,
    **reading: Any,
) -> Examples:
    """From manifests, folders with a subfolder for each label, and results folders with findings."""
    windows, labels, sources, simulated = [], [], [], False
    results = list(filter(is_results_folder, inputs))
    for folder in results:
        from .findings import labelled_findings, simulated_engines  # polars is slow to import

        found, named = labelled_findings(folder)
        simulated |= not simulated_engines(folder).isdisjoint(window.engine for window in found)
        windows += found
        labels += named
        sources += [f"{folder}: {window.engine}: {label}" for window, label in zip(found, named, strict=True)]
    files = [path for path in inputs if path not in results]
    recordings = (
        open_recordings(files, fleet=fleet, progress=progress, parallel=parallel, **reading) if files else []
    )
    if unlabelled := [recording.path for recording in recordings if not recording.label]:
        raise InputError(
            f"{unlabelled[0]} has no label: list it in a manifest with the columns path and label"
        )
    for recording, cut in zip(recordings, _cut(recordings, fleet, progress, parallel), strict=True):
        windows += cut
        labels += [recording.label] * len(cut)
        sources += [str(recording.path)] * len(cut)
    spellings: dict[str, str] = {}  # findings and manifests may differ in letter case
    labels = [spellings.setdefault(label.casefold(), label) for label in labels]
    return Examples(
        windows, labels, sources, simulated or any(recording.simulated for recording in recordings)
    )


def usable_windows(
    recordings: Sequence[Recording], fleet: Fleet, progress: OnProgress = silent
) -> list[Window]:
    """All that can be decomposed, labelled or not."""
    windows = [window for cut in _cut(recordings, fleet, progress) for window in cut if not flaw(window)]
    if not windows:
        raise InputError(f"every window of {recordings[0].path} is flat or invalid: check its channel")
    return windows


def _cut(
    recordings: Sequence[Recording], fleet: Fleet, progress: OnProgress, parallel: Parallel = HERE
) -> list[list[Window]]:
    """The windows of each recording."""
    samples = sum(recording.duration_s * recording.rate_hz for recording in recordings)
    step = max(math.ceil(samples / MAX_SAMPLES), 1)
    if step > 1:
        log.warning("The recordings are too long to hold in memory, so one window in %d is used.", step)
    cuts: list[list[Window]] = []

    def within_recording(step: str, done: float) -> None:
        progress(step, (len(cuts) + done) / len(recordings))

    show = within_recording if parallel.is_local(len(recordings)) else silent
    for windows in parallel.map(partial(_cut_one, fleet, step, show), recordings):
        within_recording(_CUTTING, 1)
        cuts.append(windows)
    empty = [recording.path for recording, windows in zip(recordings, cuts, strict=True) if not windows]
    if empty and len(empty) == len(recordings):
        raise InputError(
            f"{empty[0]} holds no whole window: check its speed and rate, or give a shorter --window"
        )
    if empty:
        log.warning("%d recordings hold no whole window and are left out, first %s.", len(empty), empty[0])
    return cuts


def _cut_one(fleet: Fleet, step: int, progress: OnProgress, recording: Recording) -> list[Window]:
    windows = []
    for window in islice(cut_windows(recording.messages(), fleet), 0, None, step):
        window.samples = window.samples.copy()  # a view would keep the windows between alive
        windows.append(window)
        if len(windows) % 256 == 1:
            progress(_CUTTING, (window.start_us - recording.start_us) / SECOND / recording.duration_s)
    return windows
