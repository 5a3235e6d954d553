"""From what the user names on the command line to recordings on their engines' timelines."""

import logging
import math
import os
from collections import defaultdict
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from operator import itemgetter
from pathlib import Path
from typing import Any

from ...common.batches import grouped
from ...common.error_text import at
from ...common.errors import InputError
from ...common.parallel import HERE, Spread
from ...common.progress import OnProgress, silent
from ...schemas.config.fleet_file import Fleet
from ...schemas.limits import MAX_CHANNELS
from ...schemas.signals import SECOND
from .entry import Entry, ListedFile
from .formats.readers import reading
from .listing import list_files
from .opening import UNPLACED, Opener
from .recording import Recording
from .series import NoVibrationError

DEFAULT_START_US = 946_684_800 * SECOND  # 2000-01-01T00:00:00Z
_log = logging.getLogger(__name__)
_GAP_S = 2
_STEP = "Checking recordings"


def open_recordings(
    inputs: Sequence[Path],
    *,
    channel: str | Sequence[str] | None = None,
    fleet: Fleet | None = None,
    progress: OnProgress = silent,
    spread: Spread = HERE,
    **options: Any,
) -> list[Recording]:
    """Check files, manifests and folders, and give their channels in time order.

    `options` are fields of `Entry`, such as `rpm` and `rate_hz`. They fill in what a manifest leaves open.
    """
    defaults = Entry(channel=(channel,) if isinstance(channel, str) else tuple(channel or ()), **options)
    rows, opened = _list(inputs), []
    if defaults.tacho and all(row.entry.rpm and not (row.entry.tacho or row.entry.crank) for row in rows):
        # A row's rpm overrules the option, which here would then have no effect at all.
        rows = [
            replace(row, entry=replace(row.entry, tacho=defaults.tacho, cam=defaults.cam)) for row in rows
        ]
    size = math.ceil(len(rows) / spread.parts) or 1
    parts = [rows[first : first + size] for first in range(0, len(rows), size)]
    show = progress if spread.is_local(len(parts)) else silent
    for part in spread.map(partial(_open, defaults, fleet or Fleet(), show), parts):
        opened += part
        progress(_STEP, len(opened) / len(rows))
    if not any(opened):
        raise InputError(f"{inputs[0]}: none of its files holds vibration. Name one to see why")
    recordings = _place(_by_file(list(filter(None, opened))))
    notes = [(note, recording.path) for recording in recordings for note in recording.notes]
    left_out = [row.path for row, found in zip(rows, opened, strict=True) if not found]
    _log_notes(notes + [("left out, as no vibration was found there", path) for path in left_out])
    return recordings


def _log_notes(notes: list[tuple[str, Path]]) -> None:
    for note, same in grouped(dict.fromkeys(notes), itemgetter(0)).items():
        more = f" and {len(same) - 1:,} more" if len(same) > 1 else ""
        _log.warning(f"{same[0][1]}{more}: {note}")


def _open(
    defaults: Entry, fleet: Fleet, progress: OnProgress, rows: list[ListedFile]
) -> list[list[Recording]]:
    opener, opened = Opener(defaults, fleet, progress), []
    for listed in rows:
        progress(_STEP, len(opened) / len(rows))
        with at(listed.place) if listed.place else nullcontext(), reading(listed.path):
            try:
                opened.append(opener.open(listed))
            except NoVibrationError:
                if not listed.in_folder:
                    raise
                opened.append([])
    return opened


def _list(inputs: Sequence[Path]) -> list[ListedFile]:
    rows = [row for path in inputs for row in list_files(Path(path))]
    # Two files may be listed under one name, as a/1.wav and b/1.wav are. They are still two engines.
    files = defaultdict(set)
    for row in rows:
        files[row.name].add(os.path.normpath(row.path.absolute()))
    return [
        replace(row, name=Path(os.path.relpath(row.path, os.path.commonpath(same))).as_posix())
        if len(same := list(files[row.name])) > 1
        else row
        for row in rows
    ]


def _end_us(recording: Recording) -> int:
    return recording.start_us + round(recording.duration_s * SECOND)


def _by_file(opened: list[list[Recording]]) -> list[list[Recording]]:
    """Join rows that take different channels of one engine from one file."""
    groups, last = [], {}
    for recordings in opened:
        key = recordings[0].engine, recordings[0].path
        taken = {recording.channel for recording in last.get(key, ())}
        if not taken or any(recording.channel in taken for recording in recordings):
            groups.append([])
            last[key] = groups[-1]
        last[key] += recordings
    return groups


def _place(groups: list[list[Recording]]) -> list[Recording]:
    """Start each file that has no time after those before it on its channels."""
    placed: list[Recording] = []
    latest: dict[str, dict[str, Recording]] = defaultdict(dict)
    for together in groups:
        others, channels = latest[together[0].engine], {recording.channel for recording in together}
        # An engine has one speed at a time, so files at different speeds were not recorded at once.
        ends = [_end_us(r) for r in others.values() if r.channel in channels or r.rpm != together[0].rpm]
        start_us = (math.ceil(max(ends) / SECOND) + _GAP_S) * SECOND if ends else DEFAULT_START_US
        start_us = next((r.start_us for r in together if r.start_us != UNPLACED), start_us)
        for recording in together:
            recording = replace(recording, start_us=start_us) if recording.start_us == UNPLACED else recording
            others[recording.channel] = max(recording, others.get(recording.channel, recording), key=_end_us)
            placed.append(recording)
    placed.sort(key=lambda recording: recording.start_us)
    _refuse_overlaps(placed)
    for engine, channels in latest.items():
        if len(channels) > MAX_CHANNELS:
            raise InputError(
                f"{engine!r} has {len(channels)} channels, and an engine may have {MAX_CHANNELS}: "
                "choose some with --channel"
            )
    return placed


def _refuse_overlaps(recordings: list[Recording]) -> None:
    """The pipeline would drop the later samples as repeats."""
    last: dict[tuple[str, str], Recording] = {}
    for recording in recordings:
        before = last.get((recording.engine, recording.channel))
        if before and (overlap_s := (_end_us(before) - recording.start_us) / SECOND) > 0.01:
            raise InputError(
                f"{recording.path} starts {overlap_s:g} s before {before.path} ends, on the same engine and "
                "channel: give them other engines, channels or starts in a manifest"
            )
        last[recording.engine, recording.channel] = recording
